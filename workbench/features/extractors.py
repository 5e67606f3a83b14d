"""The built-in extractors that work on the gray portrait, or on the data as supplied."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
lazy import cv2

from workbench.detection.alignment import (
    convert_to_gray,
    get_portrait_transform,
    resize_image,
    warp_image,
)
from workbench.detection.face import CROP_MARGIN, PORTRAIT_SIZE, Face
from workbench.features import gabor, lbp
from workbench.features.preprocessing import PREPROCESSORS, ImageSize
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.parallel import limit_blas_threads


@dataclass(frozen=True)
class GrayExtractor:
    """Converts the portrait to gray, applies `preprocess` and calls `compute_vector`."""

    preprocess: str = "none"
    image_size: ImageSize | None = None

    id: ClassVar[str]

    @property
    def version(self) -> int:
        return 1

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
        raise NotImplementedError

    def compute_vector(self, gray: Array) -> Array:
        raise NotImplementedError

    def _extract_face(self, face: Face) -> Array:
        return self.compute_vector(PREPROCESSORS[self.preprocess](convert_to_gray(face.portrait)))

    def extract(self, faces: Sequence[Face]) -> Array:
        vectors = list(map(self._extract_face, faces))
        return np.array(vectors).reshape(len(faces), self.size)


def _restore_frame(face: Face, size: ImageSize) -> Array:
    """Return the gray region of a face that a ready-made crop of `size` would show."""
    transform = get_portrait_transform(np.empty(size[::-1]))
    transform[:, 2] += CROP_MARGIN
    return warp_image(convert_to_gray(face.crop), cv2.invertAffineTransform(transform), size)


class PixelExtractor(GrayExtractor):
    """Gray values in [0, 1] at `image_size`, by default 46×56.

    At the size of the dataset's own images they are `Face.original`, without any resampling.
    """

    id = "pixels"

    @property
    def version(self) -> int:
        return 2 if self.image_size else 1

    def _extract_face(self, face: Face) -> Array:
        gray = face.original
        if gray is None or gray.shape[::-1] != self.image_size:
            if not face.frame_size or face.frame_size != self.image_size:
                return super()._extract_face(face)
            gray = _restore_frame(face, face.frame_size)
        if gray.dtype != np.uint8:
            if self.preprocess == "none":
                return self._resize_vector(gray.astype(float))
            gray = np.rint(np.interp(gray, (gray.min(), gray.max()), (0, 255))).astype(np.uint8)
        return self.compute_vector(PREPROCESSORS[self.preprocess](gray))

    @property
    def image_shape(self) -> tuple[int, int]:
        width, height = self.image_size or (PORTRAIT_SIZE[0] // 2, PORTRAIT_SIZE[1] // 2)
        return height, width

    @cached_property
    def mirror_order(self) -> Array:
        return np.arange(np.prod(self.image_shape)).reshape(self.image_shape)[:, ::-1].ravel()

    def compute_vector(self, gray: Array) -> Array:
        return self._resize_vector(gray / 255)

    def _resize_vector(self, values: Array) -> Array:
        return cv2.resize(values, self.image_shape[::-1], interpolation=cv2.INTER_AREA).ravel()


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
    mirror_order = gabor.get_mirror_order()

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
    mirror_order = lbp.get_mirror_order()

    def compute_vector(self, gray: Array) -> Array:
        return lbp.compute_lbp_features(resize_image(gray, self.image_size or PORTRAIT_SIZE))


class SuppliedExtractor:
    """`Face.original` as a vector. `size` is nominal, as the dataset decides the length."""

    id = "supplied"
    version = 1
    cache_key = "supplied:1"
    size = 512
    mirror_order = None
    image_shape = None

    def extract(self, faces: Sequence[Face]) -> Array:
        originals = [face.original for face in faces if face.original is not None]
        if len(originals) < len(faces):
            raise WorkbenchError(
                "This needs features that are computed from images, but the recipe uses the "
                "dataset's supplied values."
            )
        return np.array([own.ravel() / (255 if own.dtype == np.uint8 else 1) for own in originals])
