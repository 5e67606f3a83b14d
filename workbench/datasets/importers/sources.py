"""Choosing the importer for a path."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.datasets.directories import list_directory
from workbench.datasets.images import create_opener, is_image
from workbench.datasets.importers import archives, array_files
from workbench.datasets.importers.file_trees import list_images
from workbench.datasets.importers.formats import describe_unsupported, detect_format
from workbench.datasets.importers.list_files import read_list
from workbench.datasets.listing import Listing
from workbench.utils.errors import WorkbenchError


@contextmanager
def open_listing(path: Path) -> Iterator[Listing]:
    """List the images of any supported source. They can be read until the block ends."""
    if path.is_dir():
        files, skipped = list_directory(path)
        listing = list_images(path, path.resolve().name, files)
        listing.skipped += skipped
        yield listing
        return
    if not path.is_file():
        raise WorkbenchError(f"There is no directory or file at {path}.")
    try:
        with path.open("rb") as stream:
            header = stream.read(512)
    except OSError as error:
        raise WorkbenchError(f"Cannot read {path}: {error.strerror}.") from error
    suffix = path.suffix.lower()
    kind = detect_format(suffix, header)
    if unsupported := describe_unsupported(suffix, header):
        name, advice = unsupported
        raise WorkbenchError(f"{path} is {name}, which is not read as a dataset; {advice}.")
    if kind in ("zip", "tar"):
        with (archives.open_zip if kind == "zip" else archives.open_tar)(path) as files:
            yield list_images(path, re.sub(r"(?i)\.tar$", "", path.stem), files)
    elif kind in ("mat", "npz"):
        yield (array_files.read_mat if kind == "mat" else array_files.read_npz)(path)
    elif suffix not in (".csv", ".tsv", ".txt") and is_image(create_opener(path)):
        raise WorkbenchError(
            f"{path} is one image; a dataset is a directory, an archive, a list or an array file."
        )
    else:
        yield read_list(path)
