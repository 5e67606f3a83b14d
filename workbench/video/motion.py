"""Frame-to-frame motion of a face box, by template matching."""

import math

import cv2
import numpy as np

from workbench.utils.arrays import Array

_TEMPLATE_SIZE = 32
_SEARCH_RADIUS = 10  # In template pixels: a third of the face per frame.
_CENTER = (slice(_SEARCH_RADIUS, -_SEARCH_RADIUS),) * 2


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
    """Follows one face between detections, at a small fraction of a detection's cost."""

    def __init__(self, image: Array, box: tuple[float, ...]) -> None:
        self.set_box(image, box)
        self.set_keyframe()

    def set_box(self, image: Array, box: tuple[float, ...]) -> None:
        """Take the template from `box` (left, top, width, height) of `image`."""
        left, top, width, height = box
        self._center = np.array([left + width / 2, top + height / 2])
        self._face_size = max(math.sqrt(width * height), 1.0)
        self._template = _extract_region(image, self._center, self._face_size)[_CENTER]

    def set_keyframe(self) -> None:
        """Make the current template the reference of `keyframe_correlation`."""
        self._keyframe = self._template
        self.keyframe_correlation = 1.0

    def estimate_motion(self, image: Array) -> tuple[Array, float]:
        """Advance to `image`; return the face's (x, y) offset and its correlation with the last."""
        region = _extract_region(image, self._center, self._face_size)
        correlations = cv2.matchTemplate(region, self._template, cv2.TM_CCOEFF_NORMED)
        _, correlation, _, (column, row) = cv2.minMaxLoc(correlations)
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
        self.keyframe_correlation = float(
            cv2.matchTemplate(neighborhood, self._keyframe, cv2.TM_CCOEFF_NORMED).max()
        )
        return offset, correlation
