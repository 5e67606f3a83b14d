"""Fitting, storing and restoring the two trained stages: the method and the verifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.loading import realign_dataset
from workbench.detection.aligner import FaceAligner
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.decision import OpenSetVerifier
from workbench.recognition.open_set.similarity import SimilarityModel, find_network
from workbench.recognition.recipe import AUTO_FEATURES, Recipe
from workbench.recognition.resolution import (
    FALLBACK_FEATURES,
    describe_missing_network,
    describe_missing_plugins,
    fit_verifier,
    get_dataset_similarity_model,
    requires_network,
    resolve_recipe,
)
from workbench.recognition.training.fit import fit_model, update_model
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.training.memory import check_memory
from workbench.storage.contents import FittedState, ModelContents
from workbench.utils.arrays import Array, group_indices
from workbench.utils.errors import WorkbenchError

_MAX_REALIGNED_CROPS = 10  # Per person. Detection costs ten times as much as Gabor features.
_MIN_ALIGNED_FRACTION = 0.9  # Realignment leaves the crops in which it finds no face.


@dataclass(frozen=True, eq=False)
class Pipeline:
    """The stages that were fitted to `dataset`. `recipe` is `requested_recipe`, resolved."""

    dataset: Dataset
    requested_recipe: Recipe
    recipe: Recipe
    model: FittedModel | None
    verifier: OpenSetVerifier
    notices: tuple[str, ...] = ()

    def with_false_accept(self, false_accept: float) -> Pipeline:
        recipe = self.recipe.changed(false_accept=false_accept)
        return replace(
            self,
            requested_recipe=self.requested_recipe.changed(false_accept=false_accept),
            recipe=recipe,
            verifier=replace(self.verifier, false_accept=recipe.false_accept),
        )

    def score_faces(self, faces: Sequence[Face], cache: FeatureCache) -> Array:
        """Return the method's and the verifier's scores, with shape (n_faces, 2, n_people)."""
        is_detected = np.array([face.landmarks is not None for face in faces], bool)
        is_realigned = is_detected & self.dataset.alignment.is_precropped
        result = np.empty((len(faces), 2, len(self.dataset.people)))
        for rows in map(np.flatnonzero, (~is_realigned, is_realigned)):
            if len(rows):
                stages = self._realigned_pipeline if is_realigned[rows[0]] else self
                subset, verifier = [faces[row] for row in rows.tolist()], stages.verifier
                scores = verifier.score_vectors(verifier.similarity.embed_faces(subset, cache))
                ranking = stages.model.score_faces(subset, cache) if stages.model else scores
                result[rows] = np.stack([ranking, scores], axis=1)
        return result

    @cached_property
    def _realigned_pipeline(self) -> Pipeline:
        """The same recipe on ready-made crops that are aligned as a detected face is.

        A method that has learned each person's framing ranks aligned faces badly. Most models of
        crops never see a photo, so this is fitted on first use.
        """
        dataset, cache, verifier = self.dataset, FeatureCache(), self.verifier
        rows = [row for row, face in enumerate(dataset.faces) if face.landmarks is not None]
        if len(rows) > _MIN_ALIGNED_FRACTION * len(dataset):
            return self
        for person_rows in group_indices(dataset.labels):
            rows += person_rows[:: -(-len(person_rows) // _MAX_REALIGNED_CROPS)].tolist()
        rows = sorted(set(rows))
        realigned = realign_dataset(dataset.select_rows(rows), FaceAligner(dataset.alignment))
        if verifier.uses_embedding:  # The network's input is aligned already.
            cache.put_features(
                verifier.similarity.extractor, realigned.faces, verifier.vectors[rows]
            )
        else:
            verifier = fit_verifier(realigned, verifier.similarity, verifier.false_accept, cache)
        model = self.model and fit_model(realigned, self.recipe, cache=cache)
        return replace(self, model=model, verifier=verifier)

    def seed_cache(self, cache: FeatureCache) -> None:
        """Put the enrolled faces' features into `cache`."""
        if self.model:
            self.model.seed_cache(self.dataset, cache)
        if self.verifier.uses_embedding:
            extractor = self.verifier.similarity.extractor
            cache.put_features(extractor, self.dataset.faces, self.verifier.vectors)

    def to_state(self) -> FittedState:
        state = (self.model and self.model.to_state()) or FittedState({}, {})
        network = _describe_network(self.verifier.similarity)
        return FittedState(
            state.metadata | {"features": self.recipe.features, "network": network},
            dict(state.arrays) | ({"embeddings": self.verifier.vectors} if network else {}),
        )


def _describe_network(similarity: SimilarityModel) -> dict[str, str] | None:
    if not similarity.uses_embedding:
        return None
    return {"key": similarity.extractor.cache_key, "name": similarity.title}


def _resolve_with_fallback(recipe: Recipe, dataset: Dataset) -> Recipe:
    if recipe.missing_plugins:
        return recipe
    if requires_network(recipe) and not find_network():
        return recipe.changed(features=FALLBACK_FEATURES)
    return resolve_recipe(recipe, dataset)


def _describe_fallbacks(
    dataset: Dataset, requested_recipe: Recipe, similarity: SimilarityModel
) -> tuple[str, ...]:
    notices = []
    if requested_recipe.missing_plugins:
        missing = describe_missing_plugins(requested_recipe)
        notices.append(f"{missing} Until then the verifier ranks the people.")
    expects_network = not dataset.alignment.is_precropped or requires_network(requested_recipe)
    if expects_network and not similarity.uses_embedding:
        notices.append(describe_missing_network() or "")
    return tuple(filter(None, notices))


def _create_pipeline(
    dataset: Dataset,
    requested_recipe: Recipe,
    recipe: Recipe,
    model: FittedModel | None,
    similarity: SimilarityModel,
    cache: FeatureCache,
) -> Pipeline:
    """Fit the verifier, and the method unless `model` is given or there can be none."""
    if not model and len(dataset.people) > 1 and not recipe.missing_plugins:
        check_memory(len(dataset), len(dataset.people), recipe)
        model = fit_model(dataset, recipe, cache=cache)
    verifier = fit_verifier(dataset, similarity, recipe.false_accept, cache)
    notices = _describe_fallbacks(dataset, requested_recipe, similarity)
    return Pipeline(dataset, requested_recipe, recipe, model, verifier, notices)


def fit_pipeline(
    dataset: Dataset,
    requested_recipe: Recipe,
    cache: FeatureCache,
    previous: Pipeline | None = None,
    allow_fallback: bool = False,
) -> Pipeline:
    """Fit both stages on all of `dataset`, reusing what `previous` stores.

    With `allow_fallback`, a missing network or plug-in gives a notice instead of an error.
    """
    if not len(dataset):
        raise WorkbenchError("dataset has no faces; add at least one image.")
    recipe = (_resolve_with_fallback if allow_fallback else resolve_recipe)(
        requested_recipe, dataset
    )
    similarity, model = get_dataset_similarity_model(dataset, recipe), None
    if previous:
        previous.seed_cache(cache)
        if (
            previous.model
            and previous.model.has_current_extractors()
            and previous.model.recipe.changed(false_accept=recipe.false_accept) == recipe
            and len(dataset.people) > 1
        ):
            model = update_model(previous.model, previous.dataset, dataset, cache)
            model = replace(model, recipe=recipe)
    return _create_pipeline(dataset, requested_recipe, recipe, model, similarity, cache)


def _seed_embeddings(
    state: FittedState, dataset: Dataset, similarity: SimilarityModel, cache: FeatureCache
) -> None:
    """A face that was added while the network was missing has a row of NaN."""
    embeddings, shape = state.arrays["embeddings"], (len(dataset), similarity.extractor.size)
    if embeddings.shape != shape or embeddings.dtype.kind != "f":
        raise ValueError(f"embeddings must be floats of shape {shape}; got {embeddings.shape}")
    rows = np.flatnonzero(np.isfinite(embeddings).all(axis=1))
    cache.put_features(similarity.extractor, [dataset.faces[row] for row in rows], embeddings[rows])


def _restore_method(state: FittedState, dataset: Dataset, recipe: Recipe) -> FittedModel | None:
    """Return the stored method, or None if it was not fitted to the features of `recipe`."""
    is_stored = "method" in state.metadata and state.metadata.get("features") == recipe.features
    if not is_stored or recipe.missing_plugins:
        return None
    model = FittedModel.from_state(state, recipe)
    if len(model.classes) != len(dataset.people) or len(model.rows) != len(dataset):
        raise ValueError("the method was fitted on other faces")
    return model if model.has_current_extractors() else None


def restore_pipeline(
    contents: ModelContents, requested_recipe: Recipe, cache: FeatureCache
) -> Pipeline:
    """Return a model file's stages, fitting only those that it lacks or that cannot run here."""
    dataset, state = contents.dataset, contents.fitted
    if state is None:
        return fit_pipeline(dataset, requested_recipe, cache, allow_fallback=True)
    network, recipe = state.metadata.get("network"), requested_recipe
    similarity = get_dataset_similarity_model(dataset, download=bool(network))
    is_same_network = _describe_network(similarity) == network
    try:
        if is_same_network and recipe.features == AUTO_FEATURES:
            recipe = recipe.changed(features=state.metadata.get("features", AUTO_FEATURES))
        recipe = _resolve_with_fallback(recipe, dataset)
        if requires_network(recipe):  # Resolving may have downloaded it.
            similarity = get_dataset_similarity_model(dataset, recipe)
        if is_same_network and network:
            _seed_embeddings(state, dataset, similarity, cache)
        model = _restore_method(state, dataset, recipe)
        old_title = f"{network['name']!s:.60}" if network else "Gabor features"
    except (KeyError, TypeError, ValueError) as error:
        raise WorkbenchError(
            f"The fitted arrays of {dataset.origin or 'the model'} are damaged ({error!s:.160}); "
            "train it again from its faces with the train command."
        ) from error
    if model and not similarity.uses_embedding:
        model.seed_cache(dataset, cache)
    pipeline = _create_pipeline(dataset, requested_recipe, recipe, model, similarity, cache)
    if is_same_network:
        return pipeline
    notice = (
        f"This model was trained with {old_title}, so it was trained again from its faces with "
        f"{similarity.title}."
    )
    return replace(pipeline, notices=(notice, *pipeline.notices))
