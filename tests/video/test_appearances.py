"""The log, its corrections and its events, from synthetic tracks."""

import itertools
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from workbench import WorkbenchError
from workbench.detection.face import Face
from workbench.video.appearances import MAX_APPEARANCES_WITH_SAMPLES, AppearanceLog
from workbench.video.events import EventDetector
from workbench.video.samples import FaceSample, select_samples
from workbench.video.sources import VideoFile
from workbench.video.tracking import TrackedFace

VIDEO = VideoFile(Path("a.mp4"))
DESCRIPTORS = np.eye(200)
COSINE_MODEL = SimpleNamespace(
    link_threshold=0.4,
    deviation=0.1,
    compute_scores=lambda a, b: a @ b.T,
)
_serial_numbers = itertools.count(1)


def create_sample(descriptor, width=80, **fields):
    pixels = np.random.default_rng(next(_serial_numbers)).integers(0, 255, (4, 4, 3), np.uint8)
    return FaceSample(Face(pixels), descriptor, (0, 0, width, width), **fields)


def create_result(name, score=0.9, suggestion=None):
    return SimpleNamespace(name=name, score=score, suggestion=suggestion)


def create_face(person, name=None, score=0.9, suggestion=None, **sample_fields):
    sample = create_sample(DESCRIPTORS[person], **sample_fields)
    result = create_result(name, score, suggestion)
    return TrackedFace(next(_serial_numbers), sample.box, 0, True, sample, (sample,) * 10, result)


def add_appearances(log, *faces, end=1):
    """Log `faces` as in view together, and return their track ids."""
    track_ids = [face.track_id for face in faces]
    faces = [replace(f, concurrent_ids=frozenset(track_ids) - {f.track_id}) for f in faces]
    log.record_frame(faces, end, VIDEO, COSINE_MODEL)
    log.finish_appearances(track_ids)
    return track_ids


def get_names(log):
    return [appearance.name for appearance in log.get_appearances()]


def get_group_sizes(log):
    return sorted(len(group.appearances) for group in log.get_unknown_groups())


@pytest.fixture
def log():
    return AppearanceLog()


def test_a_glimpse_of_an_unknown_face_is_no_appearance(log):
    add_appearances(log, create_face(0), create_face(1, "Bob"), end=0.1)
    assert get_names(log) == ["Bob"]


def test_stored_faces_are_bounded_and_a_rare_group_outlasts_a_frequent_one(log):
    (rare_id,) = add_appearances(log, create_face(0))
    for _ in range(100):
        add_appearances(log, create_face(1))
    assert get_group_sizes(log) == [1, 100]
    assert log.get_appearance(rare_id).samples
    for person in range(2, 100):
        add_appearances(log, create_face(person))
    assert len(log.get_unknown_groups()) == MAX_APPEARANCES_WITH_SAMPLES


def test_rescoring_names_the_appearances_of_a_group_that_lost_their_samples(log):
    for _ in range(MAX_APPEARANCES_WITH_SAMPLES + 5):
        add_appearances(log, create_face(0))
    scored_ids = [each.track_id for each in log.get_appearances() if each.samples]
    for name in ("Ann", None):
        log.set_recognized_names(dict.fromkeys(scored_ids, create_result(name)))
        assert set(get_names(log)) == {name}


@pytest.mark.parametrize("scores", [(0.5, 0.6), (0.6, 0.5)])
def test_twins_in_view_together_share_neither_a_name_nor_a_group(log, scores):
    track_ids = add_appearances(log, create_face(0), create_face(0))
    assert get_group_sizes(log) == [1, 1]
    with pytest.raises(WorkbenchError, match="in view together"):
        log.merge_groups(group.group_id for group in log.get_unknown_groups())
    results = (create_result("Ann", score) for score in scores)
    log.set_recognized_names(dict(zip(track_ids, results, strict=True)))
    other, best = sorted(log.get_appearances(), key=lambda each: each.score)
    assert (best.name, other.name, other.suggestion) == ("Ann", None, "Ann")
    log.reject_name([best.track_id], "Ann")
    assert log.get_appearance(other.track_id).name == "Ann"


def test_a_person_gets_the_name_before_their_photo_beside_them(log):
    photo = create_face(0, "Ann", 0.9, live_probability=0)
    add_appearances(log, photo, create_face(0, "Ann", 0.5, live_probability=1))
    assert get_names(log) == [None, "Ann"]


def test_tiny_faces_are_not_grouped(log):
    for _ in range(2):
        add_appearances(log, create_face(0, width=12))
    assert get_group_sizes(log) == [1, 1]


def test_a_possible_photo_is_present_only_once_confirmed(log):
    for probability in (0, None, 1):
        add_appearances(log, create_face(0, "Ann", live_probability=probability))
    photo, *_ = appearances = log.get_appearances()
    assert [each.is_live for each in appearances] == [False, None, True]
    assert [each.is_present for each in appearances] == [False, True, True]
    correction = log.confirm_live([photo.track_id])
    assert log.get_appearance(photo.track_id).is_present
    correction.undo()
    assert not log.get_appearance(photo.track_id).is_present


def test_a_rejection_affects_one_appearance_and_follows_renames(log):
    correction = log.reject_name(add_appearances(log, create_face(0, "Ann")), "Ann")
    add_appearances(log, create_face(0, "Ann"))
    log.rename_people({"Ann": "Anna"})
    assert get_names(log) == [None, "Anna"]
    correction.undo()
    assert get_names(log) == ["Anna"] * 2


def test_a_declined_suggestion_stays_declined_when_its_track_is_merged(log):
    earlier, later = (create_face(0, suggestion="Ann") for _ in range(2))
    log.record_frame([earlier, later], 1, VIDEO, COSINE_MODEL)
    correction = log.reject_name([later.track_id], "Ann")
    merged = replace(earlier, sample=later.sample, merged_ids=frozenset([later.track_id]))
    log.record_frame([merged], 2, VIDEO, COSINE_MODEL)
    assert [each.suggestion for each in log.get_appearances()] == [None]
    correction.undo()
    assert [each.suggestion for each in log.get_appearances()] == ["Ann"]


def test_merged_split_and_dismissed_groups_last_until_undone(log):
    track_ids = [add_appearances(log, create_face(p, suggestion="Ann"))[0] for p in (0, 0, 1)]

    def check_correction(correction, expected_sizes):
        log.set_recognized_names(dict.fromkeys(track_ids, create_result(None)))  # Regroups.
        assert get_group_sizes(log) == expected_sizes
        correction.undo()
        assert get_group_sizes(log) == [1, 2]

    check_correction(log.merge_groups([1, 2]), [3])
    check_correction(log.split_group(track_ids[:1]), [1, 1, 1])
    group_id = log.get_appearance(track_ids[0]).group_id
    check_correction(log.dismiss_group(group_id), [1])
    log.dismiss_group(group_id)
    add_appearances(log, create_face(0))
    assert get_group_sizes(log) == [1]


@pytest.mark.parametrize(
    ("faces", "expected"),
    [
        ([{}, *[{"name": "Ann"}] * 3], [("Ann", None, 0, 1.5)]),
        ([{}, {}], [(None, None, 0, 0.5)]),
        ([{}], []),
        ([{}, {}, {}, {"name": "Ann"}], [(None, None, 0, 1.5), ("Ann", None, 1.5, 1.5)]),
        ([*[{"quality": 0.2}] * 5, {"name": "Ann"}], [("Ann", None, 0, 2.5)]),
        (
            [{"name": "Ann"}, {"name": "Ann", "live_probability": 0}],
            [("Ann", None, 0, 0.5), ("Ann", False, 0.5, 0.5)],
        ),
    ],
)
def test_every_enter_event_has_one_exit(log, faces, expected):
    detector, events = EventDetector(log), []
    for index, fields in enumerate(faces):
        face = replace(create_face(0, **fields), track_id=7)
        log.record_frame([face], index / 2, VIDEO, COSINE_MODEL)
        events += detector.collect_events()
    log.finish_appearances([7])
    events += detector.collect_events()
    assert [event.kind for event in events] == ["enter", "exit"] * len(expected)
    pairs = list(itertools.batched(events, 2, strict=True))
    assert [(a.appearance.name, a.appearance.is_live, a.time, b.time) for a, b in pairs] == expected
    assert all(a.appearance.name == b.appearance.name for a, b in pairs)


def test_sample_selection_prefers_variety_and_drops_poor_samples():
    def create_view(axis, quality=1.0):
        descriptor = np.cos(0.3) * DESCRIPTORS[0] + np.sin(0.3) * DESCRIPTORS[axis]
        return create_sample(descriptor, quality=quality)

    repeats = [create_view(1) for _ in range(2)]
    views = [create_view(axis, 0.9) for axis in (2, 3, 4)]
    selected = select_samples([*repeats, *views, create_view(6, 0.2)], 4)
    assert set(selected) == {repeats[0], *views}
