"""Fitting a recipe to rows of a dataset."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.features.cache import FeatureCache
from workbench.features.plugin import translate_plugin_errors
from workbench.features.registry import FEATURE_SETS
from workbench.methods.kernels import Kernel
from workbench.methods.linear_algebra import CholeskyFactor
from workbench.methods.parameters import PARAMETERS
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import Recipe
from workbench.recognition.resolution import get_recipe_extractors, resolve_recipe
from workbench.recognition.training.class_balance import (
    compute_impostor_label_scores,
    create_kernel_correction,
    create_neighbor_correction,
)
from workbench.recognition.training.feature_maps import (
    ClassifierMap,
    KernelMap,
    LinearMap,
    PluginMap,
    find_transformer,
)
from workbench.recognition.training.feature_matrix import FeatureMatrix, FeaturePart
from workbench.recognition.training.fitted_model import (
    Convergence,
    FittedModel,
    PackedFactor,
    get_extractor_ids,
)
from workbench.recognition.training.memory import FACTOR_ROW_RANGE, check_memory
from workbench.utils import progress
from workbench.utils.arrays import Array, compute_class_means
from workbench.utils.errors import WorkbenchError
lazy from workbench.methods.base import SubspaceMethod
lazy from workbench.methods.classifiers import SampleClassifier
lazy from workbench.methods.ica import ICA
lazy from workbench.methods.kernel_methods import KernelMethod

# Called after each iteration with a function that builds the current model.
type IterationCallback = Callable[[Callable[[], FittedModel]], None]

# An embedding puts all pairs of different people at about the median distance, and a person's own
# images much closer, so a narrower Gaussian kernel than usual separates them better.
EMBEDDING_GAMMA_FACTOR = 3
# Gabor features help once a method has seen how each person's images vary, so their share of the
# squared distance between people grows with the number of images per person.
GABOR_SHARE_PER_IMAGE = 0.05
MAX_GABOR_SHARE = 0.3
# An update keeps gamma and the fusion weights, until the model has grown by this factor.
_MAX_GROWTH = 1.25


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The weighted input features and labels of some rows, shared by fits of any method.

    Attributes
    ----------
    rows, classes, labels, extractor_ids
        As in `FittedModel`.
    groups : ndarray of shape (n_samples,)
        Rows that must be held out together share a value.
    inputs : FeatureMatrix
    """

    rows: Array
    classes: Array
    labels: Array
    groups: Array
    inputs: FeatureMatrix
    extractor_ids: tuple[str, ...]

    def select_rows(self, indices: Array) -> TrainingSet:
        """Return a subset, with the same weights."""
        present, labels = np.unique(self.labels[indices], return_inverse=True)
        return replace(
            self,
            rows=self.rows[indices],
            classes=self.classes[present],
            labels=labels,
            groups=self.groups[indices],
            inputs=self.inputs.select_rows(indices),
        )

    def uses_mirror(self, recipe: Recipe) -> bool:
        return recipe.mirror and self.inputs.can_mirror

    def create_kernel(self, recipe: Recipe) -> Kernel:
        """Return the kernel of `recipe`, with an automatic gamma estimated from these rows."""
        defaults = {name: parameter.default for name, parameter in PARAMETERS.items()}
        settings = defaults | dict(METHODS[recipe.method].fixed_settings) | recipe.parameters
        gamma = settings["gamma"] or self.inputs.estimate_gamma(settings["kernel"], self.labels)
        is_automatic_gaussian = settings["kernel"] == "rbf" and not settings["gamma"]
        if is_automatic_gaussian and FEATURE_SETS[recipe.features].uses_embedding:
            gamma *= EMBEDDING_GAMMA_FACTOR
        return Kernel(
            settings["kernel"],
            gamma * settings["gamma_scale"],
            settings["degree"],
            settings["coef0"],
        )

    def compute_kernel_matrix(self, recipe: Recipe, kernel: Kernel) -> Array:
        return self.inputs.compute_kernel(kernel, mirror=self.uses_mirror(recipe))

    def create_kernel_estimator(self, recipe: Recipe) -> KernelMethod:
        """Return the unfitted estimator for `compute_kernel_matrix`.

        Training on mirror images too gives each pair equal coefficients, so it is the same as
        the averaged kernel with half the ridge, at an eighth of the cost.
        """
        estimator = cast("KernelMethod", recipe.create_estimator())
        # Not `set_params`: the kernel of DCV is not one of its parameters.
        estimator.kernel = "precomputed"
        if estimator.ridge and self.uses_mirror(recipe):
            estimator.ridge /= 2
        if decision := resolve_decision(recipe):
            estimator.decision = decision
        return estimator


def resolve_decision(recipe: Recipe) -> str | None:
    """Return "score" or "distance", or None if the method has no such parameter.

    The paper's distance is the better rule on gray values, and the label score on descriptors.
    """
    if (decision := recipe.parameters.get("decision")) != "auto":
        return decision
    feature_set = FEATURE_SETS.get(recipe.features)
    factory = feature_set and feature_set.factory
    is_image = factory and factory(recipe.preprocess, recipe.image_dimensions).image_shape
    return "distance" if is_image else "score"


def compute_gabor_share(labels: Array, groups: Array) -> float:
    """Return the share for these rows. Copies and the frames of a burst count as one image."""
    _, first_rows = np.unique(labels * (groups.max() + 1) + groups, return_index=True)
    image_counts = np.bincount(labels[first_rows])
    # The harmonic mean follows the people with the fewest images.
    typical_count = 1 / np.mean(1 / image_counts[image_counts > 0])
    return min(GABOR_SHARE_PER_IMAGE * float(typical_count), MAX_GABOR_SHARE)


def apply_weights(
    inputs: FeatureMatrix, recipe: Recipe, labels: Array, groups: Array
) -> FeatureMatrix:
    """Weight Gabor features and an embedding. A single part is returned unchanged.

    Each part is divided by its median distance between people, so no constant depends on the
    network.
    """
    if len(inputs.parts) == 1:
        return inputs
    gabor_share, weights = compute_gabor_share(labels, groups), []
    for index, share in enumerate((gabor_share, 1 - gabor_share)):
        scale = inputs.select_part(index).compute_median_distance("inner", labels)
        weights.append((share / (scale or 1.0)) ** 0.5)
    # Each normalized part has unit length, so the concatenation has the length of the weights.
    length = math.hypot(*weights) if recipe.normalize else 1
    return inputs.with_weights(tuple(weight / length for weight in weights))


def create_training_set(
    dataset: Dataset, recipe: Recipe, rows: Array | None = None, cache: FeatureCache | None = None
) -> TrainingSet:
    """Extract and weight the features of `rows` (default: all) for a resolved `recipe`."""
    selected = np.arange(len(dataset)) if rows is None else np.asarray(rows, int)
    if not len(selected):
        raise WorkbenchError("There are no training images; rows is empty.")
    classes, labels = np.unique(dataset.labels[selected], return_inverse=True)
    check_memory(len(dataset), len(classes), recipe, len(selected))
    extractors, groups = get_recipe_extractors(recipe), dataset.groups[selected]
    if rows is None or cache is not None:
        inputs = FeatureMatrix.from_dataset(dataset, extractors, cache)
        inputs = inputs if rows is None else inputs.select_rows(selected)
    else:
        inputs = FeatureMatrix.from_faces([dataset.faces[row] for row in selected], extractors)
    inputs = apply_weights(inputs, recipe, labels, groups)
    return TrainingSet(
        selected, classes, labels, groups, inputs, get_extractor_ids(recipe, extractors)
    )


def get_input_features(
    dataset: Dataset, recipe: Recipe, cache: FeatureCache | None = None
) -> Array:
    """Return the features (n_images, size) that the method of `recipe` would be given."""
    recipe = resolve_recipe(recipe, dataset)
    inputs = FeatureMatrix.from_dataset(dataset, get_recipe_extractors(recipe), cache)
    return apply_weights(inputs, recipe, dataset.labels, dataset.groups).to_array()


def fit_model(
    dataset: Dataset,
    recipe: Recipe,
    rows: Array | None = None,
    cache: FeatureCache | None = None,
    on_iteration: IterationCallback | None = None,
) -> FittedModel:
    """Fit any registered method.

    Parameters
    ----------
    dataset : Dataset
    recipe : Recipe
    rows : ndarray, optional
        The training rows; by default all.
    cache : FeatureCache, optional
        Fits that share it compute features and pairwise measures once.
    on_iteration : callable, optional
        An iterative method calls it with a function that builds the current model.

    Returns
    -------
    FittedModel

    Raises
    ------
    WorkbenchError
        If the method cannot be fitted to these rows, or the job exceeds the memory limit.
    """
    recipe = resolve_recipe(recipe, dataset)
    training = create_training_set(dataset, recipe, rows, cache)
    keep_factor = rows is None and len(dataset) in FACTOR_ROW_RANGE
    return fit_training_set(training, recipe, on_iteration, keep_factor)


def fit_training_set(
    training: TrainingSet,
    recipe: Recipe,
    on_iteration: IterationCallback | None = None,
    keep_factor: bool = False,
) -> FittedModel:
    """Fit the method of a resolved `recipe` to prepared features."""
    spec = METHODS[recipe.method]
    progress.report_progress(f"Training {recipe.title}")
    if len(training.classes) < 2 and spec.uses_sample_kernel:
        raise WorkbenchError(
            f"{recipe.title} distinguishes people, and there is only one person; add a second."
        )
    if spec.uses_sample_kernel:
        return _fit_kernel_method(training, recipe, keep_factor)
    if spec.has_feature_space:
        return _fit_subspace(training, recipe, on_iteration)
    return _fit_classifier(training, recipe)


def update_model(
    model: FittedModel,
    previous_dataset: Dataset,
    dataset: Dataset,
    cache: FeatureCache | None = None,
) -> FittedModel:
    """Fit the recipe of `model` to all of `dataset`, an edited copy of `previous_dataset`.

    The stored features go into `cache`, so none is extracted twice. If faces were only appended or
    relabeled, a large kernel model extends its Cholesky factor, and keeps its gamma and fusion
    weights.
    """
    if cache is None:
        cache = FeatureCache()
    model.seed_cache(previous_dataset, cache)
    # If the new rows make the matrix singular, a full fit raises the ridge.
    with suppress(np.linalg.LinAlgError):
        if updated := _extend_model(model, previous_dataset, dataset, cache):
            return updated
    return fit_model(dataset, model.recipe, cache=cache)


def _extend_model(
    model: FittedModel, previous_dataset: Dataset, dataset: Dataset, cache: FeatureCache | None
) -> FittedModel | None:
    """Return None where the factor cannot be reused."""
    recipe, packed, size = model.recipe, model.factor, len(previous_dataset)
    if not (
        packed
        and len(dataset.people) > 1
        and len(model.rows) == size <= len(dataset) <= _MAX_GROWTH * packed.initial_size
        and all(
            a.digest == b.digest
            for a, b in zip(previous_dataset.faces, dataset.faces, strict=False)
        )
        and model.has_current_extractors()
    ):
        return None
    check_memory(len(dataset), len(dataset.people), recipe)
    inputs = model.training
    if len(dataset) > size:
        added = FeatureMatrix.from_faces(dataset.faces[size:], get_recipe_extractors(recipe), cache)
        parts = tuple(map(FeaturePart.append_rows, inputs.parts, added.parts, strict=True))
        inputs = FeatureMatrix(parts, model.weights)
    rows, classes = np.arange(len(dataset)), np.arange(len(dataset.people))
    training = TrainingSet(
        rows, classes, dataset.labels, dataset.groups, replace(inputs, keys=()), model.extractor_ids
    )
    return _fit_kernel_method(training, recipe, True, model)


def _create_model(training: TrainingSet, recipe: Recipe, **fields: Any) -> FittedModel:
    return FittedModel(
        recipe,
        training.rows,
        training.classes,
        training.labels,
        replace(training.inputs, cache=None),
        training.extractor_ids,
        recipe.code_hashes,
        **fields,
    )


def _fit_kernel_method(
    training: TrainingSet, recipe: Recipe, keep_factor: bool, previous: FittedModel | None = None
) -> FittedModel:
    """With `previous`, a model of the leading rows, keep its kernel and extend its factor."""
    # Neither the import of scikit-learn nor the cached tables are training time.
    estimator = training.create_kernel_estimator(recipe)
    inputs, labels, mirror = training.inputs, training.labels, training.uses_mirror(recipe)
    inputs.load_tables(Kernel(recipe.kernel or "linear").metric)
    start_time, dtype = time.perf_counter(), inputs.compute_squared_norms().dtype
    if previous and (packed := previous.factor) and (kernel := previous.kernel):
        added = inputs.select_rows(training.rows[len(previous.rows) :])
        estimator.ridge, initial_size = packed.ridge, packed.initial_size
        factor = CholeskyFactor.unpack(packed.values, packed.boundaries)
        estimator.fit(added.compute_kernel(kernel, inputs, mirror), labels, factor)
    else:
        kernel, initial_size = training.create_kernel(recipe), len(labels)
        estimator.fit(training.compute_kernel_matrix(recipe, kernel), labels)
    packed = None
    if keep_factor:
        packed = PackedFactor(
            *estimator.solution_.factor.pack(dtype), estimator.ridge_, initial_size
        )
    impostors = compute_impostor_label_scores(estimator.solution_)
    # The coefficients need no more precision than the kernel values that they multiply.
    discriminants = replace(
        estimator.discriminants_, coefficients=estimator.dual_coef_.astype(dtype)
    )
    notes = tuple(estimator.notes_)
    del estimator  # Its factor is released before the eigenproblem, which can be as large.
    discriminants = discriminants.with_required_basis()
    return _create_model(
        training,
        recipe,
        feature_map=KernelMap(kernel, mirror, replace(inputs, cache=None), discriminants),
        size_correction=impostors and create_kernel_correction(discriminants, *impostors),
        notes=notes,
        factor=packed,
        seconds=time.perf_counter() - start_time,
    )


def _fit_subspace(
    training: TrainingSet, recipe: Recipe, on_iteration: IterationCallback | None
) -> FittedModel:
    estimator, start_time = cast("SubspaceMethod", recipe.create_estimator()), time.perf_counter()

    def create_model(fitted: SubspaceMethod) -> FittedModel:
        convergence = None
        if isinstance(fitted, ICA):
            convergence = Convergence(fitted.curve_label, tuple(fitted.curve_), fitted.converged_)
        return _create_model(
            training,
            recipe,
            feature_map=LinearMap(
                fitted.mean_, fitted.components_, fitted.matcher_, fitted.prototypes_
            ),
            size_correction=create_neighbor_correction(fitted.matcher_, training.labels),
            notes=tuple(fitted.notes_),
            seconds=time.perf_counter() - start_time,
            convergence=convergence,
            estimator=fitted,
        )

    def forward_iteration(get_estimator: Callable[[], ICA]) -> None:
        if on_iteration:
            on_iteration(lambda: create_model(get_estimator()))

    X, y = training.inputs.to_samples(training.labels, recipe.mirror)
    return create_model(
        estimator.fit(X, y, forward_iteration)
        if isinstance(estimator, ICA)
        else estimator.fit(X, y)
    )


def _fit_classifier(training: TrainingSet, recipe: Recipe) -> FittedModel:
    """Fit a plug-in, or a baseline without a feature space."""
    name, is_plugin = recipe.method, METHODS[recipe.method].is_plugin
    message = f"The plug-in method {name!r} failed to train"
    with translate_plugin_errors(message) if is_plugin else nullcontext():
        estimator, start_time = recipe.create_estimator(), time.perf_counter()
        estimator.fit(*training.inputs.to_samples(training.labels, recipe.mirror))
    seconds, empty = time.perf_counter() - start_time, np.empty((len(training.classes), 0))
    feature_map: PluginMap | ClassifierMap
    if is_plugin:
        transformer = find_transformer(estimator, training.inputs.to_array()[:2])
        feature_map = PluginMap(name, estimator, empty, transformer)
    else:
        feature_map = ClassifierMap(cast("SampleClassifier", estimator), empty)
    prototypes = compute_class_means(feature_map.transform_inputs(training.inputs), training.labels)
    feature_map = replace(feature_map, prototypes=prototypes)
    return _create_model(training, recipe, feature_map=feature_map, seconds=seconds)
