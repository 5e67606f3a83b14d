"""The log, attendance and events, from synthetic tracks."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from workbench.detection.face import Face
from workbench.recognition.recognizer import Identification
from workbench.video.appearances import MAX_APPEARANCES_WITH_SAMPLES, AppearanceLog, Rejection
from workbench.video.attendance import compute_attendance, create_attendance_table
from workbench.video.events import EventDetector
from workbench.video.samples import FaceSample, select_samples
from workbench.video.sources import VideoFile
from workbench.video.tracking import TrackedFace

VIDEO, OTHER_VIDEO = VideoFile(Path("a.mp4")), VideoFile(Path("b.mp4"))
DESCRIPTORS = np.eye(400)
_serial_numbers = itertools.count(1)


def create_sample(descriptor, quality=1.0):
    pixels = np.random.default_rng(next(_serial_numbers)).integers(0, 255, (4, 4, 3), np.uint8)
    return FaceSample(Face(pixels), descriptor, quality, "", True)


def create_face(person, name=None, start=0, track_id=None):
    return TrackedFace(
        track_id or next(_serial_numbers),
        (0, 0, 10, 10),
        start,
        is_confirmed=True,
        samples=tuple(create_sample(DESCRIPTORS[person]) for _ in range(10)),
        descriptor=DESCRIPTORS[person],
        identification=Identification(name, 0.9 if name else 0.1, (), (), None),
    )


def add_appearance(log, person, name=None, start=0, end=1, source=VIDEO):
    face = create_face(person, name, start)
    log.record_frame([face], end, source, 0.6)
    log.finish_appearances([face.track_id])
    return face.track_id


def get_names(log):
    return [appearance.name for appearance in log.get_appearances()]


def test_attendance_counts_overlaps_once_follows_renames_and_lists_absentees():
    log = AppearanceLog()
    for start, end, source in ((5, 9, VIDEO), (2, 6, VIDEO), (20, 21, VIDEO), (0, 3, OTHER_VIDEO)):
        add_appearance(log, 0, "Ann", start, end, source)
    add_appearance(log, 1)
    log.rename_people({"Ann": "Anna"})
    table = create_attendance_table(compute_attendance(log.get_appearances(), ["Al", "Anna"]))
    assert table.rows == [
        ["Anna", "present", "0:00:02.0", "0:00:03.0", 11, "a.mp4; b.mp4"],
        ["Al", "absent", "", "", 0, ""],
    ]


def test_a_glimpse_of_an_unknown_face_is_no_appearance():
    log = AppearanceLog()
    add_appearance(log, 0, None, end=0.1)
    add_appearance(log, 1, "Bob", end=0.1)
    assert get_names(log) == ["Bob"]


def test_stored_faces_are_bounded_and_a_rare_group_outlasts_a_frequent_one():
    log = AppearanceLog()
    rare_id = add_appearance(log, 0)
    for _ in range(2 * MAX_APPEARANCES_WITH_SAMPLES):
        add_appearance(log, 1)
    assert [len(group.appearances) for group in log.get_unknown_groups()] == [160, 1]
    assert log.get_appearance(rare_id).samples
    for person in range(2, 200):
        add_appearance(log, person)
    assert len(log.get_unknown_groups()) == MAX_APPEARANCES_WITH_SAMPLES
    assert sum(len(each.samples) for each in log.get_appearances()) < 350


def test_rescoring_names_a_groups_appearances_that_lost_their_samples():
    log = AppearanceLog()
    for _ in range(MAX_APPEARANCES_WITH_SAMPLES + 5):
        add_appearance(log, 0)
    scored_ids = [each.track_id for each in log.get_appearances() if each.samples]
    for name in ("Ann", None):
        log.set_recognized_names(dict.fromkeys(scored_ids, (name, 0.9)))
        assert set(get_names(log)) == {name}


def test_a_rejection_covers_later_tracks_of_that_face_only():
    log = AppearanceLog()
    rejection = Rejection(add_appearance(log, 0, "Ann"), DESCRIPTORS[0], "Ann")
    log.add_rejection(rejection)
    add_appearance(log, 0, "Ann")
    add_appearance(log, 1, "Ann")
    log.rename_people({"Ann": "Anna"})
    assert get_names(log) == [None, None, "Anna"]
    log.remove_rejection(rejection)
    assert get_names(log) == ["Anna"] * 3


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([None, "Ann", "Ann", "Ann"], [("enter", "Ann", 0), ("exit", "Ann", 1.5)]),
        ([None, None], [("enter", None, 0), ("exit", None, 0.5)]),
        ([None], []),
        (
            [None, None, None, "Ann"],
            [("enter", None, 0), ("exit", None, 1.5), ("enter", "Ann", 1.5), ("exit", "Ann", 1.5)],
        ),
    ],
)
def test_every_enter_event_has_one_exit(names, expected):
    log = AppearanceLog()
    detector, events = EventDetector(log), []
    for index, name in enumerate(names):
        log.record_frame([create_face(0, name, track_id=7)], index / 2, VIDEO, 0.6)
        events += detector.collect_events()
    log.finish_appearances([7])
    events += detector.collect_events()
    assert [(event.kind, event.name, event.time) for event in events] == expected


def test_sample_selection_prefers_variety_and_drops_poor_samples():
    def create_view(angle, axis, quality=1.0):
        return create_sample(
            np.cos(angle) * DESCRIPTORS[0] + np.sin(angle) * DESCRIPTORS[axis], quality
        )

    repeats = [create_view(0.3, 1) for _ in range(2)]
    views = [create_view(0.3, axis, 0.9) for axis in (2, 3, 4)]
    selected = select_samples([*repeats, *views, create_view(0.3, 6, 0.2)], 4)
    assert set(selected) == {repeats[0], *views}
