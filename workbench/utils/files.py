"""Writing files so that a crash, a full disk or a mistyped name loses nothing."""

import errno
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from workbench.utils.errors import WorkbenchError
from workbench.utils.file_kinds import check_replacement
from workbench.utils.locks import get_sidecar_prefix, lock_file

_TEMPORARY_SUFFIX = ".draft"  # Earlier releases can have left such files too.
_REPLACE_RETRY_DELAYS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_WINDOWS_SHARING_ERRORS = (5, 32, 33)


def _find_temporary_files(target: Path) -> list[Path]:
    return list(target.parent.glob(f"{get_sidecar_prefix(target)}*{_TEMPORARY_SUFFIX}"))


def remove_stale_temporary_files(path: Path) -> None:
    """Delete the files of killed saves, which hold faces. A running save holds the lock."""
    target = path.resolve()
    if _find_temporary_files(target):
        with suppress(OSError, WorkbenchError), lock_file(target, timeout=0):
            for temporary_file in _find_temporary_files(target):
                temporary_file.unlink()


def _create_sharing_error(path: Path) -> WorkbenchError:
    return WorkbenchError(
        f"Cannot replace {path}: another program has it open, or it is protected. Close it "
        "there and save again, or choose another name."
    )


def _replace_file(temporary_file: Path, target: Path) -> None:
    """Retry while a Windows virus scanner or indexer has either file open."""
    for delay in _REPLACE_RETRY_DELAYS:
        try:
            temporary_file.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _WINDOWS_SHARING_ERRORS:
                raise
        time.sleep(delay)
    raise _create_sharing_error(target)


def _sync_directory(directory: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot sync a directory.
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Replace `path` in one step when the block ends, with a file that only its owner can read.

    Raises `WorkbenchError`, and leaves `path` intact, if it holds another kind of file.
    """
    target = path.resolve()
    try:
        with lock_file(path):
            remove_stale_temporary_files(target)
            prefix = get_sidecar_prefix(target)
            descriptor, temporary_name = tempfile.mkstemp(_TEMPORARY_SUFFIX, prefix, target.parent)
            temporary_file = Path(temporary_name)
            try:
                with os.fdopen(descriptor, "wb") as stream:
                    yield stream
                    stream.flush()
                    os.fsync(stream.fileno())
                check_replacement(path, temporary_file)
                _replace_file(temporary_file, target)
            finally:
                temporary_file.unlink(missing_ok=True)
            _sync_directory(target.parent)
    except OSError as error:
        if error.errno == errno.EACCES and error.filename == str(path):  # It cannot even be read.
            raise _create_sharing_error(path) from error
        raise WorkbenchError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: Path, text: str, encoding: str = "utf-8") -> None:
    with atomic_write(path) as stream:
        stream.write(text.encode(encoding, "replace"))  # File names can hold lone surrogates.
