"""Histograms of uniform local binary patterns (Ahonen, Hadid and Pietikäinen, 2006)."""

from functools import cache

import numpy as np

from workbench.utils.arrays import Array, normalize_rows

GRID_SIDE = 7
BIN_COUNT = 59
_RADIUS = 2
# Eight neighbors, clockwise from the top, as (row, column) offsets in units of the radius.
_OFFSETS = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))


@cache
def _create_bin_table() -> Array:
    """Map each 8-bit code to a bin: one per code with at most two transitions, one for the rest."""
    codes = np.arange(256, dtype=np.uint8)
    is_uniform = np.bitwise_count(codes ^ (codes << 1 | codes >> 7)) <= 2
    return np.where(is_uniform, np.cumsum(is_uniform) - 1, BIN_COUNT - 1)


def _get_cell_indices(length: int) -> Array:
    """Return the grid cell of each pixel along one axis, symmetric about the center."""
    return ((np.arange(length) + 0.5) * GRID_SIDE / length).astype(int)


def compute_lbp_features(gray: Array) -> Array:
    """Return the square roots of the cell histograms, as a unit vector.

    Euclidean distance between such vectors is the Hellinger distance between the histograms.
    """
    height, width = gray.shape
    padded = np.pad(gray, _RADIUS, "edge")
    codes = np.zeros(gray.shape, np.uint8)
    for bit, (row, column) in enumerate(_OFFSETS):
        top, left = _RADIUS * (1 + row), _RADIUS * (1 + column)
        codes |= (padded[top : top + height, left : left + width] >= gray).view(np.uint8) << bit
    cells = _get_cell_indices(height)[:, None] * GRID_SIDE + _get_cell_indices(width)
    bins = cells * BIN_COUNT + _create_bin_table()[codes]
    counts = np.bincount(bins.ravel(), minlength=GRID_SIDE**2 * BIN_COUNT)
    return normalize_rows(np.sqrt(counts, dtype=np.float32))


def get_mirror_order() -> Array:
    """Mirroring reverses the cell columns and takes neighbor i to neighbor -i."""
    codes, table = np.arange(256), _create_bin_table()
    mirrored_codes = sum((codes >> bit & 1) << (-bit % 8) for bit in range(8))
    mirrored_bins = np.empty(BIN_COUNT, int)
    mirrored_bins[table] = table[mirrored_codes]
    indices = np.arange(GRID_SIDE**2 * BIN_COUNT).reshape(GRID_SIDE, GRID_SIDE, BIN_COUNT)
    return indices[:, ::-1, mirrored_bins].ravel()
