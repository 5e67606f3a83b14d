"""Similarity transforms and resampling between image, portrait and crop coordinates."""

import math

import numpy as np
lazy import cv2

from workbench.detection.face import CROP_MARGIN, CROP_SIZE, PORTRAIT_SIZE
from workbench.utils.arrays import Array

# Eyes, nose and mouth corners, left to right in the portrait: their median positions in ORL.
TEMPLATE = np.array([[29, 52], [62, 52], [45.5, 70], [31.5, 84], [59.5, 84]])
# The nose has a low weight because it moves most with yaw.
_LANDMARK_WEIGHTS = np.array([1, 1, 0.3, 1, 1]) / 4.3
_TO_COMPLEX = np.array([1, 1j])
_MAX_SUPERSAMPLING = 16

# Gray levels, from 0 to 1, of the center of a face.
_DARK_MEDIAN, _CORRECTED_MEDIAN, _MIN_HIGHLIGHT = 0.3, 0.4, 0.6
_MIN_GAMMA = 0.2


def estimate_similarity(source: Array, target: Array, weights: Array = _LANDMARK_WEIGHTS) -> Array:
    """Return the 2×3 least-squares similarity transform; `weights` must sum to 1."""
    source, target = source @ _TO_COMPLEX, target @ _TO_COMPLEX
    centered = source - weights @ source
    factor = (weights * centered.conj()) @ target / max(weights @ np.abs(centered) ** 2, 1e-9)
    shift = weights @ (target - factor * source)
    return np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]
    )


def transform_points(points: Array, transform: Array) -> Array:
    return points @ transform[:, :2].T + transform[:, 2]


def get_scale(transform: Array) -> float:
    return math.hypot(transform[0, 0], transform[0, 1])


def get_angle(transform: Array) -> float:
    """Return the clockwise rotation of a similarity transform, in degrees."""
    return math.degrees(math.atan2(transform[1, 0], transform[0, 0]))


def rotate_points(points: Array, angle: float, center: Array) -> Array:
    """Rotate `points` clockwise by `angle` degrees."""
    return transform_points(points, cv2.getRotationMatrix2D(center.tolist(), -angle, 1))


def warp_image(
    image: Array,
    transform: Array,
    size: tuple[int, int] = PORTRAIT_SIZE,
    black_border: bool = False,
) -> Array:
    """Resample `image` to `size` (width, height), with supersampling against aliasing."""
    factor = min(_MAX_SUPERSAMPLING, max(1, math.ceil(1 / max(get_scale(transform), 1e-6) - 0.25)))
    supersampled = transform * factor
    supersampled[:, 2] += (factor - 1) / 2
    border_mode = cv2.BORDER_CONSTANT if black_border else cv2.BORDER_REPLICATE
    result = cv2.warpAffine(
        image, supersampled, (size[0] * factor, size[1] * factor), borderMode=border_mode
    )
    return cv2.resize(result, size, interpolation=cv2.INTER_AREA) if factor > 1 else result


def resize_image(image: Array, size: tuple[int, int]) -> Array:
    """Resize to `size` (width, height): area averaging to shrink, bicubic to enlarge."""
    interpolation = cv2.INTER_AREA if image.shape[1] >= size[0] else cv2.INTER_CUBIC
    return cv2.resize(image, size, interpolation=interpolation)


def _get_central_box(image: Array) -> tuple[int, int, int, int]:
    """Return the centered (x, y, width, height) box with the aspect ratio of `PORTRAIT_SIZE`."""
    height, width = image.shape[:2]
    scale = min(width / PORTRAIT_SIZE[0], height / PORTRAIT_SIZE[1])
    box_width, box_height = (max(1, round(side * scale)) for side in PORTRAIT_SIZE)
    return (width - box_width) // 2, (height - box_height) // 2, box_width, box_height


def resize_to_portrait(image: Array) -> Array:
    """Bring a ready-made crop to `PORTRAIT_SIZE` by trimming, never by stretching."""
    left, top, width, height = _get_central_box(image)
    return resize_image(image[top : top + height, left : left + width], PORTRAIT_SIZE)


def get_portrait_transform(image: Array) -> Array:
    """Return the 2×3 transform that `resize_to_portrait` applies to `image`."""
    left, top, width, _ = _get_central_box(image)
    scale = PORTRAIT_SIZE[0] / width
    return np.array([[scale, 0, (0.5 - left) * scale - 0.5], [0, scale, (0.5 - top) * scale - 0.5]])


def resize_to_crop(image: Array) -> Array:
    """Return `resize_to_portrait(image)` with a margin, which keeps the trimmed pixels."""
    portrait = resize_to_portrait(image)
    if _get_central_box(image)[:2] == (0, 0):
        return cv2.copyMakeBorder(portrait, *(CROP_MARGIN,) * 4, cv2.BORDER_REPLICATE)
    transform = get_portrait_transform(image)
    transform[:, 2] += CROP_MARGIN
    crop = warp_image(image, transform, CROP_SIZE)
    crop[CROP_MARGIN:-CROP_MARGIN, CROP_MARGIN:-CROP_MARGIN] = portrait
    return crop


def convert_to_gray(image: Array) -> Array:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def brighten_dark_face(image: Array) -> Array:
    """If the central half of `image` is dark, correct underexposure by a gain, then by a gamma."""
    height, width = image.shape[:2]
    center = image[height // 4 : height - height // 4, width // 4 : width - width // 4]
    counts = np.bincount(convert_to_gray(center).ravel(), minlength=256).cumsum()
    median, highlight = (np.searchsorted(counts, counts[-1] * np.array([0.5, 0.98])) / 255).tolist()
    if median >= _DARK_MEDIAN:
        return image
    gain = max(1, _MIN_HIGHLIGHT / max(highlight, 4 / 255))
    levels = np.minimum(gain * np.arange(256) / 255, 1)
    if gain * median < _DARK_MEDIAN:
        gamma = math.log(_CORRECTED_MEDIAN) / math.log(max(gain * median, 1e-3))
        levels **= max(_MIN_GAMMA, gamma)
    return cv2.LUT(image, np.rint(255 * levels).astype(np.uint8))
