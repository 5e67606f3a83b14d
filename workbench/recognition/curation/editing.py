"""Loading the faces that an edit adds to a model, with their warnings."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
lazy from PIL import Image

from workbench.datasets.dataset import Dataset
from workbench.datasets.directories import find_image_files
from workbench.datasets.images import ImageInput
from workbench.datasets.listing import Skipped
from workbench.datasets.loading import load_person_faces
from workbench.detection.aligner import FaceAligner
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.curation.health import check_new_faces
from workbench.recognition.loading import SimilarityComparator
from workbench.utils.errors import WorkbenchError

# Returns the faces of one person in a source other than an image, given their known faces.
type FaceReader = Callable[[FaceAligner, Sequence[Face]], list[Face]]


def expand_paths(paths: Iterable[Path], other_suffixes: frozenset[str] = frozenset()) -> list[Path]:
    """Replace each directory by its images and its files with `other_suffixes`."""
    files = []
    for path in paths:
        if not path.exists():
            raise WorkbenchError(f"There is no file or directory at {path}.")
        files += find_image_files(path, other_suffixes) if path.is_dir() else [path]
    return files


def expand_images(images: Any, parameter: str) -> list[ImageInput]:
    """Return a list of images, given one image, a directory, or an iterable of either."""
    image_types = (str, PathLike, bytes, bytearray, memoryview, np.ndarray, Image.Image)
    is_stack = isinstance(images, np.ndarray) and (
        images.ndim > 3 or (images.ndim == 3 and images.shape[2] > 4)
    )
    is_single = hasattr(images, "read") or not isinstance(images, Iterable)
    expanded: list[ImageInput] = []
    for image in (
        [images] if (isinstance(images, image_types) or is_single) and not is_stack else images
    ):
        if isinstance(image, str | PathLike):
            try:
                expanded += expand_paths([Path(image)])
            except WorkbenchError as error:
                raise WorkbenchError(f"{parameter}: {error}") from error
        elif isinstance(image, image_types) or hasattr(image, "read"):
            expanded.append(image)
        else:
            raise WorkbenchError(
                f"{parameter} must hold paths, bytes, Pillow images or arrays; got {image!r:.40}."
            )
    if not expanded:
        raise WorkbenchError(f"{parameter} holds no image.")
    return expanded


def load_new_faces(
    dataset: Dataset,
    name: str,
    images: Sequence[ImageInput],
    cache: FeatureCache,
    readers: Sequence[tuple[str, FaceReader]] = (),
) -> tuple[list[Face], list[str]]:
    """Return the faces to add to the person `name`, and a message on each skip and warning.

    `readers` pairs the title of each further source, such as a video, with its reader. Raises
    `WorkbenchError` if no source has a usable face.
    """
    aligner = FaceAligner(dataset.alignment)
    known = [dataset.faces[row] for row in dataset.get_rows(name)] if name in dataset.people else []
    comparator = SimilarityComparator(dataset.alignment, cache)
    faces, skipped = load_person_faces(images, comparator, known)
    for title, read_faces in readers:
        try:
            faces += read_faces(aligner, [*known, *faces])
        except WorkbenchError as error:
            skipped.append(Skipped(title, str(error).removeprefix(f"{title}: ")))
    causes = [f"{item.path}: {item.reason.rstrip('.')}." for item in skipped]
    if not faces:
        raise WorkbenchError(" ".join([f"No usable face was found for {name}.", *causes[:3]]))
    messages = [f"Skipped {cause}" for cause in causes]
    messages += dict.fromkeys(f"{face.source}: {face.flag}." for face in faces if face.flag)
    return faces, messages + check_new_faces(dataset, name, faces, cache)
