"""The job that writes a document's committed version, and merges what others wrote."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from workbench.app.document.document import (
    EMPTY_DATASET,
    Document,
    Location,
    Source,
    have_same_faces,
)
from workbench.app.events import Event
from workbench.app.jobs import JobRunner, JobScope, allow_interruption
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import Recipe
from workbench.recognition.recognizer import Recognizer, train_contents
from workbench.recognition.saving import merge_with_stored
from workbench.storage.contents import FittedState, ModelContents
from workbench.storage.edits import merge_contents
from workbench.storage.model_file import get_file_revision, read_model
from workbench.storage.sessions import update_dataset_records
from workbench.storage.transaction import ConflictError, update_model
from workbench.storage.workspace import Workspace, restrict_to_people, select_work
from workbench.utils.errors import USER_ERRORS, WorkbenchError, format_error
from workbench.utils.locks import lock_file

SAVE_JOB = "save"

type Callback = Callable[[], object]


class DocumentOwner(Protocol):
    """The part of `AppState` that opening and saving use."""

    jobs: JobRunner
    cache: FeatureCache
    document: Document
    recipe: Recipe
    recognizer: Recognizer | None
    saver: Saver
    document_changed: Event[*tuple[()]]
    path_used: Event[Path]

    @property
    def current_recognizer(self) -> Recognizer | None: ...
    def set_document(self, document: Document, recognizer: Recognizer | None = None) -> None: ...
    def track_changes(self) -> AbstractContextManager[None]: ...
    def set_recognizer(self, recognizer: Recognizer) -> None: ...
    def post_status(self, text: str) -> None: ...
    def post_error(self, error: Exception) -> None: ...
    def post_notice(
        self, text: str, action_title: str = "", action: Callback | None = None
    ) -> None: ...


@dataclass(frozen=True, eq=False)
class MergeConflict:
    """Changes here and in the file at `path` that exclude each other. `resolve` merges anyway.

    `discard` is set for the changes of a recovery file, and deletes them.
    """

    path: Path
    descriptions: list[str]
    resolve: Callback
    discard: Callback | None = None


@dataclass(eq=False)
class _Write:
    """Writes the changes from `base` to `sent`. `previous` is the location before a Save As."""

    source: Source
    base: ModelContents
    sent: ModelContents
    train: Callable[[ModelContents], Recognizer]
    is_explicit: bool = False
    previous: Location | None = None
    accepted_conflicts: list[str] = field(default_factory=list)
    is_training: bool = False
    trained: Recognizer | None = None
    training_error: Exception | None = None

    def run(self) -> ModelContents:
        """Return what the source holds afterwards."""
        path = self.source.path
        if not (self.source.is_model and path):
            return replace(self.sent, workspace=update_dataset_records(path, self._merge_records))
        if self.sent is self.base and not self.is_explicit:
            return merge_with_stored(path, self.base, self.sent, read_model(path))
        if self.source.is_automatic:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write = partial(update_model, path, self._merge_model, force=self.previous is not None)
        stored = None
        with allow_interruption():
            stored = write(self._train)
        if stored is None and self.is_explicit and not self.is_training:
            raise WorkbenchError(f"Saving was cancelled; {path.name} is as it was.")
        stored = stored or write()  # Cancelled training must not cost the user their faces.
        self._clean_up_previous_source()
        return stored

    def _merge_records(self, records: Workspace) -> Workspace:
        stored = replace(self.base, workspace=records)
        return select_work(merge_contents(self.base, self.sent, stored)[0].workspace)

    def _merge_model(self, stored: ModelContents | None) -> ModelContents:
        path, origin = self.source.path, self.source.origin
        assert path is not None
        stored = None if self.previous else stored  # The file dialog has asked about replacing it.
        merged = merge_with_stored(path, self.base, self.sent, stored, self.accepted_conflicts)
        is_undone = origin and have_same_faces(merged.dataset, origin.contents.dataset)
        if is_undone and self.source.is_automatic:
            return replace(merged, dataset=EMPTY_DATASET)
        return merged

    def _train(self, contents: ModelContents) -> FittedState | None:
        has_same_input = self.sent.recipe == self.base.recipe and have_same_faces(
            self.sent.dataset, self.base.dataset
        )
        if has_same_input and not self.is_explicit:
            return None
        self.is_training = True
        try:
            self.trained = self.train(contents)
        except USER_ERRORS as error:
            self.training_error = error
        self.is_training = False
        return self.trained.to_contents().fitted if self.trained else None

    def _clean_up_previous_source(self) -> None:
        """Leave no second copy of the people's data, from which a removal would not delete it."""
        previous = self.previous or (None if self.base.dataset else self.source.origin)
        if previous is None or (source := previous.source) is None:
            return
        if not source.is_model and (source.path or self.previous):  # A group has other people.
            update_dataset_records(source.path, partial(restrict_to_people, people=()))
        elif source.is_automatic and source.path and self.previous:
            with lock_file(source.path):
                if get_file_revision(source.path) == self.previous.contents.revision:
                    source.path.unlink(missing_ok=True)


class Saver:
    """Keeps the source of the document up to date with its committed version, one job at a time."""

    def __init__(self, state: DocumentOwner) -> None:
        self.conflict_found: Event[MergeConflict] = Event()
        self._state = state
        self._after_saving: list[Callback] = []
        self._reported_conflicts: list[str] = []

    @property
    def is_saving(self) -> bool:
        return self._state.jobs.is_active(SAVE_JOB)

    def call_after_saving(self, callback: Callback) -> None:
        """Call `callback` once everything is written. After a failure it is not called."""
        if self.is_saving:
            self._after_saving.append(callback)
        else:
            callback()

    def save(self, path: Path, on_saved: Callback | None = None) -> None:
        """Write the document with its pending edits; to another `path`, in place of any model."""
        document, previous = self._state.document, None
        if self.is_saving:
            self._after_saving.append(partial(self.save, path, on_saved))
            return
        source = document.source
        if not (document.model_path and document.model_path.resolve() == path.resolve()):
            previous = Location(source, document.base)
        document.source = Source(path.absolute(), True, origin=source.origin if source else None)
        document.commit_all()
        self._start_write(is_explicit=True, previous=previous, on_saved=on_saved)

    def write_committed(self) -> None:
        """Start writing the automatically saved edits, if there are any."""
        document = self._state.document
        if document.committed is not document.base and not self.is_saving:
            self._start_write()

    def check_file(self) -> None:
        """Merge the model file's content if it has changed on disk."""
        state, document = self._state, self._state.document
        if not (path := document.model_path) or self.is_saving:
            return
        if (revision := get_file_revision(path)) == document.revision:
            return
        document.revision = revision
        if revision:
            self._start_write()
        else:
            state.document_changed.emit()
            state.post_notice(f"{path} was moved or deleted. Save to write it again.")

    def _start_write(
        self,
        is_explicit: bool = False,
        previous: Location | None = None,
        accepted_conflicts: list[str] | None = None,
        on_saved: Callback | None = None,
    ) -> None:
        state, document = self._state, self._state.document
        assert document.source is not None
        write = _Write(
            document.source,
            document.base,
            document.committed,
            partial(
                train_contents,
                cache=state.cache,
                previous=state.recognizer,
                current=state.current_recognizer,
            ),
            is_explicit,
            previous,
            accepted_conflicts or [],
        )
        self._after_saving += [on_saved] if on_saved else []
        state.jobs.submit(
            SAVE_JOB,
            write.run,
            partial(self._on_written, write),
            scope=JobScope.WRITE,
            on_error=partial(self._on_failed, write),
        )

    def _on_written(self, write: _Write, stored: ModelContents) -> None:
        state, document, source = self._state, self._state.document, write.source
        conflicts = []
        with state.track_changes():
            if document.source is not source:
                pass  # An automatic save has moved the document from a dataset to a model.
            elif source.origin and not (stored.dataset and write.sent.dataset):
                is_edited_again = document.committed is not write.sent
                document.base = stored
                if not is_edited_again:
                    document.return_to_origin(source.origin)
            else:
                conflicts = document.rebase(write.sent, stored, write.accepted_conflicts)
        if write.trained:
            state.set_recognizer(write.trained)
        if source.is_model and source.path and stored.dataset:
            self._report_write(write, source.path, stored, bool(conflicts))
        if conflicts and (write.is_explicit or conflicts != self._reported_conflicts):
            resolve = partial(self._start_write, accepted_conflicts=conflicts)
            self._report_conflicts(write, conflicts, resolve)
        self._reported_conflicts = conflicts
        while self._after_saving and not self.is_saving:
            self._after_saving.pop(0)()

    def _report_write(
        self, write: _Write, path: Path, stored: ModelContents, has_conflicts: bool
    ) -> None:
        state = self._state
        if write.training_error:
            cause = format_error(write.training_error)
            state.post_notice(f"Saved the faces without a trained model: {cause}")
        has_same_faces = have_same_faces(stored.dataset, write.sent.dataset)
        if write.base.dataset and not has_same_faces and not has_conflicts:
            state.post_notice(
                f"{path.name} was changed by another program; the window now includes those "
                "changes."
            )
        if write.is_explicit or not have_same_faces(write.sent.dataset, write.base.dataset):
            state.path_used.emit(path)
            state.post_status(f"Saved {path}.")

    def _on_failed(self, write: _Write, error: Exception) -> None:
        """The unwritten edits become pending. What waited for them could discard them."""
        state, document = self._state, self._state.document
        unwritten, callbacks, self._after_saving = document.committed, self._after_saving, []
        if previous := write.previous:
            document.source, document.base = previous.source, previous.contents
        document.committed = document.base
        state.document_changed.emit()

        def resolve(conflicts: list[str]) -> None:
            document.committed = merge_contents(write.base, unwritten, document.committed)[0]
            self._after_saving += callbacks
            self._start_write(write.is_explicit, accepted_conflicts=conflicts)

        if isinstance(error, ConflictError):
            self._report_conflicts(write, error.descriptions, partial(resolve, error.descriptions))
        else:
            state.post_error(error)

    def _report_conflicts(self, write: _Write, conflicts: list[str], resolve: Callback) -> None:
        assert write.source.path is not None
        conflict = MergeConflict(
            write.source.path, conflicts, partial(self.call_after_saving, resolve)
        )
        self.conflict_found.emit(conflict)
