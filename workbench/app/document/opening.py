"""Opening a document: from a path, as the last one, or with the edits of a recovery file."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from workbench.app.document.document import Document, Source, UndoStep
from workbench.app.document.saving import Callback, DocumentOwner, MergeConflict
from workbench.app.events import Event
from workbench.app.jobs import JobScope
from workbench.datasets.label_inference.label_choice import AmbiguousLabelsError
from workbench.datasets.listing import ImportOptions
from workbench.features.cache import FeatureCache
from workbench.recognition.loading import get_stored_recipe, import_dataset
from workbench.recognition.recipe import Recipe
from workbench.recognition.recognizer import Recognizer
from workbench.storage import sessions
from workbench.storage.contents import ModelContents
from workbench.storage.edits import Edit, apply_edit, compute_edit
from workbench.storage.model_file import is_model_file, read_model
from workbench.storage.sessions import Session
from workbench.storage.workspace import Workspace, restrict_to_people
from workbench.utils.errors import USER_ERRORS, WorkbenchError, format_error

_logger = logging.getLogger(__name__)

LOAD_JOB, RECOVERY_JOB = "load", "recovery"

type Loaded = tuple[Document, Recognizer | None, list[str]]  # The last item holds notices.


def _read_document(session: Session, cache: FeatureCache) -> Loaded:
    """Read a model, a dataset or the sample. The session's recipe applies unless one is stored."""
    path, recognizer = session.path and session.path.absolute(), None
    if path and is_model_file(path):
        source, contents = Source(path, is_model=True), read_model(path)
        contents = replace(contents, recipe=get_stored_recipe(contents).as_dict())
        try:
            if contents.fitted:
                recognizer = Recognizer.from_contents(contents, cache=cache)
                recognizer.seed_cache(cache)
        except WorkbenchError as error:  # The faces still open; training reports the cause again.
            _logger.info("Cannot restore the fitted state of %s: %s", path, error)
    else:
        recipe = Recipe.from_dict(session.recipe)
        dataset = import_dataset(path, recipe.finder, session.options, cache)
        records = restrict_to_people(sessions.read_dataset_records(path), dataset.people)
        source = Source(path, options=dataset.import_options)
        contents = ModelContents(dataset, recipe.as_dict(), workspace=records)
    for name in ("people", "labels", "metadata_counts"):  # So that the job computes them.
        getattr(contents.dataset, name)
    document = Document(source, contents)
    document.current = replace(
        document.current, workspace={**contents.workspace, **session.workspace}
    )
    return document, recognizer, list(contents.dataset.notes)


def _read_last_document(reopens_last: bool, cache: FeatureCache) -> Loaded:
    session = sessions.read_last_session() if reopens_last else None
    try:
        return _read_document(session or Session(None), cache)
    except USER_ERRORS as error:
        if session is None or session.path is None:
            raise
        cause = format_error(error) if session.path.exists() else "It was moved or deleted."
    records = restrict_to_people(sessions.read_dataset_records(session.path), ())
    sessions.update_dataset_records(None, lambda stored: {**records, **stored})
    notice = f"Cannot reopen {session.path}. {cause} The sample database is open instead."
    return _read_document(Session(None), cache)[0], None, [notice]


def _read_recovery_file(path: Path, cache: FeatureCache) -> tuple[Loaded, Edit | None]:
    """Return the source with the edit to apply or, without a source, the added faces alone."""
    session, notices = sessions.read_session(path), []
    if (edit := session.edit) is None:
        raise WorkbenchError(f"{path} holds no edits.")
    recipe = Recipe.from_dict(session.recipe).as_dict()  # With the settings of this version.
    try:
        if session.has_source:
            return _read_document(session, cache), replace(edit, recipe=recipe)
    except USER_ERRORS as error:
        if edit.added is None:
            raise
        notices.append(f"Only the added images are left: {format_error(error)}")
    if edit.added is None:
        raise WorkbenchError(f"{path} holds no faces.")
    dataset = replace(edit.added, title="Recovered faces", origin=None)
    records = restrict_to_people({**edit.records, **session.workspace}, dataset.people)
    document = Document(None, ModelContents(dataset, recipe, workspace=records, is_edited=True))
    return (document, None, notices), None


def _select_view(workspace: Workspace) -> Workspace:
    return {key: value for key, value in workspace.items() if key.section == "view"}


def _create_session(document: Document) -> Session:
    source, current = document.source or Source(None), document.current
    view, has_source = _select_view(current.workspace), document.source is not None
    return Session(source.path, current.recipe, source.options, view, has_source)


class Opener:
    """Replaces the document, and keeps the session files from which it can be opened again."""

    def __init__(self, state: DocumentOwner) -> None:
        self.labels_ambiguous: Event[Path, AmbiguousLabelsError] = Event()
        self._state = state
        self._recovery_path: Path | None = None
        self._recovery_key: tuple[object, ...] = ()
        self._recovered_paths: list[Path] = []
        self._tried_paths: set[Path] = set()

    @property
    def is_loading(self) -> bool:
        return self._state.jobs.is_active(LOAD_JOB)

    def _submit_load[T](
        self,
        work: Callable[[], T],
        on_result: Callable[[T], object],
        on_error: Callable[[Exception], object] | None = None,
    ) -> None:
        def submit_job() -> None:
            self._state.jobs.submit(
                LOAD_JOB, work, deliver, scope=JobScope.SESSION, on_error=on_error
            )

        def deliver(result: T) -> None:  # Attendance can have started another write since.
            self._state.saver.call_after_saving(partial(on_result, result))

        self._state.saver.call_after_saving(submit_job)

    def _adopt_document(self, loaded: Loaded, on_opened: Callback | None = None) -> None:
        state, (document, recognizer, notices) = self._state, loaded
        state.set_document(document, recognizer)
        for notice in notices:
            state.post_notice(notice)
        if document.source and document.source.path:
            state.path_used.emit(document.source.path)
        if on_opened:
            on_opened()

    def open(
        self,
        path: Path | None,
        recipe: Recipe | None = None,
        options: ImportOptions | None = None,
        keeps_view: bool = False,
    ) -> None:
        """Load a dataset or model; None is the sample. On failure the document is unchanged."""
        state = self._state
        # A model's recipe belongs to its faces, but one chosen in the window carries over.
        recipe = recipe or (Recipe() if state.document.model_path else state.recipe)
        view = _select_view(state.document.current.workspace) if keeps_view else {}
        session = Session(path, recipe.as_dict(), options or ImportOptions(), view)

        def on_error(error: Exception) -> None:
            if path and isinstance(error, AmbiguousLabelsError):
                self.labels_ambiguous.emit(path, error)
            else:
                state.post_error(error)

        self._submit_load(
            partial(_read_document, session, state.cache), self._adopt_document, on_error
        )

    def open_at_startup(self, path: Path | None, reopens_last: bool) -> None:
        """Open `path`, else recovered edits, else the last document, else the sample."""

        def open_last(on_opened: Callback | None = None) -> None:
            work = partial(_read_last_document, reopens_last, self._state.cache)
            self._submit_load(work, partial(self._adopt_document, on_opened=on_opened))

        if path:
            self.open(path)
        elif paths := self.find_recoverable_paths():
            self.recover(paths[0], open_last)
        else:
            open_last()

    def write_last_session(self) -> None:
        sessions.delete_last_session()
        if self._state.document.source:
            session = _create_session(self._state.document)
            sessions.write_session(sessions.get_last_session_path(), session)

    # Recovery

    def update_recovery_file(self) -> None:
        """Write the unsaved edits to the recovery file, or delete it if there are none."""
        document = self._state.document
        base, current = document.base, document.current
        key = (base, current) if document.dataset and document.is_modified else ()
        if key == self._recovery_key and not self._recovered_paths:
            return
        self._recovery_key = key
        path = self._recovery_path = self._recovery_path or sessions.create_recovery_path()
        session, obsolete_paths = _create_session(document), list(self._recovered_paths)

        def write_files() -> None:
            if key:
                sessions.write_session(path, replace(session, edit=compute_edit(base, current)))
            for obsolete_path in obsolete_paths if key else [*obsolete_paths, path]:
                sessions.delete_session(obsolete_path)

        def on_written(_: None) -> None:
            self._recovered_paths = [p for p in self._recovered_paths if p not in obsolete_paths]

        def on_error(error: Exception) -> None:
            on_written(None)
            self._state.post_status(f"Cannot write the recovery file: {format_error(error)}")

        self._state.jobs.submit(
            RECOVERY_JOB, write_files, on_written, scope=JobScope.WRITE, on_error=on_error
        )

    def delete_recovery_file(self) -> None:
        """Discard the unsaved edits on disk; call this after the jobs have been shut down."""
        for path in filter(None, [self._recovery_path, *self._recovered_paths]):
            sessions.delete_session(path)

    def find_recoverable_paths(self) -> list[Path]:
        """Return the recovery files of other sessions that have not been tried yet."""
        return [p for p in sessions.find_orphaned_recovery_paths() if p not in self._tried_paths]

    def recover(self, path: Path, on_failed: Callable[[Callback], object] | None = None) -> None:
        """Open the source of the recovery file `path`, with its edits as pending ones.

        `on_failed` opens something else, and then calls its argument, which reports the failure.
        """
        state, discard = self._state, partial(sessions.delete_session, path)
        self._tried_paths.add(path)

        def apply_recovered_edit(edit: Edit | None, resolves_conflicts: bool = False) -> None:
            document = state.document
            if edit:
                contents, conflicts = apply_edit(edit, document.current)
                if conflicts and not resolves_conflicts:
                    resolve = partial(apply_recovered_edit, edit, True)
                    state.saver.conflict_found.emit(
                        MergeConflict(document.model_path or path, conflicts, resolve, discard)
                    )
                    return
                with state.track_changes():
                    document.apply_step(UndoStep("Recovered edits"), contents)
            self._recovered_paths.append(path)
            self.update_recovery_file()
            state.post_notice("Recovered the unsaved work of the last session.")

        def on_loaded(result: tuple[Loaded, Edit | None]) -> None:
            self._adopt_document(result[0], partial(apply_recovered_edit, result[1]))

        def on_error(error: Exception) -> None:
            text = f"Cannot recover the unsaved work of the last session. {format_error(error)}"
            post_notice = partial(state.post_notice, text, "Discard it", discard)
            if on_failed:
                on_failed(post_notice)
            else:
                post_notice()

        self._submit_load(partial(_read_recovery_file, path, state.cache), on_loaded, on_error)
