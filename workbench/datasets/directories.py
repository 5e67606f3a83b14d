"""Listing the files of a directory tree."""

import os
from collections import deque
from pathlib import Path, PurePosixPath

lazy from natsort import natsorted

from workbench.datasets.images import (
    IMAGE_SUFFIXES,
    UNREAD_FORMATS,
    Opener,
    create_opener,
    is_image,
)
from workbench.datasets.listing import MAX_FILES, Skipped
from workbench.utils import progress
from workbench.utils.errors import WorkbenchError

# Openers by the components of each file's relative path.
type FileTree = dict[tuple[str, ...], Opener]

_SYSTEM_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_NAMES


def list_directory(root: Path) -> tuple[FileTree, list[Skipped]]:
    """Return the visible files below `root`, and the links that would list a file twice."""
    files: FileTree = {}
    skipped: list[Skipped] = []
    real_root = root.resolve()
    visited: set[Path] = set()
    directories: deque[tuple[str, ...]] = deque([()])
    links: deque[tuple[str, ...]] = deque()
    # Links wait for every real directory, so that a person keeps their directory's own name.
    while directories or links:
        progress.report_progress("Looking for images")
        parts = (directories or links).popleft()
        directory = root.joinpath(*parts)
        target = directory.resolve()
        if target in visited or (parts and real_root.is_relative_to(target)):
            skipped.append(Skipped(str(directory), f"a link to {target}, which is already read"))
            continue
        visited.add(target)
        try:
            with os.scandir(directory) as scan:
                children = sorted(scan, key=lambda child: child.name)
        except OSError as error:
            raise WorkbenchError(f"Cannot list {directory}: {error.strerror}.") from error
        for child in children:
            if is_hidden(child.name):
                continue
            path = Path(child.path)
            is_link = child.is_symlink() or child.is_junction()
            if path.is_dir() if is_link else child.is_dir():
                (links if is_link else directories).append((*parts, child.name))
            elif is_link and path.is_file() and _is_alias(path, target):
                skipped.append(Skipped(child.path, f"a link to {path.resolve().name} beside it"))
            elif (path.is_file() or not path.exists()) if is_link else child.is_file():
                files[(*parts, child.name)] = create_opener(path)
        if len(files) + len(visited) > MAX_FILES:
            raise WorkbenchError(f"{root} holds more than {MAX_FILES:,} files, the limit.")
    return files, skipped


def _is_alias(link: Path, directory: Path) -> bool:
    target = link.resolve()
    return target.parent == directory and not is_hidden(target.name)


def find_image_files(directory: Path, other_suffixes: frozenset[str] = frozenset()) -> list[Path]:
    """Return the images below `directory` in natural order; raise if there are none."""
    files, _ = list_directory(directory)
    suffixes = {*IMAGE_SUFFIXES, *UNREAD_FORMATS, *other_suffixes}
    paths = [
        directory.joinpath(*parts)
        for parts in natsorted(files)
        if PurePosixPath(parts[-1]).suffix.lower() in suffixes or is_image(files[parts])
    ]
    if not paths:
        raise WorkbenchError(f"There are no images in {directory}.")
    return paths
