"""Tracking on synthetic footage of the sample database, with and without the networks."""

import cv2
import numpy as np
import pytest

from testkit.footage import PORTRAITS, create_clip, create_scene
from workbench import Recipe, Recognizer
from workbench.video.appearances import AppearanceLog
from workbench.video.motion import TemplateMatcher
from workbench.video.pipeline import VideoPipeline, create_tracker
from workbench.video.sources import Frame, NetworkStream
from workbench.video.tracking import LOST_TIMEOUT

ANN, BOB, CY = (create_scene(PORTRAITS[person, 0]) for person in range(3))
STRANGER = create_scene(PORTRAITS[12, 0])
EMPTY = create_scene()


def track_frames(recognizer, frames):
    """Return the names in each frame, from left to right, and the appearances."""
    log = AppearanceLog()
    pipeline = VideoPipeline(create_tracker(recognizer), log, NetworkStream("rtsp://camera"))
    results = [sorted(pipeline.process_frame(frame), key=lambda face: face.box) for frame in frames]
    pipeline.finish_tracks()
    return [[face.name for face in faces] for faces in results], log.get_appearances()


@pytest.mark.parametrize("offset", [(0, 0), (3.5, -2.25), (-30, 20)])
def test_template_matching_recovers_a_planted_shift(offset):
    matcher = TemplateMatcher(ANN, (240, 140, 160, 190))
    shifted = cv2.warpAffine(ANN, np.column_stack([np.eye(2), offset]), ANN.shape[1::-1])
    estimate = matcher.estimate_motion(shifted)
    np.testing.assert_allclose(estimate, offset, atol=1)
    assert matcher.is_continuous


def test_a_name_is_steady_and_never_passes_to_the_next_person(recognizer):
    names, appearances = track_frames(recognizer, create_clip([ANN, STRANGER, BOB], 15))
    assert names[2:15] == [["Ann"]] * 13
    assert {name for frame_names in names[15:30] for name in frame_names} == {None}
    assert names[36:] == [["Bob"]] * 9
    assert [appearance.name for appearance in appearances] == ["Ann", None, "Bob"]


def test_a_name_goes_when_a_stranger_fades_in_without_a_cut(recognizer):
    shares = [0] * 10 + list(np.linspace(0, 1, 20)) + [1] * 6
    images = (cv2.addWeighted(ANN, 1 - share, STRANGER, share, 0) for share in shares)
    names, _ = track_frames(recognizer, [Frame(x, i / 30) for i, x in enumerate(images)])
    assert (names[9], names[-1]) == (["Ann"], [None])


@pytest.mark.parametrize("top", [100, 250], ids=["whole face", "lower half"])
def test_a_covered_face_stays_one_appearance(recognizer, top):
    frames = create_clip([ANN], 45)
    for frame in frames[15:30]:
        frame.image[top:360, 200:440] = (200, 160, 140)
    names, appearances = track_frames(recognizer, frames)
    assert names[14] == names[-1] == ["Ann"]
    assert [(each.name, each.start, each.end) for each in appearances] == [("Ann", 0, 44 / 30)]


def test_a_name_survives_a_head_turn(recognizer):
    poses = [create_scene(portrait) for portrait in PORTRAITS[0, [0, 2, 1, 3, 0]]]
    names, appearances = track_frames(recognizer, create_clip(poses, 10))
    assert names[-1] == ["Ann"]
    assert [appearance.name for appearance in appearances] == ["Ann"]


def test_an_appearance_spans_a_cut_but_not_a_long_absence(recognizer):
    gap = [EMPTY] * round(LOST_TIMEOUT + 1)
    clip = create_clip([ANN, STRANGER, ANN, *gap, ANN], 10, frame_rate=10)
    _, appearances = track_frames(recognizer, clip)
    assert [appearance.name for appearance in appearances] == ["Ann", None, "Ann"]


@pytest.mark.parametrize("networks", ["network"], indirect=True)
def test_people_who_swap_positions_keep_their_names(recognizer):
    scenes = [create_scene(*PORTRAITS[order, 0], height=200) for order in ([0, 1, 2], [2, 0, 1])]
    names, appearances = track_frames(recognizer, create_clip(scenes, 12))
    assert (names[11], names[-1]) == (["Ann", "Bob", "Cy"], ["Cy", "Ann", "Bob"])
    assert len(appearances) == 3


def test_a_slow_source_is_still_named(recognizer):
    _, appearances = track_frames(recognizer, create_clip([BOB], 120)[::30])
    assert [(each.name, each.start, each.end) for each in appearances] == [("Bob", 0, 3)]


def test_changing_the_method_does_not_drop_the_name(recognizer, feature_cache):
    tracker, names = create_tracker(recognizer), []
    for index, frame in enumerate(create_clip([CY], 12)):
        if index == 6:
            other = Recognizer(recognizer.dataset, Recipe(method="ica"), cache=feature_cache)
            tracker.set_recognizer(other)
        names.append(tracker.process_frame(frame)[0].name)
    assert set(names[2:]) == {"Cy"}


def test_a_steady_face_is_embedded_in_few_frames(recognizer):
    tracker = create_tracker(recognizer)
    samples = {tracker.process_frame(frame)[0].sample for frame in create_clip([ANN], 90)}
    assert len(samples) <= 20
