"""Opening any source of faces: a directory, an archive, a list, an array file or a model."""

from os import PathLike

from workbench.datasets.dataset import Dataset
from workbench.datasets.listing import ImportOptions
from workbench.features.cache import FeatureCache
from workbench.recognition.arguments import check_name, check_path
from workbench.recognition.importing import import_dataset
from workbench.recognition.recipe import SETTINGS, Recipe
from workbench.recognition.training.memory import check_memory
from workbench.storage.contents import ModelContents
from workbench.storage.model_file import is_model_file, read_model
from workbench.utils.errors import WorkbenchError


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
