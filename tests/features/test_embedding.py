"""The embedding. SFace's weights are not needed: a copy of the test network takes its range."""

import hashlib
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from workbench import WorkbenchError
from workbench.detection.aligner import AlignmentConfig, FaceAligner
from workbench.detection.face import Face
from workbench.features import embedding
from workbench.features.embedding import get_embedding_extractor, set_embedding_model
from workbench.features.registry import get_extractors
from workbench.utils.arrays import normalize_rows
from workbench.utils.downloads import DownloadError


def encode_varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode_varint(value >> 7)


def encode_field(number, value):
    if isinstance(value, int):
        return encode_varint(number << 3) + encode_varint(value)
    return encode_varint(number << 3 | 2) + encode_varint(len(value)) + value


def encode_message(*fields):
    return b"".join(encode_field(*field) for field in fields)


def decode_message(content):
    """Return the (number, value) pairs of a protobuf message of varint and bytes fields."""
    position, fields = 0, []

    def read_varint():
        nonlocal position
        byte, position = content[position], position + 1
        return byte if byte < 128 else byte & 127 | read_varint() << 7

    while position < len(content):
        tag, value = read_varint(), read_varint()
        if tag & 7 == 2:
            value, position = content[position : position + value], position + value
        fields.append((tag >> 3, value))
    return fields


def prepend_normalization(model):
    """Return an ONNX model that takes 0 to 255 and applies (x - 127.5) / 127.5 itself."""
    fields = decode_message(model)
    graph = decode_message(dict(fields)[7])
    index = next(index for index, (number, _) in enumerate(graph) if number == 11)
    input_info = dict(decode_message(graph[index][1]))
    graph[index] = 11, encode_message((1, b"raw"), (2, input_info[2]))
    constant = encode_message((1, 1), (2, 1), (8, b"half"), (9, struct.pack("<f", 127.5)))
    subtract = encode_message((1, b"raw"), (1, b"half"), (2, b"centered"), (4, b"Sub"))
    divide = encode_message((1, b"centered"), (1, b"half"), (2, input_info[1]), (4, b"Div"))
    new_graph = encode_message((1, subtract), (1, divide), (5, constant), *graph)
    return encode_message(*((n, new_graph if n == 7 else value) for n, value in fields))


@pytest.fixture
def sface_path(network, tmp_path, monkeypatch):
    """A network with SFace's input range, which is declared to have SFace's checksum."""
    model = prepend_normalization(network.read_bytes())
    hub_file = replace(embedding.SFACE_FILE, sha256=hashlib.sha256(model).hexdigest())
    monkeypatch.setattr(embedding, "SFACE_FILE", hub_file)
    monkeypatch.setenv("FACE_WORKBENCH_CACHE", str(tmp_path))
    (path := tmp_path / hub_file.file_name).write_bytes(model)
    return path


def test_crop_and_input_agree_with_opencv(sface_path, shared):
    set_embedding_model(None)
    extractor, aligner = get_embedding_extractor(), FaceAligner(AlignmentConfig("yunet"))
    oracle = cv2.FaceRecognizerSF.create(str(sface_path), "")
    for person in ("s01", "s04", "s07", "s12"):
        bgr = cv2.imread(str(shared / "data/gt" / person / "01.jpg"))
        bgr = cv2.convertScaleAbs(bgr, alpha=1.3)  # Bright enough to get no gamma correction.
        rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
        (detection,) = aligner.detect_faces(rgb)
        row = np.array([*detection.box, *detection.landmarks.ravel(), 1], np.float32)
        expected_crop = oracle.alignCrop(bgr, row)
        expected = normalize_rows(oracle.feature(expected_crop))[0]
        assert_allclose(extractor.embed_image(expected_crop[..., ::-1]), expected, atol=1e-5)
        face = aligner.align_face(rgb, detection)
        difference = embedding.create_input_image(face) - expected_crop[..., ::-1].astype(float)
        # OpenCV's crop aliases, so only the low frequencies can agree.
        assert np.abs(cv2.GaussianBlur(difference, (0, 0), 2)).mean() < 2
        assert extractor.extract([face])[0] @ expected > 0.98


def test_sface_gets_its_range_under_any_file_name(sface_path, sample):
    expected = get_embedding_extractor().extract(sample.faces[:2])
    set_embedding_model(sface_path.rename(sface_path.with_name("other.onnx")))
    extractor = get_embedding_extractor()
    assert extractor.name == "SFace"
    assert_allclose(extractor.extract(sample.faces[:2]), expected, atol=1e-4)


def test_networks_have_distinct_cache_keys(second_network):
    key = get_embedding_extractor().cache_key
    set_embedding_model(second_network)
    assert get_embedding_extractor().cache_key != key


def test_ready_made_crops_are_aligned_one_by_one(network, sample):
    faces, transform = sample.faces[:100:10], cv2.getRotationMatrix2D((30, 40), 12, 0.85)
    moved = [
        replace(
            face,
            pixels=cv2.warpAffine(
                face.crop, transform, (112, 132), borderMode=cv2.BORDER_REPLICATE
            ),
        )
        for face in faces
    ]
    unaligned = [
        replace(new, landmarks=embedding.locate_landmarks(old))
        for old, new in zip(faces, moved, strict=True)
    ]
    reference, *others = map(get_embedding_extractor().extract, (faces, moved, unaligned))
    aligned_cosine, unaligned_cosine = (np.vecdot(reference, each).mean() for each in others)
    assert aligned_cosine > max(0.85, unaligned_cosine + 0.1)


def test_dark_face_is_close_to_the_well_lit_one(network, sample):
    portrait = sample.faces[10].portrait
    faces = [Face.from_portrait(image) for image in (portrait, portrait // 10)]
    bright, dark = get_embedding_extractor().extract(faces)
    assert bright @ dark > 0.85


def test_threads_and_pickles_give_the_same_embeddings(network, sample):
    extractor, faces = get_embedding_extractor(), sample.faces[:16]
    expected = extractor.extract(faces)
    assert_allclose(np.linalg.norm(expected, axis=1), 1, atol=1e-5)
    with ThreadPoolExecutor(4) as executor:
        rows = list(executor.map(lambda face: extractor.extract([face])[0], faces))
    assert_allclose(rows, expected, atol=1e-5)
    assert_array_equal(pickle.loads(pickle.dumps(extractor)).extract(faces[:1])[0], rows[0])


def test_fused_features_are_gabor_then_the_embedding(network):
    gabor, deep = get_extractors("fused", "clahe")
    assert (gabor.id, gabor.preprocess, deep) == ("gabor", "clahe", get_embedding_extractor())


def test_missing_default_network_gives_the_cause(offline):
    with pytest.raises(DownloadError, match=r"sface.*HF_HUB_OFFLINE is set"):
        get_embedding_extractor()


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "Cannot read"), (b"", "not empty"), (b"<html>", "not an ONNX network")],
)
def test_unusable_network_file_is_named(tmp_path, content, message):
    path = tmp_path / "réseau.onnx"
    if content is not None:
        path.write_bytes(content)
    set_embedding_model(path)
    with pytest.raises(WorkbenchError, match=message) as error:
        get_embedding_extractor()
    assert path.name in str(error.value)
    assert not isinstance(error.value, DownloadError)
