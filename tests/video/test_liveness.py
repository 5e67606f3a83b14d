"""Prints and people before one webcam, from the NUAA database."""

import json
from functools import cache

import cv2
import numpy as np
import pytest

from testkit.footage import write_frames
from workbench import Recognizer, WorkbenchError
from workbench.cli.main import run_command_line
from workbench.datasets.dataset import create_empty_dataset
from workbench.video.analysis import find_best_samples, read_frames
from workbench.video.liveness import LIVENESS_MODEL_VARIABLE
from workbench.video.pipeline import create_aligner, create_tracker
from workbench.video.sources import Frame, VideoFile


@pytest.fixture(scope="module")
def get_clip(shared):
    return lambda kind, day: VideoFile(shared / f"data/nuaa/{kind}/0004/day{day}.mp4")


@pytest.fixture(scope="module")
def read_images(get_clip):
    return cache(lambda kind, day: [frame.image for frame in read_frames(get_clip(kind, day))][:9])


@pytest.fixture(scope="module")
def model(get_clip, tmp_path_factory):
    aligner, path = create_aligner(), tmp_path_factory.mktemp("liveness") / "group.fwm"
    faces = find_best_samples(get_clip("live", 1), aligner)
    dataset = create_empty_dataset(aligner.config).add_faces(faces, ["Ann"] * len(faces))
    Recognizer(dataset).save(path)
    return str(path)


def judge_largest_face(images):
    tracker = create_tracker()
    *_, faces = (tracker.process_frame(Frame(image, i / 8)) for i, image in enumerate(images[:3]))
    return faces[0].is_live


@pytest.mark.parametrize("kinds", [("print", "live"), ("live", "print")])
def test_a_print_and_its_person_on_another_day_get_one_name_and_two_verdicts(
    model, read_images, tmp_path, capsys, kinds
):
    video = str(write_frames(tmp_path / "a.mp4", [x for k in kinds for x in read_images(k, 3)]))
    expected = [("Ann", kind == "live") for kind in kinds]
    assert run_command_line(None, ["identify", model, video, "--json"]) == 0
    faces = json.loads(capsys.readouterr().out)[0]["faces"]
    assert [(face["name"], face["is_live"]) for face in faces if face["name"]] == expected
    assert run_command_line(None, ["watch", model, video]) == 0
    events = map(json.loads, capsys.readouterr().out.splitlines())
    entered = [(e["name"], e["is_live"]) for e in events if e["name"] and e["event"] == "enter"]
    assert entered == expected


def convert_to_sepia(image):
    return (image.mean(axis=2, keepdims=True) * [1, 0.85, 0.6]).astype(np.uint8)


@pytest.mark.parametrize(
    ("convert", "expected"),
    [
        (lambda image: image, False),
        (lambda image: image[..., [1, 1, 1]].copy(), None),
        (convert_to_sepia, None),
        (lambda image: cv2.resize(image, None, fx=0.2, fy=0.2), None),
    ],
    ids=["colour", "gray", "sepia", "small"],
)
def test_a_monochrome_or_small_face_is_not_judged(read_images, convert, expected):
    assert judge_largest_face([convert(image) for image in read_images("print", 1)]) is expected


def test_without_the_network_nothing_is_judged_and_a_notice_says_so(read_images, monkeypatch):
    monkeypatch.delenv(LIVENESS_MODEL_VARIABLE)
    assert "minifasnet_v2.onnx could not be downloaded" in create_tracker().notices[0]
    assert judge_largest_face(read_images("print", 1)) is None


@pytest.mark.parametrize("name", ["missing.onnx", "LICENSE-sface.txt", "mobilefacenet.onnx"])
def test_a_file_that_is_no_liveness_network_is_refused(shared, monkeypatch, name):
    monkeypatch.setenv(LIVENESS_MODEL_VARIABLE, str(shared / "models" / name))
    with pytest.raises(WorkbenchError, match=f"liveness model .*{name}"):
        create_tracker()
