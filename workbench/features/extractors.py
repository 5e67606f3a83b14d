"""The built-in extractors that work on the gray portrait."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
lazy import cv2

from workbench.detection.alignment import convert_to_gray, resize_image
from workbench.detection.face import PORTRAIT_SIZE, Face
from workbench.features import gabor, lbp
from workbench.features.preprocessing import PREPROCESSORS, ImageSize
from workbench.utils.arrays import Array
from workbench.utils.parallel import limit_blas_threads


@dataclass(frozen=True)
class GrayExtractor:
    """Converts the portrait to gray, applies `preprocess` and calls `compute_vector`."""

    preprocess: str = "none"
    image_size: ImageSize | None = None

    id: ClassVar[str]
    version: ClassVar[int] = 1
    is_embedding: ClassVar[bool] = False

    @property
    def cache_key(self) -> str:
        size = "x".join(map(str, self.image_size)) if self.image_size else "default"
        return f"{self.id}:{self.version}:{self.preprocess}:{size}"

    @property
    def size(self) -> int:
        return len(self.mirror_order)

    @property
    def image_shape(self) -> tuple[int, int] | None:
        return None

    @cached_property
    def mirror_order(self) -> Array:
        return self._create_mirror_order()

    def _create_mirror_order(self) -> Array:
        raise NotImplementedError

    def compute_vector(self, gray: Array) -> Array:
        raise NotImplementedError

    def extract(self, faces: Sequence[Face]) -> Array:
        preprocess = PREPROCESSORS[self.preprocess]
        vectors = [self.compute_vector(preprocess(convert_to_gray(f.portrait))) for f in faces]
        return np.array(vectors).reshape(len(faces), self.size)


class PixelExtractor(GrayExtractor):
    """Gray values in [0, 1] at `image_size`, by default 46×56."""

    id = "pixels"

    @property
    def image_shape(self) -> tuple[int, int]:
        width, height = self.image_size or (PORTRAIT_SIZE[0] // 2, PORTRAIT_SIZE[1] // 2)
        return height, width

    def _create_mirror_order(self) -> Array:
        return np.arange(np.prod(self.image_shape)).reshape(self.image_shape)[:, ::-1].ravel()

    def compute_vector(self, gray: Array) -> Array:
        return cv2.resize(gray / 255, self.image_shape[::-1], interpolation=cv2.INTER_AREA).ravel()


class WaveletExtractor(PixelExtractor):
    """The low band of a two-level Haar transform, which is the mean of each 4×4 block."""

    id = "wavelet"

    @property
    def image_shape(self) -> tuple[int, int]:
        width, height = self.image_size or PORTRAIT_SIZE
        return height // 4, width // 4


class GaborExtractor(GrayExtractor):
    """Gabor magnitudes. The filters are fixed, so `image_size` only limits the resolution."""

    id = "gabor"

    def _create_mirror_order(self) -> Array:
        return gabor.get_mirror_order()

    def compute_vector(self, gray: Array) -> Array:
        if self.image_size:
            gray = resize_image(resize_image(gray, self.image_size), PORTRAIT_SIZE)
        return gabor.compute_gabor_features(gray)

    def extract(self, faces: Sequence[Face]) -> Array:
        with limit_blas_threads():  # Rounding varies with the thread count, and ICA amplifies it.
            return super().extract(faces)


class LBPExtractor(GrayExtractor):
    """Local binary pattern histograms on a 7×7 grid."""

    id = "lbp"

    def _create_mirror_order(self) -> Array:
        return lbp.get_mirror_order()

    def compute_vector(self, gray: Array) -> Array:
        return lbp.compute_lbp_features(resize_image(gray, self.image_size or PORTRAIT_SIZE))
