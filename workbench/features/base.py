"""The interface between aligned faces and the methods."""

from collections.abc import Sequence
from typing import Protocol

from workbench.detection.face import Face
from workbench.utils.arrays import Array, normalize_rows


class FeatureExtractor(Protocol):
    """Maps faces to vectors. Deterministic and thread-safe.

    Attributes
    ----------
    id : str
        The name of the kind of features.
    version : int or str
        Changes whenever the values for a given face change.
    cache_key : str
        Identifies `id`, `version` and every parameter.
    size : int
        The length of a vector.
    mirror_order : ndarray of shape (size,) or None
        The permutation that gives the features of the mirrored face, if there is one.
    image_shape : tuple of int or None
        Height and width, if a vector is a gray image with values in [0, 1].
    """

    @property
    def id(self) -> str: ...
    @property
    def version(self) -> int | str: ...
    @property
    def cache_key(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def mirror_order(self) -> Array | None: ...
    @property
    def image_shape(self) -> tuple[int, int] | None: ...

    def extract(self, faces: Sequence[Face]) -> Array:
        """Return an array of shape (len(faces), size)."""


class NormalizedExtractor:
    """Scales each vector of another extractor to unit length."""

    def __init__(self, extractor: FeatureExtractor) -> None:
        self._extractor = extractor
        self.id, self.version, self.size = extractor.id, extractor.version, extractor.size
        self.cache_key = f"{extractor.cache_key}:normalized"
        self.mirror_order, self.image_shape = extractor.mirror_order, extractor.image_shape

    def extract(self, faces: Sequence[Face]) -> Array:
        return normalize_rows(self._extractor.extract(faces))
