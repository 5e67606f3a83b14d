from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

from workbench import (
    Recipe,
    Recognizer,
    WorkbenchError,
    compare_recipes,
    create_dataset,
    evaluate_recipe,
    extract_features,
    run_sweep,
    verify_recipes,
)
from workbench.methods.registry import METHODS, register_method

WAVELET = Recipe(features="wavelet")


def test_dcv_on_orl_pixels_exceeds_95_per_cent(sample, feature_cache):
    result = evaluate_recipe(sample, Recipe(method="dcv", features="pixels"), cache=feature_cache)
    assert result.accuracy > 95
    assert 0.5 < result.eer < 10
    assert result.split.startswith("10 random splits")


def test_settings_as_keywords_equal_a_recipe(session_dataset):
    options = {"train_where": {"session": "a"}, "group_by": "session"}
    by_keywords = evaluate_recipe(session_dataset, method="dcv", features="wavelet", **options)
    by_recipe = evaluate_recipe(session_dataset, WAVELET.changed(method="dcv"), **options)
    assert by_keywords.groups == by_recipe.groups
    assert by_keywords.data["recipe"] == by_recipe.data["recipe"]
    assert list(by_recipe.groups) == ["b", "c"]


def test_a_models_stored_recipe_is_the_default(dataset_directory, tmp_path):
    Recognizer(dataset_directory, WAVELET.changed(kernel="poly")).save(tmp_path / "m.fwm")
    assert evaluate_recipe(tmp_path / "m.fwm", repeats=1).data["recipe"]["kernel"] == "poly"
    assert evaluate_recipe(tmp_path / "m.fwm", WAVELET, repeats=1).data["recipe"]["kernel"] == "rbf"


def test_results_display_in_a_notebook_and_save(small_dataset, tmp_path):
    result = compare_recipes(
        small_dataset, {"<b>A": WAVELET, "B": "dcv,features=wavelet"}, repeats=2
    )
    page = result._repr_html_()
    assert ("<table>" in page, "<img" in page, "<b>" in page) == (True, True, False)
    assert "<b>A" in repr(result)
    frame = pd.DataFrame(result.tables[0].to_records())
    assert frame["Accuracy (%)"].tolist() == pytest.approx([r["accuracy"] for r in result.results])
    assert isinstance(result.figures[0], Figure)
    assert result.figures[0]._repr_png_().startswith(b"\x89PNG")
    result.figures[0].savefig(tmp_path / "f.pdf")
    assert b"/Type3" not in (tmp_path / "f.pdf").read_bytes()
    result.tables[0].save(tmp_path / "t.tex")
    assert r"\caption" in (tmp_path / "t.tex").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        {"parameter": "gamma_scale", "values": np.array([0.5, 2])},
        {"parameter": "gamma-scale=0.5,2"},
        {"parameter": {"gamma_scale": [0.5, 2]}},
        {"perturbation": ("blur", [0.5, 2])},
    ],
)
def test_a_sweep_accepts_each_form_of_its_values(small_dataset, arguments):
    (result,) = run_sweep(small_dataset, WAVELET, repeats=1, **arguments).results
    assert (result["values"], len(result["accuracy"])) == ([0.5, 2], 2)


def test_verification_takes_a_single_recipe(small_dataset):
    (result,) = verify_recipes(small_dataset, WAVELET, far=0.1, repeats=1).results
    assert 50 < result["dir"] <= 100


def test_extracted_features_have_one_row_per_image_and_are_the_callers(
    small_dataset, feature_cache
):
    recipe = Recipe(features="pixels", image_size="92x112")
    features = extract_features(small_dataset, recipe, cache=feature_cache)
    expected = [face.portrait[..., 0].ravel() / 255 for face in small_dataset.faces]
    features *= 2
    assert np.allclose(extract_features(small_dataset, recipe, cache=feature_cache), expected)


def test_no_output_replaces_the_pair_list(sample, tmp_path):
    text = "2,1\ns1,1,2\ns1,1,s2,1\ns3,1,2\ns3,1,s4,1\n"
    (path := tmp_path / "pair-verification.csv").write_text(text)
    evaluate = partial(evaluate_recipe, sample.select_rows(range(60)), WAVELET, pairs=path)
    for write in (
        lambda: evaluate(scores=path),
        lambda: evaluate(out=tmp_path),
        lambda: evaluate().tables[0].save(path),
    ):
        with pytest.raises(WorkbenchError, match="would replace the input file"):
            write()
    assert path.read_text() == text


def test_a_plugins_parameter_is_set_swept_tuned_and_recorded(session_dataset, plugins):
    register_method("centroid", lambda: KNeighborsClassifier(n_neighbors=20))
    options = {"method": "centroid", "features": "wavelet", "repeats": 1}
    default = evaluate_recipe(session_dataset, **options)
    changed = evaluate_recipe(session_dataset, n_neighbors=1, **options)
    assert changed.accuracy > default.accuracy + 5
    assert changed.data["recipe"]["n_neighbors"] == 1
    assert changed.data["code_hashes"] == {"centroid": METHODS["centroid"].code_hash}
    sweep = run_sweep(session_dataset, parameter="n_neighbors=1,20", **options)
    assert sweep.results[0]["accuracy"] == [changed.accuracy, default.accuracy]
    tuned = evaluate_recipe(session_dataset, tune=True, **options)
    assert tuned.data["tuned"][0]["n_neighbors"] < 20
    register_method("centroid", NearestCentroid)
    assert "not tuned" in evaluate_recipe(session_dataset, tune=True, **options).text[1]


def test_experiments_run_on_a_feature_matrix_unless_they_need_images():
    X, y = make_blobs(60, 8, centers=4, cluster_std=4, random_state=0)
    dataset = create_dataset(X, y)
    result = evaluate_recipe(dataset, "nearest-neighbor", split="leave-one-out")
    expected = cross_val_score(KNeighborsClassifier(1), X, y, cv=LeaveOneOut())
    assert result.accuracy == pytest.approx(100 * expected.mean())
    assert "Input: values as supplied" in result.text[0]
    assert not any("error" in entry for entry in verify_recipes(dataset, repeats=1).results)
    with pytest.raises(WorkbenchError, match="Sweeping noise needs images"):
        run_sweep(dataset, perturbation="noise")


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (evaluate_recipe, {"repeat": 3}, "Unknown keyword argument 'repeat'"),
        (evaluate_recipe, {"recipe": 3}, "recipe must be a Recipe"),
        (evaluate_recipe, {"split": "given"}, "no given split"),
        (evaluate_recipe, {"group_by": "age"}, "no metadata field 'age'"),
        (evaluate_recipe, {"pairs": "p.txt", "folds": 3}, "omit --folds"),
        (evaluate_recipe, {"scores": "s.fwm"}, r"must end in \.csv"),
        (compare_recipes, {"recipes": []}, "recipes is empty"),
        (verify_recipes, {"far": 1}, "far must be a fraction"),
        (run_sweep, {}, "either parameter or perturbation"),
        (run_sweep, {"perturbation": "ridge"}, "perturbation must be one of"),
    ],
)
def test_a_bad_argument_is_named(small_dataset, function, arguments, cause):
    with pytest.raises(WorkbenchError, match=cause):
        function(small_dataset, **arguments)
