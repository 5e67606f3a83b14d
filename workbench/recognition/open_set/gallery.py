"""One robust mean vector per enrolled person."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.detection.face import Face
from workbench.recognition.open_set.similarity import ImpostorStatistics
from workbench.utils.arrays import Array, group_indices, normalize_rows

# A person's threshold lies at least this far from the impostor mean towards their own score. The
# fraction grows with that score: images that are nearly equal share a camera and a light, and so
# will a lookalike in the same room.
_OWN_SCORE_FRACTIONS = (0.35, 0.72)  # For an own score at the impostor mean, and at 1.
_MAX_RAISED_FRACTION = 0.59  # Of the range from the impostor mean to 1.
_OUTLIER_FALSE_ACCEPT = 0.01
_MIN_GROUPS_FOR_OUTLIERS = 3


@dataclass(frozen=True, eq=False)
class Gallery:
    """The enrolled people.

    Attributes
    ----------
    prototypes : ndarray of shape (n_people, size)
        Each person's mean vector, with unit length.
    offsets : ndarray of shape (n_people,)
        How much normalizing the mean raises every impostor's similarity. Without this correction,
        a network whose vectors share a large component favors the people with the most images.
    own_scores : ndarray of shape (n_people,)
        The median similarity of a person's image to their other images; -1 with one image.
    group_counts : ndarray of shape (n_people,)
        The number of each person's images, with a burst or a set of copies counted once.
    """

    prototypes: Array
    offsets: Array
    own_scores: Array
    group_counts: Array

    def compute_similarities(self, vectors: Array) -> Array:
        """Return an array of shape (n_vectors, n_people)."""
        return vectors @ self.prototypes.T - self.offsets

    def compute_thresholds(self, min_threshold: Array | float, impostor_mean: float) -> Array:
        """Return each person's threshold. Consistent images raise it, against lookalikes."""
        own_range = self.own_scores.astype(float) - impostor_mean
        fractions = np.interp(self.own_scores, (impostor_mean, 1), _OWN_SCORE_FRACTIONS)
        distances = np.minimum(fractions * own_range, _MAX_RAISED_FRACTION * (1 - impostor_mean))
        return np.maximum(min_threshold, impostor_mean + distances)


def get_burst_mask(faces: Sequence[Face]) -> Array:
    return np.array([bool(face.burst) for face in faces])


def compute_offsets(means: Array, impostor_mean: float) -> Array:
    lengths = np.maximum(np.linalg.norm(means, axis=-1), 0.1)
    return max(impostor_mean, 0) * (1 / lengths - 1)


def compute_paired_similarities(vectors: Array, means: Array, impostor_mean: float) -> Array:
    """Return the similarity of each vector to the corresponding row of `means`."""
    return (vectors * normalize_rows(means)).sum(axis=-1) - compute_offsets(means, impostor_mean)


def _compute_group_means(vectors: Array, groups: Array) -> tuple[Array, Array]:
    """Return the mean of each group, and each row's index into them."""
    _, indices, counts = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), vectors.shape[1]), vectors.dtype)
    np.add.at(sums, indices, vectors)
    return sums / counts[:, None].astype(vectors.dtype), indices


def _compute_held_out_means(means: Array, is_included: Array) -> Array:
    """Return, for each row of `means`, the mean of the other included rows."""
    sums = means[is_included].sum(axis=0) - means * is_included[:, None]
    return sums / np.maximum(is_included.sum() - is_included, 1)[:, None].astype(means.dtype)


def _find_inliers(group_means: Array, statistics: ImpostorStatistics) -> Array:
    """Exclude the groups that score like impostors, if most of the groups do not."""
    is_inlier = np.ones(len(group_means), bool)
    if len(group_means) < _MIN_GROUPS_FOR_OUTLIERS:
        return is_inlier
    held_out_means = _compute_held_out_means(group_means, is_inlier)
    scores = compute_paired_similarities(
        normalize_rows(group_means), held_out_means, statistics.mean
    )
    is_match = scores > statistics.compute_threshold(_OUTLIER_FALSE_ACCEPT)
    return is_match if is_match.mean() > 0.5 else is_inlier


def _fit_person(
    vectors: Array, groups: Array, is_burst: bool, statistics: ImpostorStatistics
) -> tuple[Array, float, Array]:
    """Return one person's mean, their own score and each image's held-out score (or NaN)."""
    # A burst or a set of copies counts once, however many images it has.
    group_means, indices = _compute_group_means(vectors, groups)
    if len(group_means) > 1:
        is_inlier = _find_inliers(group_means, statistics)
        held_out_means = _compute_held_out_means(group_means, is_inlier)[indices]
        scores = compute_paired_similarities(vectors, held_out_means, statistics.mean)
        own_score = float(np.median(scores[is_inlier[indices]]))
        return group_means[is_inlier].mean(axis=0), own_score, scores
    held_out_means = _compute_held_out_means(vectors, np.ones(len(vectors), bool))
    frame_scores = compute_paired_similarities(vectors, held_out_means, statistics.mean)
    # The upper quartile ignores blurred and covered frames. Copies of one image give no score.
    own_score = float(np.quantile(frame_scores, 0.75)) if is_burst else -1
    return group_means[0], own_score, np.full(len(vectors), np.nan)


def fit_gallery(
    vectors: Array, labels: Array, groups: Array, is_burst: Array, statistics: ImpostorStatistics
) -> tuple[Gallery, Array]:
    """Return the gallery, and each image's similarity to its person without its own group.

    That similarity is NaN for a person with one group.
    """
    person_rows = group_indices(labels)
    means = vectors[[rows[0] for rows in person_rows]]
    own_scores = np.full(len(means), -1, np.float32)
    held_out_scores = np.full(len(labels), np.nan)
    for person, rows in enumerate(person_rows):
        if len(rows) > 1:
            result = _fit_person(
                vectors[rows], groups[rows], bool(is_burst[rows].any()), statistics
            )
            means[person], own_scores[person], held_out_scores[rows] = result
    group_counts = np.bincount(np.unique([labels, groups], axis=1)[0])
    offsets = compute_offsets(means, statistics.mean)
    return Gallery(normalize_rows(means), offsets, own_scores, group_counts), held_out_scores
