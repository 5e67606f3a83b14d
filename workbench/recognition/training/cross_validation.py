"""Held-out scores in closed form."""

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.features.cache import FeatureCache
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import Recipe
from workbench.recognition.resolution import resolve_recipe
from workbench.recognition.training.class_balance import (
    compute_impostor_label_scores,
    create_kernel_correction,
)
from workbench.recognition.training.fit import TrainingSet, create_training_set
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError


def supports_closed_form(recipe: Recipe) -> bool:
    """Return whether `compute_held_out_scores` can replace refitting `recipe`."""
    spec = METHODS[recipe.method]
    return spec.has_common_vectors and not recipe.parameters["n_components"]


def compute_held_out_scores(
    dataset: Dataset,
    recipe: Recipe,
    rows: Array | None = None,
    cache: FeatureCache | None = None,
) -> Array:
    """Score each of `rows` as a refit without its group would, at the same constants.

    The constants are gamma, the fusion weights and the class size correction.
    The result has one column per class in `rows`.
    With `decision="distance"`, a row whose group holds a whole class is NaN.
    """
    recipe = resolve_recipe(recipe, dataset)
    if not supports_closed_form(recipe):
        raise WorkbenchError(f"{recipe.describe()} has no closed-form held-out scores.")
    training = create_training_set(dataset, recipe, rows, cache)
    matrix = training.compute_kernel_matrix(recipe, training.create_kernel(recipe))
    return score_held_out_rows(training, recipe, matrix)


def score_held_out_rows(training: TrainingSet, recipe: Recipe, kernel_matrix: Array) -> Array:
    """Like `compute_held_out_scores`, from a kernel matrix that recipes can share."""
    estimator = training.create_kernel_estimator(recipe).fit(kernel_matrix, training.labels)
    solution, discriminants = estimator.solution_, estimator.discriminants_
    if discriminants.rule == "distance":
        scores = -solution.compute_held_out_distances(training.groups)
    else:
        scores = solution.compute_held_out_scores(training.groups)
    if impostors := compute_impostor_label_scores(solution):
        correction = create_kernel_correction(discriminants, *impostors)
        # Counting each row's own class as smaller would reveal its label.
        scores -= correction.slope * np.log(correction.class_sizes)
    return scores
