"""The window's private files: the last document, a dataset's records, and unsaved edits."""

import hashlib
import json
import logging
import os
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

lazy import psutil

from workbench.datasets.dataset import Dataset
from workbench.datasets.listing import ImportOptions
from workbench.datasets.renames import get_face_keys, map_people
from workbench.storage.contents import FORMAT_VERSION, ModelContents
from workbench.storage.edits import BaseVersion, Edit
from workbench.storage.model_file import format_cause, read_model, write_model
from workbench.storage.workspace import Workspace, encode_workspace, select_work
from workbench.utils.directories import get_data_directory
from workbench.utils.errors import USER_ERRORS, WorkbenchError
from workbench.utils.files import remove_stale_temporary_files, write_text
from workbench.utils.locks import lock_file
lazy from workbench.storage.manifest import SessionEntry
lazy from workbench.storage.migrations import migrate_session

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Session:
    """How to open a document again, and any unsaved `edit` of it.

    `path` is None for the sample, or if not `has_source`.
    """

    path: Path | None
    recipe: dict[str, Any] = field(default_factory=dict)
    options: ImportOptions = field(default_factory=ImportOptions)
    workspace: Workspace = field(default_factory=dict)
    has_source: bool = True
    edit: Edit | None = None


def _lock_session(path: Path) -> AbstractContextManager[None]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return lock_file(path)


def write_session(path: Path, session: Session) -> None:
    """Write a JSON file and, for the faces that the edit adds, a model file beside it."""
    edit, faces_path = session.edit, path.with_suffix(".fwm")
    document = {
        "version": FORMAT_VERSION,
        "path": session.path and str(session.path),
        "recipe": session.recipe,
        "options": asdict(session.options),
        "workspace": encode_workspace(session.workspace),
        "has_source": session.has_source,
        "edit": edit
        and {
            "keys": edit.base.keys,
            "old_recipe": edit.base.recipe,
            "old_records": encode_workspace(edit.base.workspace),
            "new_names": edit.new_names,
            "people": edit.people,
            "has_added_faces": bool(edit.added),
            "records": encode_workspace(edit.records),
        },
    }
    with _lock_session(path):
        if edit and edit.added:
            write_model(faces_path, ModelContents(edit.added, session.recipe))
        write_text(path, json.dumps(document))
        if not (edit and edit.added):
            faces_path.unlink(missing_ok=True)


def read_session(path: Path) -> Session:
    """Raises `WorkbenchError` if the file is missing or damaged."""
    try:
        values = json.loads(path.read_bytes())  # First, so that a missing file loads no pydantic.
        entry = SessionEntry.model_validate(migrate_session(values))
    except (AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        raise WorkbenchError(f"{path} is damaged ({format_cause(error):.120}).") from error
    edit = None
    if stored := entry.edit:
        added = read_model(path.with_suffix(".fwm")).dataset if stored.has_added_faces else None
        base = BaseVersion(stored.keys, stored.old_recipe, stored.old_records)
        edit = Edit(base, stored.new_names, stored.people, added, entry.recipe, stored.records)
    source = Path(entry.path) if entry.path else None
    return Session(source, entry.recipe, entry.options, entry.workspace, entry.has_source, edit)


def delete_session(path: Path) -> None:
    for each in (path.with_suffix(".fwm"), path):
        each.unlink(missing_ok=True)
        remove_stale_temporary_files(each)


def _get_records_path(source: Path | None) -> Path:
    key = hashlib.sha256(os.fsencode(source.resolve())).hexdigest()[:32] if source else "sample"
    return get_data_directory() / "workspaces" / f"{key}.state"


def read_dataset_records(source: Path | None) -> Workspace:
    """Return the records of a dataset that is no model file; None is the sample."""
    path = _get_records_path(source)
    try:
        return read_session(path).workspace if path.exists() else {}
    except WorkbenchError as error:
        _logger.warning("%s", error)
        return {}


def update_dataset_records(
    source: Path | None, change: Callable[[Workspace], Workspace]
) -> Workspace:
    """Replace the records of `source` with `change(records)`, under their lock."""
    with _lock_session(path := _get_records_path(source)):
        if records := change(read_dataset_records(source)):
            write_session(path, Session(source, workspace=records))
        else:
            delete_session(path)
    return records


def get_last_session_path() -> Path:
    return get_data_directory() / "last-session.state"


def read_last_session() -> Session | None:
    """Return the last document. Format 2 kept a dataset's records here; they are moved out."""
    try:
        session = read_session(path := get_last_session_path())
        if records := select_work(session.workspace):
            update_dataset_records(session.path, lambda stored: {**records, **stored})
            view = {key: value for key, value in session.workspace.items() if key not in records}
            write_session(path, session := replace(session, workspace=view))
    except USER_ERRORS as error:
        _logger.info("No usable last session: %s", error)
        return None
    return session


def delete_last_session() -> None:
    read_last_session()  # Keeps the records of format 2.
    delete_session(get_last_session_path())


def get_recovery_directory() -> Path:
    return get_data_directory() / "recovery"


def _get_process_identity(process_id: int) -> str:
    """Return "PID-START", or "" if no such process runs. The start time guards against reuse."""
    try:
        process = psutil.Process(process_id)
        is_running = process.status() != psutil.STATUS_ZOMBIE
        return f"{process_id}-{round(process.create_time())}" if is_running else ""
    except psutil.Error:
        return ""


def create_recovery_path() -> Path:
    """Return a new path whose name identifies this process."""
    name = f"{_get_process_identity(os.getpid())}-{uuid.uuid4().hex[:8]}.state"
    return get_recovery_directory() / name


def find_orphaned_recovery_paths() -> list[Path]:
    """Return the recovery files of windows that did not end normally, newest first."""

    def is_orphaned(path: Path) -> bool:
        process_id = path.name.partition("-")[0]
        identity = _get_process_identity(int(process_id)) if process_id.isdecimal() else ""
        return not (identity and path.name.startswith(f"{identity}-"))

    paths = filter(is_orphaned, get_recovery_directory().glob("*.state"))
    return sorted(paths, key=os.path.getmtime, reverse=True)


def remove_people_from_sessions(model_path: Path, before: Dataset, after: Dataset) -> None:
    """Delete from the sessions of `model_path` everyone whom the change to `after` removed."""
    keys = get_face_keys(after)
    removed = {old for old, new in map_people(get_face_keys(before), keys).items() if new is None}
    paths = [get_last_session_path(), *get_recovery_directory().glob("*.state")]
    for path in filter(Path.exists, paths):
        with suppress(WorkbenchError), lock_file(path):  # A damaged file cannot be recovered.
            session = read_session(path)
            if not session.path or session.path.resolve() != model_path.resolve():
                continue
            if edit := session.edit:
                # The edit can be older than a rename, so its people are found by their faces.
                names = map_people(edit.base.keys, keys)
                absent = {old for old, new in names.items() if new is None}
                edit = edit.without_people(absent | (removed - names.keys()))
            write_session(path, replace(session, options=ImportOptions(), edit=edit))
