import csv
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.neighbors import NearestCentroid

from workbench import Recipe, WorkbenchError, extract_features
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation import summaries
from workbench.evaluation.experiments.captions import create_titles
from workbench.evaluation.experiments.execution import run_request
from workbench.evaluation.experiments.request import Request
from workbench.evaluation.experiments.verification import create_open_set_splits
from workbench.evaluation.recipe_sets import (
    create_kernel_recipes,
    create_method_recipes,
)
from workbench.evaluation.results import Evaluation, SplitResult, compute_p_values
from workbench.evaluation.split_runner import SplitRunner
from workbench.features.cache import FeatureCache
from workbench.recognition.trial import run_trial
from workbench.utils.progress import get_final_result

WAVELET = Recipe(features="wavelet", mirror=False)
EIGENFACES = WAVELET.changed(method="eigenfaces", n_components=3)
TWO_SPLITS = SplitProtocol("random", 2, 2)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_leave_one_out_in_closed_form_ranks_as_refitting_does(small_dataset, feature_cache):
    recipe = Recipe(features="wavelet", gamma=0.3, ridge=5)
    splits = SplitProtocol("leave-one-out").create_splits(small_dataset)
    runner = SplitRunner(small_dataset, splits, feature_cache)
    (evaluation,) = get_final_result(runner.evaluate_recipes([recipe]))
    trials = [run_trial(small_dataset, recipe, split, feature_cache) for split in splits]
    assert evaluation.concatenate("ranks").tolist() == [t.compute_ranks()[0] for t in trials]
    expected = [trial.scores[0, trial.true_columns[0]] for trial in trials]
    assert evaluation.scores.genuine == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("curve", "last"), [("rank", 6), ("features", 5), ("training-size", 9)])
def test_each_curve_rises_within_its_band_and_arrives_incrementally(small_dataset, curve, last):
    request = Request("compare", (WAVELET,), SplitProtocol("random", 1, 8), curve=curve)
    builders = list(run_request(request, small_dataset, FeatureCache()))
    assert "1 of 8 done" in builders[0]().text[0]
    (series,) = builders[-1]().figures[0].series
    assert series.x.tolist() == list(range(1, last + 1))
    assert series.y[-1] > series.y[0]
    assert ((series.band[0] <= series.y) & (series.y <= series.band[1])).all()


def test_the_paired_test_separates_a_real_difference_from_noise(sample, run_experiment):
    recipes = WAVELET, WAVELET.changed(gamma_scale=1.1), EIGENFACES
    results = run_experiment(Request("compare", recipes, SplitProtocol("random", 3)), sample).data[
        "results"
    ]
    assert max(result["p_value"] or 0 for result in results[:2]) > 0.05
    assert results[2]["p_value"] < 0.01


@pytest.mark.parametrize(("error_count", "is_significant"), [(15, True), (1, False), (0, False)])
def test_a_constant_lead_is_tested_on_its_images(small_dataset, error_count, is_significant):
    rows = np.arange(30)

    def create_evaluation(ranks):
        return Evaluation(WAVELET, (SplitResult(WAVELET, rows, ranks=ranks),) * 10)

    best, other = create_evaluation(np.ones(30)), create_evaluation(1 + (rows < error_count))
    assert (
        compute_p_values([best, other], small_dataset.groups)[0][0, 1] < 0.001
    ) == is_significant


def test_groups_match_an_independent_classifier(session_dataset, plugins, run_experiment):
    recipe = WAVELET.changed(method="centroid")
    protocol = SplitProtocol(train_where="session=a", group_by="session")
    report = run_experiment(Request("compare", (recipe,), protocol), session_dataset)
    X, y = extract_features(session_dataset, recipe), session_dataset.labels
    sessions = np.array(session_dataset.get_field("session"))
    classifier = NearestCentroid().fit(X[sessions == "a"], y[sessions == "a"])
    expected = {v: 100 * classifier.score(X[sessions == v], y[sessions == v]) for v in "bc"}
    (result,) = report.data["results"]
    assert result["groups"] == pytest.approx(expected)
    assert result["group_counts"] == {"b": 36, "c": 36}
    assert result["accuracy"] == pytest.approx(100 * result["correct"] / result["tested"])
    assert report.figures[0].x_categories == ["b", "c"]


def test_leave_one_value_out_tests_each_value_once(session_dataset, run_experiment):
    protocol = SplitProtocol("leave-one-value-out", group_by="session")
    (result,) = run_experiment(Request("compare", (WAVELET,), protocol), session_dataset).data[
        "results"
    ]
    assert result["group_counts"] == {"a": 48, "b": 36, "c": 36}
    assert list(result["groups"].values()) == pytest.approx(result["accuracies"])


@pytest.mark.parametrize("kind", ["compare", "verify"])
def test_a_failing_plugin_changes_no_other_result(small_dataset, plugins, run_experiment, kind):
    failing = WAVELET.changed(method="failing")
    report = run_experiment(Request(kind, (failing, WAVELET), TWO_SPLITS), small_dataset)
    failure, result = report.data["results"]
    (expected,) = run_experiment(Request(kind, (WAVELET,), TWO_SPLITS), small_dataset).data[
        "results"
    ]
    assert (result["accuracies"], result["eer"]) == (expected["accuracies"], expected["eer"])
    assert "deliberate failure" in failure["error"]
    assert any("deliberate failure" in text for text in report.text)
    with pytest.raises(WorkbenchError, match="deliberate failure"):
        run_experiment(Request(kind, (failing,), TWO_SPLITS), small_dataset)


def test_the_five_methods_have_their_papers_settings():
    kdcv, dcv, *_ = recipes = create_method_recipes(Recipe(features="pixels", ridge=3))
    assert create_titles(recipes) == ["KDCV", "DCV", "KPCA+LDA", "ICA", "KICA"]
    assert {(recipe.features, recipe.mirror) for recipe in recipes} == {("pixels", False)}
    assert kdcv.parameters.items() >= {"kernel": "poly", "ridge": 0, "decision": "distance"}.items()
    assert dcv.parameters.items() >= {"ridge": 0, "decision": "distance"}.items()


def test_titles_name_what_differs_and_are_unique():
    recipes = [
        WAVELET,
        WAVELET,
        WAVELET.changed(preprocess="tan-triggs", kernel="poly"),
        EIGENFACES,
    ]
    assert create_titles(recipes, ["", "", "", "Mine"]) == [
        "KDCV, Gaussian",
        "KDCV, Gaussian (2)",
        "KDCV, Tan-Triggs, Polynomial",
        "Mine",
    ]
    assert len(set(create_titles(create_kernel_recipes(EIGENFACES)))) == 4


def test_equivalent_recipes_are_explained_and_both_curves_stay_visible(sample, run_experiment):
    dcv = WAVELET.changed(method="dcv", ridge=0, decision="distance")
    recipes = dcv.changed(method="kdcv", kernel="linear", ridge=0, decision="distance"), dcv
    report = run_experiment(Request("compare", recipes, TWO_SPLITS), sample)
    assert any("mathematically the same" in text for text in report.text)
    for chart in report.figures:
        lower, upper = chart.compute_width_factors()
        assert lower > 1.5 * upper
        assert chart.series[0].style.dash_pattern != chart.series[1].style.dash_pattern


@pytest.mark.parametrize("kind", ["compare", "verify"])
def test_every_table_and_figure_names_features_kernel_and_split(
    small_dataset, run_experiment, kind
):
    recipe = WAVELET.changed(preprocess="histeq", kernel="laplacian")
    report = run_experiment(Request(kind, (recipe,), TWO_SPLITS), small_dataset)
    assert len(report.figures) >= 3
    for item in (*report.tables, *report.figures):
        for phrase in ("Wavelet features", "Histogram", "Laplacian kernel", "2 random splits"):
            assert phrase in item.caption


def test_captions_name_the_network(small_dataset, network, run_experiment):
    dataset = small_dataset.select_rows(range(20))
    report = run_experiment(Request("compare", (Recipe(features="deep"),), TWO_SPLITS), dataset)
    assert "network SFace" in report.tables[0].caption


def test_each_method_has_its_own_scores_and_they_match_scikit_learn(
    session_dataset, run_experiment, tmp_path
):
    experiment = Request("verify", (WAVELET, EIGENFACES), TWO_SPLITS, far=0.05)
    results = run_experiment(experiment, session_dataset, tmp_path / "s.csv").data["results"]
    assert results[1]["eer"] > results[0]["eer"] + 3
    all_rows, open_rows = read_rows(tmp_path / "s.csv"), read_rows(tmp_path / "s-open-set.csv")
    for result in results:
        rows = [row for row in all_rows if row["recipe"] == result["title"]]
        assert len(rows) == 2 * 96 * 12
        is_genuine, scores = np.array([(row["genuine"], row["score"]) for row in rows], float).T
        far, tar, _ = roc_curve(is_genuine, scores, drop_intermediate=False)
        assert result["auc"] == pytest.approx(roc_auc_score(is_genuine, scores))
        assert result["eer"] == pytest.approx(100 * np.interp(0, far + tar - 1, far))
        assert result["tar"] == pytest.approx(100 * tar[far <= 0.05].max())
        rows = [row for row in open_rows if row["recipe"] == result["title"]]
        table = np.array([(row["genuine"], row["score"]) for row in rows], float).reshape(-1, 8, 2)
        is_mated, best_scores = table[..., 0].any(axis=1), table[..., 1].max(axis=1)
        is_correct = table[np.arange(len(table)), table[..., 1].argmax(axis=1), 0] == 1
        threshold = np.sort(best_scores[~is_mated])[::-1][int(0.05 * (~is_mated).sum())]
        expected = 100 * (is_correct & (best_scores > threshold)).sum() / is_mated.sum()
        assert result["dir"] == pytest.approx(expected)


def test_open_set_strangers_are_never_trained_on(session_dataset):
    splits = TWO_SPLITS.create_splits(session_dataset)
    for split, open_split in zip(
        splits, create_open_set_splits(session_dataset, splits, 0), strict=True
    ):
        assert len(set(session_dataset.labels[open_split.train])) == 8
        assert set(open_split.train) < set(split.train)
        assert np.array_equal(open_split.test, split.test)


@pytest.mark.parametrize(("image_count", "kind"), [(20, "random"), (30, "leave-one-out")])
def test_verification_runs_on_few_people(sample, run_experiment, image_count, kind):
    dataset = sample.select_rows(range(image_count))
    report = run_experiment(Request("verify", (WAVELET,), SplitProtocol(kind, repeats=2)), dataset)
    assert (report.data["results"][0]["dir"] is None) == (image_count == 20)
    assert any("third person" in text for text in report.text) == (image_count == 20)


def test_a_failed_export_leaves_no_scores_file(small_dataset, plugins, run_experiment, tmp_path):
    experiment = Request("compare", (WAVELET.changed(method="failing"),), TWO_SPLITS)
    with pytest.raises(WorkbenchError, match="deliberate failure"):
        run_experiment(experiment, small_dataset, tmp_path / "s.csv")
    assert not list(tmp_path.glob("*.csv"))


def test_tuned_comparisons_report_each_splits_choice(small_dataset, run_experiment):
    recipe = WAVELET.changed(gamma_scale=1000)
    untuned, tuned = (
        run_experiment(
            Request("compare", (recipe,), SplitProtocol("random", 5, 2), tune=tune), small_dataset
        )
        for tune in (False, True)
    )
    (result,) = tuned.data["results"]
    assert result["accuracy"] > untuned.data["results"][0]["accuracy"] + 10
    assert [settings.get("gamma_scale", 1) < 1000 for settings in result["tuned"]] == [True] * 2


def test_trial_summaries_cover_the_same_images(sample, feature_cache, monkeypatch):
    (split,) = SplitProtocol("first", 2).create_splits(sample)
    split = replace(split, train=split.train[2:], test=split.test[8:])  # Without the first person.
    trial = run_trial(sample, EIGENFACES, split, feature_cache)
    matrix, correct_count = (
        summaries.create_confusion_map(trial, summaries.select_confusion_labels(trial)),
        trial.is_correct.sum(),
    )
    assert (matrix.values.sum(), matrix.values.trace()) == (312, correct_count)
    assert f"({correct_count} of 312 test images)" in summaries.format_headline(trial)
    assert sum(row[2] for row in summaries.create_error_table(trial).rows) == 312 - correct_count
    assert (
        sum(row[1] == row[2] for row in summaries.create_probe_table(trial).rows) == correct_count
    )
    monkeypatch.setattr(summaries, "MAX_CONFUSION_PEOPLE", 5)
    matrix = summaries.create_confusion_map(trial, summaries.select_confusion_labels(trial))
    assert f"5 of 40 people and {matrix.values.sum()} of 312" in matrix.caption


def test_exported_features_load_without_pickle(small_dataset, feature_cache, tmp_path):
    trial = run_trial(small_dataset, WAVELET, TWO_SPLITS.create_splits(small_dataset)[0])
    summaries.write_features(tmp_path / "f.npz", trial, feature_cache)
    with np.load(tmp_path / "f.npz") as arrays:
        assert np.allclose(arrays["features"][arrays["held_out"]], trial.features)
        assert list(arrays["people"]) == list(small_dataset.people)
