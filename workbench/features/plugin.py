"""The adapter that makes a user's function or object a `FeatureExtractor`."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy import cv2

from workbench.detection.alignment import convert_to_gray, resize_image
from workbench.detection.face import PORTRAIT_SIZE, Face
from workbench.features.preprocessing import PREPROCESSORS, ImageSize
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.progress import Cancelled


@contextmanager
def translate_plugin_errors(prefix: str) -> Iterator[None]:
    """Raise any failure of a plug-in's code as a `WorkbenchError` that starts with `prefix`."""
    try:
        yield
    except Cancelled, MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise WorkbenchError(f"{prefix}: {type(error).__name__}: {error}") from error


@dataclass(frozen=True, eq=False)
class PluginExtractor:
    """Fills in the optional members, applies the preprocessing and validates the output."""

    id: str
    plugin: Any
    preprocess: str = "none"
    image_size: ImageSize | None = None
    # An edited function that is registered again must not hit its predecessor's cache entries.
    registration: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    @property
    def version(self) -> int | str:
        return getattr(self.plugin, "version", 1)

    @property
    def cache_key(self) -> str:
        return f"{self.id}:{self.version}:{self.preprocess}:{self.image_size}:{self.registration}"

    @cached_property
    def size(self) -> int:
        noise = np.random.default_rng(0).integers(0, 256, (*PORTRAIT_SIZE[::-1], 3), np.uint8)
        return self._call_plugin([Face.from_portrait(noise)]).shape[1]

    @cached_property
    def mirror_order(self) -> Array | None:
        order = getattr(self.plugin, "mirror_order", None)
        if order is not None and not np.array_equal(np.sort(order), np.arange(self.size)):
            raise self._create_error(f"mirror_order must be a permutation of range({self.size})")
        return None if order is None else np.asarray(order, int)

    @cached_property
    def image_shape(self) -> tuple[int, int] | None:
        shape = getattr(self.plugin, "image_shape", None)
        if shape is not None and (np.shape(shape) != (2,) or np.prod(shape) != self.size):
            raise self._create_error(f"image_shape {shape} does not hold {self.size} values")
        return None if shape is None else (int(shape[0]), int(shape[1]))

    def extract(self, faces: Sequence[Face]) -> Array:
        if not faces:
            return np.empty((0, self.size))
        values = self._call_plugin(faces)
        if values.shape[1] != self.size:
            raise self._create_error(f"it returned {self.size} values, then {values.shape[1]}")
        if not np.isfinite(values).all():
            source = faces[int(np.isfinite(values).all(axis=1).argmin())].source or "a face"
            raise self._create_error(f"it returned NaN or infinity for {source}")
        return values

    def _call_plugin(self, faces: Sequence[Face]) -> Array:
        with translate_plugin_errors(f"The extractor plug-in {self.id!r} failed"):
            if hasattr(self.plugin, "extract"):
                values = np.asarray(self.plugin.extract(list(map(self._prepare_face, faces))))
            else:
                values = np.array([self.plugin(self._prepare_portrait(face)) for face in faces])
            values = values if values.dtype == np.float32 else values.astype(float)
        if values.ndim < 1 or len(values) != len(faces) or not values.size:
            raise self._create_error(f"it returned shape {values.shape} for {len(faces)} faces")
        return values.reshape(len(faces), -1)

    def _prepare_portrait(self, face: Face) -> Array:
        """Return a copy, so that a plug-in that writes to its input cannot change the dataset."""
        portrait = face.portrait.copy()
        if self.preprocess != "none":
            gray = PREPROCESSORS[self.preprocess](convert_to_gray(portrait))
            portrait = cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)
        if self.image_size:
            portrait = resize_image(resize_image(portrait, self.image_size), PORTRAIT_SIZE)
        return portrait

    def _prepare_face(self, face: Face) -> Face:
        if self.preprocess == "none" and not self.image_size:
            return replace(face, pixels=face.crop.copy())
        return replace(face, pixels=Face.from_portrait(self._prepare_portrait(face)).pixels)

    def _create_error(self, reason: str) -> WorkbenchError:
        return WorkbenchError(f"The extractor plug-in {self.id!r} failed: {reason}.")
