"""Illumination normalization and the working image size."""

import re
from collections.abc import Callable, Sequence

import numpy as np
lazy import cv2

from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

type ImageSize = tuple[int, int]  # Width, height.

MIN_IMAGE_SIDE, MAX_IMAGE_SIDE = 8, 640


def apply_clahe(gray: Array) -> Array:
    """Contrast-limited adaptive histogram equalization on 4×4 tiles, with clip limit 4."""
    return cv2.createCLAHE(4.0, (4, 4)).apply(gray)


def apply_tan_triggs(gray: Array) -> Array:
    """Gamma correction, difference of Gaussians and contrast equalization (Tan and Triggs, 2010).

    The parameters are gamma = 0.2, sigma = 1 and 2, alpha = 0.1 and tau = 10. The zero-mean result
    is mapped to uint8 with 128 at zero.
    """
    alpha, tau = 0.1, 10.0
    image: Array = gray.astype(np.float64) ** 0.2
    image = cv2.GaussianBlur(image, (0, 0), 1) - cv2.GaussianBlur(image, (0, 0), 2)
    if np.abs(image).max() < 1e-9:
        return np.full_like(gray, 128)
    image = image / np.mean(np.abs(image) ** alpha) ** (1 / alpha)
    image = image / np.mean(np.minimum(np.abs(image), tau) ** alpha) ** (1 / alpha)
    return np.rint(127.5 + 127.5 * np.tanh(image / tau)).astype(np.uint8)


# Each maps a gray uint8 image to another.
PREPROCESSORS: dict[str, Callable[[Array], Array]] = {
    "none": np.asarray,
    "histeq": lambda gray: cv2.equalizeHist(gray),
    "clahe": apply_clahe,
    "tan-triggs": apply_tan_triggs,
}
PREPROCESSOR_TITLES = {
    "none": "None",
    "histeq": "Histogram equalisation",
    "clahe": "CLAHE",
    "tan-triggs": "Tan-Triggs",
}


def parse_image_size(value: str | Sequence[int]) -> ImageSize:
    """Return (width, height) from "WxH" or a pair; raise `WorkbenchError` if it is invalid."""
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"\s*([0-9]{1,4})\s*[xX×]\s*([0-9]{1,4})\s*", text)
    if not match or not all(MIN_IMAGE_SIDE <= int(n) <= MAX_IMAGE_SIDE for n in match.groups()):
        raise WorkbenchError(
            f"image_size must be WIDTHxHEIGHT with both from {MIN_IMAGE_SIDE} to "
            f"{MAX_IMAGE_SIDE}, such as 46x56; got {value!r}."
        )
    return int(match[1]), int(match[2])
