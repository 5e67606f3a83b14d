"""Auto-tune: its accuracy on held-out images, and its time beside `GridSearchCV`."""

import warnings
from functools import partial

import numpy as np
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from benchmarks.accuracy import create_splits, measure_accuracy, predict_with_recipe
from benchmarks.inputs import TITLES, load_database
from benchmarks.measure import RATIO_HEADING, create_ratio_row, measure_seconds
from benchmarks.peers import KernelRidgeClassifier
from workbench import Recipe, load_dataset
from workbench.evaluation.tuning import get_cell_recipe, run_auto_tune, search_grid
from workbench.features.cache import FeatureCache
from workbench.recognition.training.fit import create_training_set
from workbench.utils.parallel import get_worker_count
from workbench.utils.progress import get_final_result

REPEATS = 10
RECIPES = {
    "Default": Recipe(features="gabor"),
    "Gamma scale 32": Recipe(features="gabor", gamma_scale=32),
}


def predict_after_tuning(dataset, recipe, cache, split):
    tuned, _ = run_auto_tune(dataset, recipe, split.train, cache)
    return predict_with_recipe(dataset, tuned, cache, split)


def compare_with_grid_search():
    """Both search the same settings on the same features, with one worker per core."""
    dataset, recipe = load_dataset(), Recipe(features="gabor", mirror=False)
    rows, cache = np.arange(len(dataset)), FeatureCache()
    training = create_training_set(dataset, recipe, cache=cache)
    result = get_final_result(search_grid(dataset, recipe, rows, cache))
    grid = []
    for cell in np.ndindex(result.accuracy.shape):
        kernel = training.create_kernel(candidate := get_cell_recipe(recipe, *cell))
        settings = {"kernel": kernel.name, "gamma": kernel.gamma, "degree": kernel.degree}
        settings["alpha"] = candidate.parameters["ridge"]
        grid.append({name: [value] for name, value in settings.items()})
    cache.clear()
    X, y = create_training_set(dataset, recipe, cache=cache).to_arrays(recipe)
    search = GridSearchCV(KernelRidgeClassifier(), grid, n_jobs=get_worker_count(), refit=False)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        own = measure_seconds(lambda: run_auto_tune(dataset, recipe, rows, cache))
        peer = measure_seconds(lambda: search.fit(X, y))
    title = f"{len(grid)} settings, ORL, leave-one-out; 5-fold GridSearchCV over KernelRidge"
    return create_ratio_row(title, own, peer)


def run():
    yield "Gabor + KDCV", "Images each", *(f"{t}{s}" for t in RECIPES for s in ("", ", tuned"))
    for name in ("orl", "yale", "yaleb", "gt"):
        dataset, cache = load_database(name), FeatureCache()
        predictors = [
            partial(predict, dataset, recipe, cache)
            for recipe in RECIPES.values()
            for predict in (predict_with_recipe, predict_after_tuning)
        ]
        for count in (2, 5):
            splits = create_splits(dataset, count, REPEATS)
            accuracies = [measure_accuracy(predict, dataset, splits) for predict in predictors]
            yield TITLES[name], count, *(f"{accuracy:.1f}" for accuracy in accuracies)
    yield ()
    yield RATIO_HEADING
    yield compare_with_grid_search()
