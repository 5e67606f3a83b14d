"""Recovering upright images from an array whose shape, order and range are not stated."""

from collections.abc import Callable
from functools import partial

import numpy as np
lazy import cv2

from workbench.datasets.images import scale_to_uint8
from workbench.datasets.sample import load_sample_images
from workbench.detection.alignment import convert_to_gray
from workbench.utils.arrays import Array, standardize_rows
from workbench.utils.errors import WorkbenchError

MIN_SIDE = 8

_MAX_ASPECT_RATIO = 2.2
_SAMPLE_COUNT = 100
# The mean difference of neighbouring pixels, relative to that of arbitrary ones; noise gives 1.
_MAX_ROUGHNESS = 0.7
_PROFILE_SIZE = (32, 32)


def _unflatten(rows: Array, first: int, second: int, channels: str) -> Array:
    if channels == "planar":
        return np.moveaxis(rows.reshape(-1, 3, first, second), 1, -1)
    return rows.reshape(-1, first, second, *([3] if channels == "interleaved" else []))


def _measure_roughness(images: Array) -> float:
    """Return the mean difference between neighbours along the rougher axis."""
    return max(float(np.abs(np.diff(images, axis=axis)).mean()) for axis in (1, 2))


def _restore_shape(rows: Array) -> Array | None:
    """Reshape `rows` so that neighbouring pixels are most alike; None if they form no image."""
    length = rows.shape[1]
    layouts: list[Callable[[Array], Array]] = []
    for channels in ("gray", "interleaved", "planar"):
        area = length if channels == "gray" else length // 3 * (length % 3 == 0)
        for first in range(MIN_SIDE, area // MIN_SIDE + 1):
            second, remainder = divmod(area, first)
            if not remainder and max(first / second, second / first) <= _MAX_ASPECT_RATIO:
                layouts.append(partial(_unflatten, first=first, second=second, channels=channels))
    sample = rows[:: len(rows) // 20 + 1].astype(np.float32)
    spread = float(np.abs(sample - np.random.default_rng(0).permuted(sample, axis=1)).mean())

    def score_layout(layout: Callable[[Array], Array]) -> float:
        images = layout(sample)
        # Gray pixels misread as color put distant pixels in one; real channels are correlated.
        color = np.abs(np.diff(images - images.mean((0, 1, 2)))).mean() if images.ndim == 4 else 0
        return _measure_roughness(images) + 0.25 * float(color)

    best = min(layouts, key=score_layout, default=None)
    if best is None or _measure_roughness(best(sample)) >= _MAX_ROUGHNESS * spread:
        return None
    return best(rows)


def _compute_mean_face(images: Array) -> Array:
    """Return the mean image without its low frequencies, which lighting dominates."""
    mean = images[:: len(images) // _SAMPLE_COUNT + 1].mean(axis=0, dtype=np.float32)
    gray = mean.mean(axis=2) if mean.ndim == 3 else mean
    small = cv2.resize(np.ascontiguousarray(gray), _PROFILE_SIZE, interpolation=cv2.INTER_AREA)
    return small - cv2.GaussianBlur(small, (0, 0), 4)


def _measure_symmetry(face: Array) -> float:
    """Return the highest correlation with the mirror image, about any axis near the center."""
    pairs = (
        standardize_rows(np.array([part.ravel(), part[:, ::-1].ravel()]))
        for shift in range(-4, 5)
        for part in [face[:, max(shift, 0) : face.shape[1] + min(shift, 0)]]
    )
    return max(float(first @ second) for first, second in pairs)


def _is_upside_down(face: Array) -> bool:
    """Compare with the eyes and nose of the sample database's mean face, at several scales."""
    reference = _compute_mean_face(load_sample_images().reshape(-1, 112, 92))[10:27, 6:26]
    scores = [
        max(
            cv2.matchTemplate(
                np.ascontiguousarray(oriented),
                cv2.resize(reference, None, fx=scale, fy=scale * stretch),
                cv2.TM_CCOEFF_NORMED,
            ).max()
            for scale in (0.8, 1, 1.2, 1.4)
            for stretch in (1, 1.25)
        )
        for oriented in (face, face[::-1])
    ]
    return bool(scores[1] > max(0.5, scores[0] + 0.15))


def scale_pixels(images: Array) -> Array:
    """Convert to 8 bits; an unusual range, such as that of standardized rows, is stretched."""
    low, high = float(images.min()), float(images.max())
    try:
        pixels = scale_to_uint8(images)
        if images.dtype.kind != "f" or np.ptp(pixels) >= 128:
            return pixels
    except WorkbenchError:
        pass
    scaled = (images.astype(np.float64) / 2 - low / 2) / ((high / 2 - low / 2) or 1)
    return np.rint(255 * scaled).astype(np.uint8)


def get_originals(images: Array, pixels: Array) -> Array:
    """Return `Face.original` for each of `images`, given their `scale_pixels`."""
    if images.ndim == 4:
        return np.array([convert_to_gray(np.ascontiguousarray(own[..., :3])) for own in pixels])
    if np.array_equal(images, pixels):
        return pixels
    # A common factor, which no distance ranking depends on, brings white to 1.
    peak = float(np.abs(images).max())
    return images / (1.0 if peak < 16 else peak if peak > 320 else 255.0)


def arrange_images(images: Array) -> Array | None:
    """Return the same values as upright images, gray or with a last axis of channels.

    `images` has the sample axis first. The result is None for rows that form no image. The message
    of a `WorkbenchError` follows the array's name.
    """
    if is_flattened := images.ndim == 2:
        if (restored := _restore_shape(images)) is None:
            return None
        images = restored
    elif images.ndim == 4:
        if images.shape[1] in (1, 3) and images.shape[3] > 4:
            images = np.moveaxis(images, 1, -1)
        images = images[..., 0] if images.shape[3] == 1 else images
    if min(images.shape[1:3]) < MIN_SIDE or images.shape[3:] not in ((), (3,), (4,)):
        raise WorkbenchError(f"has images of shape {images.shape[1:]}, which is not gray or RGB")
    # MATLAB flattens by column, which transposes the image. A face is symmetric left to right.
    face = _compute_mean_face(images)
    margin = 0 if is_flattened else 0.25
    if _measure_symmetry(face.T) > _measure_symmetry(face) + margin:
        images, face = images.swapaxes(1, 2), face.T
    return images[:, ::-1] if _is_upside_down(face) else images
