"""Opening a model: nothing is fitted, answers never drift, and a missing network loses nothing."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from workbench import Recipe, Recognizer, WorkbenchError
from workbench.features.embedding import EMBEDDING_MODEL_VARIABLE, EmbeddingExtractor
from workbench.methods.registry import METHODS
from workbench.recognition import pipeline
from workbench.recognition.open_set.similarity import get_similarity_model
from workbench.storage.contents import FittedState
from workbench.storage.lazy_faces import StoredCrop
from workbench.storage.model_file import read_model, write_model
from workbench.utils import downloads

GOLDEN_MODEL = Path(__file__).with_name("format-2.model")
# The name and the method's scores of sample rows. Without a network, few images pass.
GOLDEN_ANSWERS = {
    2: (None, [0.9715, 0.073, -0.0445]),
    13: ("s2", [0.0611, 0.9213, 0.0175]),
    22: (None, [0.1153, 0.0625, 0.8221]),
    300: (None, [0.1321, 0.2423, 0.6256]),
}


def forbid_fitting(monkeypatch):
    for owner, name in ((pipeline, "fit_model"), (StoredCrop, "read")):
        monkeypatch.setattr(owner, name, lambda *_, name=name, **__: pytest.fail(f"{name} ran."))


@pytest.fixture
def photo_model(photo_directory, network, tmp_path):
    Recognizer(photo_directory).save(path := tmp_path / "photos.fwm")
    return path


def test_a_format_2_file_gives_its_golden_answers(sample, no_network, monkeypatch):
    forbid_fitting(monkeypatch)
    recognizer = Recognizer.load(GOLDEN_MODEL)
    for row, (name, ranking) in GOLDEN_ANSWERS.items():
        (actual,) = recognizer.score_faces([sample.faces[row]])
        found = recognizer.identify_face(actual, None, ())
        assert found.name == name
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


def test_auto_is_fused_for_photos_and_stays_automatic(photo_model):
    assert Recognizer.load(photo_model).recipe.features == "fused"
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
    photo_model, photo_directory, second_network, monkeypatch
):
    monkeypatch.setenv(EMBEDDING_MODEL_VARIABLE, str(second_network))
    recognizer = Recognizer.load(photo_model)
    assert "SFace, so it was trained again from its faces with mobile" in recognizer.notices[0]
    assert recognizer.identify(photo_directory / "Bob" / "1.png")[0].name == "Bob"


@pytest.mark.parametrize("features", ["auto", "deep"])
def test_an_edit_without_the_network_loses_nothing(
    photo_directory, network, detector_directory, tmp_path, monkeypatch, features
):
    trained = Recognizer(photo_directory, Recipe(features=features))
    trained.save(path := tmp_path / "m.fwm")
    with monkeypatch.context() as patch:
        patch.setenv("FACE_WORKBENCH_MODELS", str(detector_directory))
        fallback = Recognizer.load(path)
        assert fallback.recipe.features == "gabor"
        assert "Gabor features are used" in fallback.notices[1]
        fallback.renamed("Ann", "Anna").save(path)
    monkeypatch.setattr(EmbeddingExtractor, "extract", lambda *_: pytest.fail("It embedded again."))
    restored = Recognizer.load(path)
    assert (restored.people, restored.recipe) == (("Anna", "Bob"), trained.recipe)
    assert np.array_equal(restored.verifier.vectors, trained.verifier.vectors)


def test_a_model_that_was_trained_without_the_network_adopts_it(
    photo_directory, network, detector_directory, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setenv("FACE_WORKBENCH_MODELS", str(detector_directory))
        Recognizer(photo_directory).save(tmp_path / "m.fwm")
    recognizer = Recognizer.load(tmp_path / "m.fwm")
    assert (recognizer.recipe.features, recognizer.verifier.uses_embedding) == ("fused", True)


def test_a_format_2_model_gets_the_new_rule_without_fitting(shared, monkeypatch):
    forbid_fitting(monkeypatch)
    recognizer = Recognizer.load(shared / "fixtures" / "v2-photos.fwm")
    assert recognizer.threshold == get_similarity_model().compute_threshold(0.01, 4)
    probes = (shared / "data" / "gt" / person / "12.jpg" for person in ("s02", "s08"))
    assert [recognizer.identify(path)[0].name for path in probes] == ["s02", None]


def test_features_that_name_the_network_need_it_for_training(small_dataset, no_network):
    with pytest.raises(WorkbenchError, match="face_recognition_sface"):
        Recognizer(small_dataset, Recipe(features="fused"))


@pytest.mark.parametrize("name", ["v1-photos", "v1-fused-dlib"])
def test_a_format_1_model_is_embedded_from_its_stored_faces(shared, name):
    recognizer = Recognizer.load(shared / "fixtures" / f"{name}.fwm")
    probes = (shared / "data" / "gt" / person / "12.jpg" for person in ("s02", "s08"))
    assert [recognizer.identify(path)[0].name for path in probes] == ["s02", None]
    assert recognizer.verifier.uses_embedding


@pytest.mark.parametrize("damage", [lambda array: array[1:], lambda array: array.astype(int)])
def test_damaged_embeddings_are_refused(photo_model, damage):
    contents = read_model(photo_model)
    arrays = {**contents.fitted.arrays, "embeddings": damage(contents.fitted.arrays["embeddings"])}
    fitted = FittedState(contents.fitted.metadata, arrays)
    write_model(damaged_path := photo_model.with_stem("m"), replace(contents, fitted=fitted))
    with pytest.raises(WorkbenchError, match=r"fitted arrays of .*m\.fwm are damaged"):
        Recognizer.load(damaged_path)
