"""Opening any source of faces: a directory, an archive, a list, an array file or a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from workbench.datasets.dataset import Dataset
from workbench.datasets.importers.array_files import list_arrays
from workbench.datasets.importers.sources import open_listing
from workbench.datasets.listing import ImportOptions
from workbench.datasets.loading import read_listing, realign_dataset
from workbench.datasets.sample import load_sample_dataset
from workbench.detection.aligner import AlignmentConfig, FaceAligner
from workbench.detection.detectors import get_detector
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.arguments import check_name, check_path
from workbench.recognition.open_set.similarity import SimilarityModel, get_similarity_model
from workbench.recognition.recipe import SETTINGS, Recipe
from workbench.recognition.training.memory import check_memory
from workbench.storage.contents import ModelContents
from workbench.storage.model_file import is_model_file, read_model
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError


@dataclass(frozen=True)
class SimilarityComparator:
    """A `FaceComparator` that loads its model on first use, as most imports compare nothing."""

    alignment: AlignmentConfig
    cache: FeatureCache

    @cached_property
    def _model(self) -> SimilarityModel:
        # Photos need the network for training anyway; ready-made crops need no download.
        return get_similarity_model(not self.alignment.is_precropped, self.alignment)

    @property
    def is_reliable(self) -> bool:
        return self._model.uses_embedding

    def compute_margins(self, first: Sequence[Face], second: Sequence[Face]) -> Array:
        model = self._model
        left, right = (model.embed_faces(faces, self.cache) for faces in (first, second))
        # The default rate, so that the same files give the same dataset under every recipe.
        return model.compute_scores(left, right) - model.compute_threshold()


def import_dataset(
    path: str | PathLike[str] | None = None,
    finder: str = "auto",
    options: ImportOptions | None = None,
    cache: FeatureCache | None = None,
    on_counts: Callable[[int, int], object] | None = None,
) -> Dataset:
    """Read a source as `read_listing` does; for a `path` of None, the sample database.

    `cache` receives the features of the faces that are compared.
    """
    if path is None:
        if options:
            raise WorkbenchError("--label-pattern and --label-column need a dataset path.")
        dataset = load_sample_dataset()
        if finder in ("yunet", "haar"):
            return realign_dataset(dataset, FaceAligner(AlignmentConfig(get_detector(finder).name)))
        return dataset
    create_comparator = partial(SimilarityComparator, cache=cache or FeatureCache())
    path, options = Path(path), options or ImportOptions()
    with open_listing(path) as listing:
        return read_listing(path, listing, finder, options, create_comparator, on_counts)


def create_dataset(
    data: ArrayLike,
    labels: ArrayLike,
    metadata: Mapping[str, ArrayLike] | None = None,
    title: str = "Arrays",
) -> Dataset:
    """Create a dataset from arrays, as if they were read from an array file.

    Parameters
    ----------
    data : array-like of shape (n_samples, n_features) or (n_samples, height, width[, 3])
        Feature vectors, such as your own embeddings, or images. Rows are never taken for images.
    labels : array-like of shape (n_samples,)
        The person of each sample.
    metadata : mapping of str to array-like of shape (n_samples,), optional
        Further fields, such as `partition`.
    title : str, default="Arrays"
        A name for captions.

    Returns
    -------
    Dataset

    Raises
    ------
    WorkbenchError
        If `data` is not numeric and finite, or the lengths differ.
    """
    try:
        values = np.asarray(data, np.uint8 if getattr(data, "dtype", 0) == "uint8" else float)
    except (TypeError, ValueError) as error:
        raise WorkbenchError(f"data must be a numeric array ({error}).") from None
    fields = {**(metadata or {}), "labels": labels}
    columns = {name: np.asarray(column, object).astype(str) for name, column in fields.items()}
    for name, column in columns.items():
        if values.ndim < 2 or column.size != len(values):
            raise WorkbenchError(
                f"{name} must have one value per row of data; got {column.size:,} values for the "
                f"shape {values.shape}."
            )
    path = Path(title)
    listing = list_arrays(path, columns | {"vectors" if values.ndim == 2 else "images": values})
    create_comparator = partial(SimilarityComparator, cache=FeatureCache())
    options = ImportOptions(label_column="labels")
    dataset = read_listing(path, listing, "auto", options, create_comparator)
    return replace(dataset, title=title, origin=None, import_options=ImportOptions())


def get_stored_recipe(contents: ModelContents) -> Recipe:
    try:
        return Recipe.from_dict(contents.recipe)
    except WorkbenchError as error:
        raise WorkbenchError(
            f"The recipe in {contents.dataset.origin or 'the model'} is damaged: {error}"
        ) from error


def load_source(
    path: str | PathLike[str] | None = None,
    finder: str = "auto",
    *,
    label_pattern: str | None = None,
    label_column: str | None = None,
    cache: FeatureCache | None = None,
    training_recipe: Recipe | None = None,
) -> tuple[Dataset, Recipe | None]:
    """Return the dataset as `load_dataset` does, and the stored recipe if `path` is a model.

    With `training_recipe`, a dataset on all of which that recipe cannot be trained within the
    memory limit is refused before its images are read.
    """
    SETTINGS["finder"].validate_value(finder)
    for parameter, value in (("label_pattern", label_pattern), ("label_column", label_column)):
        if value is not None:
            check_name(value, parameter)
    source = None if path is None else check_path(path, "path")
    if source and is_model_file(source):
        contents = read_model(source)
        return contents.dataset, get_stored_recipe(contents)

    def check_counts(image_count: int, person_count: int) -> None:
        if training_recipe:
            check_memory(image_count, person_count, training_recipe)

    options = ImportOptions(label_pattern, label_column)
    return import_dataset(source, finder, options, cache, check_counts), None


def load_dataset(
    path: str | PathLike[str] | None = None,
    finder: str = "auto",
    *,
    label_pattern: str | None = None,
    label_column: str | None = None,
    cache: FeatureCache | None = None,
) -> Dataset:
    """Load labelled faces.

    Parameters
    ----------
    path : path, optional
        A directory, archive, list, array file or model. The default is the sample database.
    finder : {"auto", "yunet", "haar", "none"}, default="auto"
        The face detector. "auto" leaves ready-made crops as they are.
    label_pattern : str, optional
        A regular expression that selects the person in each relative path.
    label_column : str, optional
        The column of a list that names the person.
    cache : FeatureCache, optional
        Keeps the features that the import computes.

    Returns
    -------
    Dataset
        Its `skipped` lists the files that could not be used.

    Raises
    ------
    WorkbenchError
        If no image is usable, or if the labels can be read in more than one way.
    """
    return load_source(
        path, finder, label_pattern=label_pattern, label_column=label_column, cache=cache
    )[0]
