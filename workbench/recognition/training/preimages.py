"""Images of a model: filters, patterns, common vectors and reconstructions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.features.extractors import PixelExtractor
from workbench.methods.discriminants import compute_common_vectors
from workbench.methods.registry import METHODS
from workbench.recognition.resolution import get_recipe_extractors
from workbench.recognition.training.feature_maps import KernelMap, LinearMap
from workbench.recognition.training.fitted_model import FittedModel
from workbench.utils import progress
from workbench.utils.arrays import Array, normalize_rows

type BasisKind = Literal["filters", "patterns"]

_PIXELS = PixelExtractor()
_MAX_EXAMPLE_COUNT = 2000
_MAX_FEATURE_COUNT = 2000  # The regression is cubic in the number of features.
_DIFFERENCE_BATCH_SIZE = 256
_MIN_COMMON_VECTOR_STD = 0.08  # With many training images, the differences are too faint to see.


@dataclass(frozen=True, eq=False)
class ModelImages:
    """Gray uint8 `images`; `is_exact` is False if they come from the regression to pixels."""

    images: Array
    is_exact: bool


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A gray uint8 `image`, and its RMS `error` in gray levels if the original is known.

    With `is_regression`, it is a blend of training faces whatever the input was; otherwise it is
    the orthogonal projection of the input onto the method's subspace.
    """

    image: Array
    is_regression: bool
    error: float | None

    @property
    def title(self) -> str:
        return "Regression" if self.is_regression else "Projection"

    @property
    def error_text(self) -> str:
        return "" if self.error is None else f"error {self.error:.0f}"

    @property
    def caption(self) -> str:
        text = (
            "Only a regression from the features to pixels: any input gives a blend of the "
            "training faces."
            if self.is_regression
            else "The projection of the image onto the basis images."
        )
        return text if self.error is None else f"{text} RMS {self.error_text} of 255 grey levels."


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


def compute_filters(model: FittedModel, max_count: int | None = None) -> Array:
    """Return the gradients (n_features, input size) of the leading features at the mean input."""
    feature_map, training = model.feature_map, model.training
    point = training.to_array().mean(axis=0)
    if model.recipe.normalize:
        point = normalize_rows(point)
    if isinstance(feature_map, LinearMap):
        filters = feature_map.components[:max_count]
    elif isinstance(feature_map, KernelMap):
        discriminants = feature_map.discriminants
        weights = discriminants.coefficients @ discriminants.basis[0][:, :max_count]
        samples = map(training.to_array, (False, True) if feature_map.mirror else (False,))
        gradients = (feature_map.kernel.compute_gradients(point, each) for each in samples)
        filters = np.mean([weights.T @ each for each in gradients], axis=0)
    else:
        filters = _compute_differences(model, point, max_count)
    # Scaling to unit length discards any change along the point itself.
    return filters - np.outer(filters @ point, point) if model.recipe.normalize else filters


def _compute_differences(model: FittedModel, point: Array, max_count: int | None) -> Array:
    """Return forward differences, for a method that has no gradient in closed form."""
    step, size, batches = 1e-4 * np.abs(point).max(), len(point), []
    origin = model.transform_inputs(point[None])
    for start in range(0, size, _DIFFERENCE_BATCH_SIZE):
        progress.check_cancelled()
        offsets = step * np.eye(min(_DIFFERENCE_BATCH_SIZE, size - start), size, start)
        batches.append((model.transform_inputs(point + offsets) - origin)[:, :max_count] / step)
    return np.vstack(batches).T


class PreImageRegressor:
    """A ridge regression from a model's features to pixels (Bakır, Weston and Schölkopf, 2004)."""

    def __init__(
        self, model: FittedModel, dataset: Dataset, cache: FeatureCache | None = None
    ) -> None:
        dataset.require_images("Showing basis images or reconstructions")
        self.model = model
        rows = model.rows[:: -(-len(model.rows) // _MAX_EXAMPLE_COUNT)]
        faces = [dataset.faces[row] for row in rows]
        pixels = _PIXELS.extract(faces) if cache is None else cache.get_features(_PIXELS, faces)
        features = model.transform_rows(dataset, rows, cache)[:, :_MAX_FEATURE_COUNT].astype(float)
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
        # Orthonormal basis images of these very pixels rebuild a face without the regression.
        self._linear_map = None
        if isinstance(linear := model.feature_map, LinearMap) and extractors == (_PIXELS,):
            products = linear.components @ linear.components.T
            if np.allclose(products, np.eye(len(products)), atol=1e-3):
                self._linear_map = linear

    @property
    def feature_count(self) -> int:
        return len(self._mean_features)

    def reconstruct_face(self, features: Array) -> Array:
        """Return the 56×46 uint8 image for a vector of any number of leading features."""
        if linear := self._linear_map:
            return create_face_image(linear.mean + features @ linear.components[: len(features)])
        count = min(len(features), self.feature_count)
        whitened = self._whitening[:count, :count] @ (
            features[:count] - self._mean_features[:count]
        )
        return create_face_image(self._mean_pixels + whitened @ self._coefficients[:count])

    def create_reconstruction(self, features: Array, face: Face | None = None) -> Reconstruction:
        """Like `reconstruct_face`, with the kind of the image and its error against `face`."""
        image, error = self.reconstruct_face(features), None
        if face is not None:
            error = float(np.sqrt(np.mean((image.ravel() - 255 * _PIXELS.extract([face])) ** 2)))
        return Reconstruction(image, self._linear_map is None, error)

    def create_basis_images(self, kind: BasisKind, max_count: int | None = None) -> Array | None:
        """Return the leading filters or patterns; None for filters of an input that is no image.

        A filter is what a feature reads, and a pattern what changes with it (Haufe et al., 2014).
        """
        if kind == "patterns":
            patterns = self._whitening.T[:max_count] @ self._coefficients
            return stretch_contrast(patterns.reshape(-1, *_PIXELS.image_shape))
        if self._input_shape is None:
            return None
        return stretch_contrast(
            compute_filters(self.model, max_count).reshape(-1, *self._input_shape)
        )

    def create_prototype_images(self, indices: Sequence[int] | Array) -> ModelImages:
        """Return the common vectors, else the prototypes' faces, of `model.classes[indices]`."""
        model, feature_map = self.model, self.model.feature_map
        if not (
            self._input_shape
            and isinstance(feature_map, KernelMap)
            and feature_map.kernel.name == "linear"
            and METHODS[model.recipe.method].has_common_vectors
        ):
            images = np.array(list(map(self.reconstruct_face, model.prototypes[indices])))
            return ModelImages(images, self._linear_map is not None)
        samples = (model.training.to_array() + model.training.to_array(feature_map.mirror)) / 2
        if model.recipe.normalize:
            samples /= samples.max()
        vectors = compute_common_vectors(samples, model.labels)
        # With the mean face as the origin; otherwise its projection makes them all look alike.
        deviations = vectors - vectors[model.labels].mean(axis=0)
        gain = max(1, _MIN_COMMON_VECTOR_STD / max(deviations.std(), 1e-9))
        images = samples.mean(axis=0) + gain * deviations[indices]
        return ModelImages(convert_to_uint8(images.reshape(-1, *self._input_shape)), True)
