"""The result of training: arrays and constants from which every answer follows."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.detection.face import Face
from workbench.features.base import FeatureExtractor
from workbench.features.cache import FeatureCache
from workbench.features.registry import FEATURE_SETS
from workbench.methods.common_vectors import compute_common_vectors
from workbench.methods.kernels import Kernel
from workbench.methods.matching import RULES, Matcher
from workbench.methods.parameters import KERNELS
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import Recipe
from workbench.recognition.resolution import get_recipe_extractors
from workbench.recognition.training.class_balance import SizeCorrection
from workbench.recognition.training.feature_matrix import FeatureMatrix, FeaturePart
from workbench.recognition.training.projections import (
    KernelProjection,
    LinearProjection,
    Projection,
)
from workbench.storage.contents import FittedState
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

_METADATA_KEY = "method"
_ARRAY_PREFIX = "method_"


@dataclass(frozen=True)
class Convergence:
    """The record of an iterative fit: the quantity `label` at each iteration."""

    label: str
    curve: tuple[float, ...]
    converged: bool


@dataclass(frozen=True, eq=False)
class PackedFactor:
    """A packed Cholesky factor, with its ridge and the row count at which gamma was estimated."""

    values: Array
    boundaries: Array
    ridge: float
    initial_size: int


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """One recipe fitted to rows of a dataset. It is immutable and holds no faces.

    Attributes
    ----------
    recipe : Recipe
        With concrete features.
    rows : ndarray of shape (n_samples,)
        The training rows of the dataset.
    classes : ndarray of shape (n_classes,)
        The dataset labels that were trained on; column i of the scores is `classes[i]`.
    labels : ndarray of shape (n_samples,)
        The index into `classes` of each training row.
    training : FeatureMatrix
        The input features of the training rows.
    extractor_ids : tuple of str
        Identify the extractors, with their versions and parameters.
    projection, matcher
        The map to the method's features, and the decision rule; None where the features are
        the scores.
    prototypes : ndarray of shape (n_classes, n_features)
        The position of each class among the method's features.
    notes : tuple of str
        Sentences on anything that was capped or regularized, or did not converge.
    seconds : float
        The method's own training time, without feature extraction and cached tables.
    convergence : Convergence or None
        For iterative methods.
    estimator : estimator or None
        The fitted scikit-learn estimator; None in a model that was restored from a state.
    factor : PackedFactor or None
        Kept by large kernel models, so that adding images does not refactorize.
    size_correction : SizeCorrection or None
        Applied to the scores where the classes differ in size.
    """

    recipe: Recipe
    rows: Array
    classes: Array
    labels: Array
    training: FeatureMatrix
    extractor_ids: tuple[str, ...]
    projection: Projection
    matcher: Matcher | None
    prototypes: Array
    notes: tuple[str, ...] = ()
    seconds: float = 0.0
    convergence: Convergence | None = None
    estimator: Any = None
    factor: PackedFactor | None = None
    size_correction: SizeCorrection | None = None

    def __repr__(self) -> str:
        return f"<FittedModel {self.recipe!r}: {len(self.rows)} rows, {len(self.classes)} classes>"

    @property
    def weights(self) -> tuple[float, ...]:
        """The factor of each extractor's features."""
        return self.training.weights

    @property
    def kernel(self) -> Kernel | None:
        """The kernel between images, if the method has one."""
        return self.projection.kernel if isinstance(self.projection, KernelProjection) else None

    def has_current_extractors(self) -> bool:
        """Return whether the recipe still gives the features that the model was fitted on."""
        extractors = get_recipe_extractors(self.recipe)
        return get_extractor_ids(self.recipe, extractors) == self.extractor_ids

    def transform_faces(self, faces: Sequence[Face], cache: FeatureCache | None = None) -> Array:
        """Return the method's features (len(faces), n_features) of any faces."""
        return self.transform_matrix(self._extract_inputs(faces, cache))

    def transform_rows(
        self, dataset: Dataset, rows: Array, cache: FeatureCache | None = None
    ) -> Array:
        """Return the method's features of `rows`; of the training dataset, from cached tables."""
        rows, extractors = np.asarray(rows, int), self._get_extractors()
        if cache is None or FeatureMatrix.create_keys(dataset, extractors) != self.training.keys:
            return self.transform_faces([dataset.faces[row] for row in rows], cache)
        whole = FeatureMatrix.from_dataset(dataset, extractors, cache)
        return self.transform_matrix(whole.select_rows(rows))

    def get_input_vectors(self, faces: Sequence[Face], cache: FeatureCache | None = None) -> Array:
        """Return the weighted, concatenated input features, one row per face."""
        return self._extract_inputs(faces, cache).to_array()

    def transform_inputs(self, vectors: Array) -> Array:
        """Return the method's features of any points in the space of `get_input_vectors`."""
        return self.transform_matrix(self.training.split_vectors(vectors))

    def transform_matrix(self, inputs: FeatureMatrix) -> Array:
        """Return the method's features of extracted inputs, which get this model's weights."""
        if not len(inputs):
            return np.empty((0, self.prototypes.shape[1]))
        return self.projection.project(inputs.with_weights(self.weights), self.training)

    def score_features(self, features: Array) -> Array:
        """Return scores (n, n_classes), higher for closer, from any number of leading features."""
        if self.matcher is None:
            return features
        scores = self.matcher.score_features(features)
        if self.size_correction:
            scores -= self.size_correction.compute_offsets(self.matcher, features.shape[1])
        return scores

    def compute_basis_vectors(self) -> Array | None:
        """Return the basis (n_features, input size), or None if the projection is not linear."""
        projection = self.projection
        if isinstance(projection, LinearProjection):
            return projection.components
        if isinstance(projection, KernelProjection) and projection.kernel.name == "linear":
            coefficients = projection.coefficients @ projection.axes
            return coefficients.T @ self._get_linear_samples(projection.mirror)
        return None

    def compute_common_vectors(self) -> Array | None:
        """Return the common vectors (n_classes, input size) of DCV and linear KDCV, else None."""
        projection = self.projection
        if (
            isinstance(projection, KernelProjection)
            and projection.kernel.name == "linear"
            and METHODS[self.recipe.method].has_common_vectors
        ):
            return compute_common_vectors(self._get_linear_samples(projection.mirror), self.labels)
        return None

    def seed_cache(self, dataset: Dataset, cache: FeatureCache) -> None:
        """Store the training features in `cache`. `dataset` is the one that was trained on."""
        if self.has_current_extractors():
            faces = [dataset.faces[row] for row in self.rows]
            pairs = zip(self._get_extractors(), self.training.get_part_vectors(), strict=True)
            for extractor, vectors in pairs:
                cache.put_features(extractor, faces, vectors)

    def to_state(self) -> FittedState | None:
        """Return the model as JSON and numeric arrays, or None for a plug-in method."""
        projection, matcher = self.projection, self.matcher
        if matcher is None:
            return None
        metadata: dict[str, Any] = {
            "extractor_ids": list(self.extractor_ids),
            "weights": list(self.weights),
            "rule": matcher.rule,
            "notes": list(self.notes),
            "seconds": self.seconds,
            "convergence": self.convergence and asdict(self.convergence),
            "kernel": None,
            "factor": None,
            "size_slope": None,
        }
        arrays = {"rows": self.rows, "classes": self.classes, "labels": self.labels}
        arrays |= {"references": matcher.references, "class_starts": matcher.class_starts}
        if self.prototypes is not matcher.references:
            arrays["prototypes"] = self.prototypes
        for index, vectors in enumerate(self.training.get_part_vectors()):
            part = FeaturePart.from_vectors(vectors, self.training.parts[index].mirror_order)
            arrays |= {f"features_{index}": vectors, f"norms_{index}": part.squared_norms}
            if part.mirror_order is not None:
                arrays[f"mirror_order_{index}"] = part.mirror_order
        if isinstance(projection, KernelProjection):
            metadata |= {"kernel": asdict(projection.kernel), "mirror": projection.mirror}
            arrays |= {"coefficients": projection.coefficients, "intercept": projection.intercept}
            if not np.array_equal(projection.axes, matcher.references):
                arrays["axes"] = projection.axes
        elif isinstance(projection, LinearProjection):
            arrays |= {"mean": projection.mean, "components": projection.components}
        if factor := self.factor:
            metadata["factor"] = {"ridge": factor.ridge, "initial_size": factor.initial_size}
            arrays |= {"factor": factor.values, "factor_boundaries": factor.boundaries}
        if correction := self.size_correction:
            metadata["size_slope"] = correction.slope
            arrays |= {"cohort": correction.cohort, "cohort_labels": correction.cohort_labels}
        prefixed = {_ARRAY_PREFIX + name: array for name, array in arrays.items()}
        return FittedState({_METADATA_KEY: metadata}, prefixed)

    @classmethod
    def from_state(cls, state: FittedState, recipe: Recipe) -> FittedModel:
        """Restore the result of `to_state`, without fitting. Other keys and arrays are ignored.

        Raises
        ------
        WorkbenchError
            If a value is missing, or the shapes of the arrays disagree.
        """
        try:
            return _read_state(state, recipe)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            detail = f"{error} is missing" if isinstance(error, KeyError) else error
            raise WorkbenchError(f"The fitted state of the model is damaged: {detail}.") from error

    def _get_extractors(self) -> Sequence[FeatureExtractor]:
        extractors = get_recipe_extractors(self.recipe)
        if get_extractor_ids(self.recipe, extractors) != self.extractor_ids:
            raise WorkbenchError(
                "The model was trained with another embedding network or extractor version; "
                "train it again."
            )
        return extractors

    def _extract_inputs(self, faces: Sequence[Face], cache: FeatureCache | None) -> FeatureMatrix:
        inputs = FeatureMatrix.from_faces(faces, self._get_extractors(), cache)
        return inputs.with_weights(self.weights)

    def _get_linear_samples(self, mirror: bool) -> Array:
        samples = self.training.to_array()
        return (samples + self.training.to_array(mirrored=True)) / 2 if mirror else samples


def get_extractor_ids(recipe: Recipe, extractors: Sequence[FeatureExtractor]) -> tuple[str, ...]:
    """Return identifiers that are stable between runs, which a plug-in's `cache_key` is not."""
    if FEATURE_SETS[recipe.features].is_plugin:
        return tuple(f"{each.id}:{each.version}:{each.size}" for each in extractors)
    return tuple(each.cache_key for each in extractors)


def _read_state(state: FittedState, recipe: Recipe) -> FittedModel:
    metadata = state.metadata[_METADATA_KEY]

    def has_array(name: str) -> bool:
        return _ARRAY_PREFIX + name in state.arrays

    def read_array(name: str, *shape: int | None, limit: int | None = None) -> Array:
        """With `limit`, the array holds indices below it. None in `shape` is any length."""
        array = state.arrays[_ARRAY_PREFIX + name]
        lengths = zip(array.shape, shape, strict=False)
        if not (
            array.size and array.ndim == len(shape) and all(b in (a, None) for a, b in lengths)
        ):
            raise ValueError(f"{name} has shape {array.shape}")
        if array.dtype.kind != ("f" if limit is None else "i"):
            raise ValueError(f"{name} has dtype {array.dtype}")
        if limit is not None and not 0 <= array.min() <= array.max() < limit:
            raise ValueError(f"{name} has an index outside 0 to {limit - 1}")
        return array

    rows, classes = read_array("rows", None, limit=2**31), read_array("classes", None, limit=2**31)
    weights = tuple(map(float, metadata["weights"]))
    parts = []
    for index in range(len(weights)):
        vectors = read_array(f"features_{index}", len(rows), None)
        size, order_name = vectors.shape[1], f"mirror_order_{index}"
        order = read_array(order_name, size, limit=size) if has_array(order_name) else None
        parts.append(FeaturePart(vectors, read_array(f"norms_{index}", len(rows)), order))
    references = read_array("references", None, None)
    shape = len(classes), references.shape[1]
    projection: Projection
    if settings := metadata["kernel"]:
        kernel = Kernel(
            settings["name"],
            float(settings["gamma"]),
            int(settings["degree"]),
            float(settings["coef0"]),
        )
        if kernel.name not in KERNELS:
            raise ValueError(f"the kernel {kernel.name!r:.40} is unknown")
        projection = KernelProjection(
            kernel,
            bool(metadata["mirror"]),
            read_array("coefficients", len(rows), len(classes)),
            read_array("intercept", len(classes)),
            read_array("axes" if has_array("axes") else "references", *shape),
        )
    else:
        size = sum(part.vectors.shape[1] for part in parts)
        projection = LinearProjection(
            read_array("mean", size), read_array("components", shape[1], size)
        )
    if metadata["rule"] not in RULES:
        raise ValueError(f"the decision rule {metadata['rule']!r:.40} is unknown")
    class_starts = read_array("class_starts", len(classes), limit=len(references))
    labels = read_array("labels", len(rows), limit=len(classes))
    if len(references) not in (len(classes), len(rows), 2 * len(rows)):
        raise ValueError(f"references has shape {references.shape}")
    convergence = factor = correction = None
    if (slope := metadata["size_slope"]) is not None:
        cohort = read_array("cohort", None, shape[1])
        cohort_labels = read_array("cohort_labels", len(cohort), limit=len(classes))
        class_sizes = np.bincount(labels, minlength=len(classes))
        correction = SizeCorrection(class_sizes, cohort, cohort_labels, float(slope))
    if record := metadata["convergence"]:
        curve = tuple(map(float, record["curve"]))
        convergence = Convergence(str(record["label"]), curve, bool(record["converged"]))
    if record := metadata["factor"]:
        boundaries = read_array("factor_boundaries", None, limit=len(rows) + 1)
        heights = np.diff(boundaries)
        if boundaries[0] or boundaries[-1] != len(rows) or heights.min() < 1:
            raise ValueError("factor_boundaries do not partition the rows")
        values = read_array("factor", int(heights @ boundaries[1:]))
        factor = PackedFactor(
            values, boundaries, float(record["ridge"]), int(record["initial_size"])
        )
    return FittedModel(
        recipe,
        rows,
        classes,
        labels,
        FeatureMatrix(tuple(parts), weights),
        tuple(map(str, metadata["extractor_ids"])),
        projection,
        Matcher(metadata["rule"], references, class_starts),
        read_array("prototypes", *shape) if has_array("prototypes") else references,
        tuple(map(str, metadata["notes"])),
        float(metadata["seconds"]),
        convergence,
        factor=factor,
        size_correction=correction,
    )
