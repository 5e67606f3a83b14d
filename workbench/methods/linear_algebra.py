"""Factorizations in blocks or on NumPy: SciPy's hold the GIL, which would freeze the window."""

from concurrent.futures import Future, wait
from dataclasses import dataclass
from itertools import pairwise
from threading import Thread
from typing import Self

import numpy as np
lazy from scipy.linalg import get_lapack_funcs

from workbench.methods.pairwise import compute_measure_matrix
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.progress import check_cancelled

_TRIANGLE_BLOCK_SIZE = 512
# An eigenproblem of this size takes about a fifth of a second.
_MAX_BLOCKING_SIZE = 1000


@dataclass(frozen=True, eq=False)
class CholeskyFactor:
    """A lower triangular factor L in block rows, as NumPy has no triangular solver.

    Attributes
    ----------
    blocks : tuple of ndarray
        Rows `start:stop` of L, of shape (stop - start, stop), with the diagonal block inverted.
    """

    blocks: tuple[Array, ...]

    @classmethod
    def factorize(
        cls, matrix: Array, ridge: float, min_pivot: float, dtype: type = np.float64
    ) -> Self:
        """Factorize `matrix + ridge * I`. Raises `LinAlgError` at a pivot below `min_pivot`."""
        size = len(matrix)
        step = 50 if size < 600 else 128
        lower: Array = np.empty((size, size), dtype)
        blocks = []
        for start in range(0, size, step):
            check_cancelled()
            stop = min(start + step, size)
            strip = lower[start:stop, :start] @ lower[start:, :start].T
            np.subtract(matrix[start:stop, start:], strip, out=strip)
            inverse = _invert_factor(strip[:, : stop - start], ridge, min_pivot)
            lower[start:stop, start:stop] = inverse
            np.matmul(strip[:, stop - start :].T, inverse.T, out=lower[stop:, start:stop])
            blocks.append(lower[start:stop, :stop])
        return cls(tuple(blocks))

    @classmethod
    def unpack(cls, values: Array, boundaries: Array) -> Self:
        """The inverse of `pack`. The blocks are views of `values`."""
        blocks, offset = [], 0
        for start, stop in pairwise(boundaries.tolist()):
            count = (stop - start) * stop
            blocks.append(values[offset : offset + count].reshape(stop - start, stop))
            offset += count
        return cls(tuple(blocks))

    def pack(self, dtype: np.dtype) -> tuple[Array, Array]:
        """Return the entries as one vector, and the row indices between the blocks."""
        boundaries = np.array([0, *(block.shape[1] for block in self.blocks)])
        values = np.empty(sum(block.size for block in self.blocks), dtype)
        for target, block in zip(self.unpack(values, boundaries).blocks, self.blocks, strict=True):
            target[:] = block
        return values, boundaries

    @property
    def size(self) -> int:
        return self.blocks[-1].shape[1]

    def extend(self, new_rows: Array, ridge: float) -> Self:
        """Return the factor of the matrix with `new_rows` (m, size + m) appended symmetrically."""
        if not len(new_rows):
            return self
        min_pivot = compute_min_pivot(new_rows.diagonal(self.size))
        coupling = self.solve(new_rows[:, : self.size].T.astype(np.float64, order="C")).T
        complement = new_rows[:, self.size :] - coupling @ coupling.T
        block = np.hstack([coupling, _invert_factor(complement, ridge, min_pivot)])
        return type(self)((*self.blocks, block))

    def solve(self, values: Array) -> Array:
        """Overwrite `values` with L⁻¹ `values`, and return it."""
        for block in self.blocks:
            check_cancelled()
            start, stop = block.shape[1] - len(block), block.shape[1]
            residual = values[start:stop] - block[:, :start] @ values[:start]
            values[start:stop] = block[:, start:] @ residual
        return values

    def solve_transposed(self, values: Array) -> Array:
        """Overwrite `values` with L⁻ᵀ `values`, and return it."""
        for index, block in reversed(list(enumerate(self.blocks))):
            check_cancelled()
            start, stop = block.shape[1] - len(block), block.shape[1]
            column = np.concatenate([later[:, start:stop] for later in self.blocks[index:]])
            residual = values[start:stop] - column[len(block) :].T @ values[stop:]
            values[start:stop] = block[:, start:].T @ residual
        return values

    def invert_transposed(self) -> Array:
        """Return L⁻ᵀ, whose rows' inner products are the entries of the matrix's inverse."""
        result = np.zeros((self.size, self.size), self.blocks[0].dtype)
        for block in self.blocks:
            check_cancelled()
            start, stop = block.shape[1] - len(block), block.shape[1]
            coupling = (-block[:, start:] @ block[:, :start]).T
            # In strips, to skip the zeros below the diagonal.
            for top in range(0, start, _TRIANGLE_BLOCK_SIZE):
                rows = slice(top, min(top + _TRIANGLE_BLOCK_SIZE, start))
                np.matmul(result[rows, top:start], coupling[top:], out=result[rows, start:stop])
            result[start:stop, start:stop] = block[:, start:].T
        return result


def _invert_factor(matrix: Array, ridge: float, min_pivot: float) -> Array:
    """Return the inverse of the Cholesky factor of `matrix + ridge * I`."""
    factor = np.linalg.cholesky(matrix + ridge * np.eye(len(matrix)))
    if not factor.diagonal().min() ** 2 >= min_pivot:
        raise np.linalg.LinAlgError("The matrix is singular.")
    return invert_lower_triangle(factor).astype(matrix.dtype, copy=False)


def invert_lower_triangle(lower: Array) -> Array:
    """Invert by halves, down to a size at which LAPACK holds the GIL only briefly."""
    if len(lower) <= 128:
        return get_lapack_funcs("trtri", [lower])(lower, lower=True)[0]
    half, result = len(lower) // 2, np.zeros_like(lower)
    result[:half, :half] = invert_lower_triangle(lower[:half, :half])
    result[half:, half:] = invert_lower_triangle(lower[half:, half:])
    result[half:, :half] = -result[half:, half:] @ lower[half:, :half] @ result[:half, :half]
    return result


def compute_min_pivot(diagonal: Array) -> float:
    """Return the pivot below which a kernel matrix with this diagonal is singular to rounding."""
    tolerance = max(1e-11, 30 * float(np.finfo(diagonal.dtype).eps))
    return tolerance * float(np.abs(diagonal).mean(dtype=float))


def compute_mean(matrix: Array) -> float:
    """Return the mean entry. Row sums keep the rounding small without a conversion to float64."""
    return float(matrix.sum(axis=1).mean(dtype=float)) / matrix.shape[1]


def decompose_symmetric(matrix: Array) -> tuple[Array, Array]:
    """Like `np.linalg.eigh`. LAPACK cannot be interrupted, so cancelling abandons its thread."""
    check_cancelled()
    if len(matrix) <= _MAX_BLOCKING_SIZE:
        return np.linalg.eigh(matrix)
    future: Future[tuple[Array, Array]] = Future()

    def run_solver() -> None:
        try:
            future.set_result(np.linalg.eigh(matrix))
        except Exception as error:
            future.set_exception(error)

    # An executor's thread would delay the exit of the process.
    Thread(target=run_solver, name="eigh", daemon=True).start()
    while wait([future], timeout=0.05).not_done:
        check_cancelled()
    return future.result()


def compute_principal_axes(rows: Array, max_count: int) -> Array:
    """Return the leading right singular vectors of `rows`, at most as many as their rank."""
    is_wide = rows.shape[0] <= rows.shape[1]
    vectors = rows if is_wide else rows.T
    values, vectors = decompose_symmetric(compute_measure_matrix("inner", vectors, vectors))
    count = min(max_count, int((values > 1e-10 * values[-1]).sum()))
    if count == 0:
        raise WorkbenchError(
            f"The images are blank: each is constant over its n_features = {rows.shape[1]} values."
        )
    values, vectors = values[::-1][:count], normalize_signs(vectors[:, ::-1][:, :count])
    return (vectors / np.sqrt(values)).T @ rows if is_wide else vectors.T


def normalize_signs(columns: Array) -> Array:
    """Make each column's largest entry positive, so that eigenvectors are repeatable."""
    return columns * np.sign(columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])])
