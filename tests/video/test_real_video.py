"""Real clips: five people in one room, of whom p1 and p2 look alike, and people who walk."""

import itertools
from functools import cache

import pytest

from workbench import Recognizer
from workbench.datasets.dataset import create_empty_dataset
from workbench.video.analysis import find_appearances, find_best_samples, read_frames
from workbench.video.appearances import AppearanceLog
from workbench.video.pipeline import VideoPipeline, create_aligner, create_tracker
from workbench.video.samples import create_burst
from workbench.video.sources import Frame, VideoFile


@pytest.fixture(scope="module")
def get_clips(shared):
    paths = shared / "data" / "video"
    return cache(lambda person: [VideoFile(path) for path in sorted((paths / person).iterdir())])


def enroll_from_clip(video, name):
    aligner = create_aligner()
    faces = find_best_samples(video, aligner)
    return Recognizer(create_empty_dataset(aligner.config).add_faces(faces, [name] * len(faces)))


@pytest.mark.parametrize(("person", "other"), [("p1", "p2"), ("p2", "p1"), ("p5", "p4")])
def test_one_clip_names_that_person_and_not_their_lookalike(get_clips, network, person, other):
    first, *clips = get_clips(person)
    recognizer = enroll_from_clip(first, person)
    for videos, expected in ((clips[:2], person), (get_clips(other)[:3], None)):
        for video in videos:
            assert [each.name for each in find_appearances(recognizer, video)] == [expected], video


def test_the_lookalike_is_unknown_without_a_network(get_clips, no_network):
    recognizer = enroll_from_clip(get_clips("p1")[0], "p1")
    for video in get_clips("p2")[:3]:
        assert {each.name for each in find_appearances(recognizer, video)} == {None}, video


def test_a_cut_to_a_lookalike_in_the_same_spot_starts_a_new_track(get_clips, network):
    first, second = ([list(read_frames(video)) for video in get_clips(p)[:3]] for p in ("p1", "p2"))
    for before, after in itertools.product(first, second):
        tracker = create_tracker()
        frames = (Frame(each.image, i / 30) for i, each in enumerate((*before[-5:], after[0])))
        *_, last_faces, new_faces = map(tracker.process_frame, frames)
        assert last_faces[0].track_id not in {face.track_id for face in new_faces}


def test_a_face_covered_for_half_a_second_is_one_appearance(get_clips, network):
    video = get_clips("p3")[0]
    pipeline = VideoPipeline(create_tracker(), AppearanceLog(), video)
    for frame in read_frames(video):
        if 1 <= frame.time < 1.5:
            frame.image[60:210, 240:370] = 90
        pipeline.process_frame(frame)
    pipeline.finish_tracks()
    (appearance,) = pipeline.log.get_appearances()
    assert appearance.duration > 3


def test_repeat_groups_are_grouped_and_lookalikes_are_not(get_clips, network):
    log, people = AppearanceLog(), ["p1", "p2", "p4"]
    for video in (get_clips(person)[index] for index in (-1, -2) for person in people):
        pipeline = VideoPipeline(create_tracker(), log, video)
        for frame in read_frames(video):
            pipeline.process_frame(frame)
        pipeline.finish_tracks()
    groups = [
        [each.source.path.parent.name for each in v.appearances] for v in log.get_unknown_groups()
    ]
    assert sorted(groups) == [[person] * 2 for person in people]


def read_walking_images(shared, name, start, end):
    capture = VideoFile(shared / "data" / "walking" / name).open()
    capture.seek(start)
    frames = list(itertools.takewhile(lambda frame: frame.time < end, iter(capture.read, None)))
    capture.release()
    return [frame.image for frame in frames]


def track_images(images, recognizer=None):
    pipeline = VideoPipeline(create_tracker(recognizer), AppearanceLog(), None)
    names = []
    for index, image in enumerate(images):
        pipeline.process_frame(Frame(image, index / 12))
        names.append([each.name for each in pipeline.log.get_open_appearances()])
    pipeline.finish_tracks()
    return pipeline.log.get_appearances(), names


def enroll_from_left_to_right(appearances):
    dataset = create_empty_dataset(create_aligner().config)
    for index, appearance in enumerate(sorted(appearances, key=lambda each: each.box)):
        faces = create_burst(appearance.samples, "clip")
        dataset = dataset.add_faces(faces, [str(index)] * len(faces))
    return Recognizer(dataset)


def test_three_people_who_walk_up_from_afar_are_named_once_each(shared, network):
    standing, _ = track_images(read_walking_images(shared, "pause.mp4", 62, 63))
    walking = read_walking_images(shared, "walk.mp4", 36, 44)
    appearances, _ = track_images(walking, enroll_from_left_to_right(standing))
    appearances.sort(key=lambda each: each.box)
    assert [(each.name, each.is_live) for each in appearances] == [(n, True) for n in "012"]


def test_a_head_that_stays_in_profile_keeps_its_appearance_and_name(shared, network):
    turn = read_walking_images(shared, "pause.mp4", 17.5, 19)
    recognizer = enroll_from_left_to_right(track_images(turn[:5])[0])
    appearances, names = track_images(turn + turn[-1:] * 50 + turn[::-1], recognizer)
    assert len(appearances) == 1
    assert all(each == ["0"] for each in names[2:])
