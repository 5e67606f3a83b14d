"""Mutual exclusion between the processes and threads that write one file or compute one value."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy import filelock

from workbench.utils import progress
from workbench.utils.errors import WorkbenchError

LOCK_TIMEOUT_SECONDS = 3600.0
_POLL_SECONDS = 0.05


@contextmanager
def hold_thread_lock(lock: threading.Lock) -> Iterator[None]:
    """Hold `lock`; waiting for it can be cancelled."""
    while not lock.acquire(timeout=_POLL_SECONDS):
        progress.check_cancelled()
    try:
        yield
    finally:
        lock.release()


def get_sidecar_prefix(path: Path) -> str:
    """Return the prefix of the hidden files beside `path`; a hash keeps it a valid length."""
    name_hash = hashlib.sha256(os.fsencode(path.name.casefold())).hexdigest()[:16]
    return f".face-workbench-{name_hash}."


@contextmanager
def lock_file(path: Path, timeout: float = LOCK_TIMEOUT_SECONDS) -> Iterator[None]:
    """Hold the write lock of `path`. Re-entrant within a thread; waiting can be cancelled."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise WorkbenchError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    lock_path = target.with_name(f"{get_sidecar_prefix(target)}lock")
    lock = filelock.FileLock(lock_path, is_singleton=True, fallback_to_soft=False)

    def report_waiting() -> bool:  # Raises `Cancelled` instead of returning True.
        progress.report_progress(f"Waiting for another program to save {path.name}")
        return False

    try:
        lock.acquire(timeout, cancel_check=report_waiting)
    except filelock.Timeout:
        raise WorkbenchError(f"{path} is locked by another program.") from None
    except OSError as error:
        raise WorkbenchError(f"Cannot write {path}: {error.strerror or error}.") from error
    try:
        yield
    finally:
        if os.name == "posix" and lock.lock_counter == 1:  # On Windows, filelock deletes it.
            with suppress(OSError):
                lock_path.unlink()
        lock.release()
