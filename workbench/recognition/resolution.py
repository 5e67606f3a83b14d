"""Resolving `features="auto"`, and choosing the similarity model for a dataset."""

from workbench.datasets.dataset import Dataset
from workbench.datasets.supplied import get_supplied_settings
from workbench.features.base import FeatureExtractor
from workbench.features.cache import FeatureCache
from workbench.features.embedding import get_embedding_extractor
from workbench.features.registry import FEATURE_SETS, get_extractors
from workbench.recognition.open_set.similarity import (
    SimilarityModel,
    find_network,
    get_similarity_model,
    validate_network,
)
from workbench.recognition.recipe import AUTO_FEATURES, Recipe, check_recipe
from workbench.utils.downloads import DownloadError
from workbench.utils.errors import WorkbenchError

PHOTO_FEATURES = "fused"
FALLBACK_FEATURES = "gabor"


def requires_network(recipe: Recipe) -> bool:
    """Return whether `recipe` names features that need the embedding network."""
    return recipe.features in FEATURE_SETS and FEATURE_SETS[recipe.features].uses_embedding


def describe_missing_plugins(recipe: Recipe) -> str:
    names = " and ".join(map(repr, recipe.missing_plugins))
    return f"The recipe uses the plug-in {names}, which is not loaded; give --plugin FILE."


def resolve_recipe(recipe: Recipe, dataset: Dataset) -> Recipe:
    """Return `recipe` with concrete features. This can download and validate the network.

    "auto" is fused for photos, and Gabor for ready-made crops or if the download fails.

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
        uses_network = not dataset.alignment.is_precropped and find_network()
        recipe = recipe.changed(features=PHOTO_FEATURES if uses_network else FALLBACK_FEATURES)
    if requires_network(recipe):
        validate_network(get_embedding_extractor())
    return recipe


def get_recipe_extractors(recipe: Recipe) -> tuple[FeatureExtractor, ...]:
    """Return the extractors of a resolved recipe."""
    return get_extractors(
        recipe.features, recipe.preprocess, recipe.image_dimensions, recipe.normalize
    )


def get_dataset_similarity_model(
    dataset: Dataset, cache: FeatureCache | None = None, download: bool = False
) -> SimilarityModel:
    """Return the best available similarity model. Ready-made crops download only if `download`."""
    dataset.require_images("Naming or comparing faces")
    download = download or not dataset.alignment.is_precropped
    return get_similarity_model(cache, download, dataset.alignment)


def describe_missing_network() -> str | None:
    """Return a notice with the cause if there is no network. Nothing is downloaded."""
    try:
        get_embedding_extractor(download=False)
    except DownloadError as error:
        return (
            "Without the embedding network, Gabor features stand in, and fewer faces are "
            f"recognised. {error}"
        )
    except WorkbenchError:
        return None  # Training reports an unusable file; nothing stands in for it.
    return None


def get_fallback_notice(recipe: Recipe, dataset: Dataset) -> str | None:
    """Return the reason why `resolve_recipe` gave Gabor features for photos, if it did."""
    if recipe.features != AUTO_FEATURES or dataset.alignment.is_precropped:
        return None
    return describe_missing_network()
