"""Opening, saving, merging and recovering the document of an `AppState`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Protocol

from workbench.app import sessions
from workbench.app.diffs import apply_diff, compute_diff
from workbench.app.document import Document, StoredVersion, read_source
from workbench.app.events import Event
from workbench.app.history import Step, UndoHistory
from workbench.app.jobs import JobRunner, JobScope, allow_interruption
from workbench.app.sessions import RecoveryFile, Session
from workbench.app.workspace import Workspace, merge_workspaces
from workbench.datasets.dataset import Dataset, create_empty_dataset
from workbench.datasets.label_inference.label_choice import AmbiguousLabelsError
from workbench.datasets.listing import ImportOptions
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import Recipe
from workbench.recognition.recognizer import Recognizer
from workbench.storage.contents import FileRevision, ModelContents
from workbench.storage.model_file import get_file_revision, write_model
from workbench.utils.directories import get_data_directory
from workbench.utils.errors import USER_ERRORS, WorkbenchError, format_error
from workbench.utils.file_kinds import MODEL_SUFFIX, check_output_path
from workbench.utils.locks import lock_file
from workbench.utils.text import format_count

LOAD_JOB, SAVE_JOB, MERGE_JOB, RECOVERY_JOB = "load", "save", "merge", "recovery"
DEFAULT_GROUP_TITLE = "My group"

type Callback = Callable[[], object]


class DocumentOwner(Protocol):
    """The part of `AppState` that persistence uses."""

    jobs: JobRunner
    cache: FeatureCache
    document: Document
    recognizer: Recognizer | None
    document_changed: Event[*tuple[()]]

    @property
    def current_recognizer(self) -> Recognizer | None: ...
    def set_document(self, document: Document, recognizer: Recognizer | None = None) -> None: ...
    def update_document(self, document: Document) -> None: ...
    def set_recognizer(self, recognizer: Recognizer, dataset: Dataset, recipe: Recipe) -> None: ...
    def post_status(self, text: str) -> None: ...
    def post_error(self, error: Exception) -> None: ...
    def post_notice(
        self, text: str, action_title: str = "", action: Callback | None = None
    ) -> None: ...


@dataclass(frozen=True, eq=False)
class MergeConflict:
    """Edits here and in the file at `path` that exclude each other. `resolve` merges anyway."""

    path: Path
    descriptions: list[str]
    resolve: Callback


@dataclass(frozen=True, eq=False)
class _SaveRequest:
    path: Path
    on_saved: Callback | None
    is_autosave: bool


@dataclass(frozen=True, eq=False)
class _SaveResult:
    stored: StoredVersion
    recognizer: Recognizer | None
    training_error: Exception | None


class _FileChangedError(Exception):
    """Another process has written the model since it was read."""


def get_groups_directory() -> Path:
    return get_data_directory() / "groups"


def get_default_group_path() -> Path:
    return get_groups_directory() / f"{DEFAULT_GROUP_TITLE}{MODEL_SUFFIX}"


def _find_unused_group_path(title: str) -> Path:
    from pathvalidate import sanitize_filename

    stem = sanitize_filename(title, platform="universal", max_len=100) or "Group"
    names = (f"{stem}{f' {number}' * (number > 1)}{MODEL_SUFFIX}" for number in count(1))
    return next(path for name in names if not (path := get_groups_directory() / name).exists())


def _copy_document(document: Document) -> Document:
    """Return a snapshot that a job can read while the original is edited."""
    return replace(document, history=UndoHistory(document.dataset))


def _write_document(
    path: Path,
    document: Document,
    train: Callable[[], Recognizer],
) -> _SaveResult:
    dataset, base = document.dataset, document.stored
    assert dataset is not None

    def check_revision() -> None:
        is_same_file = (
            base and base.is_model and base.path and base.path.resolve() == path.resolve()
        )
        if base and is_same_file and get_file_revision(path) not in (None, base.revision):
            raise _FileChangedError

    check_output_path(path, "model")
    check_revision()
    workspace = document.workspace.restrict_to_people(dataset.people)
    recognizer, training_error = None, None
    try:
        with allow_interruption():  # Training can include a download.
            recognizer = train()
    except USER_ERRORS as error:  # A recipe that cannot train must not cost the user their faces.
        training_error = error
    if recognizer:
        contents = recognizer.to_contents(workspace.as_portable_dict())
    else:
        contents = ModelContents(
            dataset, document.recipe.as_dict(), None, workspace.as_portable_dict()
        )
    with lock_file(path):
        check_revision()
        revision = write_model(path, contents)
    stored = StoredVersion(path, dataset, document.recipe, workspace, True, revision)
    return _SaveResult(stored, recognizer, training_error)


def _delete_unchanged_file(path: Path, revision: FileRevision | None) -> None:
    with lock_file(path):
        if get_file_revision(path) == revision:
            path.unlink(missing_ok=True)


def _merge_with_file(document: Document, cache: FeatureCache) -> tuple[Document, list[str]]:
    """Return the model file's current content with the unsaved edits of `document` on top."""
    base, dataset = document.stored, document.dataset
    assert base is not None and dataset is not None
    stored, _ = read_source(base.path, base.recipe, ImportOptions(), cache)
    merged = Document.from_stored(stored)
    edited, conflicts = apply_diff(compute_diff(base.dataset, dataset), stored.dataset)
    if edited is not stored.dataset:
        step = document.history.undo_step
        merged.history.push_step(Step(edited, "Merged edits", bool(step and step.is_autosaved)))
    if document.recipe != base.recipe:
        merged.recipe = document.recipe
        if stored.recipe not in (base.recipe, document.recipe):
            conflicts.append("The recipe was changed in both; this window's would be kept.")
    return merged, conflicts


def _recover_document(file: RecoveryFile, cache: FeatureCache) -> tuple[Document, list[str]]:
    session, diff = file.read()
    stored, notices = None, []
    if session.has_source:
        try:
            stored, _ = read_source(session.path, session.recipe, session.options, cache)
        except USER_ERRORS as error:
            if diff.added is None:
                raise
            notices.append(f"Only the added images are left: {format_error(error)}")
    if stored is None:
        if diff.added is None:
            raise WorkbenchError(f"The recovery file {file.path} holds no faces.")
        dataset = replace(diff.added, title="Recovered faces", origin=None)
        return Document(UndoHistory(dataset), session.recipe, session.workspace), notices
    edited, conflicts = apply_diff(diff, stored.dataset)
    document = Document(UndoHistory(stored.dataset), session.recipe, session.workspace, stored)
    if edited is not stored.dataset:
        document.history.push_step(Step(edited, "Recovered edits"))
    return document, [text.replace(" would lose ", " lost ") for text in conflicts]


class Persistence:
    """Runs the file jobs of one `AppState`. Saves run one at a time, in order."""

    def __init__(self, state: DocumentOwner) -> None:
        self.path_used: Event[Path] = Event()
        self.labels_ambiguous: Event[Path, AmbiguousLabelsError] = Event()
        self.conflict_found: Event[MergeConflict] = Event()
        self._state = state
        self._save_requests: list[_SaveRequest] = []
        self._after_saving: list[Callback] = []
        self._after_opening: list[Callback] = []
        self._reported_revision: tuple[FileRevision | None, ...] = ()
        self._recovery_file: RecoveryFile | None = None
        self._recovered_files: list[RecoveryFile] = []
        self._tried_files: set[RecoveryFile] = set()
        self._recovery_key: tuple[object, ...] = ()

    # Opening

    def open(
        self,
        path: Path | None,
        recipe: Recipe | None = None,
        options: ImportOptions | None = None,
        workspace: Workspace | None = None,
        on_error: Callable[[Exception], object] | None = None,
    ) -> None:
        """Load a dataset or model; None is the sample. On failure the document is unchanged."""
        state = self._state
        if self.is_saving:
            self._after_saving.append(
                partial(self.open, path, recipe, options, workspace, on_error)
            )
            return
        if recipe is None:
            # A model's recipe belongs to its faces, but one chosen in the window carries over.
            recipe = Recipe() if state.document.model_path else state.document.recipe

        def on_loaded(loaded: tuple[StoredVersion, Recognizer | None]) -> None:
            stored, recognizer = loaded
            document = Document.from_stored(stored)
            if workspace and stored.is_model:
                document.workspace = replace(
                    stored.workspace, protocol=workspace.protocol, page=workspace.page
                )
            elif workspace:
                document.workspace = workspace
            self._adopt_document(document, recognizer)
            for note in stored.dataset.notes:
                state.post_notice(note)
            if stored.path:
                self.path_used.emit(stored.path)

        def on_failed(error: Exception) -> None:
            if path and isinstance(error, AmbiguousLabelsError) and not on_error:
                self.labels_ambiguous.emit(path, error)
            else:
                (on_error or state.post_error)(error)

        work = partial(read_source, path, recipe, options or ImportOptions(), state.cache)
        state.jobs.submit(LOAD_JOB, work, on_loaded, scope=JobScope.SESSION, on_error=on_failed)

    def _adopt_document(self, document: Document, recognizer: Recognizer | None) -> None:
        self._reported_revision = ()
        self._state.set_document(document, recognizer)
        while self._after_opening:
            self._after_opening.pop(0)()

    def open_at_startup(self, path: Path | None, reopens_last: bool) -> None:
        """Open `path`, else recovered edits, else the last document, else the sample."""
        files = self.find_recoverable_files()
        if files and path is None:
            self.recover(files[0], partial(self._open_last_session, reopens_last))
        elif path is None:
            self._open_last_session(reopens_last)
        else:
            self.open(path)

    def _open_last_session(self, reopens_last: bool) -> None:
        session = sessions.read_last_session() if reopens_last else None
        if session is None:
            self.open(None)
            return

        def on_error(error: Exception) -> None:
            self._open_sample_instead(session, error)

        self.open(session.path, session.recipe, session.options, session.workspace, on_error)

    def _open_sample_instead(self, session: Session, error: Exception) -> None:
        if session.path is None:
            self._state.post_error(error)
            return
        cause = format_error(error) if session.path.exists() else "It was moved or deleted."
        notice = f"Cannot reopen {session.path}. {cause} The sample database is open instead."

        def on_loaded(loaded: tuple[StoredVersion, Recognizer | None]) -> None:
            document = Document.from_stored(loaded[0])
            document.workspace = Workspace(pins=session.workspace.pins, runs=session.workspace.runs)
            self._adopt_document(document, None)
            self._state.post_notice(notice)

        work = partial(read_source, None, Recipe(), ImportOptions(), self._state.cache)
        self._state.jobs.submit(LOAD_JOB, work, on_loaded, scope=JobScope.SESSION)

    # Saving

    @property
    def is_saving(self) -> bool:
        return bool(self._save_requests)

    def call_after_saving(self, callback: Callback) -> None:
        """Call `callback` once every requested save has succeeded or failed."""
        if self.is_saving:
            self._after_saving.append(callback)
        else:
            callback()

    def save(self, path: Path, on_saved: Callback | None = None, is_autosave: bool = False) -> None:
        """Write the document as a model, first merging changes that another process made."""
        self._save_requests.append(_SaveRequest(path.absolute(), on_saved, is_autosave))
        if len(self._save_requests) == 1:
            self._start_save()

    def autosave(self, on_saved: Callback | None = None) -> None:
        """Save without asking: to the model file, or else to the groups directory."""
        document = self._state.document
        path = self._save_requests[-1].path if self.is_saving else document.model_path
        if path is None and document.dataset is not None and not document.dataset.is_sample:
            get_groups_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
            path = _find_unused_group_path(document.dataset.title)
            if document.dataset.title == DEFAULT_GROUP_TITLE and not (
                document.stored and document.stored.path
            ):
                # With no revision, an existing file counts as changed, so its people are merged in.
                path = get_default_group_path()
                base = create_empty_dataset(document.dataset.alignment)
                document.stored = StoredVersion(path, base, document.recipe, is_model=True)
        if path is not None:
            self.save(path, on_saved, is_autosave=True)

    def _start_save(self) -> None:
        state, path = self._state, self._save_requests[0].path
        state.jobs.cancel(MERGE_JOB)
        document = _copy_document(state.document)
        dataset = document.dataset
        if dataset is None or self._is_group_undone():
            self._delete_group()
            return
        current, previous = state.current_recognizer, state.recognizer

        def train() -> Recognizer:
            return current or Recognizer(
                dataset, document.recipe, cache=state.cache, previous=previous
            )

        state.jobs.submit(
            SAVE_JOB,
            partial(_write_document, path, document, train),
            partial(self._on_saved, document),
            scope=JobScope.WRITE,
            on_error=self._on_save_failed,
        )

    def _is_group_undone(self) -> bool:
        """Whether an autosave is pending although the state precedes the group's first faces."""
        dataset, requests = self._state.document.dataset, self._save_requests
        is_group = any(
            each.is_autosave and each.path == get_default_group_path() for each in requests
        )
        return is_group and (dataset is None or dataset.is_sample)

    def _delete_group(self) -> None:
        """The first faces of a new group were undone, so its file must not keep them."""
        document = self._state.document
        stored = document.stored
        if not (stored and stored.path and stored.is_model):
            self._finish_save()
            return
        document.stored = (
            StoredVersion(None, document.dataset, document.recipe) if document.dataset else None
        )
        self._state.jobs.submit(
            SAVE_JOB,
            partial(_delete_unchanged_file, stored.path, stored.revision),
            lambda _: self._finish_save(),
            scope=JobScope.WRITE,
            on_error=self._on_save_failed,
        )

    def _on_saved(self, snapshot: Document, result: _SaveResult) -> None:
        state, stored = self._state, result.stored
        assert stored.path is not None
        state.document.stored, self._reported_revision = stored, ()
        if result.recognizer:
            state.set_recognizer(result.recognizer, stored.dataset, stored.recipe)
        if result.training_error:
            state.post_notice(
                f"Saved the faces without a trained model: {format_error(result.training_error)}"
            )
        if stored.workspace.pins != snapshot.workspace.pins or (
            stored.workspace.runs != snapshot.workspace.runs
        ):
            workspace = merge_workspaces(
                snapshot.workspace, state.document.workspace, stored.workspace
            )
            state.update_document(replace(state.document, workspace=workspace))
            if dropped_count := len(snapshot.workspace.runs) - len(stored.workspace.runs):
                dropped = format_count(dropped_count, "run")
                state.post_notice(f"Dropped {dropped} that named a removed person.")
        self.path_used.emit(stored.path)
        state.post_status(f"Saved {stored.path}.")
        self._finish_save(self._save_requests[0].on_saved)

    def _on_save_failed(self, error: Exception) -> None:
        if isinstance(error, _FileChangedError):
            self._merge_file_changes()
        else:
            self._abandon_saves()
            self._state.post_error(error)

    def _finish_save(self, on_saved: Callback | None = None) -> None:
        del self._save_requests[0]
        self._state.document_changed.emit()
        self.update_recovery_file()
        callbacks = [on_saved] if on_saved else []
        if self.is_saving:
            self._start_save()
        else:
            callbacks, self._after_saving = callbacks + self._after_saving, []
        for callback in callbacks:
            callback()

    def _abandon_saves(self) -> None:
        """What waited for the saves is dropped too: it could discard the unsaved edits."""
        self._save_requests.clear()
        self._after_saving.clear()
        self._state.document_changed.emit()

    # Changes by other processes

    def check_file(self) -> None:
        """Merge the model file's content if it has changed on disk."""
        state, stored = self._state, self._state.document.stored
        if not (stored and stored.is_model and stored.path) or self.is_saving:
            return
        revision = get_file_revision(stored.path)
        if revision == stored.revision or (revision,) == self._reported_revision:
            return
        self._reported_revision = (revision,)
        if revision is not None:
            self._merge_file_changes()
            return
        state.document.stored = replace(stored, revision=None)
        state.document_changed.emit()
        state.post_notice(f"{stored.path} was moved or deleted. Save to write it again.")

    def _merge_file_changes(self) -> None:
        state, original = self._state, self._state.document
        snapshot = _copy_document(original)
        if step := original.history.undo_step:
            snapshot.history.push_step(step)
        if self._is_group_undone():
            self._delete_group()
            return

        def adopt(merged: Document, requests: list[_SaveRequest]) -> None:
            document, base, stored = state.document, snapshot.stored, merged.stored
            assert base is not None and stored is not None and stored.path is not None
            if document.stored is not base:
                return
            was_saving = self.is_saving
            self._save_requests += requests
            if (document.dataset, document.recipe) != (snapshot.dataset, snapshot.recipe):
                self._merge_file_changes()
                return
            merged.workspace = merge_workspaces(
                base.workspace, document.workspace, stored.workspace
            )
            state.update_document(merged)
            if base.revision:
                state.post_notice(
                    f"{stored.path.name} was changed by another program; the window now includes "
                    "those changes."
                )
            if was_saving or requests:
                self._start_save()

        def on_merged(result: tuple[Document, list[str]]) -> None:
            merged, conflicts = result
            if not conflicts:
                adopt(merged, [])
                return
            requests = list(self._save_requests)
            self._abandon_saves()
            assert merged.model_path is not None
            resolve = partial(adopt, merged, requests)
            self.conflict_found.emit(MergeConflict(merged.model_path, conflicts, resolve))

        def on_error(error: Exception) -> None:
            self._abandon_saves()
            state.post_error(error)

        work = partial(_merge_with_file, snapshot, state.cache)
        state.jobs.submit(MERGE_JOB, work, on_merged, scope=JobScope.WRITE, on_error=on_error)

    # Recovery

    def update_recovery_file(self) -> None:
        """Write the unsaved edits to the recovery file, or delete it if there are none."""
        document = self._state.document
        key: tuple[object, ...] = ()
        if document.dataset is not None and (document.is_modified or document.has_unsaved_results):
            workspace = document.workspace
            key = (
                document.dataset,
                document.stored,
                document.recipe,
                workspace.pins,
                workspace.runs,
            )
        if key == self._recovery_key and not self._recovered_files:
            return
        self._recovery_key = key
        file = self._recovery_file = self._recovery_file or RecoveryFile.create()
        snapshot, obsolete_files = _copy_document(document), list(self._recovered_files)

        def work() -> None:
            if key:
                file.write(snapshot)
            for obsolete_file in obsolete_files if key else [*obsolete_files, file]:
                obsolete_file.delete()

        def on_written(_: None) -> None:
            self._recovered_files = [f for f in self._recovered_files if f not in obsolete_files]

        def on_error(error: Exception) -> None:
            on_written(None)
            self._state.post_status(f"Cannot write the recovery file: {format_error(error)}")

        self._state.jobs.submit(
            RECOVERY_JOB, work, on_written, scope=JobScope.WRITE, on_error=on_error
        )

    def delete_recovery_file(self) -> None:
        """Discard the unsaved edits on disk; call this after the jobs have been shut down."""
        for file in filter(None, [self._recovery_file, *self._recovered_files]):
            file.delete()

    def find_recoverable_files(self) -> list[RecoveryFile]:
        """Return the recovery files of other sessions that have not been tried yet."""
        files = sessions.find_orphaned_recovery_files()
        return [file for file in files if file not in self._tried_files]

    def recover(self, file: RecoveryFile, on_failed: Callback | None = None) -> None:
        """Open the source of `file` with its edits applied, as unsaved changes."""
        state = self._state
        self._tried_files.add(file)

        def on_recovered(result: tuple[Document, list[str]]) -> None:
            self._recovered_files.append(file)
            state.set_document(result[0])
            state.post_notice(
                " ".join(["Recovered the unsaved work of the last session.", *result[1]])
            )

        def on_error(error: Exception) -> None:
            text = f"Cannot recover the unsaved work of the last session. {format_error(error)}"
            post_notice = partial(state.post_notice, text, "Discard it", file.delete)
            if on_failed:
                self._after_opening.append(post_notice)
                on_failed()
            else:
                post_notice()

        work = partial(_recover_document, file, state.cache)
        state.jobs.submit(LOAD_JOB, work, on_recovered, scope=JobScope.SESSION, on_error=on_error)
