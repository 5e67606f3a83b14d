"""A kernel method's scores for many gammas and ridges on one split, without building models.

On a small split, half of a model's cost is in gathering distances that a sweep can share.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import Split
from workbench.evaluation.recipe_sets import apply_settings
from workbench.features.cache import FeatureCache
from workbench.methods.kernels import Kernel, convert_to_squared_distances
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import Recipe
from workbench.recognition.training.feature_matrix import FeatureMatrix
from workbench.recognition.training.fit import create_training_set
from workbench.utils.arrays import Array

# Above these sizes the factorization dominates, and a full fit is as fast.
_MAX_TRAIN_COUNT = 600
_MAX_TEST_COUNT = 3000
_NEUTRAL_SETTINGS = {"gamma": None, "gamma_scale": 1.0, "ridge": 0.0}

type SharingKey = tuple[tuple[str, Any], ...]


def get_sharing_key(dataset: Dataset, recipe: Recipe, split: Split) -> SharingKey | None:
    """Return a key that recipes with the same measures share, or None if a full fit is needed.

    Unequal class sizes need the correction of a full fit.
    """
    if not (
        METHODS[recipe.method].uses_sample_kernel
        and len(split.train) <= _MAX_TRAIN_COUNT
        and len(split.test) <= _MAX_TEST_COUNT
    ):
        return None
    class_sizes = np.unique(dataset.labels[split.train], return_counts=True)[1]
    if len(class_sizes) < 2 or np.ptp(class_sizes):
        return None
    return tuple(item for item in recipe.as_dict().items() if item[0] not in _NEUTRAL_SETTINGS)


class LabelScorer:
    """The pairwise measures of one split, for the recipes whose sharing key is `key`."""

    def __init__(
        self, dataset: Dataset, key: SharingKey, split: Split, cache: FeatureCache
    ) -> None:
        recipe = apply_settings(Recipe(**dict(key)), _NEUTRAL_SETTINGS)
        self._training = training = create_training_set(dataset, recipe, split.train, cache)
        self._automatic_kernel = training.create_kernel(recipe)
        self._train_measures = self._compute_measures(training.inputs, recipe)
        self._test_measures = self._compute_measures(
            replace(training.inputs, rows=split.test), recipe
        )
        self.classes = training.classes

    def compute_scores(self, recipe: Recipe) -> tuple[Array, list[str]]:
        """Return the test scores and notes."""
        kernel = self._automatic_kernel
        gamma = recipe.parameters.get("gamma") or kernel.gamma
        kernel = replace(kernel, gamma=gamma * recipe.parameters.get("gamma_scale", 1))
        estimator = self._training.create_kernel_estimator(recipe)
        estimator.fit(self._compute_kernel(kernel, self._train_measures), self._training.labels)
        discriminants = estimator.discriminants_
        values = self._compute_kernel(kernel, self._test_measures)
        return discriminants.score_classes(
            discriminants.compute_label_scores(values)
        ), estimator.notes_

    def _compute_measures(self, inputs: FeatureMatrix, recipe: Recipe) -> Array:
        """Return the measures against the training rows; distances for a radial kernel."""
        training, kernel = self._training.inputs, self._automatic_kernel
        measures = inputs.compute_measures(
            kernel.metric, training, self._training.uses_mirror(recipe)
        )
        if kernel.is_radial and kernel.metric == "inner":
            norms = inputs.compute_squared_norms(), training.compute_squared_norms()
            convert_to_squared_distances(measures, *norms)
        return measures

    @staticmethod
    def _compute_kernel(kernel: Kernel, measures: Array) -> Array:
        if kernel.is_radial:  # On a distance, either radial kernel is exp(-gamma * distance).
            kernel = replace(kernel, name="laplacian")
        unused_norms = np.empty(measures.shape[1])
        values = kernel.convert_measures(measures.copy(), unused_norms, unused_norms)
        return values[0] if len(values) == 1 else (values[0] + values[1]) / 2
