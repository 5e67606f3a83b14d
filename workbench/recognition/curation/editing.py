"""What every edit of a model needs: new faces with their warnings, and an updated workspace."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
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
from workbench.datasets.renames import find_renames
from workbench.detection.aligner import FaceAligner
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.curation.health import check_new_faces
from workbench.recognition.importing import SimilarityComparator
from workbench.storage.contents import scrub_workspace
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


@dataclass(frozen=True)
class NameTables:
    """A workspace's tables by name. `renames` maps the former names in runs to current ones."""

    styles: Mapping[str, int]
    renames: Mapping[str, str]

    @classmethod
    def from_workspace(cls, workspace: Mapping[str, Any]) -> NameTables:
        """Parse the tables of a JSON `workspace`, skipping malformed entries."""
        styles, renames = (
            table.items() if isinstance(table := workspace.get(key), dict) else ()
            for key in ("styles", "renames")
        )
        return cls(
            {name: style for name, style in styles if type(style) is int and 0 <= style < 2**31},
            {old: new for old, new in renames if isinstance(new, str)},
        )

    def apply_renames(self, renames: Mapping[str, str], people: Collection[str]) -> NameTables:
        """Return the tables after an edit that made `renames` and left `people`."""
        styles = dict(self.styles)
        for old_name, new_name in renames.items():
            if old_name in styles:
                styles.setdefault(new_name, styles[old_name])
        chained = {old: renames.get(new, new) for old, new in self.renames.items()} | dict(renames)
        # A name in use again is no former name: removing that person must drop its runs.
        return NameTables(styles, {old: new for old, new in chained.items() if old not in people})

    def restrict_workspace(
        self, workspace: Mapping[str, Any], people: Collection[str], old_people: Iterable[str] = ()
    ) -> dict[str, Any]:
        """Return `workspace` with these tables, and no entry that names a removed person.

        A name in the tables or in `old_people` is removed unless it leads to one of `people`.
        """
        removed_names = [
            name
            for name in {*self.styles, *self.renames, *old_people}
            if name not in people and self.renames.get(name) not in people
        ]
        sections = {key: value for key, value in workspace.items() if key not in vars(self)}
        kept = scrub_workspace(sections, removed_names)
        renames = self.renames if kept.get("runs") else {}
        tables = {
            "styles": {name: style for name, style in self.styles.items() if name in people},
            "renames": {old: new for old, new in renames.items() if new in people},
        }
        return kept | {key: table for key, table in tables.items() if table or key in workspace}


def update_workspace(workspace: dict[str, Any], old: Dataset, new: Dataset) -> dict[str, Any]:
    """Update the window's JSON `workspace` for an edit; nothing in it names a removed person."""
    if not workspace:
        return workspace
    tables = NameTables.from_workspace(workspace).apply_renames(find_renames(old, new), new.people)
    return tables.restrict_workspace(workspace, new.people, old.people)
