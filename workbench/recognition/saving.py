"""Saving a version of a model over whatever its file holds by then."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.datasets.dataset import Dataset
from workbench.datasets.renames import get_face_keys
from workbench.recognition.loading import get_stored_recipe
from workbench.storage.contents import ModelContents
from workbench.storage.edits import BaseVersion, merge_contents
from workbench.storage.transaction import ConflictError, Trainer, replace_contents, update_model
from workbench.storage.workspace import Workspace
lazy from workbench.storage.manifest import decode_workspace
lazy from workbench.storage.migrations import migrate_workspace


def merge_with_stored(
    path: Path,
    base: BaseVersion | ModelContents,
    contents: ModelContents,
    stored: ModelContents | None,
    accepted_conflicts: Collection[str] = (),
) -> ModelContents:
    """Return `stored` with the changes from `base` to `contents`, or raise `ConflictError`."""
    if stored is None:
        return contents
    stored = replace(stored, recipe=get_stored_recipe(stored).as_dict())  # With today's defaults.
    merged, conflicts = merge_contents(base, contents, stored)
    if set(conflicts) - set(accepted_conflicts):
        raise ConflictError(path, conflicts)
    return merged


def add_workspace(contents: ModelContents, values: Mapping[str, Any] | None) -> ModelContents:
    """Return `contents` with the records of a `workspace` argument, which has format 2's form."""
    if not values:
        return contents
    records = decode_workspace(migrate_workspace(dict(values)))
    return replace(contents, workspace={**contents.workspace, **records})


@dataclass(frozen=True)
class Provenance:
    """What a recognizer needs to be saved without undoing the work of another writer.

    `bases` has the version that was last read from or written to each path.
    """

    workspace: Workspace = field(default_factory=dict)
    is_edited: bool = False
    bases: Mapping[Path | None, BaseVersion] = field(default_factory=dict)

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Provenance:
        origin = dataset.origin and dataset.origin.resolve()
        return cls(bases={origin: BaseVersion(get_face_keys(dataset))})

    def __reduce__(self) -> tuple[Any, ...]:
        return Provenance, (self.workspace, self.is_edited)  # `bases` can name removed people.

    def follow_edit(self, before: Dataset, after: Dataset) -> Provenance:
        edited = ModelContents(before, {}, None, self.workspace, self.is_edited).with_dataset(after)
        return Provenance(edited.workspace, edited.is_edited, self.bases)

    def record_version(self, path: Path | None, contents: ModelContents) -> Provenance:
        bases = {**self.bases, path and path.resolve(): BaseVersion.from_contents(contents)}
        return Provenance(contents.workspace, contents.is_edited, bases)

    def save(self, path: Path, contents: ModelContents, train: Trainer, force: bool) -> Provenance:
        """Merge `contents` into a file that it derives from, or else replace the file."""

        def change(stored: ModelContents | None) -> ModelContents:
            if stored is None:
                return contents
            if (base := self.bases.get(path.resolve())) and not force:
                return merge_with_stored(path, base, contents, stored)
            known_keys = [key for base in self.bases.values() for key in base.keys]
            return replace_contents(stored, contents, known_keys, force)

        update_model(path, change, train, force)
        return self.record_version(path, contents)
