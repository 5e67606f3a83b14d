import hashlib
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from testkit.images import get_sample_image
from workbench import Recipe, Recognizer, WorkbenchError, evaluate_recipe, register_method
from workbench.cli.main import run_command_line
from workbench.evaluation.recipe_sets import parse_variant
from workbench.evaluation.tuning import run_auto_tune
from workbench.features.registry import FEATURE_SETS
from workbench.methods.registry import METHODS
from workbench.recognition import plugins
from workbench.recognition.plugins import get_loaded_plugin_paths, load_plugins
from workbench.storage.model_file import read_model

EXAMPLE_PLUGIN = Path(__file__).parents[2] / "resources" / "example-plugin.py"
METHOD_SOURCE = """
from sklearn.neighbors import NearestCentroid
from workbench import register_method

class Centroids(NearestCentroid):
    pass

print("Loading")
register_method("centroids", Centroids)
"""
EXTRACTOR_SOURCE = """
from workbench import register_extractor

register_extractor("thumbnail", lambda portrait: portrait[::8, ::8, 0].ravel() / 255)
"""


@pytest.fixture(autouse=True)
def unload_plugins(monkeypatch, no_network):
    """A function that restores the registries, which also runs after the test."""
    built_in_names = {*METHODS, *FEATURE_SETS}

    def unload():
        for registry in (METHODS, FEATURE_SETS):
            for name in registry.keys() - built_in_names:
                del registry[name]
        monkeypatch.setattr(plugins, "_loaded_files", {})
        monkeypatch.setattr(plugins, "_loaded_entry_points", set())

    unload()
    yield unload
    unload()


def write_plugin(directory, source, name="plugin.py"):
    (directory / name).write_text(source)
    return directory / name


@pytest.mark.parametrize(
    ("source", "setting", "name"),
    [(METHOD_SOURCE, "method", "centroids"), (EXTRACTOR_SOURCE, "features", "thumbnail")],
    ids=["method", "extractor"],
)
def test_a_new_stage_takes_one_file(dataset_directory, tmp_path, capsys, source, setting, name):
    plugin, model = write_plugin(tmp_path, source), tmp_path / "m.fwm"

    def run_json(*arguments):
        assert (
            run_command_line(None, [*map(str, arguments), "--json", "--plugin", str(plugin)]) == 0
        )
        return json.loads(capsys.readouterr().out)

    result = run_json("evaluate", dataset_directory, f"--{setting}", name)
    assert result["recipe"][setting] == name
    assert result["accuracy"] > 80
    run_json("train", dataset_directory, "-o", model, f"--{setting}", name)
    (entry,) = run_json("identify", model, dataset_directory / "Bob" / "0.png")
    assert entry["faces"][0]["name"] == "Bob"
    recognizer = pickle.loads(pickle.dumps(Recognizer.load(model)))
    assert (recognizer.notices, getattr(recognizer.model.recipe, setting)) == ((), name)
    assert get_loaded_plugin_paths() == (plugin,)


SVM_SOURCE = """
from sklearn.svm import SVC
from workbench import register_method

register_method("svm", lambda: SVC(C=2.0, kernel="sigmoid"))
"""


def test_estimator_parameters_are_settings_even_under_built_in_names(tmp_path):
    load_plugins(write_plugin(tmp_path, SVM_SOURCE))
    assert Recipe(method="svm", features="lbp").describe() == "svm, LBP features"
    recipe = parse_variant(
        "svm,C=10,gamma=auto,class_weight=balanced,shrinking=false", Recipe(), {}
    )
    expected = {"C": 10, "gamma": "auto", "class_weight": "balanced", "shrinking": False}
    assert (
        recipe.create_estimator().get_params().items() >= (expected | {"kernel": "sigmoid"}).items()
    )
    recipe.save(tmp_path / "recipe.json")
    assert Recipe.load(tmp_path / "recipe.json") == recipe
    with pytest.raises(WorkbenchError, match="C must be a number; got 'high'"):
        parse_variant("svm,C=high", Recipe(), {})


def test_auto_tune_mends_a_poor_parameter_of_a_plugin(small_dataset):
    register_method("neighbors", lambda: KNeighborsClassifier(40))
    recipe = Recipe(method="neighbors", features="wavelet", mirror=False)
    assert run_auto_tune(small_dataset, recipe, np.arange(60))[0].parameters["n_neighbors"] < 40


def test_an_edited_plugin_changes_the_recipe_and_its_defaults(tmp_path):
    load_plugins(write_plugin(tmp_path, SVM_SOURCE))
    recipe = Recipe(method="svm")
    assert recipe.code_hashes == (("svm", hashlib.sha256(SVM_SOURCE.encode()).hexdigest()),)
    load_plugins(write_plugin(tmp_path, SVM_SOURCE.replace("2.0", "3.0")))
    assert recipe.changed() != recipe
    assert recipe.create_estimator().C == 3


def test_a_model_of_an_edited_extractor_is_trained_again(dataset_directory, tmp_path):
    load_plugins(write_plugin(tmp_path, EXTRACTOR_SOURCE))
    trained = Recognizer(dataset_directory, Recipe(features="thumbnail"))
    trained.save(tmp_path / "m.fwm")
    load_plugins(write_plugin(tmp_path, EXTRACTOR_SOURCE.replace("255", "510")))
    loaded = Recognizer.load(tmp_path / "m.fwm")
    assert loaded.model.training.to_array() == pytest.approx(trained.model.training.to_array() / 2)


def test_the_example_plugin_recognizes_the_sample(small_dataset):
    load_plugins(EXAMPLE_PLUGIN)
    assert evaluate_recipe(small_dataset, Recipe(method="svm", features="gradients")).accuracy > 85


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (METHOD_SOURCE + "1 / 0", "failed at line 10: ZeroDivisionError: division by zero"),
        (METHOD_SOURCE + "raise SystemExit(3)", "SystemExit: 3"),
        ("import missing_package", "No module named 'missing_package'"),
        ("def broken(:", r"SyntaxError.*line 1"),
        ("value = 1", "calls neither register_method nor register_extractor"),
        (METHOD_SOURCE.replace('"centroids"', '"kdcv"'), "'kdcv' is a built-in method"),
    ],
    ids=["exception", "exit", "import", "syntax", "empty", "built-in"],
)
def test_a_failing_plugin_is_explained_and_registers_nothing(tmp_path, source, message):
    load_plugins(write_plugin(tmp_path, EXTRACTOR_SOURCE, "good.py"))
    expected = dict(METHODS), dict(FEATURE_SETS)
    with pytest.raises(WorkbenchError, match=f"plugin.py.*{message}"):
        load_plugins([write_plugin(tmp_path, source)])
    assert expected == (METHODS, FEATURE_SETS)
    assert get_loaded_plugin_paths() == (tmp_path / "good.py",)


@pytest.fixture
def installed_package(tmp_path, monkeypatch):
    (metadata := tmp_path / "face_extras-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: face-extras\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[face_workbench.methods]\nbroken = face_extras:missing\n"
        "neighbors = sklearn.neighbors:KNeighborsClassifier\n"
        "[face_workbench.extractors]\nrows = face_extras:average_rows\n"
    )
    source = "def average_rows(portrait):\n    return portrait.mean(axis=(1, 2))\n"
    write_plugin(tmp_path, source, "face_extras.py")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("face_extras", None)


def test_a_failing_entry_point_leaves_the_others_working(installed_package):
    (message,) = load_plugins()
    assert "broken (face_extras:missing) failed: AttributeError" in message
    assert ("neighbors" in METHODS, "rows" in FEATURE_SETS) == (True, True)
    assert load_plugins() == []


def test_a_model_never_loads_a_plugin_and_keeps_its_recipe(
    installed_package, dataset_directory, tmp_path, unload_plugins
):
    recipe = Recipe(method="neighbors", features="rows")  # Naming them loads the entry points.
    Recognizer(dataset_directory, recipe).save(path := tmp_path / "m.fwm")
    expected = recipe.as_dict()
    unload_plugins()
    recognizer = Recognizer.load(path)
    assert "plug-in 'neighbors' and 'rows', which is not loaded" in recognizer.notices[0]
    assert recognizer.identify(get_sample_image(1))[0].name == "Bob"
    recognizer.without("Cy").save(path)
    assert "neighbors" not in METHODS
    assert read_model(path).recipe == expected


@pytest.mark.parametrize("is_pipeline", [True, False])
def test_a_transform_that_raises_is_left_out(small_dataset, no_network, is_pipeline):
    classifier = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5)
    register_method("lda", lambda: make_pipeline(PCA(9), classifier) if is_pipeline else classifier)
    recipe = Recipe(method="lda", features="pixels", image_size="12x14")
    model = Recognizer(small_dataset, recipe).model
    assert model.has_feature_space == is_pipeline
    assert model.score_faces(small_dataset.faces[::10]).argmax(axis=1).tolist() == [*range(6)]
