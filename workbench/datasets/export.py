"""Writing a dataset as one directory of PNG files per person."""

import hashlib
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.images import BURST_FILE, encode_png
from workbench.datasets.names import create_directory_names, encode_directory_name
from workbench.detection.face import Face
from workbench.utils import progress
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

_PHOTO_MARGIN = 32


def _get_pixels(face: Face) -> Array:
    """Return a crop as it is, and an aligned face with enough margin to be detected again."""
    if face.landmarks is None:
        return face.portrait
    margin = (_PHOTO_MARGIN, _PHOTO_MARGIN)
    return np.pad(face.crop, (margin, margin, (0, 0)), "edge")


def _get_file_prefix(face: Face) -> str:
    if not face.burst:
        return ""
    if len(face.burst) < 64 and BURST_FILE.fullmatch(f"{face.burst}-1.png"):
        return f"{face.burst}-"
    return f"burst-{hashlib.sha256(face.burst.encode()).hexdigest()[:12]}-"


def _choose_root(directory: Path, title: str) -> Path:
    if not directory.exists() or not any(directory.iterdir()):
        return directory
    stem = encode_directory_name(Path(title).stem[:60].strip() or "faces")
    paths = (directory / (stem if number == 1 else f"{stem} {number}") for number in count(1))
    return next(path for path in paths if not path.exists())


def write_person_directories(dataset: Dataset, directory: Path) -> Path:
    """Write the faces below `directory`, and return the directory that opens as this dataset.

    No file is replaced: if `directory` is not empty, a new subdirectory of it is used.
    """
    dataset.require_images("Exporting people")
    directory_names = create_directory_names(dataset.people)
    numbers: Counter[tuple[str, str]] = Counter()
    try:
        root = _choose_root(directory, dataset.title)
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in directory_names.values():
            (root / name).mkdir(mode=0o700)
        items = zip(dataset.faces, dataset.names, strict=True)
        for face, name in progress.iterate_with_progress(items, "Writing images", len(dataset)):
            prefix = _get_file_prefix(face)
            numbers[name, prefix] += 1
            path = root / directory_names[name] / f"{prefix}{numbers[name, prefix]:02}.png"
            with path.open("xb") as stream:
                stream.write(encode_png(_get_pixels(face)))
    except OSError as error:
        raise WorkbenchError(f"Cannot write to {directory}: {error.strerror or error}.") from error
    return root
