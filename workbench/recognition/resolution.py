"""Resolving `features="auto"`, and choosing the similarity model for a dataset."""

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.supplied import get_supplied_settings
from workbench.features.base import FeatureExtractor
from workbench.features.cache import FeatureCache
from workbench.features.embedding import get_embedding_extractor
from workbench.features.registry import FEATURE_SETS, get_extractors
from workbench.recognition.open_set.background import get_network_background
from workbench.recognition.open_set.decision import OpenSetVerifier
from workbench.recognition.open_set.similarity import (
    SimilarityModel,
    find_network,
    get_similarity_model,
)
from workbench.recognition.recipe import AUTO_FEATURES, Recipe, check_recipe
from workbench.utils.downloads import DownloadError
from workbench.utils.errors import WorkbenchError

PHOTO_FEATURES = "fused"
FALLBACK_FEATURES = "gabor"
_COLOR_SAMPLE_COUNT = 8
_MIN_CHROMA = 4  # Gray levels between the channels; JPEG noise stays below it.


def requires_network(recipe: Recipe) -> bool:
    """Return whether `recipe` names features that need the embedding network."""
    return recipe.features in FEATURE_SETS and FEATURE_SETS[recipe.features].uses_embedding


def _is_photographic(dataset: Dataset) -> bool:
    """Return whether the faces are from photos, which includes crops in color.

    Gray crops are benchmark databases, on which users compare the methods, not the network.
    """
    faces = dataset.faces[:: max(1, len(dataset) // _COLOR_SAMPLE_COUNT)]
    return not dataset.alignment.is_precropped or any(
        np.ptp(face.portrait[::4, ::4], axis=2).mean() > _MIN_CHROMA
        for face in faces
        if face.landmarks is None
    )


def describe_missing_plugins(recipe: Recipe) -> str:
    names = " and ".join(map(repr, recipe.missing_plugins))
    return f"The recipe uses the plug-in {names}, which is not loaded; give --plugin FILE."


def resolve_recipe(recipe: Recipe, dataset: Dataset) -> Recipe:
    """Return `recipe` with concrete features. This can download and validate the network.

    "auto" is fused, but Gabor for gray ready-made crops, or if the download fails.

    Raises
    ------
    WorkbenchError
        If a plug-in is not loaded, the network is unusable, or `recipe` names features that need
        a network and there is none.
    """
    if check_recipe(recipe).missing_plugins:
        raise WorkbenchError(describe_missing_plugins(recipe))
    if settings := get_supplied_settings(dataset, recipe.features, recipe.image_size):
        recipe = recipe.changed(**settings)
    if recipe.features == AUTO_FEATURES:
        uses_network = _is_photographic(dataset) and find_network()
        recipe = recipe.changed(features=PHOTO_FEATURES if uses_network else FALLBACK_FEATURES)
    if requires_network(recipe):
        get_network_background(get_embedding_extractor())  # Refuses an unusable network.
    return recipe


def get_recipe_extractors(recipe: Recipe) -> tuple[FeatureExtractor, ...]:
    """Return the extractors of a resolved recipe."""
    return get_extractors(
        recipe.features, recipe.preprocess, recipe.image_dimensions, recipe.normalize
    )


def get_dataset_similarity_model(
    dataset: Dataset, recipe: Recipe | None = None, download: bool | None = None
) -> SimilarityModel:
    """Return the best available similarity model.

    By default the network is downloaded for photos, and for a `recipe` that needs it.
    """
    dataset.require_images("Naming or comparing faces")
    if download is None:
        download = not dataset.alignment.is_precropped or bool(recipe and requires_network(recipe))
    return get_similarity_model(download, dataset.alignment)


def fit_verifier(
    dataset: Dataset, similarity: SimilarityModel, false_accept: float, cache: FeatureCache
) -> OpenSetVerifier:
    """Enrol every image of `dataset`."""
    vectors = similarity.embed_faces(dataset.faces, cache)
    return OpenSetVerifier(similarity, vectors, dataset.labels, dataset.groups, false_accept)


def describe_missing_network() -> str | None:
    """Return a notice with the cause if there is no network. Nothing is downloaded."""
    try:
        get_embedding_extractor(download=False)
    except DownloadError as error:
        return (
            "Without the embedding network, Gabor features are used, and fewer faces are "
            f"recognised. {error}"
        )
    except WorkbenchError:
        return None  # Training reports an unusable file; there is no fallback for it.
    return None


def get_fallback_notice(recipe: Recipe, dataset: Dataset) -> str | None:
    """Return the reason why `resolve_recipe` gave Gabor features for photos, if it did."""
    if recipe.features != AUTO_FEATURES or not _is_photographic(dataset):
        return None
    return describe_missing_network()
