import numpy as np
import pytest
from sklearn.neighbors import NearestCentroid

from workbench import Recipe, WorkbenchError
from workbench.datasets.splits import EmptyTestSetError, Split
from workbench.evaluation import tuning
from workbench.evaluation.tuning import get_cell_recipe, run_auto_tune, sample_rows, search_grid
from workbench.recognition.trial import run_trial
from workbench.utils.progress import get_final_result

SPLIT = Split(np.arange(0, 200, 2), np.arange(1, 200, 2))


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "poly", "degree": 100},
        {"method": "kpca-lda", "kernel": "poly", "degree": 100},
        {"method": "eigenfaces", "n_components": 1},
    ],
    ids=["closed-form", "kernel-folds", "subspace-folds"],
)
def test_a_poor_recipe_is_replaced_by_one_that_tests_better(settings, sample, feature_cache):
    poor = Recipe(features="wavelet", **settings)
    tuned, _ = run_auto_tune(sample, poor, SPLIT.train, feature_cache)
    before, after = (run_trial(sample, r, SPLIT, feature_cache).accuracy for r in (poor, tuned))
    assert before < 80
    assert after > 90


def test_a_good_recipe_is_kept_and_each_cell_is_its_leave_one_out_accuracy(sample, feature_cache):
    recipe, rows = Recipe(features="wavelet"), SPLIT.train
    results = list(search_grid(sample, recipe, rows, feature_cache))
    assert [result.selected_recipe for result in results] == [None] * 13 + [recipe]
    assert np.isnan(results[0].accuracy[1:]).all()
    cell_recipe = get_cell_recipe(recipe, 0, 4)
    splits = [Split(rows[rows != row], np.array([row])) for row in rows]
    expected = np.mean([run_trial(sample, cell_recipe, s, feature_cache).accuracy for s in splits])
    assert results[-1].accuracy[0, 4] == pytest.approx(expected)


def test_the_labels_of_other_rows_have_no_effect(sample, feature_cache):
    relabeled, recipe = sample.relabel_rows(SPLIT.test, "s1"), Recipe(method="dcv")
    first, second = (
        get_final_result(search_grid(dataset, recipe, SPLIT.train, feature_cache)).accuracy
        for dataset in (sample, relabeled)
    )
    assert np.array_equal(first, second)


def test_a_large_training_set_is_sampled_and_the_report_says_so(sample, feature_cache, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_SEARCH_IMAGES", 200)
    results = search_grid(sample, Recipe(method="dcv"), np.arange(400), feature_cache)
    assert "200-image sample" in get_final_result(results).validation
    labels = np.r_[np.arange(500), 500 + np.arange(300) // 10]
    assert set(np.bincount(labels[sample_rows(labels, np.arange(800), 0)])) == {0, 10}
    labels = np.arange(800) // 400
    assert list(np.bincount(labels[sample_rows(labels, np.arange(800), 0)])) == [100, 100]


def test_without_held_out_images_or_parameters_the_recipe_is_kept(sample, register_plugin):
    register_plugin(NearestCentroid)
    for recipe, rows, error, message in (
        (Recipe(), np.arange(0, 50, 10), EmptyTestSetError, "two distinct training images"),
        (Recipe(method="plugin"), SPLIT.train, WorkbenchError, "no parameters to tune"),
    ):
        kept, note = run_auto_tune(sample, recipe, rows)
        assert (kept, note[:9]) == (recipe, "not tuned")
        with pytest.raises(error, match=message):
            next(search_grid(sample, recipe, rows))
