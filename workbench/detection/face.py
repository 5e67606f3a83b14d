"""An aligned face: the output of detection and alignment, and the input of every extractor."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from workbench.utils.arrays import Array

PORTRAIT_SIZE = (92, 112)  # Width, height.
CROP_MARGIN = 10
CROP_SIZE = (PORTRAIT_SIZE[0] + 2 * CROP_MARGIN, PORTRAIT_SIZE[1] + 2 * CROP_MARGIN)
MIRRORED_LANDMARK_ORDER = [1, 0, 2, 4, 3]


class PixelSource(Protocol):
    """A crop that is read on demand."""

    @property
    def digest(self) -> str:
        """`compute_pixel_digest` of the crop."""

    def read(self) -> Array:
        """Return the crop."""


def compute_pixel_digest(pixels: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class _CropWithOriginal:
    """A `PixelSource` that carries `Face.original`, so that replacing the pixels discards it."""

    face: Face
    original: Array

    @property
    def digest(self) -> str:
        # Different floating-point values can round to one crop.
        is_8_bit = self.original.dtype == np.uint8
        return self.face.digest if is_8_bit else compute_pixel_digest(self.original)

    def read(self) -> Array:
        return self.face.crop


def mirror_landmarks(landmarks: Array, image_width: int) -> Array:
    return landmarks[MIRRORED_LANDMARK_ORDER] * [-1, 1] + [image_width - 1, 0]


@dataclass(frozen=True, eq=False)
class Face:
    """An aligned face with a margin.

    Attributes
    ----------
    pixels : ndarray of shape (132, 112, 3) and dtype uint8, or PixelSource
        The RGB crop. Read it through `crop` or `portrait`.
    landmarks : ndarray of shape (5, 2) or None
        Eyes, nose and mouth corners in crop coordinates; None for a ready-made crop.
    source : str
        The file name, relative to the dataset.
    flag : str
        A warning about this image.
    burst : str
        An identifier that the frames of one capture share.
    metadata : mapping of str to str
        Further fields from the source, such as `partition`.
    frame_size : tuple of int or None
        The width and height of the dataset's ready-made crops, if it has those.
    digest : str
        A hash of the pixels.
    """

    pixels: Array | PixelSource = field(repr=False)
    landmarks: Array | None = field(default=None, repr=False)
    source: str = ""
    flag: str = ""
    burst: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    frame_size: tuple[int, int] | None = field(default=None, repr=False)
    digest: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        pixels = self.pixels
        digest = compute_pixel_digest(pixels) if isinstance(pixels, np.ndarray) else pixels.digest
        object.__setattr__(self, "digest", digest)

    @classmethod
    def from_portrait(cls, portrait: Array, **fields: Any) -> Face:
        """Create a face from an RGB portrait, whose edge pixels fill the margin."""
        padding = (CROP_MARGIN, CROP_MARGIN)
        return cls(np.pad(portrait, (padding, padding, (0, 0)), "edge"), **fields)

    def with_original(self, original: Array) -> Face:
        """Return this face with the given `original`."""
        return replace(self, pixels=_CropWithOriginal(self.without_original(), original))

    def without_original(self) -> Face:
        """Return the face whose `digest` is that of `crop` alone."""
        pixels = self.pixels
        return (
            replace(self, pixels=pixels.face.pixels)
            if isinstance(pixels, _CropWithOriginal)
            else self
        )

    @property
    def original(self) -> Array | None:
        """The data as it was supplied, where `crop` does not preserve it.

        It is a gray image, of dtype uint8 or of floats with white at 1, or a feature vector.
        """
        return self.pixels.original if isinstance(self.pixels, _CropWithOriginal) else None

    @property
    def is_vector(self) -> bool:
        """Whether this is a row of a feature matrix, whose `crop` is only a placeholder."""
        return self.original is not None and self.original.ndim == 1

    def mirror(self) -> Face:
        """Return the mirror image, whose landmarks are again ordered from left to right."""
        landmarks = self.landmarks
        if landmarks is not None:
            landmarks = mirror_landmarks(landmarks, CROP_SIZE[0])
        return replace(self, pixels=np.ascontiguousarray(self.crop[:, ::-1]), landmarks=landmarks)

    @property
    def crop(self) -> Array:
        """The RGB image with its margin, of shape (132, 112, 3)."""
        return self.pixels if isinstance(self.pixels, np.ndarray) else self.pixels.read()

    @property
    def portrait(self) -> Array:
        """The RGB image without its margin, of shape (112, 92, 3)."""
        return self.crop[CROP_MARGIN:-CROP_MARGIN, CROP_MARGIN:-CROP_MARGIN]
