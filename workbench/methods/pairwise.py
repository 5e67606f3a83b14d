"""Inner products and Manhattan distances between rows, in cancellable blocks."""

from collections.abc import Callable
from typing import Literal

import numpy as np
lazy from scipy.spatial.distance import cdist

from workbench.utils.arrays import Array
from workbench.utils.progress import check_cancelled

type Metric = Literal["inner", "manhattan"]
# Computes the given rows and columns of a matrix.
type BlockFunction = Callable[[slice, slice], Array]

_STRIP_HEIGHT = 256
# A Gram matrix of fewer multiplications is one BLAS call, which cannot be cancelled.
_MAX_SINGLE_CALL_SIZE = 3e10
_MANHATTAN_BLOCK_SIZE = 64
_MAX_DOT_PRODUCT_ROWS = 6


def compute_pairwise(metric: Metric, left: Array, right: Array) -> Array:
    """Return a new matrix of shape (len(left), len(right))."""
    if metric == "inner":
        if len(left) <= _MAX_DOT_PRODUCT_ROWS:  # A matrix product would first repack `right`.
            return np.ascontiguousarray(np.vecdot(right[:, None], left).T)
        return left @ right.T
    result = np.empty((len(left), len(right)), np.result_type(left, right))
    for start in range(0, len(right), _MANHATTAN_BLOCK_SIZE):
        check_cancelled()
        columns = slice(start, start + _MANHATTAN_BLOCK_SIZE)
        result[:, columns] = _compute_manhattan(left, right[columns])
    return result


def compute_measure_matrix(metric: Metric, left: Array, right: Array) -> Array:
    """Like `compute_pairwise`, but cancellable at any size, and symmetric if `left is right`."""
    if metric == "inner" and left.size * len(right) < _MAX_SINGLE_CALL_SIZE:
        return left @ right.T

    def compute_block(rows: slice, columns: slice) -> Array:
        return compute_pairwise(metric, left[rows], right[columns])

    return assemble_matrix(compute_block, len(left), len(right), left is right)


def _compute_manhattan(left: Array, right: Array) -> Array:
    if left.dtype == right.dtype == np.float32:  # SciPy would convert to float64.
        differences, ones = np.empty_like(right), np.ones(right.shape[1], np.float32)
        return np.array(
            [
                np.abs(np.subtract(right, row, out=differences), out=differences) @ ones
                for row in left
            ]
        )
    return cdist(left, right, "cityblock")


def assemble_matrix(
    compute_block: BlockFunction, row_count: int, column_count: int, is_symmetric: bool
) -> Array:
    """Assemble a matrix from strips of rows, computing only half of a symmetric one.

    Blocks may have leading axes, which the result keeps.
    """
    first = compute_block(slice(0, _STRIP_HEIGHT), slice(None))
    if row_count <= _STRIP_HEIGHT:
        return first
    result = np.empty((*first.shape[:-2], row_count, column_count), first.dtype)
    for top in range(0, row_count, _STRIP_HEIGHT):
        check_cancelled()
        bottom = top + _STRIP_HEIGHT
        rows, columns = slice(top, bottom), slice(top if is_symmetric else 0, None)
        result[..., rows, columns] = block = compute_block(rows, columns) if top else first
        if is_symmetric:
            result[..., bottom:, rows] = block[..., _STRIP_HEIGHT:].mT
    return result
