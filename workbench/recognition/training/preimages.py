"""Images of a model: basis images, common vectors and reconstructions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.features.cache import FeatureCache
from workbench.features.extractors import PixelExtractor
from workbench.recognition.resolution import get_recipe_extractors
from workbench.recognition.training.fitted_model import FittedModel
from workbench.utils import progress
from workbench.utils.arrays import Array

_PIXELS = PixelExtractor()
_MAX_EXAMPLE_COUNT = 2000
_MIN_COMMON_VECTOR_STD = 0.08  # With many training images, the differences are too faint to see.


@dataclass(frozen=True, eq=False)
class ModelImages:
    """Gray uint8 `images`; `is_exact` is False if they come from the regression to pixels."""

    images: Array
    is_exact: bool


def convert_to_uint8(values: Array) -> Array:
    """Map [0, 1] to 0 to 255, with clipping."""
    return np.rint(np.clip(values, 0, 1) * 255).astype(np.uint8)


def stretch_contrast(images: Array) -> Array:
    """Map each of `images` (n, height, width) to the whole uint8 range, ignoring outliers."""
    low, high = np.quantile(images, [0.002, 0.998], axis=(1, 2), keepdims=True)
    return convert_to_uint8((images - low) / np.maximum(high - low, 1e-30))


def create_face_image(pixels: Array) -> Array:
    """Return the uint8 image of a vector of default pixel features."""
    return convert_to_uint8(pixels).reshape(_PIXELS.image_shape)


class PreImageRegressor:
    """A ridge regression from a model's features to pixels (Bakır, Weston and Schölkopf, 2004)."""

    def __init__(
        self, model: FittedModel, dataset: Dataset, cache: FeatureCache | None = None
    ) -> None:
        self.model = model
        rows = model.rows[:: -(-len(model.rows) // _MAX_EXAMPLE_COUNT)]
        faces = [dataset.faces[row] for row in rows]
        pixels = _PIXELS.extract(faces) if cache is None else cache.get_features(_PIXELS, faces)
        features = model.transform_rows(dataset, rows, cache).astype(float)
        self._mean_pixels, self._mean_features = pixels.mean(axis=0), features.mean(axis=0)
        features -= self._mean_features
        scatter = features.T @ features
        scatter[np.diag_indices_from(scatter)] *= 1 + 1e-4
        scatter += np.eye(len(scatter)) * (1e-9 * scatter.trace() + 1e-300)
        progress.check_cancelled()
        # The leading block of a triangular whitening serves any number of leading features.
        self._whitening = np.linalg.inv(np.linalg.cholesky(scatter))
        self._coefficients = self._whitening @ (features.T @ pixels)
        extractors = get_recipe_extractors(model.recipe)
        self._input_shape = extractors[0].image_shape if len(extractors) == 1 else None

    @property
    def feature_count(self) -> int:
        return len(self._mean_features)

    def reconstruct_face(self, features: Array) -> Array:
        """Return the 56×46 uint8 image for a vector of any number of leading features."""
        count = len(features)
        whitened = self._whitening[:count, :count] @ (features - self._mean_features[:count])
        return create_face_image(self._mean_pixels + whitened @ self._coefficients[:count])

    def create_basis_images(self, max_count: int | None = None) -> ModelImages:
        """Return the leading basis images: exact for a linear method on an image's pixels."""
        if self._input_shape and (vectors := self.model.compute_basis_vectors()) is not None:
            images = vectors[:max_count].reshape(-1, *self._input_shape)
            return ModelImages(stretch_contrast(images), True)
        vectors = self._whitening.T[:max_count] @ self._coefficients
        return ModelImages(stretch_contrast(vectors.reshape(-1, *_PIXELS.image_shape)), False)

    def create_prototype_images(self, indices: Sequence[int] | Array) -> ModelImages:
        """Return the common vectors, else the prototypes' faces, of `model.classes[indices]`."""
        if self._input_shape and (vectors := self.model.compute_common_vectors()) is not None:
            # With the mean face as the origin; otherwise its projection makes them all look alike.
            mean = self.model.training.to_array().mean(axis=0)
            deviations = vectors - vectors[self.model.labels].mean(axis=0)
            gain = max(1, _MIN_COMMON_VECTOR_STD / max(deviations.std(), 1e-9))
            images = mean + gain * deviations[indices]
            return ModelImages(convert_to_uint8(images.reshape(-1, *self._input_shape)), True)
        images = np.array(list(map(self.reconstruct_face, self.model.prototypes[indices])))
        return ModelImages(images, False)
