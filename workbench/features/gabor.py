"""Gabor magnitudes with contrast normalization, from the whole portrait and from its center."""

from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
lazy import cv2

from workbench.utils.arrays import Array, normalize_rows

_WIDTH, _HEIGHT = 46, 56
_SCALES, _ORIENTATIONS = 4, 8
_COLUMNS, _ROWS = 6, 8
_SAMPLES = 2  # Per cell and direction. Magnitudes are smooth: five gave the same accuracy.
_NEIGHBOR_WEIGHT = 0.3  # The weight of the cell on either side.
_LOGARITHM: Array = np.log(np.arange(256) / 255 + 0.01).astype(np.float32)


@dataclass(frozen=True)
class _Region:
    box: tuple[int, int, int, int]
    max_frequency: float  # Cycles per pixel.
    sigma: float  # The envelope's width, in radians of the wave.
    weight: float


_REGIONS = (_Region((0, 0, 92, 112), 0.25, 3.3, 1.0), _Region((14, 28, 64, 78), 0.35, 4.4, 0.7))


def _create_filters(length: int, output_count: int, frequencies: Array, width: float) -> Array:
    """Return 1-D Gabor filters with reflected edges: (len(frequencies), output_count, length)."""
    centers = (np.arange(output_count)[:, None] + 0.5) * length / output_count - 0.5
    positions = np.arange(-length, 2 * length)
    envelope = np.exp(-0.5 * ((positions - centers) / width) ** 2)
    # Zero in the tails, because subnormal numbers are slow.
    envelope = np.where(envelope < 1e-9, 0, envelope / envelope.sum(axis=1, keepdims=True))
    phases = 2j * np.pi * frequencies[:, None, None]
    waves = envelope * np.exp(phases * positions) * np.exp(-phases * centers)
    before, inside, after = np.split(waves, 3, axis=2)
    return (inside + before[..., ::-1] + after[..., ::-1]).astype(np.complex64)


@cache
def _create_filter_bank(region: _Region) -> tuple[Array, Array]:
    """Each filter is separable and needed at few positions, so two products beat an FFT."""
    horizontal: list[Array] = []
    vertical: list[Array] = []
    angles = np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS
    for scale in range(_SCALES):
        frequency = region.max_frequency / 2 ** (scale / 2)
        width = region.sigma / (2 * np.pi * frequency)
        horizontal.extend(
            _create_filters(_WIDTH, _COLUMNS * _SAMPLES, frequency * np.cos(angles), width)
        )
        vertical.extend(
            _create_filters(_HEIGHT, _ROWS * _SAMPLES, frequency * np.sin(angles), width)
        )
    return np.ascontiguousarray(np.vstack(horizontal).T).view(np.float32), np.array(vertical)


@cache
def _create_pooling_matrix() -> Array:
    """Sums samples into columns that overlap, because yaw shifts features horizontally."""
    identity = np.eye(_COLUMNS)
    padded = np.pad(identity, [(1, 1), (0, 0)], "edge")
    blended = identity + _NEIGHBOR_WEIGHT * (padded[2:] + padded[:-2])
    return blended.T.repeat(_SAMPLES, axis=0).astype(np.float32)


def _compute_region_features(gray: Array, region: _Region) -> Array:
    left, top, width, height = region.box
    pixels = gray[top : top + height, left : left + width]
    resized: Array = cv2.resize(pixels, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA)
    image = _LOGARITHM[resized]
    horizontal, vertical = _create_filter_bank(region)
    filtered_rows = (
        ((image - image.mean()) @ horizontal).view(np.complex64).reshape(_HEIGHT, len(vertical), -1)
    )
    magnitudes = np.abs(vertical @ filtered_rows.transpose(1, 0, 2))
    contrast = np.sqrt((magnitudes**2).mean(axis=0))
    levels = np.sqrt(magnitudes / (contrast + 0.3 * contrast.mean() + 1e-6))
    rows = reduce(np.add, (levels[:, i::_SAMPLES] for i in range(_SAMPLES)))
    return region.weight * normalize_rows(np.ravel(rows @ _create_pooling_matrix()))


def compute_gabor_features(gray: Array) -> Array:
    """Return a unit vector of 3,072 float32 values for a gray uint8 portrait."""
    vector = np.concatenate([_compute_region_features(gray, region) for region in _REGIONS])
    # Rounded to half precision, so that a model file stores them exactly in two bytes each.
    return normalize_rows(vector).astype(np.float16).astype(np.float32)


def get_mirror_order() -> Array:
    """Mirroring reverses the columns and takes each orientation θ to π − θ."""
    shape = (len(_REGIONS), _SCALES, _ORIENTATIONS, _ROWS, _COLUMNS)
    positions = np.arange(np.prod(shape)).reshape(shape)
    return positions[:, :, -np.arange(_ORIENTATIONS), :, ::-1].ravel()
