import json
import os
import pickle
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from testkit.images import get_sample_image
from workbench import Recipe, Recognizer, WorkbenchError, load_dataset
from workbench.storage import model_file
from workbench.storage.contents import FittedState, ModelContents
from workbench.storage.manifest import compute_fitted_checksum
from workbench.storage.model_file import get_file_revision, read_model, write_model
from workbench.storage.workspace import RecordKey

RECIPE = Recipe(method="dcv", ridge=0.01)

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=5,
)


@pytest.fixture
def model_path(dataset_directory, tmp_path, no_network):
    Recognizer(dataset_directory, RECIPE).save(tmp_path / "faces.fwm")
    return tmp_path / "faces.fwm"


def copy_with_manifest(model_path, edit_manifest, compression=zipfile.ZIP_STORED):
    copy_path = model_path.with_name("edited.fwm")
    with zipfile.ZipFile(model_path) as old, zipfile.ZipFile(copy_path, "w", compression) as new:
        manifest = json.loads(old.read("model.json"))
        edit_manifest(manifest)
        new.writestr("model.json", json.dumps(manifest))
        for name in old.namelist()[1:]:
            new.writestr(name, old.read(name))
    return copy_path


def test_every_field_and_array_survives_saving(small_dataset, tmp_path):
    first_face = replace(
        small_dataset.faces[0],
        landmarks=np.arange(10.0).reshape(5, 2) / 3,
        source="Zoë/é.png",
        flag="2 faces",
        burst="burst-1",
        metadata={"partition": "train"},
    ).with_original(np.arange(6.0).reshape(2, 3) / 7)
    dataset = replace(small_dataset, faces=(first_face, *small_dataset.faces[1:]))
    arrays = {
        "strided": np.arange(24.0).reshape(4, 6)[::2, ::3].T,
        "big_endian": np.arange(3, dtype=">i4"),
        "mask": np.array([True, False]),
        "empty": np.empty((0, 5), np.float32),
        "scalar": np.array(2.5),
    }
    fitted = FittedState({"gamma": 0.1}, arrays)
    path = tmp_path / "a.fwm"
    workspace = {RecordKey("notes", "a", ("Ann",)): {"text": "é"}}
    revision = write_model(path, ModelContents(dataset, {"method": "dcv"}, fitted, workspace))
    contents = read_model(path)
    assert contents.revision == revision == get_file_revision(path)
    assert (contents.recipe, contents.workspace) == ({"method": "dcv"}, workspace)
    assert contents.fitted.metadata == {"gamma": 0.1}
    for name, array in arrays.items():
        assert contents.fitted.arrays[name].shape == array.shape
        np.testing.assert_array_equal(contents.fitted.arrays[name], array)
    assert contents.dataset.fingerprint == dataset.fingerprint
    assert contents.dataset.alignment == dataset.alignment
    for name in ("crop", "original", "landmarks", "source", "flag", "burst", "metadata"):
        np.testing.assert_equal(getattr(contents.dataset.faces[0], name), getattr(first_face, name))


def test_a_reloaded_model_gives_the_same_answers_and_is_private(model_path, dataset_directory):
    trained, loaded = Recognizer(dataset_directory, RECIPE), Recognizer.load(model_path)
    probe = get_sample_image(1, 7)
    assert loaded.recipe == trained.recipe
    assert loaded.identify(probe)[0].matches == trained.identify(probe)[0].matches
    assert os.name == "nt" or model_path.stat().st_mode & 0o777 == 0o600
    assert str(dataset_directory.parent).encode() not in model_path.read_bytes()


@pytest.mark.parametrize("source", ["/home/ann/1.png", r"C:\Users\ann\1.png", r"\\nas\ann\1.png"])
def test_an_absolute_source_is_stored_as_its_file_name(small_dataset, tmp_path, source):
    faces = tuple(replace(face, source=source) for face in small_dataset.faces)
    write_model(tmp_path / "a.fwm", ModelContents(replace(small_dataset, faces=faces), {}))
    assert read_model(tmp_path / "a.fwm").dataset.faces[0].source == "1.png"


def test_a_removed_person_leaves_nothing_after_the_photos_are_gone(model_path, dataset_directory):
    shutil.rmtree(dataset_directory)
    recognizer = Recognizer.load(model_path)
    face = recognizer.dataset.faces[recognizer.dataset.get_rows("Bob")[0]]
    extended = recognizer.with_person("Di", [get_sample_image(3, index) for index in range(6)])
    extended.save(model_path, {"runs": [{"people": ["Bob"], "experiment": {"pairs": "Bob 1 2"}}]})
    Recognizer.load(model_path).without("Bob").save(model_path)
    content = model_path.read_bytes()
    assert face.crop.tobytes() not in content
    assert face.digest.encode() not in content
    assert b"Bob" not in zipfile.ZipFile(model_path).read("model.json")
    # The arrays are those of a model that never held the person.
    contents = read_model(model_path)
    expected = Recognizer(contents.dataset, RECIPE).to_contents().fitted.arrays
    for name, array in contents.fitted.arrays.items():
        np.testing.assert_allclose(array, expected[name], rtol=1e-3, atol=1e-4, err_msg=name)


def test_faces_stay_readable_after_the_file_is_replaced_and_can_be_pickled(model_path):
    dataset = load_dataset(model_path)
    Recognizer.load(model_path).without("Ann").save(model_path)
    model_path.unlink()
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        np.testing.assert_array_equal(each.faces[0].portrait[..., 0], get_sample_image(0))


@pytest.mark.skipif(os.name == "nt", reason="Windows reads the faces on opening.")
def test_a_file_overwritten_in_place_never_gives_wrong_faces(model_path):
    dataset = load_dataset(model_path)
    model_path.write_bytes(bytes(model_path.stat().st_size))
    with pytest.raises(WorkbenchError, match="overwritten while open"):
        _ = dataset.faces[0].crop


def test_format_1_opens_whole():
    recognizer = Recognizer.load(Path(__file__).with_name("version-1.model"))
    assert recognizer.dataset.people == {"Ann": 2, "Zoë": 2}
    assert (recognizer.recipe.method, recognizer.recipe.features) == ("dcv", "gabor")


@pytest.mark.parametrize("name", ["v1-crops-dcv.fwm", "v1-photos.fwm", "v1-fused-dlib.fwm"])
def test_released_models_migrate_to_format_3_without_loss(shared, tmp_path, name):
    with zipfile.ZipFile(old_path := shared / "fixtures" / name) as archive:
        manifest, portraits = json.loads(archive.read("model.json")), archive.read("faces.rgb")
    Recognizer.load(old_path).save(tmp_path / name)
    contents = read_model(tmp_path / name)
    dataset = contents.dataset
    assert contents.fitted
    assert contents.recipe.items() >= manifest["recipe"].items()
    assert (list(dataset.names), dataset.groups.tolist()) == (manifest["names"], manifest["groups"])
    assert b"".join(face.portrait.tobytes() for face in dataset.faces) == portraits
    np.testing.assert_array_equal(dataset.alignment.template, manifest["framing"]["template"])
    person_directory = shared / "data" / ("orl/s2" if dataset.alignment.is_precropped else "gt/s02")
    (face,) = Recognizer.load(tmp_path / name).identify(max(person_directory.iterdir()))
    assert face.matches[0][0] == "s02"


def test_a_manual_edit_of_the_names_is_not_answered_from_stale_arrays(model_path):
    def swap_names(manifest):
        manifest["names"] = [{"Ann": "Cy", "Cy": "Ann"}.get(n, n) for n in manifest["names"]]

    recognizer = Recognizer.load(copy_with_manifest(model_path, swap_names))
    assert recognizer.identify(get_sample_image(0))[0].matches[0][0] == "Cy"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "newer version"),
        ({"format": "other"}, "format must be face-workbench-model"),
        ({"groups": [0]}, "groups has 1 entries for 12 faces"),
        ({"names": []}, "names: List should have at least 1 item"),
        ({"landmarks": [[[0, 0]]] * 12}, "landmarks.0"),
    ],
)
def test_an_invalid_manifest_is_refused_with_its_cause(model_path, change, message):
    with pytest.raises(WorkbenchError, match=message):
        read_model(copy_with_manifest(model_path, lambda manifest: manifest.update(change)))


def test_a_pickle_is_refused_and_not_run(model_path):
    model_path.write_bytes(f"cos\nmkdir\n(V{model_path.parent / 'ran'}\ntR.".encode())
    with pytest.raises(WorkbenchError, match="not a Face Workbench model"):
        Recognizer.load(model_path)
    assert not (model_path.parent / "ran").exists()


def test_oversized_content_is_refused_before_it_is_unpacked(model_path, monkeypatch):
    def declare_huge_array(manifest):
        manifest["fitted"]["arrays"]["huge"] = {"dtype": "<f8", "shape": [10**6, 10**6]}
        manifest["fitted"]["checksum"] = compute_fitted_checksum(manifest)

    with pytest.raises(WorkbenchError, match="larger than the file"):
        read_model(copy_with_manifest(model_path, declare_huge_array))
    with pytest.raises(WorkbenchError, match="without compression"):
        read_model(copy_with_manifest(model_path, dict, zipfile.ZIP_DEFLATED))
    monkeypatch.setattr(model_file, "MAX_MANIFEST_BYTES", 100)
    with pytest.raises(WorkbenchError, match="manifest exceeds the limit"):
        read_model(model_path)


def read_everything(path):
    contents = read_model(path)
    crops = [face.crop.tobytes() for face in contents.dataset.faces]
    arrays = {name: array.tobytes() for name, array in contents.fitted.arrays.items()}
    return contents.dataset.names, contents.recipe, crops, arrays


@given(st.data())
def test_damage_is_refused_or_harmless(model_path, data):
    content, damaged_path = bytearray(model_path.read_bytes()), model_path.with_name("damaged.fwm")
    offset = data.draw(st.integers(-1500, 4000) | st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        content[offset] ^= data.draw(st.integers(1, 255))
    else:
        del content[offset:]
    damaged_path.write_bytes(content)
    try:
        result = read_everything(damaged_path)
    except WorkbenchError as error:
        assert "damaged.fwm" in str(error)
    else:
        assert result == read_everything(model_path)


@given(st.data(), json_values)
def test_any_manifest_gives_finite_scores_or_a_clear_error(model_path, data, value):
    def replace_value(manifest):
        parent, key = manifest, data.draw(st.sampled_from([*sorted(manifest), *["fitted"] * 8]))
        while (
            isinstance(child := parent[key], dict | list) and child and data.draw(st.integers(0, 3))
        ):
            keys = sorted(child) if isinstance(child, dict) else range(len(child))
            parent, key = child, data.draw(st.sampled_from(keys))
        parent[key] = value
        if isinstance(fitted := manifest["fitted"], dict) and {"metadata", "arrays"} <= set(fitted):
            fitted["checksum"] = compute_fitted_checksum(manifest)

    try:
        (face,) = Recognizer.load(copy_with_manifest(model_path, replace_value)).identify(
            get_sample_image(0)
        )
    except WorkbenchError as error:
        assert re.search(r"edited\.fwm|state of the model is damaged", str(error))
    else:
        assert np.isfinite([score for _, score in face.matches]).all()


def test_a_model_never_replaces_another_kind_of_file(model_path, dataset_directory):
    with pytest.raises(WorkbenchError, match="is not a model"):
        Recognizer.load(model_path).save(dataset_directory / "Ann/0.png")
