import cv2
import pytest

from testkit.footage import PORTRAITS, create_clip, create_scene, write_frames, write_video
from workbench import WorkbenchError
from workbench.datasets.dataset import create_empty_dataset
from workbench.video.analysis import find_best_samples
from workbench.video.enrollment import TARGET_SAMPLE_COUNT, GuidedEnrollment
from workbench.video.pipeline import create_aligner, create_tracker
from workbench.video.samples import identify_samples
from workbench.video.sources import Frame, VideoFile

ANN, BOB = (create_scene(PORTRAITS[person, 0]) for person in range(2))


def run_enrollment(frames, select_face=None):
    tracker, enrollment = create_tracker(), None if select_face else GuidedEnrollment()
    for frame in frames:
        faces = tracker.process_frame(frame)
        if enrollment is None and faces and all(face.is_confirmed for face in faces):
            enrollment = GuidedEnrollment(select_face(faces).track_id)
        if enrollment:
            enrollment.process_frame(faces, frame.time, tracker.similarity_model)
    return enrollment.progress


def get_closest_people(recognizer, faces):
    return {recognizer.people[scores.scores.argmax()] for scores in recognizer.score_faces(faces)}


@pytest.mark.parametrize(
    ("degrade", "hint"),
    [
        (lambda image: image // 4, "Too dark"),
        (lambda image: image * 0, "Looking for"),
        (lambda image: cv2.blur(image, (25, 1)), "Blurred"),
    ],
    ids=["dark", "black", "blurred"],
)
def test_poor_frames_are_not_captured(networks, degrade, hint):
    progress = run_enrollment(Frame(degrade(f.image), f.time) for f in create_clip([BOB], 8))
    assert progress.samples == ()
    assert progress.hint.startswith(hint)


def test_a_still_face_gives_one_sample_and_a_prompt_to_move(networks):
    progress = run_enrollment(Frame(ANN, index / 5) for index in range(20))
    assert (len(progress.samples), progress.is_finished) == (1, False)
    assert "Move" in progress.hint


def test_a_guided_enrollment_finishes_with_different_views(recognizer):
    progress = run_enrollment(create_clip(map(create_scene, PORTRAITS[1]), 14, frame_rate=10))
    assert progress.is_finished
    assert 6 <= len(progress.samples) <= TARGET_SAMPLE_COUNT
    assert identify_samples(recognizer, progress.samples).name == "Bob"


def test_someone_who_steps_in_is_not_captured(recognizer):
    scenes = map(create_scene, PORTRAITS[[0, 0, 1, 1], [0, 2, 0, 2]])
    progress = run_enrollment(create_clip(scenes, 10, frame_rate=10))
    assert get_closest_people(recognizer, [sample.face for sample in progress.samples]) == {"Ann"}


@pytest.mark.parametrize(("select", "name"), [(min, "Ann"), (max, "Bob")])
def test_the_enrollment_follows_the_selected_face(recognizer, select, name):
    scenes = [create_scene(*PORTRAITS[order, 0]) for order in ([0, 1], [1, 0])]
    progress = run_enrollment(
        create_clip(scenes, 12, frame_rate=10), lambda faces: select(faces, key=lambda f: f.box)
    )
    assert len(progress.samples) > 1
    assert get_closest_people(recognizer, [sample.face for sample in progress.samples]) == {name}


def test_a_video_gives_one_burst_of_its_main_or_matching_face(recognizer, tmp_path):
    video = VideoFile(write_video(tmp_path / "clip.mp4", [ANN, BOB, BOB], 15))
    faces = find_best_samples(video, recognizer.aligner)
    assert get_closest_people(recognizer, faces) == {"Bob"}
    assert {face.source for face in faces} == {"clip.mp4"}
    dataset = create_empty_dataset(recognizer.aligner.config).add_faces(faces, ["Bob"] * len(faces))
    assert (len(dataset) >= 3, len(set(dataset.groups))) == (True, 1)
    matching = find_best_samples(video, recognizer.aligner, recognizer.dataset.faces[:3])
    assert get_closest_people(recognizer, matching) == {"Ann"}


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([create_scene()] * 10, "No face"),
        ([BOB] * 2, "fewer than 3"),
        ([BOB // 4] * 10, "too dark"),
    ],
    ids=["empty", "short", "dark"],
)
def test_an_unusable_video_is_refused_with_the_cause(networks, tmp_path, frames, message):
    video = VideoFile(write_frames(tmp_path / "clip.mp4", frames))
    with pytest.raises(WorkbenchError, match=message):
        find_best_samples(video, create_aligner())
