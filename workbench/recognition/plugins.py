"""Loading plug-ins from Python files and from the entry points of installed packages."""

import hashlib
import logging
import os
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any
lazy from importlib import metadata

from workbench.features.registry import FEATURE_SETS, register_extractor
from workbench.methods.registry import METHODS, register_method
from workbench.recognition.arguments import check_path
from workbench.utils.errors import WorkbenchError

METHOD_GROUP = "face_workbench.methods"
EXTRACTOR_GROUP = "face_workbench.extractors"

logger = logging.getLogger(__name__)

_lock = threading.RLock()
_loaded_files: dict[Path, str] = {}  # The digest of each file's source.
_loaded_entry_points: set[tuple[str, str, str]] = set()


def load_plugins(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]] = (), entry_points: bool = True
) -> list[str]:
    """Register the methods and extractors of plug-ins. A plug-in that fails registers nothing.

    Parameters
    ----------
    paths : path or iterable of paths
        Python files that call `register_method` or `register_extractor`. They are executed.
    entry_points : bool, default=True
        Also load the entry points `face_workbench.methods` and `face_workbench.extractors`.

    Returns
    -------
    list of str
        A message for each entry point that failed in this call.

    Raises
    ------
    WorkbenchError
        If a file in `paths` cannot be read, raises an exception or registers nothing.
    """
    if isinstance(paths, str | bytes | PathLike) or not isinstance(paths, Iterable):
        paths = [paths]
    with _lock:
        messages = _load_entry_points() if entry_points else []
        for path in paths:
            _load_file(check_path(path, "paths"))
    return messages


def get_loaded_plugin_paths() -> tuple[Path, ...]:
    """Return the plug-in files that this process has loaded."""
    with _lock:
        return tuple(_loaded_files)


@contextmanager
def _isolate_plugin(title: str, file_name: str = "") -> Iterator[None]:
    """Restore both registries if the block fails, and keep its output off standard output."""
    methods, feature_sets = dict(METHODS), dict(FEATURE_SETS)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        _restore_registry(METHODS, methods)
        _restore_registry(FEATURE_SETS, feature_sets)
        logger.debug("The plug-in %s failed", title, exc_info=True)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == file_name]
        location = f" at line {lines[-1]}" if lines else ""
        kind = "" if isinstance(error, WorkbenchError) else f"{type(error).__name__}: "
        cause = " ".join(str(error).split())
        raise WorkbenchError(f"The plug-in {title} failed{location}: {kind}{cause:.300}") from error


def _restore_registry[T](registry: dict[str, T], entries: dict[str, T]) -> None:
    for name in registry.keys() - entries.keys():
        del registry[name]
    registry.update(entries)


def _load_file(path: Path) -> None:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise WorkbenchError(f"Cannot read the plug-in {path}: {error.strerror}.") from error
    absolute_path, digest = path.resolve(), hashlib.sha256(source).hexdigest()
    if _loaded_files.get(absolute_path) == digest:
        return
    # A unique name cannot shadow a real module; pickle and dataclasses look it up in sys.modules.
    path_hash = hashlib.sha256(os.fsencode(absolute_path)).hexdigest()[:12]
    name, file_name = f"face_workbench_plugin_{path_hash}", str(absolute_path)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file_name
    registries: list[dict[str, Any]] = [METHODS, FEATURE_SETS]
    known_entries = [entry for registry in registries for entry in registry.values()]
    with _isolate_plugin(str(path), file_name):
        exec(compile(source, file_name, "exec"), vars(module))
        added = [(r, key) for r in registries for key in r if r[key] not in known_entries]
        if not added:
            raise WorkbenchError("it calls neither register_method nor register_extractor.")
    for registry, key in added:
        registry[key] = replace(registry[key], code_hash=digest)
    _loaded_files[absolute_path] = digest


def _load_entry_points() -> list[str]:
    messages, installed = [], metadata.entry_points()
    for group, register in ((METHOD_GROUP, register_method), (EXTRACTOR_GROUP, register_extractor)):
        for entry in installed.select(group=group):
            if (key := (group, entry.name, entry.value)) in _loaded_entry_points:
                continue
            _loaded_entry_points.add(key)
            try:
                with _isolate_plugin(f"{entry.name} ({entry.value})"):
                    register(entry.name, entry.load())
            except WorkbenchError as error:
                messages.append(str(error))
    return messages
