"""Fitting, storing and restoring the two trained stages: the method and the verifier."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.supplied import get_supplied_settings
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.realignment import RealignedExtractor, select_realigned_rows
from workbench.recognition.open_set.similarity import SimilarityModel, find_network
from workbench.recognition.open_set.verifier import OpenSetVerifier, fit_verifier
from workbench.recognition.recipe import AUTO_FEATURES, Recipe
from workbench.recognition.resolution import (
    FALLBACK_FEATURES,
    PHOTO_FEATURES,
    describe_missing_network,
    describe_missing_plugins,
    get_dataset_similarity_model,
    requires_network,
    resolve_recipe,
)
from workbench.recognition.training.fit import fit_model, update_model
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.training.memory import check_memory
from workbench.storage.contents import FittedState, ModelContents
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError


@dataclass(frozen=True, eq=False)
class Pipeline:
    """The fitted stages. `recipe` differs from `requested_recipe` at most in its features.

    Gabor features need equal alignment, so a dataset of ready-made crops has a second
    `photo_verifier` for detected faces, unless the verifier uses an embedding.
    """

    requested_recipe: Recipe
    recipe: Recipe
    model: FittedModel | None
    verifier: OpenSetVerifier
    photo_verifier: OpenSetVerifier | None
    notices: tuple[str, ...] = ()

    @property
    def stored_recipe(self) -> Recipe:
        """The recipe for a model file: "auto" is resolved, but a stand-in replaces no choice."""
        is_auto = self.requested_recipe.features == AUTO_FEATURES
        return self.recipe if is_auto else self.requested_recipe

    def with_false_accept(self, false_accept: float) -> Pipeline:
        recipe, photo_verifier = self.recipe.changed(false_accept=false_accept), self.photo_verifier
        return replace(
            self,
            requested_recipe=self.requested_recipe.changed(false_accept=false_accept),
            recipe=recipe,
            verifier=self.verifier.with_false_accept(recipe.false_accept),
            photo_verifier=photo_verifier and photo_verifier.with_false_accept(recipe.false_accept),
        )

    def compute_verifier_scores(self, faces: Sequence[Face], cache: FeatureCache) -> Array:
        """Return scores of shape (n_faces, n_people), on the scale of `verifier.threshold`."""
        vectors = self.verifier.similarity.embed_faces(faces, cache)
        scores = self.verifier.score_vectors(vectors)
        rows = [row for row, face in enumerate(faces) if face.landmarks is not None]
        if self.photo_verifier and rows:
            scores[rows] = self.photo_verifier.score_vectors(vectors[rows], self.verifier.threshold)
        return scores

    def seed_verifier_features(self, dataset: Dataset, cache: FeatureCache) -> None:
        extractor = self.verifier.similarity.extractor
        if self.verifier.features is not None:
            cache.put_features(extractor, dataset.faces, self.verifier.features)
        if self.photo_verifier and self.photo_verifier.features is not None:
            cache.put_features(
                RealignedExtractor(extractor, dataset.alignment),
                select_realigned_rows(dataset).faces,
                self.photo_verifier.features.astype(np.float32),
            )

    def seed_cache(self, dataset: Dataset, cache: FeatureCache) -> None:
        self.seed_verifier_features(dataset, cache)
        if self.model and self.model.has_current_extractors():
            self.model.seed_cache(dataset, cache)

    def to_state(self) -> FittedState:
        method_state = (self.model.to_state() if self.model else None) or FittedState({}, {})
        metadata = method_state.metadata | {
            "features": self.recipe.features,
            "is_auto_features": self.requested_recipe.features == AUTO_FEATURES,
        }
        arrays = dict(method_state.arrays)
        for key, stage in (
            ("similarity", self.verifier.similarity),
            ("verifier", self.verifier),
            ("photo_verifier", self.photo_verifier),
        ):
            if stage:
                metadata[key], stage_arrays = stage.to_state()
                arrays |= {f"{key}_{name}": array for name, array in stage_arrays.items()}
        return FittedState(metadata, arrays)


def _fit_verifiers(
    dataset: Dataset, recipe: Recipe, cache: FeatureCache
) -> tuple[OpenSetVerifier, OpenSetVerifier | None]:
    similarity = get_dataset_similarity_model(dataset, cache, requires_network(recipe))
    features = cache.get_features(similarity.extractor, dataset.faces)
    verifier = fit_verifier(dataset, similarity, features, recipe.false_accept)
    if similarity.uses_embedding:
        return replace(verifier, features=features), None
    if not dataset.alignment.is_precropped:
        return verifier, None
    extractor = RealignedExtractor(similarity.extractor, dataset.alignment)
    subset = select_realigned_rows(dataset)
    features = cache.get_features(extractor, subset.faces)
    photo_verifier = fit_verifier(subset, similarity, features, recipe.false_accept)
    # How well a person's crops agree says nothing about a photo, which has another background.
    has_photos = np.bincount(subset.labels, [face.landmarks is not None for face in subset.faces])
    own_scores = np.where(has_photos, photo_verifier.gallery.own_scores, -1)
    gallery = replace(photo_verifier.gallery, own_scores=own_scores)
    return verifier, replace(photo_verifier, gallery=gallery, features=features.astype(np.float16))


def _resolve_with_stand_in(recipe: Recipe, dataset: Dataset) -> Recipe:
    if recipe.missing_plugins:
        return recipe
    if requires_network(recipe) and not find_network():
        return recipe.changed(features=FALLBACK_FEATURES)
    return resolve_recipe(recipe, dataset)


def _describe_stand_ins(pipeline: Pipeline, dataset: Dataset) -> tuple[str, ...]:
    notices = []
    if pipeline.recipe.missing_plugins:
        notices.append(
            f"{describe_missing_plugins(pipeline.recipe)} Until then the verifier ranks the people."
        )
    expects_network = not dataset.alignment.is_precropped or requires_network(
        pipeline.requested_recipe
    )
    if expects_network and not pipeline.verifier.uses_embedding:
        notices.append(
            describe_missing_network()
            or "This model was trained without the embedding network; train it again to use it."
        )
    return tuple(notices)


def fit_pipeline(
    dataset: Dataset,
    requested_recipe: Recipe,
    cache: FeatureCache,
    previous: tuple[Pipeline, Dataset] | None = None,
    allow_stand_in: bool = False,
) -> Pipeline:
    """Fit both stages on all of `dataset`, reusing what `previous` stores.

    With `allow_stand_in`, a missing network or plug-in gives a notice instead of an error.
    """
    if not len(dataset):
        raise WorkbenchError("dataset has no faces; add at least one image.")
    resolve = _resolve_with_stand_in if allow_stand_in else resolve_recipe
    recipe = resolve(requested_recipe, dataset)
    model = None
    if previous:
        previous[0].seed_verifier_features(previous[1], cache)
    if len(dataset.people) > 1 and not recipe.missing_plugins:
        check_memory(len(dataset), len(dataset.people), recipe)
        model = _fit_method(dataset, recipe, cache, previous)
    pipeline = Pipeline(requested_recipe, recipe, model, *_fit_verifiers(dataset, recipe, cache))
    return replace(pipeline, notices=_describe_stand_ins(pipeline, dataset))


def _fit_method(
    dataset: Dataset, recipe: Recipe, cache: FeatureCache, previous: tuple[Pipeline, Dataset] | None
) -> FittedModel:
    if previous and (model := previous[0].model) and model.has_current_extractors():
        if model.recipe.changed(false_accept=recipe.false_accept) == recipe:
            return replace(update_model(model, previous[1], dataset, cache), recipe=recipe)
        model.seed_cache(previous[1], cache)
    return fit_model(dataset, recipe, cache=cache)


def _read_state(state: FittedState, dataset: Dataset, requested_recipe: Recipe) -> Pipeline | None:
    """Return the stored stages, or None if the verifier needs another network or extractor."""
    features = state.metadata["features"]
    if features not in (requested_recipe.features, PHOTO_FEATURES, FALLBACK_FEATURES):
        raise ValueError(f"features {features!r:.40} are not those of the recipe")
    settings = get_supplied_settings(dataset, features, requested_recipe.image_size)
    recipe = Recipe.from_dict(requested_recipe.as_dict() | {"features": features} | settings)

    def get_stage_state(key: str) -> tuple[Any, dict[str, Array]]:
        names = [name for name in state.arrays if name.startswith(f"{key}_")]
        return state.metadata[key], {name[len(key) + 1 :]: state.arrays[name] for name in names}

    if not (similarity := SimilarityModel.from_state(*get_stage_state("similarity"))):
        return None
    verifier = OpenSetVerifier.from_state(
        *get_stage_state("verifier"), similarity, dataset, recipe.false_accept
    )
    photo_verifier = None
    if "photo_verifier" in state.metadata:
        subset = select_realigned_rows(dataset)
        photo_verifier = OpenSetVerifier.from_state(
            *get_stage_state("photo_verifier"), similarity, subset, recipe.false_accept
        )
    model = None
    if "method" in state.metadata and not recipe.missing_plugins:
        model = FittedModel.from_state(state, recipe)
        if len(model.classes) != len(dataset.people) or len(model.rows) != len(dataset):
            raise ValueError("the method was fitted on other faces")
    return Pipeline(requested_recipe, recipe, model, verifier, photo_verifier)


@contextmanager
def _translate_damage(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise WorkbenchError(
            f"The fitted arrays of {dataset.origin or 'the model'} are damaged ({error!s:.160}); "
            "train it again from its faces with the train command."
        ) from error


def restore_pipeline(
    contents: ModelContents, requested_recipe: Recipe, cache: FeatureCache
) -> Pipeline:
    """Return a model file's stages, fitting only those that it lacks or that cannot run here."""
    dataset, state = contents.dataset, contents.fitted
    if state is None:
        return fit_pipeline(dataset, requested_recipe, cache, allow_stand_in=True)
    with _translate_damage(dataset):
        network_name = state.metadata["similarity"]["network"]
    if network_name:
        find_network()  # An unusable network file is an error of its own, not damage.
    with _translate_damage(dataset):
        pipeline = _read_state(state, dataset, requested_recipe)
    if pipeline is None:
        pipeline = fit_pipeline(dataset, requested_recipe, cache, allow_stand_in=True)
        notice = (
            f"This model was trained with other features ({network_name or 'Gabor'!s:.60}), so it "
            f"was trained again from its faces with {pipeline.verifier.similarity.title}."
        )
        return replace(pipeline, notices=(notice, *pipeline.notices))
    if pipeline.recipe.features != pipeline.stored_recipe.features and find_network(download=False):
        return fit_pipeline(dataset, requested_recipe, cache, (pipeline, dataset))
    is_fitted = pipeline.model and pipeline.model.has_current_extractors()
    if not is_fitted and len(dataset.people) > 1 and not pipeline.recipe.missing_plugins:
        pipeline.seed_verifier_features(dataset, cache)
        recipe = resolve_recipe(pipeline.recipe, dataset)
        pipeline = replace(pipeline, recipe=recipe, model=fit_model(dataset, recipe, cache=cache))
    return replace(pipeline, notices=_describe_stand_ins(pipeline, dataset))
