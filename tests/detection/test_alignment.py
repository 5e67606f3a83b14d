"""Geometry, and the `Face` value. No detector is needed."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from workbench.detection import alignment
from workbench.detection.aligner import AlignmentConfig, FaceAligner
from workbench.detection.cache import DetectionCache, clear_cache
from workbench.detection.detectors import Detection, compute_iou
from workbench.detection.face import CROP_MARGIN, Face


@given(st.floats(-179, 179), st.floats(0.1, 20), st.floats(-500, 500))
def test_similarity_inverts_rotation_scale_and_translation(angle, scale, shift):
    landmarks = alignment.rotate_points(alignment.TEMPLATE, angle, np.zeros(2)) * scale + shift
    transform = alignment.estimate_similarity(landmarks, alignment.TEMPLATE)
    assert_allclose(alignment.transform_points(landmarks, transform), alignment.TEMPLATE, atol=1e-7)
    assert Detection((0, 0, 1, 1), landmarks).roll == pytest.approx(angle, abs=1e-6)


def test_downscaling_averages_a_checkerboard_instead_of_aliasing():
    checkerboard = (np.indices((900, 900)).sum(axis=0) % 2 * 255).astype(np.uint8)
    warped = alignment.warp_image(checkerboard, np.array([[1 / 6, 0, -5], [0, 1 / 6, -5]]))
    assert np.abs(warped - 127.5).max() < 10


@pytest.mark.parametrize("size", [(92, 112), (32, 32), (168, 192), (400, 120)])
def test_crop_of_any_shape_is_resized_without_distortion(size):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    cv2.circle(image, (size[0] // 2, size[1] // 2), min(size) // 4, (255, 255, 255), -1)
    face = FaceAligner(AlignmentConfig("none", size)).align_face(image, Detection((0, 0, *size)))
    assert face.landmarks is None
    assert_array_equal(face.portrait, alignment.resize_to_portrait(image))
    _, _, width, height = cv2.boundingRect((face.portrait[..., 0] > 127).astype(np.uint8))
    assert abs(width - height) <= 2


def test_aligned_face_has_its_landmarks_on_the_template():
    image = np.zeros((480, 640, 3), np.uint8)
    landmarks = alignment.rotate_points(alignment.TEMPLATE * 2 + 150, 70, np.array([240, 280]))
    cv2.circle(image, landmarks[0].round().astype(int).tolist(), 5, (255, 255, 255), -1)
    aligner = FaceAligner(AlignmentConfig("yunet"))
    face = aligner.align_face(image, Detection((0, 0, 1, 1), landmarks), source="a.png")
    assert_allclose(face.landmarks, alignment.TEMPLATE + CROP_MARGIN, atol=1e-9)
    assert_allclose(np.argwhere(face.portrait[..., 0] > 127).mean(axis=0), [52, 29], atol=0.6)
    assert face.source == "a.png"


@pytest.mark.parametrize(
    ("levels", "expected"),
    [((80, 100), (80, 100)), ((20, 30), (102, 153)), ((20, 255), (102, 255))],
    ids=["well lit", "underexposed", "half lit"],
)
def test_only_a_dark_face_is_brightened(levels, expected):
    image = np.full((112, 112, 3), levels[0], np.uint8)
    image[:, 70:] = levels[1]
    assert_array_equal(alignment.brighten_dark_face(image)[0, [0, -1], 0], expected)


def test_face_digest_follows_the_pixels_and_survives_pickling(sample):
    face = sample.faces[0]
    assert pickle.loads(pickle.dumps(face)).digest == face.digest
    assert replace(face, flag="blurred").digest == face.digest
    assert Face.from_portrait(face.portrait[:, ::-1]).digest != face.digest


def test_iou_of_half_overlapping_and_disjoint_boxes():
    assert compute_iou((0, 0, 2, 2), (1, 0, 2, 2)) == pytest.approx(1 / 3)
    assert compute_iou((0, 0, 2, 2), (5, 5, 2, 2)) == 0


def test_detection_cache_round_trips_and_recovers_from_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("FACE_WORKBENCH_CACHE", str(tmp_path))

    def fill_cache():
        cache = DetectionCache(tmp_path, "yunet")
        for index in range(100):
            cache.put(str(index), [Detection((index, 2, 3, 4), alignment.TEMPLATE, 0.9)])
        cache.save()

    def read_entry(finder="yunet"):
        return DetectionCache(tmp_path, finder).get("7")

    fill_cache()
    (detection,) = read_entry()
    assert (detection.box, detection.score) == ((7, 2, 3, 4), 0.9)
    assert_array_equal(detection.landmarks, alignment.TEMPLATE)
    assert read_entry("haar") is None
    next(tmp_path.rglob("*.json")).write_bytes(b"\x00\xff")
    assert read_entry() is None
    fill_cache()
    assert read_entry()
    clear_cache()
    assert read_entry() is None
