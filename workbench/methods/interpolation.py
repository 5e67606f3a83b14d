"""Minimum-norm interpolation of one-hot labels: the solver of DCV, KDCV and KPCA+LDA.

With kernel matrix K and labels Y,

    H = K⁻¹ − K⁻¹ 1 1ᵀ K⁻¹ / (1ᵀ K⁻¹ 1)    A = H Y    b = 1ᵀ K⁻¹ Y / (1ᵀ K⁻¹ 1)    S = Yᵀ H Y

and the label scores of a probe are f(x) = k(x)ᵀ A + b. They sum to one.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from workbench.methods.linear_algebra import CholeskyFactor, compute_mean, compute_min_pivot
from workbench.utils.arrays import Array, group_indices
from workbench.utils.errors import WorkbenchError

# The automatic ridge, as a fraction of the variance of the samples in the feature space.
AUTO_RIDGE_FRACTION = 0.05

_ROW_BLOCK_SIZE = 512
# A large float32 matrix is factorized in float32, which is twice as fast, if every pivot exceeds
# the rounding error by this factor.
_SINGLE_PRECISION_MARGIN = 100
_MIN_SINGLE_PRECISION_SIZE = 600


@dataclass(frozen=True, eq=False)
class Interpolation:
    """A solution.

    Attributes
    ----------
    factor : CholeskyFactor
        Of K + `ridge` I.
    ridge : float
        The ridge that was used, which exceeds the requested one if K is singular.
    labels : ndarray of shape (n_samples,)
        Class indices from 0.
    coefficients, intercept : ndarray
        A and b.
    unit_response : ndarray of shape (n_samples,)
        K⁻¹ 1 / √(1ᵀ K⁻¹ 1), the rank-one part of H.
    """

    factor: CholeskyFactor
    ridge: float
    labels: Array
    coefficients: Array
    intercept: Array
    unit_response: Array

    @classmethod
    def from_factor(cls, factor: CholeskyFactor, labels: Array, ridge: float) -> Interpolation:
        """Solve for `labels` in the precision of `factor`."""
        # The last column is the vector of ones. One array serves every step, to save memory.
        columns = np.zeros((len(labels), labels.max() + 2), factor.blocks[0].dtype)
        columns[np.arange(len(labels)), labels] = columns[:, -1] = 1
        whitened, ones = factor.solve(columns)[:, :-1], columns[:, -1]
        norm = np.linalg.norm(ones)
        intercept = ones @ whitened / norm**2
        for start in range(0, len(labels), _ROW_BLOCK_SIZE):
            rows = slice(start, start + _ROW_BLOCK_SIZE)
            whitened[rows] -= np.outer(ones[rows], intercept)
        factor.solve_transposed(columns)
        return cls(factor, ridge, labels, whitened, intercept, ones / norm)

    def _iterate_groups(self, groups: Array) -> Iterator[tuple[Array, Array]]:
        """Yield batches of equally large groups: rows (G, size) and blocks H_gg (G, size, size)."""
        inverse_root, order = self.factor.invert_transposed(), np.argsort(groups, kind="stable")
        _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        for size in np.unique(sizes):
            batch = order[starts[sizes == size, None] + np.arange(size)]
            for rows in np.array_split(batch, min(len(batch), 1 + batch.size // 128)):
                root, response = inverse_root[rows, rows.min() :], self.unit_response[rows]
                yield rows, root @ root.mT - response[:, :, None] * response[:, None, :]

    def _score_groups(self, rows: Array, blocks: Array) -> Array:
        scores = -np.linalg.inv(blocks) @ self.coefficients[rows]
        scores[*np.indices(rows.shape), self.labels[rows]] += 1
        return scores

    def compute_held_out_scores(self, groups: Array) -> Array:
        """Return each row's label scores from a fit without its group: Y_g − H_gg⁻¹ A_g."""
        scores = np.empty(self.coefficients.shape)
        for rows, blocks in self._iterate_groups(groups):
            scores[rows] = self._score_groups(rows, blocks)
        return scores

    def score_held_out_classes(self, classes: Array) -> tuple[Array, Array]:
        """Return the label scores of the rows of `classes`, each without its class; and labels.

        For a few classes this costs much less than `compute_held_out_scores`.
        """
        rows = np.flatnonzero(np.isin(self.labels, classes))
        root = np.zeros((len(self.labels), len(rows)), self.coefficients.dtype)
        root[rows, np.arange(len(rows))] = 1
        self.factor.solve(root)
        response, labels = self.unit_response[rows], self.labels[rows]
        blocks = np.where(
            labels[:, None] == labels, root.T @ root - np.outer(response, response), 0
        )
        return self._score_groups(rows[None], blocks[None])[0], labels

    def compute_held_out_distances(self, groups: Array) -> Array:
        """Return the paper's distances, likewise; NaN where a group holds a whole class."""
        # f − e_c is orthogonal to the null vector 1 of S, so any weight on that vector gives S⁺.
        penalty = compute_penalty(self.coefficients, self.labels)
        metric = np.linalg.inv(penalty + penalty.trace() / penalty.size)
        squared = np.full(self.coefficients.shape, np.nan)
        class_sizes = np.bincount(self.labels)
        for rows, blocks in self._iterate_groups(groups):
            labels = self.labels[rows]
            counts = (labels[:, :, None] == labels[:, None, :]).sum(axis=2)
            is_defined = (counts < class_sizes[labels]).all(axis=1)
            rows, blocks = rows[is_defined], blocks[is_defined]
            scores, coefficients = self._score_groups(rows, blocks), self.coefficients[rows]
            # Woodbury's identity for the inverse of S − A_gᵀ H_gg⁻¹ A_g.
            mapped = np.tensordot(coefficients, metric, 1)
            update = np.linalg.inv(blocks - mapped @ coefficients.mT) @ mapped
            weighted = np.tensordot(scores, metric, 1) + scores @ mapped.mT @ update
            diagonal = metric.diagonal() + (mapped * update).sum(axis=1, keepdims=True)
            squared[rows] = np.vecdot(weighted, scores)[..., None] - 2 * weighted + diagonal
        return np.sqrt(np.maximum(squared, 0))


def compute_penalty(coefficients: Array, labels: Array) -> Array:
    """Return S = Yᵀ A, with its symmetry and its null vector 1 restored after rounding."""
    sums = np.array([coefficients[rows].sum(axis=0, dtype=float) for rows in group_indices(labels)])
    penalty = (sums + sums.T) / 2
    penalty -= penalty.mean(axis=0)
    penalty -= penalty.mean(axis=1, keepdims=True)
    return penalty


def compute_automatic_ridge(kernel_matrix: Array, fraction: float = AUTO_RIDGE_FRACTION) -> float:
    """Return `fraction` of the variance of the samples in the kernel's feature space."""
    return fraction * float(
        kernel_matrix.diagonal().mean(dtype=float) - compute_mean(kernel_matrix)
    )


def solve_interpolation(kernel_matrix: Array, labels: Array, ridge: float | None) -> Interpolation:
    """Interpolate `labels` (class indices from 0), raising `ridge` if the matrix is singular.

    With `ridge=None` it is `AUTO_RIDGE_FRACTION` of the variance in the feature space.
    """
    min_pivot = compute_min_pivot(kernel_matrix.diagonal())
    ridge = compute_automatic_ridge(kernel_matrix) if ridge is None else ridge
    if kernel_matrix.dtype == np.float32 and len(labels) >= _MIN_SINGLE_PRECISION_SIZE:
        safe_pivot = _SINGLE_PRECISION_MARGIN * min_pivot
        with suppress(np.linalg.LinAlgError):
            factor = CholeskyFactor.factorize(kernel_matrix, ridge, safe_pivot, np.float32)
            return Interpolation.from_factor(factor, labels, ridge)
    increment = max(10 * min_pivot, compute_automatic_ridge(kernel_matrix, 1e-4))
    for total_ridge in (ridge, *(ridge + increment * 100**power for power in range(5))):
        try:
            factor = CholeskyFactor.factorize(kernel_matrix, total_ridge, min_pivot)
        except np.linalg.LinAlgError:
            continue
        return Interpolation.from_factor(factor, labels, total_ridge)
    raise WorkbenchError(
        "The kernel matrix is singular or not positive definite; raise ridge or change gamma."
    )
