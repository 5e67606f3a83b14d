"""The values that a model file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.datasets.dataset import Dataset
from workbench.datasets.renames import get_face_keys, map_people
from workbench.storage.workspace import Workspace, rename_people
from workbench.utils.arrays import Array

FORMAT_NAME = "face-workbench-model"
FORMAT_VERSION = 3

type FileRevision = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class FittedState:
    """The result of training, as JSON `metadata` and numeric `arrays`."""

    metadata: dict[str, Any]
    arrays: Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class ModelContents:
    """One version of a model.

    Attributes
    ----------
    recipe : dict
        The settings as they were requested; the features can be "auto".
    fitted : FittedState or None
        None where training must be repeated.
    is_edited : bool
        Whether the faces differ from those of an import, so that another import would lose work.
    revision : FileRevision or None
        Identifies the version of the file that was read or written.
    """

    dataset: Dataset
    recipe: dict[str, Any]
    fitted: FittedState | None = None
    workspace: Workspace = field(default_factory=dict)
    is_edited: bool = False
    revision: FileRevision | None = None

    def with_dataset(self, dataset: Dataset) -> ModelContents:
        """Return the version after an edit of the faces. Records follow their people."""
        if dataset is self.dataset or dataset.fingerprint == self.dataset.fingerprint:
            return replace(self, dataset=dataset)
        names = map_people(get_face_keys(self.dataset), get_face_keys(dataset))
        workspace = rename_people(self.workspace, names)
        return replace(self, dataset=dataset, fitted=None, workspace=workspace, is_edited=True)
