"""The result of training: arrays and constants from which every answer follows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

import numpy as np
lazy from pydantic import TypeAdapter

from workbench.datasets.dataset import Dataset
from workbench.detection.face import Face
from workbench.features.base import FeatureExtractor
from workbench.features.cache import FeatureCache
from workbench.features.registry import FEATURE_SETS
from workbench.methods.discriminants import Discriminants
from workbench.methods.kernels import Kernel
from workbench.methods.matching import Matcher, Rule
from workbench.methods.parameters import KERNELS
from workbench.methods.registry import BUILT_IN_METHODS
from workbench.recognition.recipe import Recipe
from workbench.recognition.resolution import get_recipe_extractors
from workbench.recognition.training.class_balance import SizeCorrection
from workbench.recognition.training.feature_maps import (
    ClassifierMap,
    FeatureMap,
    KernelMap,
    LinearMap,
    PluginMap,
)
from workbench.recognition.training.feature_matrix import FeatureMatrix, FeaturePart
from workbench.storage.contents import FittedState
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.methods.base import SubspaceMethod
    from workbench.methods.classifiers import SampleClassifier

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
    code_hashes : tuple of (str, str), or None
        Those of the recipe at the time of the fit; None in a model of format 2.
    feature_map : FeatureMap
        Gives the method's features and class scores.
    notes : tuple of str
        Sentences on anything that was capped or regularized, or did not converge.
    seconds : float
        The method's own training time, without feature extraction and cached tables.
    convergence : Convergence or None
        For iterative methods.
    estimator : estimator or None
        The fitted estimator of a linear subspace method; None in a restored model.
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
    code_hashes: tuple[tuple[str, str], ...] | None
    feature_map: FeatureMap
    notes: tuple[str, ...] = ()
    seconds: float = 0.0
    convergence: Convergence | None = None
    estimator: SubspaceMethod | None = None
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
        return self.feature_map.kernel if isinstance(self.feature_map, KernelMap) else None

    @property
    def prototypes(self) -> Array:
        """The position (n_classes, n_features) of each class among the method's features.

        Like the features, these need an eigenproblem that a kernel model solves on first use.
        """
        return self.feature_map.prototypes

    @property
    def has_feature_space(self) -> bool:
        """False if the method's features are only its class scores."""
        if isinstance(self.feature_map, PluginMap):
            return self.feature_map.transformer is not None
        return not isinstance(self.feature_map, ClassifierMap)

    def has_current_extractors(self) -> bool:
        """Return whether the recipe still gives the fitted features, with the same plug-in code."""
        ids = get_extractor_ids(self.recipe, get_recipe_extractors(self.recipe))
        hashes = self.recipe.changed().code_hashes
        return ids == self.extractor_ids and self.code_hashes in (None, hashes)

    def score_faces(self, faces: Sequence[Face], cache: FeatureCache | None = None) -> Array:
        """Return the class scores (len(faces), n_classes) of any faces; higher is closer."""
        return self.score_matrix(self._extract_inputs(faces, cache))

    def score_rows(self, dataset: Dataset, rows: Array, cache: FeatureCache | None = None) -> Array:
        return self.score_matrix(self._select_inputs(dataset, rows, cache))

    def score_matrix(self, inputs: FeatureMatrix) -> Array:
        """Return the class scores of extracted inputs, which get this model's weights."""
        if not len(inputs):
            return np.empty((0, len(self.classes)))
        scores = self.feature_map.score_inputs(inputs.with_weights(self.weights))
        return scores - self.size_correction.compute_offsets() if self.size_correction else scores

    def transform_faces(self, faces: Sequence[Face], cache: FeatureCache | None = None) -> Array:
        """Return the method's features (len(faces), n_features) of any faces."""
        return self.transform_matrix(self._extract_inputs(faces, cache))

    def transform_rows(
        self, dataset: Dataset, rows: Array, cache: FeatureCache | None = None
    ) -> Array:
        return self.transform_matrix(self._select_inputs(dataset, rows, cache))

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
        return self.feature_map.transform_inputs(inputs.with_weights(self.weights))

    def score_features(self, features: Array) -> Array:
        """Return the class scores of points that have any number of leading features."""
        feature_map, correction = self.feature_map, self.size_correction
        scores, count = feature_map.score_features(features), features.shape[1]
        if correction is None:
            return scores
        if count == self.prototypes.shape[1]:
            return scores - correction.compute_offsets()
        cohort = correction.cohort
        # Format 2 stored a kernel method's cohort as features, of which there are fewer.
        if isinstance(feature_map, KernelMap) and cohort.shape[1] == len(self.classes):
            cohort = cohort @ feature_map.discriminants.basis[0]
        return scores - correction.compute_offsets(feature_map.score_features(cohort[:, :count]))

    def seed_cache(self, dataset: Dataset, cache: FeatureCache) -> None:
        """Store the training features in `cache`. `dataset` is the one that was trained on."""
        if self.has_current_extractors():
            faces = [dataset.faces[row] for row in self.rows]
            pairs = zip(self._get_extractors(), self.training.get_part_vectors(), strict=True)
            for extractor, vectors in pairs:
                cache.put_features(extractor, faces, vectors)

    def to_state(self) -> FittedState | None:
        """Return the model as JSON and numeric arrays, or None for a plug-in method."""
        return None if isinstance(self.feature_map, PluginMap) else _write_state(self)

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
        except (KeyError, ValueError) as error:
            detail = f"{error} is missing" if isinstance(error, KeyError) else f"{error!s:.200}"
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

    def _select_inputs(
        self, dataset: Dataset, rows: Array, cache: FeatureCache | None
    ) -> FeatureMatrix:
        """Rows of the training dataset keep their cached tables."""
        rows, extractors = np.asarray(rows, int), self._get_extractors()
        if cache is None or FeatureMatrix.create_keys(dataset, extractors) != self.training.keys:
            return self._extract_inputs([dataset.faces[row] for row in rows], cache)
        return FeatureMatrix.from_dataset(dataset, extractors, cache).select_rows(rows)


def get_extractor_ids(recipe: Recipe, extractors: Sequence[FeatureExtractor]) -> tuple[str, ...]:
    """Return identifiers that are stable between runs, which a plug-in's `cache_key` is not."""
    if FEATURE_SETS[recipe.features].is_plugin:
        return tuple(f"{each.id}:{each.version}:{each.size}" for each in extractors)
    return tuple(each.cache_key for each in extractors)


@dataclass(frozen=True)
class _FactorRecord:
    ridge: float
    initial_size: int


@dataclass(frozen=True, kw_only=True)
class _Metadata:
    """The JSON part of a stored model. Format 2 lacks `code_hashes`."""

    __pydantic_config__: ClassVar = {"allow_inf_nan": False}
    extractor_ids: tuple[str, ...]
    code_hashes: tuple[tuple[str, str], ...] | None = None
    weights: tuple[float, ...]
    rule: Rule | Literal["classifier"]
    notes: tuple[str, ...]
    seconds: float
    convergence: Convergence | None
    kernel: Kernel | None
    factor: _FactorRecord | None
    size_slope: float | None


def _write_feature_map(feature_map: FeatureMap) -> tuple[Any, dict[str, Array]]:
    """Return the decision rule and the arrays."""
    if isinstance(feature_map, KernelMap):
        discriminants = feature_map.discriminants
        arrays = {"coefficients": discriminants.coefficients, "intercept": discriminants.intercept}
        if discriminants.requires_basis:
            axes, arrays["references"] = discriminants.basis
            if axes is not arrays["references"]:
                arrays["axes"] = axes
        return discriminants.rule, arrays
    arrays = {"prototypes": feature_map.prototypes}
    if isinstance(feature_map, LinearMap):
        matcher = feature_map.matcher
        arrays |= {"references": matcher.references, "class_starts": matcher.class_starts}
        arrays |= {"mean": feature_map.mean, "components": feature_map.components}
        return matcher.rule, arrays
    assert isinstance(feature_map, ClassifierMap)
    return "classifier", arrays | {"coefficients": feature_map.classifier.coef_}


def _write_state(model: FittedModel) -> FittedState:
    rule, arrays = _write_feature_map(model.feature_map)
    arrays |= {"rows": model.rows, "classes": model.classes, "labels": model.labels}
    for index, vectors in enumerate(model.training.get_part_vectors()):
        with np.errstate(over="ignore"):
            halves = vectors.astype(np.float16)
        is_half = vectors.dtype == np.float32 and np.array_equal(halves, vectors)
        arrays[f"features_{index}"] = halves if is_half else vectors
        if (order := model.training.parts[index].mirror_order) is not None:
            arrays[f"mirror_order_{index}"] = order
    if factor := model.factor:
        arrays |= {"factor": factor.values, "factor_boundaries": factor.boundaries}
    if correction := model.size_correction:
        arrays |= {"cohort": correction.cohort, "cohort_labels": correction.cohort_labels}
    metadata = _Metadata(
        extractor_ids=model.extractor_ids,
        code_hashes=model.code_hashes,
        weights=model.weights,
        rule=rule,
        notes=model.notes,
        seconds=model.seconds,
        convergence=model.convergence,
        kernel=model.kernel,
        factor=_FactorRecord(factor.ridge, factor.initial_size) if factor else None,
        size_slope=correction.slope if correction else None,
    )
    prefixed = {_ARRAY_PREFIX + name: array for name, array in arrays.items()}
    return FittedState({_METADATA_KEY: asdict(metadata)}, prefixed)


def _read_array(
    arrays: Mapping[str, Array], name: str, *shape: int | None, limit: int | None = None
) -> Array:
    """With `limit`, the array holds indices below it. None in `shape` is any length."""
    array = arrays[name]
    has_lengths = all(b in (a, None) for a, b in zip(array.shape, shape, strict=False))
    if not (array.size and array.ndim == len(shape) and has_lengths):
        raise ValueError(f"{name} has shape {array.shape}")
    if array.dtype.kind != ("f" if limit is None else "i"):
        raise ValueError(f"{name} has dtype {array.dtype}")
    if limit is not None and not 0 <= array.min() <= array.max() < limit:
        raise ValueError(f"{name} has an index outside 0 to {limit - 1}")
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _read_feature_map(
    arrays: Mapping[str, Array],
    metadata: _Metadata,
    recipe: Recipe,
    training: FeatureMatrix,
    labels: Array,
) -> FeatureMap:
    read, rule, count = partial(_read_array, arrays), metadata.rule, int(labels.max()) + 1
    mirror = recipe.mirror and training.can_mirror
    sample_count, size = len(labels) * (1 + mirror), sum(p.vectors.shape[1] for p in training.parts)
    if rule == "classifier":
        classifier = cast("SampleClassifier", BUILT_IN_METHODS[recipe.method].create_estimator())
        coefficients = read("coefficients", *classifier.get_coef_shape(sample_count, size, count))
        classifier.set_state(*training.to_samples(labels, mirror), coefficients, np.arange(count))
        return ClassifierMap(classifier, read("prototypes", count, count))
    if (kernel := metadata.kernel) is None:
        references = read("references", sample_count, None)
        width = references.shape[1]
        matcher = Matcher(rule, references, read("class_starts", count, limit=sample_count))
        prototypes = read("prototypes", count, width)
        return LinearMap(read("mean", size), read("components", width, size), matcher, prototypes)
    if kernel.name not in KERNELS:
        raise ValueError(f"the kernel {kernel.name!r:.40} is unknown")
    basis, width = None, count - 1
    if "references" in arrays or rule != "score":
        prototypes = read("references", count, None)
        width = prototypes.shape[1]
        basis = read("axes", count, width) if "axes" in arrays else prototypes, prototypes
    solution = read("coefficients", len(labels), count), read("intercept", count), labels
    return KernelMap(kernel, mirror, training, Discriminants(*solution, rule, width, None, basis))


def _read_state(state: FittedState, recipe: Recipe) -> FittedModel:
    metadata = TypeAdapter(_Metadata).validate_python(state.metadata[_METADATA_KEY])
    arrays = {
        name.removeprefix(_ARRAY_PREFIX): array
        for name, array in state.arrays.items()
        if name.startswith(_ARRAY_PREFIX)
    }
    read = partial(_read_array, arrays)
    rows = read("rows", None, limit=2**31)
    labels = read("labels", len(rows), limit=len(rows))
    class_sizes, parts = np.bincount(labels), []
    for index in range(len(metadata.weights)):
        vectors = read(f"features_{index}", len(rows), None)
        size, name = vectors.shape[1], f"mirror_order_{index}"
        order = read(name, size, limit=size) if name in arrays else None
        parts.append(FeaturePart.from_vectors(vectors, order))
    training, factor, correction = FeatureMatrix(tuple(parts), metadata.weights), None, None
    if metadata.size_slope is not None:
        cohort = read("cohort", None, None)
        cohort_labels = read("cohort_labels", len(cohort), limit=len(class_sizes))
        correction = SizeCorrection(class_sizes, cohort, cohort_labels, metadata.size_slope)
    if record := metadata.factor:
        boundaries = read("factor_boundaries", None, limit=len(rows) + 1)
        heights = np.diff(boundaries)
        if boundaries[0] or boundaries[-1] != len(rows) or heights.min() < 1:
            raise ValueError("factor_boundaries do not partition the rows")
        values = read("factor", int(heights @ boundaries[1:]))
        factor = PackedFactor(values, boundaries, record.ridge, record.initial_size)
    return FittedModel(
        recipe,
        rows,
        read("classes", len(class_sizes), limit=2**31),
        labels,
        training,
        metadata.extractor_ids,
        metadata.code_hashes,
        _read_feature_map(arrays, metadata, recipe, training, labels),
        metadata.notes,
        metadata.seconds,
        metadata.convergence,
        factor=factor,
        size_correction=correction,
    )
