"""One recipe trained and tested on one split."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import Split
from workbench.features.cache import FeatureCache
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import Recipe
from workbench.recognition.resolution import fit_verifier, get_dataset_similarity_model
from workbench.recognition.training.fit import fit_model
from workbench.recognition.training.fitted_model import FittedModel
from workbench.utils.arrays import Array, compute_distances

_BATCH_SIZE = 1024


def compute_ranks(scores: Array, true_columns: Array) -> Array:
    """Return the 1-based rank of each row's true column. Ties resolve as in `argmax`."""
    true_scores = scores[np.arange(len(scores)), true_columns][:, None]
    is_earlier = np.arange(scores.shape[1]) < true_columns[:, None]
    return 1 + (~(scores <= true_scores) | ((scores == true_scores) & is_earlier)).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Trial:
    """A fitted model and its results on the test `rows`, whose people it was trained on.

    Attributes
    ----------
    features : ndarray of shape (n_rows, n_features)
    scores : ndarray of shape (n_rows, n_classes)
        Columns follow `model.classes`; higher is closer.
    """

    dataset: Dataset
    model: FittedModel
    rows: Array
    features: Array
    scores: Array

    @property
    def recipe(self) -> Recipe:
        return self.model.recipe

    @cached_property
    def true_labels(self) -> Array:
        return self.dataset.labels[self.rows]

    @cached_property
    def true_columns(self) -> Array:
        """The index of each test image's person in `model.classes`."""
        return np.searchsorted(self.model.classes, self.true_labels)

    @cached_property
    def predicted_labels(self) -> Array:
        return self.model.classes[self.scores.argmax(axis=1)]

    @cached_property
    def is_correct(self) -> Array:
        return self.predicted_labels == self.true_labels

    @property
    def accuracy(self) -> float:
        """The rank-1 accuracy in per cent; `rows` must not be empty."""
        return 100 * float(self.is_correct.mean())

    @cached_property
    def separation(self) -> float:
        """The median ratio of the distances to the nearest other prototype and to the own one."""
        ratios = []
        for start in range(0, len(self.rows), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            distances = compute_distances(self.features[batch], self.model.prototypes)
            true_cells = np.arange(len(distances)), self.true_columns[batch]
            true_distances = distances[true_cells]
            distances[true_cells] = np.inf
            ratios.append(distances.min(axis=1) / np.maximum(true_distances, 1e-12))
        return float(np.median(np.concatenate(ratios)))

    def get_top_matches(self, index: int, count: int) -> tuple[Array, Array]:
        """Return the labels and scores of the `count` best matches of test image `index`."""
        columns = np.argsort(-self.scores[index], kind="stable")[:count]
        return self.model.classes[columns], self.scores[index, columns]

    def compute_ranks(self, n_features: int | None = None) -> Array:
        """Return the rank of each test image's person, using only the first `n_features`."""
        scores = self.scores
        if n_features is not None:
            scores = self.model.score_features(self.features[:, :n_features])
        return compute_ranks(scores, self.true_columns)


def score_model(
    model: FittedModel, dataset: Dataset, rows: Array, cache: FeatureCache | None = None
) -> Trial:
    """Test `model` on `rows` of `dataset`."""
    features = model.transform_rows(dataset, rows, cache)
    # A plug-in's scores need not follow from its features.
    if METHODS[model.recipe.method].is_plugin or not len(rows):
        scores = model.score_rows(dataset, rows, cache)
    else:
        scores = model.score_features(features)
    return Trial(dataset, model, rows, features, scores)


def run_trial(
    dataset: Dataset,
    recipe: Recipe,
    split: Split,
    cache: FeatureCache | None = None,
    on_iteration: Callable[[Callable[[], Trial]], None] | None = None,
) -> Trial:
    """Fit on `split.train` and test on `split.test`.

    An iterative method calls `on_iteration` with a function that tests its current state.
    """
    cache = FeatureCache() if cache is None else cache

    def forward_iteration(get_model: Callable[[], FittedModel]) -> None:
        if on_iteration:
            on_iteration(lambda: score_model(get_model(), dataset, split.test, cache))

    callback = forward_iteration if on_iteration else None
    model = fit_model(dataset, recipe, split.train, cache, callback)
    return score_model(model, dataset, split.test, cache)


def count_named(trial: Trial, cache: FeatureCache, false_accept: float | None = None) -> int:
    """Return how many test images a recognizer of the training images would name rightly."""
    dataset, recipe = trial.dataset, trial.recipe
    similarity = get_dataset_similarity_model(dataset, recipe)
    enrolled = dataset.select_rows(trial.model.rows)
    verifier = fit_verifier(enrolled, similarity, false_accept or recipe.false_accept, cache)
    rows, columns = trial.rows[trial.is_correct], trial.true_columns[trial.is_correct]
    vectors = similarity.embed_faces([dataset.faces[row] for row in rows], cache)
    count = 0
    for start in range(0, len(rows), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        scores = verifier.score_vectors(vectors[batch])
        count += int((scores[np.arange(len(scores)), columns[batch]] > verifier.threshold).sum())
    return count
