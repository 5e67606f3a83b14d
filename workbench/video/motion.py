"""Frame-to-frame motion of a face box, by template matching."""

import math

import cv2
import numpy as np

from workbench.utils.arrays import Array

_TEMPLATE_SIZE = 32
_SEARCH_RADIUS = 10  # In template pixels: a third of the face per frame.
_CENTER = (slice(_SEARCH_RADIUS, -_SEARCH_RADIUS),) * 2
# Consecutive frames of a face correlate above 0.9, and two people in one spot at about 0.5.
_MIN_CONTINUOUS_CORRELATION, _MIN_FOLLOWED_CORRELATION = 0.8, 0.5
_MAX_CORRELATION_DROP = 0.1  # Lookalikes can pass the minimum, but only with a sudden drop.
_MIN_KEYFRAME_CORRELATION = 0.7


def _extract_region(image: Array, center: Array, face_size: float) -> Array:
    """Return the band-pass filtered search region around `center`, at the template's scale.

    The filter removes the shape that all faces share, so two people correlate weakly.
    """
    region_size = _TEMPLATE_SIZE + 2 * _SEARCH_RADIUS
    oversampling = 2 if face_size < 5 * _TEMPLATE_SIZE else 4
    side = region_size * oversampling
    step = face_size / (_TEMPLATE_SIZE * oversampling)
    left, top = center - step * (side - 1) / 2
    region = cv2.warpAffine(
        image,
        np.array([[step, 0, left], [0, step, top]]),
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    gray = cv2.cvtColor(region, cv2.COLOR_RGB2GRAY)
    small = cv2.resize(gray, (region_size,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
    return cv2.GaussianBlur(small, (5, 5), 0.7) - cv2.blur(small, (9, 9))


def _interpolate_peak(values: Array, index: int) -> float:
    """Return the vertex of the parabola through `values[index]` and its two neighbours."""
    if not 0 < index < len(values) - 1:
        return index
    before, peak, after = values[index - 1 : index + 2].tolist()
    return index + 0.5 * (after - before) / max(2 * peak - before - after, 1e-6)


class TemplateMatcher:
    """Follows one face between detections, at a small fraction of a detection's cost.

    Attributes
    ----------
    is_continuous : bool
        The last frame's pixels continued those of the frame before.
    is_lost : bool
        The last frame had nothing like the template.
    has_changed : bool
        The face has turned or been covered since `set_keyframe`.
    """

    def __init__(self, image: Array, box: tuple[float, ...]) -> None:
        self.is_continuous, self.is_lost = True, False
        self._mean_correlation = 0.0
        self.set_box(image, box)
        self.set_keyframe()

    def set_box(self, image: Array, box: tuple[float, ...]) -> None:
        """Take the template from `box` (left, top, width, height) of `image`."""
        left, top, width, height = box
        self._center = np.array([left + width / 2, top + height / 2])
        self._face_size = max(math.sqrt(width * height), 1.0)
        self._template = _extract_region(image, self._center, self._face_size)[_CENTER]

    def set_keyframe(self) -> None:
        """Make the current template the reference of `has_changed`."""
        self._keyframe, self.has_changed = self._template, False

    def estimate_motion(self, image: Array) -> Array:
        """Advance to `image`, and return the face's (x, y) offset from the previous one."""
        region = _extract_region(image, self._center, self._face_size)
        correlations = cv2.matchTemplate(region, self._template, cv2.TM_CCOEFF_NORMED)
        _, correlation, _, (column, row) = cv2.minMaxLoc(correlations)
        mean = self._mean_correlation or correlation
        self._mean_correlation = mean + 0.3 * (correlation - mean)
        self.is_continuous = correlation >= max(
            _MIN_CONTINUOUS_CORRELATION, mean - _MAX_CORRELATION_DROP
        )
        self.is_lost = correlation < _MIN_FOLLOWED_CORRELATION
        if self.is_lost:
            return np.zeros(2)
        peak = (
            _interpolate_peak(correlations[row], column),
            _interpolate_peak(correlations[:, column], row),
        )
        offset = (np.array(peak) - _SEARCH_RADIUS) * (self._face_size / _TEMPLATE_SIZE)
        self._center = self._center + offset
        middle = (_TEMPLATE_SIZE - 1) / 2
        self._template = cv2.getRectSubPix(
            region, (_TEMPLATE_SIZE,) * 2, (peak[0] + middle, peak[1] + middle)
        )
        # The search tolerates the small shifts that a new detection gives the box.
        neighborhood = cv2.getRectSubPix(
            region, (_TEMPLATE_SIZE + 4,) * 2, (peak[0] + middle, peak[1] + middle)
        )
        correlations = cv2.matchTemplate(neighborhood, self._keyframe, cv2.TM_CCOEFF_NORMED)
        self.has_changed = float(correlations.max()) < _MIN_KEYFRAME_CORRELATION
        return offset
