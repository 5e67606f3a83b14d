"""Mutual exclusion between the processes and threads that write one file or compute one value."""

import hashlib
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workbench.utils import progress
from workbench.utils.errors import WorkbenchError

LOCK_TIMEOUT_SECONDS = 3600.0
_POLL_SECONDS = 0.1
_THREAD_POLL_SECONDS = 0.05


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.held_paths: set[Path] = set()


_thread_state = _ThreadState()


class LockTimeoutError(WorkbenchError):
    """Another writer held the lock for the whole timeout."""


@contextmanager
def hold_thread_lock(lock: threading.Lock) -> Iterator[None]:
    """Hold `lock`; waiting for it can be cancelled."""
    while not lock.acquire(timeout=_THREAD_POLL_SECONDS):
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
    import filelock

    target = path.resolve()
    lock_path = target.with_name(f"{get_sidecar_prefix(target)}lock")
    if lock_path in _thread_state.held_paths:
        yield
        return
    if not target.parent.is_dir():
        raise WorkbenchError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    descriptors: list[int] = []
    lock = filelock.FileLock(lock_path, on_acquired=descriptors.append)
    deadline = time.monotonic() + timeout
    while True:
        try:
            lock.acquire(min(timeout, _POLL_SECONDS))
        except filelock.Timeout:
            if time.monotonic() >= deadline:
                raise LockTimeoutError(f"{path} is locked by another program.") from None
            progress.report_progress(f"Waiting for another program to save {path.name}")
            continue
        except OSError as error:
            raise WorkbenchError(f"Cannot write {path}: {error.strerror or error}.") from error
        # The previous holder unlinks the lock file, and a lock on that inode excludes nobody.
        if not descriptors or os.fstat(descriptors.pop()).st_nlink:
            break
        lock.release()
    _thread_state.held_paths.add(lock_path)
    try:
        yield
    finally:
        _thread_state.held_paths.remove(lock_path)
        if os.name == "posix":  # On Windows, filelock deletes it.
            with suppress(OSError):
                lock_path.unlink()
        lock.release()
