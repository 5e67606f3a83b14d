"""Importing a dataset with the open-set scale for its comparisons of faces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

from workbench.datasets.dataset import Dataset
from workbench.datasets.listing import ImportOptions
from workbench.datasets.loading import read_dataset
from workbench.detection.aligner import AlignmentConfig
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.similarity import SimilarityModel, get_similarity_model
from workbench.utils.arrays import Array

# Fixed, so that the same files give the same dataset under every recipe.
_FALSE_ACCEPT = 0.01


@dataclass(frozen=True)
class SimilarityComparator:
    """A `FaceComparator` that loads its model on first use, as most imports compare nothing."""

    alignment: AlignmentConfig
    cache: FeatureCache

    @cached_property
    def _model(self) -> SimilarityModel:
        # Photos need the network for training anyway; ready-made crops need no download.
        return get_similarity_model(self.cache, not self.alignment.is_precropped, self.alignment)

    @property
    def is_reliable(self) -> bool:
        return self._model.uses_embedding

    def compute_margins(self, first: Sequence[Face], second: Sequence[Face]) -> Array:
        model = self._model
        left, right = (model.embed_faces(faces, self.cache) for faces in (first, second))
        return left @ right.T - model.statistics.compute_threshold(_FALSE_ACCEPT)


def import_dataset(
    path: str | PathLike[str] | None = None,
    finder: str = "auto",
    options: ImportOptions | None = None,
    cache: FeatureCache | None = None,
    on_counts: Callable[[int, int], object] | None = None,
) -> Dataset:
    """Call `read_dataset`; `cache` receives the features of the faces that are compared."""
    create_comparator = partial(SimilarityComparator, cache=cache or FeatureCache())
    source = None if path is None else Path(path)
    return read_dataset(source, finder, options or ImportOptions(), create_comparator, on_counts)
