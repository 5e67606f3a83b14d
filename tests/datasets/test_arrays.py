"""MATLAB and NumPy files."""

import io
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

from workbench import WorkbenchError
from workbench.datasets.importers import array_files
from workbench.datasets.importers.sources import open_listing
from workbench.datasets.sample import load_sample_images

IMAGES = load_sample_images()[20:23, :4].reshape(12, 112, 92)
COLOR = (IMAGES[..., None] * [1, 0.9, 0.8]).astype(np.uint8)
ROWS, COLUMN_MAJOR = IMAGES.reshape(12, -1), IMAGES.transpose(0, 2, 1).reshape(12, -1)
NUMBERS = np.repeat([1, 2, 3], 4)
NAMES = np.repeat(["ann", "bob", "cy"], 4)

FILES = {
    "fea.mat": ({"fea": COLUMN_MAJOR.astype(float), "gnd": NUMBERS[:, None] * 1.0}, NUMBERS),
    "columns.mat": ({"X": COLUMN_MAJOR.T / 255, "gnd": NUMBERS}, NUMBERS),
    "stack.mat": ({"x": IMAGES.transpose(1, 2, 0), "label": NUMBERS}, NUMBERS),
    "color.mat": ({"x": COLOR.transpose(1, 2, 3, 0), "label": NUMBERS}, NUMBERS),
    "cells.mat": ({"faces": ROWS, "names": NAMES.astype(object)}, NAMES),
    "struct.mat": ({"db": {"data": ROWS, "labels": NUMBERS}}, NUMBERS),
    "unit.mat": ({"fea": ROWS / np.linalg.norm(ROWS, axis=1).max(), "gnd": NUMBERS}, NUMBERS),
    "images.npz": ({"images": IMAGES / 255, "target": NAMES}, NAMES),
    "unnamed.npz": ({"arr_0": IMAGES, "arr_1": NUMBERS}, NUMBERS),
    "signed.npz": ({"X": IMAGES[..., None] / 127.5 - 1, "y": NAMES.astype("S")}, NAMES),
    "torch.npz": ({"x": COLOR.transpose(0, 3, 1, 2), "y": np.eye(3)[NUMBERS - 1]}, NUMBERS - 1),
    "flat color.npz": ({"x": COLOR.reshape(12, -1), "y": NUMBERS}, NUMBERS),
    "upside down.npz": ({"x": IMAGES[:, ::-1], "y": NUMBERS}, NUMBERS),
    "sklearn.npz": (
        {"data": ROWS, "images": IMAGES, "target": NUMBERS - 1, "target_names": NAMES[::4]},
        NAMES,
    ),
}


def save_arrays(path, arrays):
    if path.suffix == ".mat":
        savemat(path, arrays, do_compression="fea" in arrays)
    else:
        np.savez_compressed(path, **arrays)
    return path


@pytest.mark.parametrize("name", FILES)
def test_arrays_give_upright_faces_and_their_labels(source, name):
    arrays, labels = FILES[name]
    dataset = source.load(save_arrays(source.root / name, arrays), finder="none")
    assert dataset.names == tuple(map(str, labels))
    for face, image in zip(dataset.faces, IMAGES, strict=True):
        assert np.corrcoef(face.portrait[..., 0].ravel(), image.ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    "arrays",
    [
        {"trainX": ROWS[::2], "trainY": NUMBERS[::2], "testX": ROWS[1::2], "testY": NUMBERS[1::2]},
        {"X": ROWS, "y": NUMBERS, "train_idx": np.r_[1:13:2], "test_idx": np.r_[2:13:2]},
        {"X": ROWS, "y": NUMBERS, "split": np.tile(["train", "test"], 6)},
    ],
)
def test_an_array_files_own_split_is_kept(source, arrays):
    dataset = source.load(save_arrays(source.root / "a.npz", arrays))
    assert dataset.people == {"1": 4, "2": 4, "3": 4}
    assert dataset.metadata_counts["partition"] == {"train": 6, "test": 6}


@pytest.mark.parametrize(("name", "shape"), [("Yale_32x32.mat", (15, 165)), ("IMM.mat", (40, 240))])
def test_the_public_matlab_files_load_upright(shared, source, name, shape):
    dataset = source.load(shared / "data/mat" / name)
    assert (len(dataset.people), len(dataset)) == shape
    mean = np.mean([face.portrait[..., 0] for face in dataset.faces], axis=0)
    upright, inverted = (
        np.corrcoef(image[30:90, 16:76].ravel(), IMAGES.mean(axis=0)[30:90, 16:76].ravel())[0, 1]
        for image in (mean, mean[::-1])
    )
    assert upright > inverted
    assert np.corrcoef(mean.ravel(), mean[:, ::-1].ravel())[0, 1] > 0.5


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": IMAGES}, r"holds images \(12, 112, 92\); it needs"),
        ({"images": IMAGES, "labels": NUMBERS[:7]}, "one label per image"),
        ({"images": IMAGES, "labels": NAMES.astype(object)}, "pickled objects"),
        ({"X": IMAGES * np.nan, "y": NUMBERS}, "NaN"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(source, arrays, message):
    with pytest.raises(WorkbenchError, match=message):
        source.load(save_arrays(source.root / "a.npz", arrays))


def test_an_oversized_npz_is_refused_by_its_header(source):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(source.root / "a.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    with pytest.raises(WorkbenchError, match="past the limit"):
        source.load(source.root / "a.npz")


def test_an_oversized_matlab_cell_is_refused_before_it_is_unpacked(source, monkeypatch):
    savemat(source.root / "a.mat", {"db": {"X": np.zeros(10**6)}}, do_compression=True)
    monkeypatch.setattr(array_files, "MAX_ARRAY_BYTES", 2**20)
    monkeypatch.setattr(array_files, "loadmat", None)
    with pytest.raises(WorkbenchError, match=r"a\.mat is past the limit"):
        source.load(source.root / "a.mat")


@pytest.mark.parametrize("name", ["damaged.mat", "damaged.npz"])
def test_a_damaged_array_file_is_listed_or_refused_by_name(tmp_path, name):
    path, images = tmp_path / name, IMAGES[:3, ::12, ::10]
    if path.suffix == ".mat":
        savemat(path, {"x": images, "names": NAMES[::4].astype(object), "info": {"year": 1994}})
    else:
        np.savez(path, x=images, names=NAMES[::4])
    original, rng, outcomes = path.read_bytes(), np.random.default_rng(0), set()
    for _ in range(400):
        content = np.frombuffer(original, np.uint8).copy()
        content[rng.integers(len(content))] = rng.choice([0, 1, 14, 255, rng.integers(256)])
        path.write_bytes(content.tobytes())
        try:
            with open_listing(path) as listing:
                outcomes.add(len(listing.entries))
        except WorkbenchError as error:
            assert name in str(error)
            outcomes.add("refused")
    assert {3, "refused"} <= outcomes
