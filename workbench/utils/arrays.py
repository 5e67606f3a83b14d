"""Small array helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def normalize_rows(rows: Array) -> Array:
    """Scale each row to length one; rows of zeros stay zero."""
    lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def standardize_rows(rows: Array) -> Array:
    """Rows whose inner products are their Pearson correlations."""
    return normalize_rows(rows - rows.mean(axis=-1, keepdims=True))


def compute_distances(left: Array, right: Array) -> Array:
    """Euclidean distances between the rows of two matrices."""
    squared = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
    return np.sqrt(np.maximum(squared, 0))


def group_indices(labels: Array) -> list[Array]:
    """The row numbers of each distinct label, in sorted label order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.unique(labels[order], return_index=True)[1][1:])


def compute_class_means(rows: Array, labels: Array) -> Array:
    """The mean row of each distinct label, in sorted label order."""
    return np.array([rows[own].mean(axis=0) for own in group_indices(labels)])
