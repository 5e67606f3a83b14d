"""Opening a model: nothing is fitted, answers never drift, and a missing network loses nothing."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from testkit.images import get_sample_image
from workbench import Recipe, Recognizer, WorkbenchError
from workbench.features.embedding import EMBEDDING_MODEL_VARIABLE, get_embedding_extractor
from workbench.methods.registry import METHODS
from workbench.recognition import pipeline
from workbench.recognition.open_set import similarity
from workbench.storage.contents import FittedState
from workbench.storage.lazy_faces import StoredCrop
from workbench.storage.model_file import read_model, write_model
from workbench.utils import downloads

GOLDEN_MODEL = Path(__file__).with_name("format-2.model")
# The name, verifier scores and method scores of sample rows.
GOLDEN_ANSWERS = {
    2: ("s1", [0.4394, 0.0608, -0.0025], [0.9715, 0.073, -0.0445]),
    13: ("s2", [0.0376, 0.7672, 0.0141], [0.0611, 0.9213, 0.0175]),
    22: ("s3", [-0.0546, 0.0152, 0.628], [0.1153, 0.0625, 0.8221]),
    300: (None, [0.0234, 0.0093, -0.089], [0.1321, 0.2423, 0.6256]),
}


def forbid_fitting(monkeypatch):
    for owner, name in (
        (pipeline, "fit_model"),
        (pipeline, "fit_verifier"),
        (similarity, "load_sample_images"),
        (similarity, "validate_network"),
        (StoredCrop, "read"),
    ):
        monkeypatch.setattr(owner, name, lambda *_, name=name, **__: pytest.fail(f"{name} ran."))


@pytest.fixture
def photo_model(photo_directory, network, tmp_path):
    Recognizer(photo_directory).save(path := tmp_path / "photos.fwm")
    return path


def test_a_format_2_file_gives_its_golden_answers(sample, monkeypatch):
    forbid_fitting(monkeypatch)
    recognizer = Recognizer.load(GOLDEN_MODEL)
    for row, (name, scores, ranking) in GOLDEN_ANSWERS.items():
        (actual,) = recognizer.score_faces([sample.faces[row]])
        assert recognizer.identify_face(actual, None, ()).name == name
        assert actual.scores == pytest.approx(scores, abs=1e-3)
        assert actual.ranking == pytest.approx(ranking, abs=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_loading_fits_nothing_and_changes_no_score(
    small_dataset, sample, feature_cache, tmp_path, monkeypatch, method
):
    settings = {"n_components": 5} if METHODS[method].has_feature_space else {}
    trained = Recognizer(small_dataset, Recipe(method=method, **settings), cache=feature_cache)
    trained.save(tmp_path / "m.fwm")
    forbid_fitting(monkeypatch)
    loaded = Recognizer.load(tmp_path / "m.fwm")
    assert (loaded.recipe, loaded.threshold) == (trained.recipe, trained.threshold)
    for expected, actual in zip(
        *(r.score_faces(sample.faces[70:72]) for r in (trained, loaded)), strict=True
    ):
        assert np.array_equal(actual.scores, expected.scores)
        assert actual.ranking == pytest.approx(expected.ranking, abs=1e-5)


def test_training_on_a_model_uses_its_recipe(dataset_directory, tmp_path):
    recipe = Recipe(method="dcv", features="pixels", false_accept=0.02)
    Recognizer(dataset_directory, recipe).save(tmp_path / "m.fwm")
    assert Recognizer(tmp_path / "m.fwm").recipe == recipe
    assert Recognizer(tmp_path / "m.fwm", Recipe()).recipe == Recipe(features="gabor")


def test_auto_is_fused_for_photos_and_the_choice_is_stored(photo_model):
    assert read_model(photo_model).recipe["features"] == "fused"
    assert Recognizer.load(photo_model).requested_recipe == Recipe()


def test_crops_use_a_local_network_and_download_nothing(
    small_dataset, network, feature_cache, monkeypatch, tmp_path
):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setattr(downloads, "download_file", lambda *_: pytest.fail("A download started."))
    recognizer = Recognizer(small_dataset, cache=feature_cache)
    assert (recognizer.recipe.features, recognizer.verifier.uses_embedding) == ("gabor", True)
    monkeypatch.setenv("FACE_WORKBENCH_MODELS", str(tmp_path))
    for model in (str(network), ""):
        monkeypatch.setenv(EMBEDDING_MODEL_VARIABLE, model)
        recognizer = Recognizer(small_dataset.select_rows(range(7, 13)))
        assert (recognizer.notices, recognizer.verifier.uses_embedding) == ((), False)


def test_another_network_embeds_the_stored_faces_again(
    photo_model, photo_directory, network, tmp_path, monkeypatch
):
    statistics = similarity.validate_network(get_embedding_extractor())
    other = shutil.copy(network, tmp_path / "other.onnx")
    with other.open("ab") as stream:
        stream.write(b"\x32\x01x")  # The ONNX field doc_string.
    monkeypatch.setenv(EMBEDDING_MODEL_VARIABLE, str(other))
    monkeypatch.setattr(similarity, "_measure_network", lambda *_: (statistics, 1))
    recognizer = Recognizer.load(photo_model)
    assert (
        "(mobilefacenet), so it was trained again from its faces with other"
        in recognizer.notices[0]
    )
    assert recognizer.identify(photo_directory / "Bob" / "1.png")[0].name == "Bob"


@pytest.mark.parametrize("features", ["auto", "deep"])
def test_an_edit_without_the_network_loses_nothing(
    photo_directory, network, tmp_path, monkeypatch, features
):
    trained = Recognizer(photo_directory, Recipe(features=features))
    trained.save(path := tmp_path / "m.fwm")
    with monkeypatch.context() as patch:
        patch.setenv(EMBEDDING_MODEL_VARIABLE, "")
        stand_in = Recognizer.load(path)
        assert stand_in.recipe.features == "gabor"
        assert "Gabor features stand in" in stand_in.notices[1]
        stand_in.renamed("Ann", "Anna").save(path)
    restored = Recognizer(path)
    assert (restored.people, restored.recipe) == (("Anna", "Bob"), trained.recipe)
    assert np.array_equal(restored.verifier.features, trained.verifier.features)
    # A recipe that names the network gets it back on opening; a stored "auto" keeps its answers.
    reopened = Recognizer.load(path)
    assert reopened.verifier.uses_embedding == (features == "deep")
    assert any("train it again" in notice for notice in reopened.notices) == (features == "auto")


def test_features_that_name_the_network_need_it_for_training(small_dataset, no_network):
    with pytest.raises(WorkbenchError, match="face_recognition_sface"):
        Recognizer(small_dataset, Recipe(features="fused"))


@pytest.mark.parametrize("name", ["v1-photos", "v1-fused-dlib"])
def test_a_format_1_model_is_embedded_from_its_stored_faces(shared, name):
    recognizer = Recognizer.load(shared / "fixtures" / f"{name}.fwm")
    probes = (shared / "data" / "gt" / person / "12.jpg" for person in ("s02", "s08"))
    assert [recognizer.identify(path)[0].name for path in probes] == ["s02", None]
    assert recognizer.verifier.uses_embedding


@pytest.mark.parametrize("name", ["verifier_prototypes", "verifier_offsets", "similarity_axes"])
@pytest.mark.parametrize("damage", [lambda array: array[1:], lambda array: array * np.nan])
def test_damaged_verifier_arrays_are_refused(tmp_path, name, damage):
    contents = read_model(GOLDEN_MODEL)
    arrays = {**contents.fitted.arrays, name: damage(contents.fitted.arrays[name])}
    fitted = FittedState(contents.fitted.metadata, arrays)
    write_model(tmp_path / "m.fwm", replace(contents, fitted=fitted))
    with pytest.raises(WorkbenchError, match=r"fitted arrays of .*m\.fwm are damaged"):
        Recognizer.load(tmp_path / "m.fwm")


def test_the_workspace_follows_a_rename_and_forgets_a_removed_person(tmp_path):
    runs = [{"title": "Errors of s1"}, {"title": "Errors of s2"}]
    workspace = {"page": "live", "runs": runs, "styles": {"s1": 7, "s2": 8}}
    Recognizer.load(GOLDEN_MODEL).save(tmp_path / "m.fwm", workspace)
    renamed = Recognizer.load(tmp_path / "m.fwm").renamed("s1", "Ann")
    renamed = renamed.with_person("Dana", get_sample_image(5))
    expected = {"page": "live", "runs": runs, "styles": {"Ann": 7, "s2": 8}}
    assert renamed.to_contents().workspace == expected | {"renames": {"s1": "Ann"}}
    expected = {"page": "live", "runs": runs[1:], "styles": {"s2": 8}, "renames": {}}
    assert renamed.without("Ann").to_contents().workspace == expected
