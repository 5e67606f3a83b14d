"""Removing the advantage that people with many images have in a ranking.

Every method scores a stranger higher against a person with more images. The size of that effect
is measured on a cohort of training images, each scored against the people it does not show, and
is subtracted from the scores. With equal class sizes nothing changes.
"""

from dataclasses import dataclass

import numpy as np

from workbench.methods.discriminants import Discriminants
from workbench.methods.interpolation import Interpolation
from workbench.methods.matching import Matcher
from workbench.utils.arrays import Array, compute_class_means, group_indices

# Below this ratio of the largest to the smallest class, the effect is smaller than its error.
MIN_SIZE_RATIO = 1.5

# Up to this many rows, every class is in the cohort.
_MAX_COMPLETE_ROWS = 600
_COHORT_ROWS = 128
_MIN_COHORT_CLASSES = 4
_MAX_LEAST_SQUARES_CLASSES = 5
_BISECTION_STEPS = 14


@dataclass(frozen=True, eq=False)
class SizeCorrection:
    """Subtracts `slope` · log(class size) from the scores of each class.

    Attributes
    ----------
    class_sizes : ndarray of shape (n_classes,)
    cohort : ndarray of shape (n_cohort, n_features)
        The features of impostors, from which the slope for fewer features is estimated. For a
        kernel method, their label scores.
    cohort_labels : ndarray of shape (n_cohort,)
        The class for which each row is not an impostor.
    slope : float
        For all features.
    """

    class_sizes: Array
    cohort: Array
    cohort_labels: Array
    slope: float

    def compute_offsets(self, cohort_scores: Array | None = None) -> Array:
        """Return the non-negative amounts to subtract, at the slope of `cohort_scores` if given."""
        slope = self.slope
        if cohort_scores is not None:
            slope = _estimate_slope(cohort_scores, self.cohort_labels, self.class_sizes)
        offsets = slope * np.log(self.class_sizes)
        return offsets - offsets.min()


def _create_correction(
    labels: Array, cohort: Array, cohort_labels: Array, cohort_scores: Array
) -> SizeCorrection:
    class_sizes = np.bincount(labels)
    slope = _estimate_slope(cohort_scores, cohort_labels, class_sizes)
    return SizeCorrection(class_sizes, cohort, cohort_labels, slope)


def _is_balanced(labels: Array) -> bool:
    class_sizes = np.bincount(labels)
    return bool(class_sizes.max() < MIN_SIZE_RATIO * class_sizes.min())


def _select_cohort_classes(labels: Array) -> Array:
    """Return every class or, as a large class is costly to hold out, some of the smaller half."""
    class_sizes = np.bincount(labels)
    if len(labels) <= _MAX_COMPLETE_ROWS:
        return np.arange(len(class_sizes))
    half = max(len(class_sizes) // 2, _MIN_COHORT_CLASSES)
    candidates = np.argsort(class_sizes, kind="stable")[:half]
    count = max(int(_COHORT_ROWS / class_sizes[candidates].mean()), _MIN_COHORT_CLASSES)
    return np.unique(candidates[np.linspace(0, len(candidates) - 1, count).astype(int)])


def compute_impostor_label_scores(solution: Interpolation) -> tuple[Array, Array] | None:
    """Return the label scores of a cohort, from fits without each one's class, and its labels.

    The result is None if the classes are balanced.
    """
    if _is_balanced(solution.labels):
        return None
    if len(solution.intercept) == 2:
        # A fit to the one remaining class is constant. The intercept is the score of a probe
        # that is equally similar to every training image.
        return np.tile(solution.intercept, (2, 1)), np.arange(2)
    return solution.score_held_out_classes(_select_cohort_classes(solution.labels))


def create_kernel_correction(
    discriminants: Discriminants, cohort: Array, cohort_labels: Array
) -> SizeCorrection:
    """Create the correction of a kernel method from `compute_impostor_label_scores`."""
    scores = discriminants.score_classes(cohort)
    return _create_correction(discriminants.labels, cohort, cohort_labels, scores)


def create_neighbor_correction(matcher: Matcher, labels: Array) -> SizeCorrection | None:
    """Create the correction of a nearest-neighbor matcher; None if the classes are balanced."""
    if _is_balanced(labels):
        return None
    reference_labels = np.repeat(
        np.arange(len(matcher.class_starts)),
        np.diff(matcher.class_starts, append=len(matcher.references)),
    )
    rows_by_class, classes = group_indices(reference_labels), _select_cohort_classes(labels)
    row_limit = max(_MAX_COMPLETE_ROWS // len(classes), 1)
    selected = (rows_by_class[index] for index in classes)
    rows = np.concatenate([own[:: -(-len(own) // row_limit)] for own in selected])
    cohort = matcher.references[rows]
    return _create_correction(
        labels, cohort, reference_labels[rows], matcher.score_features(cohort)
    )


def _estimate_slope(scores: Array, labels: Array, class_sizes: Array) -> float:
    """Return the slope at which the best matches of impostors are of average log class size.

    With few classes this is the least-squares slope, with one intercept per impostor. With many,
    only the upper tail of an impostor's scores can win, so a softmax weights that tail.
    """
    log_sizes = np.log(class_sizes)
    if len(class_sizes) == 2:  # Each impostor has one score, so they must share an intercept.
        means = compute_class_means(scores, labels)
        return float((means[1, 0] - means[0, 1]) / (log_sizes[0] - log_sizes[1]))
    is_impostor = labels[:, None] != np.arange(len(class_sizes))
    shape, row_weights = (len(labels), len(class_sizes) - 1), 1 / np.bincount(labels)[labels]
    scores = scores[is_impostor].reshape(shape)
    sizes = np.broadcast_to(log_sizes, is_impostor.shape)[is_impostor].reshape(shape)
    scores, sizes = (values - values.mean(axis=1, keepdims=True) for values in (scores, sizes))
    size_variance = max(row_weights @ np.vecdot(sizes, sizes), 1e-12)
    slope = float(row_weights @ np.vecdot(sizes, scores) / size_variance)
    deviation = float((scores - slope * sizes).std())
    if len(class_sizes) <= _MAX_LEAST_SQUARES_CLASSES or deviation == 0:
        return slope
    # The maximum of n normal values lies near √(2 ln n) deviations.
    inverse_temperature = (
        np.sqrt(2 * np.log(len(class_sizes) / _MAX_LEAST_SQUARES_CLASSES)) / deviation
    )
    radius = abs(slope) + 4 * deviation / np.ptp(log_sizes)
    low, high = slope - 4 * radius, slope + 4 * radius
    for _ in range(_BISECTION_STEPS):
        slope = (low + high) / 2
        exponents = inverse_temperature * (scores - slope * sizes)
        weights = np.exp(exponents - exponents.max(axis=1, keepdims=True))
        is_too_low = row_weights @ (np.vecdot(weights, sizes) / weights.sum(axis=1)) > 0
        low, high = (slope, high) if is_too_low else (low, slope)
    return float(low + high) / 2
