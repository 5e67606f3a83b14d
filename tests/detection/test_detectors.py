"""Detection in awkward photos, which are built from the sample database."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from testkit.images import create_photo, get_sample_image
from workbench import WorkbenchError
from workbench.detection.aligner import AlignmentConfig, FaceAligner, estimate_alignment
from workbench.detection.backends import HaarBackend, YuNetBackend
from workbench.detection.detectors import YUNET_FILE, get_detector, get_fallback_notice
from workbench.features.embedding import get_embedding_extractor

PEOPLE = (1, 5, 13)
CROP_ALIGNMENT = AlignmentConfig("none", (92, 112))


def convert_to_rgb(image):
    return np.array(image.convert("RGB"))


def create_scene(size, placements):
    """Paste sample people, given as (person, left, top, width), on a plain background."""
    canvas = Image.new("L", size, 50)
    for person, left, top, width in placements:
        canvas.paste(get_sample_image(person).resize((width, width * 112 // 92)), (left, top))
    return convert_to_rgb(canvas)


@pytest.fixture
def aligner(shared):
    return FaceAligner(AlignmentConfig("yunet"))


@pytest.fixture(params=["yunet", "haar"])
def finder(request):
    request.getfixturevalue("shared" if request.param == "yunet" else "offline")
    return request.param


@pytest.fixture
def compute_similarity(aligner, network):
    """A function that compares the only face of `image` with the person's in a plain photo."""

    def embed_face(image, detections):
        (detection,) = detections
        return get_embedding_extractor().extract([aligner.align_face(image, detection)])[0]

    def compute(person, image, detections=None):
        photo = convert_to_rgb(create_photo(get_sample_image(person)))
        reference = embed_face(photo, aligner.detect_faces(photo))
        if detections is None:
            detections = aligner.detect_faces(image, small_faces=True)
        return reference @ embed_face(image, detections)

    return compute


def test_yunet_decoding_agrees_with_opencv(shared):
    photo = cv2.imread(str(shared / "data/gt/s01/01.jpg"))[:470, :630].copy()
    path = YUNET_FILE.get_path()
    expected = cv2.FaceDetectorYN.create(str(path), "", (630, 470), 0.6).detect(photo)[1]
    rows = YuNetBackend(path.read_bytes()).detect_rows(photo[..., ::-1], 0.6)
    assert_allclose(rows, expected, atol=1e-3)


@pytest.mark.parametrize("angle", [20, 45, 90, 135, 180, 225, 270, 330])
@pytest.mark.parametrize("person", PEOPLE)
def test_rotated_photo_is_aligned_as_the_upright_one(compute_similarity, person, angle):
    photo = create_photo(get_sample_image(person))
    rotated = photo.rotate(angle, Image.Resampling.BILINEAR, expand=True)
    assert compute_similarity(person, convert_to_rgb(rotated)) > 0.85


@pytest.mark.parametrize("quarter_turns", [0, 1, 2, 3])
def test_every_face_of_a_rotated_group_photo_is_found(finder, quarter_turns):
    scene = create_scene((640, 480), [(p, 30 + 200 * i, 140, 150) for i, p in enumerate(PEOPLE)])
    found = get_detector(finder).detect_faces(np.rot90(scene, quarter_turns).copy(), True)
    assert len(found) == 3
    for detection in found:
        assert abs((detection.roll + 90 * quarter_turns + 180) % 360 - 180) < 15


@pytest.mark.parametrize("size", [(1920, 1080), (3000, 4000)])
@pytest.mark.parametrize("person", PEOPLE[:2])
def test_small_face_in_a_large_photo_is_aligned(compute_similarity, person, size):
    assert compute_similarity(person, create_scene(size, [(person, 900, 500, 68)])) > 0.85


@pytest.mark.parametrize("person", PEOPLE)
def test_small_face_in_a_large_frame_is_aligned(aligner, compute_similarity, person):
    frame = create_scene((1920, 1080), [(person, 900, 500, 60)])
    assert compute_similarity(person, frame, aligner.detect_in_frame(frame)) > 0.85


def test_small_face_is_found_beside_a_large_one(aligner):
    scene = create_scene((1920, 1080), [(1, 100, 100, 700), (5, 1500, 500, 64)])
    large, small = aligner.detect_faces(scene, small_faces=True)
    assert large.box[2] > 400
    assert_allclose(small.center, [1532, 539], atol=10)


@pytest.mark.parametrize("side", ["box", "left", "right", "top", "bottom"])
@pytest.mark.parametrize("person", PEOPLE)
def test_cut_face_is_aligned(aligner, compute_similarity, person, side):
    photo = convert_to_rgb(create_photo(get_sample_image(person)))
    left, top, width, height = map(round, aligner.detect_faces(photo)[0].box)
    region = {
        "box": np.s_[top : top + height, left : left + width],
        "left": np.s_[:, left + round(0.15 * width) :],
        "right": np.s_[:, : left + round(0.85 * width)],
        "top": np.s_[top + round(0.15 * height) :],
        "bottom": np.s_[: top + round(0.85 * height)],
    }[side]
    assert compute_similarity(person, photo[region]) > 0.65  # Other people score under 0.5.


def create_wall(kind, size):
    rng, (width, height) = np.random.default_rng(0), size
    rows, columns = np.indices((height, width))
    gray = {
        "plain": np.full((height, width), 180),
        "gradient": 80 + 120 * columns / width + rng.normal(0, 3, (height, width)),
        "plaster": cv2.GaussianBlur(rng.normal(150, 60, (height, width)), (0, 0), 2),
        "bricks": np.where((rows % 16 < 2) | ((columns + rows // 16 * 15) % 30 < 2), 200, 90),
    }[kind]
    return cv2.cvtColor(gray.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)


@pytest.mark.parametrize("size", [(92, 112), (200, 150), (460, 560)])
@pytest.mark.parametrize("kind", ["plain", "gradient", "plaster", "bricks"])
def test_wall_has_no_face_for_a_model_of_crops(finder, kind, size):
    assert FaceAligner(CROP_ALIGNMENT).detect_faces(create_wall(kind, size)) == []


def test_probe_crops_are_used_whole(finder, sample):
    aligner = FaceAligner(CROP_ALIGNMENT)
    for face in sample.faces[::19]:
        (detection,) = aligner.detect_faces(face.portrait, small_faces=True)
        assert detection.landmarks is None


def test_dark_tight_probe_crops_are_used_whole(shared):
    paths = sorted((shared / "data/yaleb/yaleB02").glob("*A*E*.pgm"))
    images = [convert_to_rgb(Image.open(path)) for path in paths[::3]]
    aligner = FaceAligner(estimate_alignment(images))
    assert aligner.config.crop_size == (168, 192)
    for image in images:
        (detection,) = aligner.detect_faces(image)
        assert detection.landmarks is None


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_probe_crop_is_turned_upright(shared, sample, quarter_turns):
    aligner = FaceAligner(CROP_ALIGNMENT)
    for face in sample.faces[::70]:
        (detection,) = aligner.detect_faces(np.rot90(face.portrait, quarter_turns).copy())
        assert abs((detection.roll + 90 * quarter_turns + 180) % 360 - 180) < 25


@pytest.mark.parametrize("size", [(168, 192), (368, 448)])
def test_group_photo_with_the_size_of_a_crop_gives_each_face(finder, size):
    width = size[0] * 3 // 7
    scene = create_scene(size, [(1, 4, 10, width), (5, size[0] // 2 + 4, size[1] // 2, width)])
    found = FaceAligner(AlignmentConfig("none", size)).detect_faces(scene, small_faces=True)
    assert [detection.landmarks is not None for detection in found] == [True, True]


def test_photos_and_crops_are_told_apart(finder):
    crops = [get_sample_image(person) for person in range(7)]
    config = estimate_alignment(map(convert_to_rgb, crops))
    assert (config.finder, config.crop_size) == ("none", (92, 112))
    photos = [convert_to_rgb(create_photo(crop)) for crop in crops]
    assert estimate_alignment(photos) == AlignmentConfig(finder)


def test_refinement_follows_a_moving_face_and_reports_a_lost_one(finder):
    aligner = FaceAligner(AlignmentConfig(finder))
    previous = aligner.detect_in_frame(
        create_scene((640, 480), [(1, 60, 100, 160), (5, 400, 100, 130)])
    )
    frame = create_scene((640, 480), [(1, 74, 108, 160)])
    moved, lost = (aligner.detector.track_face(frame, each) for each in previous)
    assert lost is None
    assert_allclose(moved.center - previous[0].center, [14, 8], atol=6)
    assert aligner.detect_in_frame(frame, known=[moved]) == [moved]


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 20), (31, 31)])
def test_degenerate_image_has_no_face(finder, shape):
    image = np.zeros((*shape, 3), np.uint8)
    assert get_detector(finder).detect_faces(image, small_faces=True) == []
    assert get_detector(finder).detect_in_frame(image) == []
    assert FaceAligner(CROP_ALIGNMENT).detect_faces(image) == []


def test_threads_can_share_a_detector(finder):
    photos = [convert_to_rgb(create_photo(get_sample_image(person))) for person in PEOPLE] * 2

    def detect_boxes(photo):
        return [detection.box for detection in get_detector(finder).detect_faces(photo)]

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(detect_boxes, photos)) == list(map(detect_boxes, photos))


def test_haar_cascade_loads_from_a_non_ascii_directory(tmp_path, monkeypatch):
    directory = tmp_path / "Zoë 顔"
    directory.mkdir()
    shutil.copy(Path(cv2.data.haarcascades) / "haarcascade_frontalface_alt2.xml", directory)
    monkeypatch.setattr(cv2.data, "haarcascades", str(directory))
    # As on Windows, where the constructor cannot open this path.
    constructor = cv2.CascadeClassifier
    monkeypatch.setattr(cv2, "CascadeClassifier", lambda *_: constructor())
    assert len(HaarBackend().detect_rows(create_scene((320, 240), [(1, 90, 50, 110)]), 0.5)) == 1


def test_without_yunet_the_cascade_is_used_and_the_cause_is_given(offline):
    assert get_detector().name == "haar"
    assert "HF_HUB_OFFLINE" in get_fallback_notice()
    assert FaceAligner(CROP_ALIGNMENT).get_notices() == [get_fallback_notice()]
    with pytest.raises(WorkbenchError, match=f"needs the YuNet.*{YUNET_FILE.file_name}"):
        get_detector("yunet")


def test_detection_is_silent_and_changes_no_opencv_setting(shared):
    program = """
import cv2, numpy
get_settings = lambda: (cv2.utils.logging.getLogLevel(), cv2.getNumThreads())
before = get_settings()
from workbench.detection.detectors import get_detector
get_detector("yunet").detect_faces(numpy.zeros((99, 99, 3), "u1"))
print(get_settings() == before)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.stdout.strip(), result.stderr) == ("True", "")
