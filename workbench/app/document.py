"""The open document, and reading one from a dataset or model file."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.app.history import UndoHistory
from workbench.app.workspace import Workspace
from workbench.datasets.dataset import Dataset
from workbench.datasets.listing import ImportOptions
from workbench.features.cache import FeatureCache
from workbench.recognition.importing import import_dataset
from workbench.recognition.recipe import Recipe
from workbench.recognition.recognizer import Recognizer
from workbench.storage.contents import FileRevision
from workbench.storage.model_file import is_model_file, read_model
from workbench.utils.errors import WorkbenchError

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class StoredVersion:
    """What a source held when it was last read or written.

    `path` is None for the sample. A model's `revision` is None while its file is absent.
    """

    path: Path | None
    dataset: Dataset
    recipe: Recipe
    workspace: Workspace = field(default_factory=Workspace)
    is_model: bool = False
    revision: FileRevision | None = None


@dataclass(eq=False)
class Document:
    """`stored` is None for faces that have no source, such as the result of clustering."""

    history: UndoHistory
    recipe: Recipe
    workspace: Workspace = field(default_factory=Workspace)
    stored: StoredVersion | None = None

    @classmethod
    def from_stored(cls, stored: StoredVersion) -> Document:
        return cls(UndoHistory(stored.dataset), stored.recipe, stored.workspace, stored)

    @property
    def dataset(self) -> Dataset | None:
        return self.history.dataset

    @property
    def model_path(self) -> Path | None:
        return self.stored.path if self.stored and self.stored.is_model else None

    @property
    def has_unsaved_faces(self) -> bool:
        if self.dataset is None or self.dataset.is_sample:
            return False
        if self.stored is None or (self.stored.is_model and self.stored.revision is None):
            return True
        return self.dataset is not self.stored.dataset

    @property
    def has_unsaved_recipe(self) -> bool:
        return bool(self.stored and self.stored.is_model and self.recipe != self.stored.recipe)

    @property
    def has_unsaved_results(self) -> bool:
        """Whether there are pins or runs that no model file holds."""
        saved = self.stored.workspace if self.stored and self.stored.is_model else Workspace()
        return (self.workspace.pins, self.workspace.runs) != (saved.pins, saved.runs)

    @property
    def is_modified(self) -> bool:
        has_unsaved_model_results = bool(self.model_path) and self.has_unsaved_results
        return self.has_unsaved_faces or self.has_unsaved_recipe or has_unsaved_model_results


def prepare_dataset(dataset: Dataset) -> Dataset:
    """Compute the lazy attributes that the window needs first, so that a job pays for them."""
    for name in ("people", "labels", "metadata_counts"):
        getattr(dataset, name)
    return dataset


def read_source(
    path: Path | None, recipe: Recipe, options: ImportOptions, cache: FeatureCache
) -> tuple[StoredVersion, Recognizer | None]:
    """Read a model, a dataset or, for None, the sample. `recipe` applies unless one is stored."""
    path = path and path.absolute()
    if path is None or not is_model_file(path):
        dataset = import_dataset(path, recipe.finder, options, cache)
        return StoredVersion(path, prepare_dataset(dataset), recipe), None
    contents = read_model(path)
    stored = StoredVersion(
        path,
        prepare_dataset(contents.dataset),
        Recipe.from_dict(contents.recipe),
        Workspace.from_dict(contents.workspace),
        is_model=True,
        revision=contents.revision,
    )
    if contents.fitted is None:
        return stored, None
    try:
        recognizer = Recognizer.from_contents(contents, cache=cache)
    except WorkbenchError as error:  # The faces still open; training reports the cause again.
        _logger.info("Cannot restore the fitted state of %s: %s", path, error)
        return stored, None
    recognizer.seed_cache(cache)
    return replace(stored, recipe=recognizer.requested_recipe), recognizer
