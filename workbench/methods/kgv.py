"""The kernel generalized variance (Bach and Jordan, JMLR 3, 2002) and its gradient.

With K_i = U_i Λ_i U_iᵀ the centered Gram matrix of source i over its P values,

    T_i = Λ_i / (Λ_i + Pκ/2)    R_ii = I    R_ij = T_i U_iᵀ U_j T_j    contrast = −½ log det R

Each K_i is replaced by Nyström features on a coarse grid, of which the leading directions are
kept. Those are functions of one scalar, so they are tabulated on a fine grid and interpolated.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from workbench.methods.kernels import Kernel
from workbench.methods.linear_algebra import invert_lower_triangle
from workbench.utils.arrays import Array

_GRID_LIMIT = 6.0  # Whitened sources exceed this too rarely to outweigh κ.
_MAX_GRID_SIZE = 81
_MAX_TABLE_STEP = 0.09
_TABLE_STEPS_PER_GRID_STEP = 10


def _create_grid(kernel: Kernel) -> tuple[Array, int]:
    """Return the Nyström points and the number of directions to keep."""
    if not kernel.is_radial:
        degree = min(kernel.degree, 12) if kernel.name == "poly" else 1
        return np.linspace(-2, 2, degree + 1), degree
    if kernel.name == "rbf":
        width = (2 * kernel.gamma) ** -0.5
        step, direction_count = 0.9 * width, round(2 + 4 / width)
    else:
        step, direction_count = 0.2 / kernel.gamma, 10
    size = int(np.clip(round(2 * _GRID_LIMIT / step) + 1, 7, _MAX_GRID_SIZE))
    grid = np.linspace(-_GRID_LIMIT, _GRID_LIMIT, size)
    return grid, int(np.clip(direction_count, 4, min(16, size)))


def _compensate_curvature(table: Array) -> Array:
    """Return the inner rows, adjusted so that their linear interpolation has no mean error."""
    return table[1:-1] - np.diff(table, 2, axis=0) / 12


class KernelGeneralizedVariance:
    """The contrast for one kernel between scalars, with the regularizer `kappa`."""

    def __init__(self, kernel: Kernel, kappa: float, dtype: type = np.float32) -> None:
        self._kernel, self._shrinkage = kernel, kappa / 2
        # The features of a polynomial are too unevenly scaled for single precision.
        self._dtype = np.float64 if kernel.name == "poly" else dtype
        grid, direction_count = _create_grid(kernel)
        self._grid = grid[:, None]
        self._step = min(_MAX_TABLE_STEP, float(grid[1] - grid[0]) / _TABLE_STEPS_PER_GRID_STEP)
        values, vectors = np.linalg.eigh(kernel.compute_matrix(self._grid))
        is_kept = values > 1e3 * np.finfo(self._dtype).eps * values[-1]
        self._nystrom = vectors[:, is_kept] / np.sqrt(values[is_kept])
        self._direction_count = min(direction_count, int(is_kept.sum()))

    def compute_contrast(self, sources: Array) -> tuple[float, Array]:
        """Return the contrast of `sources` (m, P) and its gradient (m, P)."""
        (m, P), r, dtype = sources.shape, self._direction_count, self._dtype
        nodes, cells, interpolation = self._create_interpolation(sources)
        features = self._kernel.compute_matrix(nodes[:, None], self._grid) @ self._nystrom
        histogram = (interpolation.T @ np.ones(m * P, dtype)).reshape(m, -1) / np.float64(P)
        table, backpropagate = self._compute_table(features, histogram)
        table = table.astype(dtype).reshape(-1, r)

        # The columns of Z are those of U_i T_i, so R is Zᵀ Z / P off its diagonal blocks.
        Z = (interpolation @ table).reshape(P, m * r)
        R, diagonal = (Z.T @ Z).astype(np.float64) / P, np.arange(m)
        R.reshape(m, r, m, r)[diagonal, :, diagonal, :] = np.eye(r)
        factor = np.linalg.cholesky(R)
        contrast = -float(np.log(factor.diagonal()).sum())

        inverse_factor: Array = invert_lower_triangle(factor).astype(dtype)
        weights = inverse_factor.T @ inverse_factor / -P
        weights.reshape(m, r, m, r)[diagonal, :, diagonal, :] = 0
        Z_gradient = (Z @ weights).reshape(P * m, r)
        histogram_gradient = backpropagate((interpolation.T @ Z_gradient).reshape(m, -1, r))
        gradient = np.einsum(
            "ir,ir->i", Z_gradient, np.diff(table, axis=0).take(cells, 0, mode="clip")
        )
        gradient += (np.diff(histogram_gradient.ravel()) / P).astype(dtype).take(cells, mode="clip")
        return contrast, gradient.reshape(P, m).T / self._step

    def _create_interpolation(self, sources: Array) -> tuple[Array, Array, csr_array]:
        """Return the table's nodes, and for each value its lower cell and interpolation weights.

        Values are ordered by pixel, then source; cells by source, then node.
        """
        positions: Array = np.divide(sources.T, self._step, dtype=self._dtype, order="C")
        floors = np.floor(positions)
        first, last = int(floors.min()), int(floors.max()) + 1
        nodes = np.arange(first - 1, last + 2) * self._step
        node_count = len(nodes) - 2  # The outer two serve `_compensate_curvature`.
        offsets = np.arange(len(sources), dtype=np.int32) * node_count - first
        cells = (floors.astype(np.int32) + offsets).ravel()
        weights: Array = np.empty(2 * len(cells), self._dtype)
        columns = np.empty(len(weights), np.int32)
        np.subtract(positions.ravel(), floors.ravel(), out=weights[1::2])
        np.subtract(1, weights[1::2], out=weights[::2])
        columns[::2], columns[1::2] = cells, cells + 1
        row_starts = np.arange(0, len(columns) + 1, 2, dtype=np.int32)
        shape = len(cells), len(sources) * node_count
        return nodes, cells.astype(np.intp), csr_array((weights, columns, row_starts), shape)

    def _compute_table(
        self, features: Array, histogram: Array
    ) -> tuple[Array, Callable[[Array], Array]]:
        """Return each source's shrunk, whitened features at the nodes, of shape (m, nodes, r).

        The function maps a gradient in that table to the gradient in `histogram`.
        """
        r, size = self._direction_count, features.shape[1]
        products = (features[:, :, None] * features[:, None, :]).reshape(len(features), -1)
        features, products = _compensate_curvature(features), _compensate_curvature(products)
        means = (histogram @ features)[:, None, :]
        values, V = np.linalg.eigh(
            (histogram @ products).reshape(-1, size, size) - means.mT * means
        )
        values, V = np.maximum(values[:, ::-1], 1e-12), V[:, :, ::-1].copy()
        gains = np.sqrt(values) / (values + self._shrinkage)
        gains[:, r:] = 0
        projection = V[:, :, :r] * gains[:, None, :r]

        def backpropagate(table_gradient: Array) -> Array:
            # Z has zero mean, so its gradient has too, and the centering contributes nothing.
            gradient = np.zeros_like(V)
            gradient[:, :r] = table_gradient.mT @ features @ V
            gradient *= self._compute_divided_differences(values, gains)
            gradient = V @ (gradient + gradient.mT) @ V.mT
            quadratic = gradient.reshape(len(V), -1) @ products.T / 2
            return quadratic - (means @ gradient)[:, 0] @ features.T

        return features @ projection - means @ projection, backpropagate

    def _compute_divided_differences(self, values: Array, gains: Array) -> Array:
        """Return the derivative of a function of a symmetric matrix (Daleckii and Krein)."""
        slopes = gains * (self._shrinkage - values) / (2 * values * (values + self._shrinkage))
        gaps = values[:, :, None] - values[:, None, :]
        is_distinct = np.abs(gaps) > 1e-9 * values[:, :, None]
        ratios = (gains[:, :, None] - gains[:, None, :]) / np.where(is_distinct, gaps, 1)
        return np.where(is_distinct, ratios, slopes[:, :, None])
