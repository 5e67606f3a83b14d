"""The open document, as three versions of one model. Nothing here reads or writes a file."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

lazy from pathvalidate import sanitize_filename

from workbench.app.workspace import assign_styles
from workbench.datasets.dataset import Dataset, create_empty_dataset
from workbench.datasets.listing import ImportOptions
from workbench.datasets.renames import NameMap, get_face_keys, map_people
from workbench.detection.aligner import AlignmentConfig
from workbench.storage.contents import FileRevision, ModelContents
from workbench.storage.edits import apply_edit, compute_edit, merge_contents
from workbench.storage.workspace import rename_people, restrict_to_people, select_work
from workbench.utils.directories import get_data_directory
from workbench.utils.file_kinds import MODEL_SUFFIX

DEFAULT_GROUP_TITLE = "My group"
EMPTY_DATASET = create_empty_dataset(AlignmentConfig("none"), DEFAULT_GROUP_TITLE)
MAX_UNDO_STEPS = 100

type Transition = tuple[ModelContents, ModelContents]  # The versions before and after a change.


@dataclass(eq=False)
class UndoStep:
    """One action. Reverting it reverses `change`, so the same operation undoes and redoes it.

    Attributes
    ----------
    is_autosaved : bool
        Whether the change, and its reversal, are written at once.
    committed_change : Transition or None
        What the change did to the file, which can differ while other edits are pending.
    replaced : Dataset or None
        The faces that gave way to a new group.
    """

    description: str
    change: Transition | None = None
    is_autosaved: bool = False
    committed_change: Transition | None = None
    replaced: Dataset | None = None
    on_undo: Callable[[], object] | None = None
    on_redo: Callable[[], object] | None = None


@dataclass(frozen=True, eq=False)
class Source:
    """Where a document is stored; `path` is None for the sample.

    Attributes
    ----------
    is_automatic : bool
        Whether an automatic save created the file, which the user has therefore not asked for.
    origin : Location or None
        What was open before an automatic save chose this file.
    """

    path: Path | None
    is_model: bool = False
    options: ImportOptions = field(default_factory=ImportOptions)
    is_automatic: bool = False
    origin: Location | None = None


@dataclass(frozen=True, eq=False)
class Location:
    """A source, and the version that it holds."""

    source: Source | None
    contents: ModelContents


def get_group_path(title: str = DEFAULT_GROUP_TITLE) -> Path:
    return get_data_directory() / "groups" / f"{title}{MODEL_SUFFIX}"


def _find_unused_group_path(title: str) -> Path:
    stem = sanitize_filename(title, platform="universal", max_len=100) or "Group"
    paths = (get_group_path(f"{stem}{f' {number}' * (number > 1)}") for number in count(1))
    return next(path for path in paths if not path.exists())


def have_same_faces(first: Dataset, second: Dataset) -> bool:
    return first is second or (
        len(first) == len(second) and first.fingerprint == second.fingerprint
    )


def _revert(change: Transition, target: ModelContents) -> ModelContents:
    """Return `target` without `change`. A person keeps the faces that were added since."""
    edit = compute_edit(change[1], change[0])
    renames: NameMap = {old: new for old, new in edit.people.items() if new}
    return apply_edit(replace(edit, people=renames), target)[0]


def _apply_without_pending_edits(change: Transition, committed: ModelContents) -> ModelContents:
    """Return `committed` with `change` alone, which was made on top of the pending edits.

    Only single faces change, because a person can have others whose removal is pending.
    """
    before, after = change
    renames = map_people(get_face_keys(committed.dataset), keys := get_face_keys(before.dataset))
    names: NameMap = {
        new: old
        for old, new in renames.items()
        if new and (new in renames or new not in committed.dataset.people)
    }
    followed = rename_people(before.workspace, map_people(keys, get_face_keys(after.dataset)))
    edit = compute_edit(replace(before, workspace=followed), after)
    return apply_edit(replace(edit, people={}), committed, names)[0]


class Document:
    """The source and three versions. The edits from `committed` to `current` are pending.

    Attributes
    ----------
    source : Source or None
        None for faces that have no source, such as the result of clustering.
    base : ModelContents
        The last version that both the document and its source are known to derive from.
    committed : ModelContents
        What the source should hold. It differs from `base` until it has been written.
    current : ModelContents
        What the window shows.
    revision : FileRevision or None
        The model file as it was last seen; None while it is absent.
    """

    def __init__(self, source: Source | None, contents: ModelContents) -> None:
        self.source = source
        self.revision: FileRevision | None = contents.revision
        self.current = replace(contents, fitted=None)
        self.base = self.committed = self.current if source else self._create_empty_version()
        self.undo_steps: list[UndoStep] = []
        self.redo_steps: list[UndoStep] = []

    def _create_empty_version(self) -> ModelContents:
        return ModelContents(EMPTY_DATASET, self.current.recipe)

    @property
    def dataset(self) -> Dataset | None:
        return self.current.dataset or None

    @property
    def model_path(self) -> Path | None:
        return self.source.path if self.source and self.source.is_model else None

    @property
    def is_sample(self) -> bool:
        """Whether the source is the sample, whatever the pending edits."""
        return self.source is not None and self.source.path is None

    @property
    def has_unsaved_faces(self) -> bool:
        if self.dataset is None or (self.dataset.is_sample and not self.model_path):
            return False
        is_missing = self.model_path is not None and self.revision is None
        return is_missing or not have_same_faces(self.dataset, self.base.dataset)

    @property
    def has_unsaved_recipe(self) -> bool:
        return self.model_path is not None and self.current.recipe != self.base.recipe

    @property
    def unsaved_sections(self) -> list[str]:
        """The titles of the sections with changes that are not stored, other than renames."""
        saved = select_work(self.base.with_dataset(self.current.dataset).workspace)
        records = select_work(self.current.workspace)
        return sorted(
            {key.section_title for key in {*saved, *records} if saved.get(key) != records.get(key)}
        )

    @property
    def is_modified(self) -> bool:
        return self.has_unsaved_faces or self.has_unsaved_recipe or bool(self.unsaved_sections)

    # Edits

    def apply_step(self, step: UndoStep, contents: ModelContents) -> None:
        """Make `contents` current. A step without a description stays out of the history."""
        before, people = self.current, contents.dataset.people
        workspace = assign_styles(restrict_to_people(contents.workspace, people), people)
        self.current = replace(contents, workspace=workspace)
        step.change = before, self.current
        self._commit_step(step)
        if step.description:
            self.push_step(step)

    def push_step(self, step: UndoStep) -> None:
        self.undo_steps, self.redo_steps = [*self.undo_steps, step][-MAX_UNDO_STEPS:], []

    def _commit_step(self, step: UndoStep) -> None:
        """Add the change of an automatically saved step to `committed`."""
        assert step.change is not None
        before, after = step.change
        has_same_faces = have_same_faces(before.dataset, after.dataset)
        if not self.model_path and not has_same_faces:
            if not step.is_autosaved or self.is_sample:
                return
            origin_faces = self.committed.dataset if self.source else before.dataset
            self._move_to_group(_find_unused_group_path(after.dataset.title))
            self.committed = replace(before.with_dataset(origin_faces), is_edited=True)
        elif self.source is None or (self.model_path and not step.is_autosaved):
            return
        committed = self.committed
        if step.committed_change:
            self.committed = _revert(step.committed_change, committed)
        else:
            self.committed = _apply_without_pending_edits(step.change, committed)
        step.committed_change = committed, self.committed

    def _move_to_group(self, path: Path) -> None:
        origin = Location(self.source, self.committed)
        self.source = Source(path, True, is_automatic=not path.exists(), origin=origin)
        # From an empty base everything is new, so the people of an existing file are merged in.
        self.base = self.committed = self._create_empty_version()
        self.revision = None

    def start_group(self) -> Dataset:
        """Set aside the current faces and return them; the next ones go to the default group."""
        replaced = self.current.dataset
        self.current = self.current.with_dataset(EMPTY_DATASET)
        self._move_to_group(get_group_path())
        self.committed = self.current
        return replaced

    def revert_step(self, step: UndoStep) -> None:
        """Undo `step`, or redo it if it was undone."""
        if step.change is None:
            return
        if step.replaced is not None and not self.model_path:
            step.replaced, step.committed_change = self.start_group(), None
        before = self.current
        self.current = _revert(step.change, before)
        step.change = before, self.current
        self._commit_step(step)
        if step.replaced is not None and not self.dataset:
            self.current = self.current.with_dataset(step.replaced)
        elif step.replaced is not None and step in self.redo_steps:
            # The group has other people, so it stays. Earlier steps edited the sample.
            self.undo_steps.clear()

    # Saving

    def commit_all(self) -> None:
        """Make the pending edits part of the next write."""
        self.committed = self.current
        for step in (*self.undo_steps, *self.redo_steps):
            step.committed_change = None

    def rebase(self, sent: ModelContents, stored: ModelContents, accepted: list[str]) -> list[str]:
        """Adopt `stored`, which derives from `sent`, unless that has conflicts to return."""
        self.base, self.revision, stored = sent, stored.revision, replace(stored, fitted=None)
        current, conflicts = merge_contents(sent, self.current, stored)
        if set(conflicts) - set(accepted):
            return conflicts
        if have_same_faces(stored.dataset, sent.dataset):
            stored = replace(stored, dataset=sent.dataset)
        is_written = self.committed is sent
        self.committed = stored if is_written else merge_contents(sent, self.committed, stored)[0]
        self.base, self.current = stored, current
        return []

    def return_to_origin(self, origin: Location) -> None:
        """The model file was deleted, because the edits that created it were undone."""
        self.source, self.revision = origin.source, None
        dataset = origin.contents.dataset
        self.base = self.committed = ModelContents(dataset, self.current.recipe)
        if origin.source:
            records = restrict_to_people(self.current.workspace, dataset.people)
            self.committed = replace(self.base, workspace=records)
        for step in self.redo_steps:
            step.committed_change = None
