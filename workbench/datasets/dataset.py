"""Aligned faces with names and metadata. A dataset is immutable: each edit returns a new one."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
lazy from natsort import natsorted

from workbench.datasets.duplicates import compute_groups
from workbench.datasets.listing import PARTITIONS, ImportOptions, Skipped, check_image_count
from workbench.datasets.names import normalize_name
from workbench.detection.aligner import AlignmentConfig
from workbench.detection.face import Face
from workbench.utils.arrays import Array, group_indices
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Labelled faces. A row is the index of one image.

    Attributes
    ----------
    faces : tuple of Face
        One aligned face per row, with its file name and metadata.
    names : tuple of str
        The person of each row.
    groups : ndarray of shape (n_images,)
        An integer that copies of one image, and the frames of one burst, share.
    alignment : AlignmentConfig
        How the faces were aligned.
    title : str
        A name for captions.
    origin : Path or None
        The path from which exactly this dataset loads; None after an edit.
    is_sample : bool
        Whether this is the unedited sample database.
    layout : str
        A description of how the names were read.
    skipped : tuple of Skipped
        The `path` and `reason` of each file that was left out.
    notes : tuple of str
        Notices from the import.
    import_options : ImportOptions
        The label pattern or column with which the source was read.
    """

    faces: tuple[Face, ...]
    names: tuple[str, ...]
    groups: Array
    alignment: AlignmentConfig
    title: str = "Untitled"
    origin: Path | None = None
    is_sample: bool = False
    layout: str = ""
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    import_options: ImportOptions = field(default_factory=ImportOptions)

    def __len__(self) -> int:
        return len(self.faces)

    def __repr__(self) -> str:
        return f"<Dataset {self.title!r}: {self.describe()}>"

    def describe(self) -> str:
        """Return a text such as '400 images of 40 people'."""
        rows = format_count(len(self), "image" if self.has_images else "feature vector")
        return f"{rows} of {format_count(len(self.people), 'person')}"

    def describe_source(self) -> str:
        """Return how the names and the faces were read."""
        faces = self.alignment.describe() if self.has_images else "feature vectors, with no images"
        return f"{self.layout or 'Saved faces'}; {faces}"

    @property
    def has_images(self) -> bool:
        """False for a feature matrix, whose faces hold only a vector in `original`."""
        return not self.faces or not self.faces[0].is_vector

    def require_images(self, action: str) -> None:
        """Raise `WorkbenchError` for a feature matrix; `action` starts the message."""
        if not self.has_images:
            raise WorkbenchError(f"{action} needs images, but {self.title} holds feature vectors.")

    @cached_property
    def people(self) -> dict[str, int]:
        """The image count of each person, in natural order of name."""
        counts = Counter(self.names)
        return {name: counts[name] for name in natsorted(sorted(counts))}

    @cached_property
    def labels(self) -> Array:
        """The person of each row, as an index into `people`."""
        indices = {name: index for index, name in enumerate(self.people)}
        return np.array([indices[name] for name in self.names], dtype=int)

    @cached_property
    def flags(self) -> dict[int, str]:
        """Warnings about single images, by row."""
        flags = {row: face.flag for row, face in enumerate(self.faces) if face.flag}
        repeated_rows = np.flatnonzero(np.bincount(self.groups)[self.groups] > 1)
        for indices in group_indices(self.groups[repeated_rows]):
            rows = repeated_rows[indices].tolist()
            owners = natsorted({self.names[row] for row in rows})
            for row in rows:
                if len(owners) > 1:
                    flags[row] = f"the same image is filed under {' and '.join(owners[:4])}"
                elif not self.faces[row].burst:
                    flags.setdefault(row, "a copy of another image; never split from it")
        return dict(sorted(flags.items()))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the faces and their names."""
        pairs = zip(self.faces, self.names, strict=True)
        text = "".join(f"{face.digest}{name}\0" for face, name in pairs)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @cached_property
    def metadata_counts(self) -> dict[str, dict[str, int]]:
        """The image count of each value of each metadata field, values in natural order."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for face in self.faces:
            for name, value in face.metadata.items():
                counts[name][value] += 1
        return {
            name: {value: values[value] for value in natsorted(values, _get_value_key)}
            for name, values in sorted(counts.items())
        }

    def get_field(self, name: str) -> tuple[str, ...]:
        """Return each row's value of the metadata field `name`; "" where it has none."""
        if name not in self.metadata_counts:
            fields = ", ".join(self.metadata_counts)
            detail = f"its fields are {fields}" if fields else "it has no metadata"
            raise WorkbenchError(f"The dataset has no metadata field {name!r}; {detail}.")
        return tuple(face.metadata.get(name, "") for face in self.faces)

    def get_caption(self, row: int) -> str:
        """Return the person and file name of `row`."""
        file_name = PurePosixPath(self.faces[row].source).name
        return f"{self.names[row]}, {file_name or f'face {row + 1}'}"

    def get_rows(self, person: str) -> list[int]:
        """Return the rows of `person`, in any Unicode spelling of the name."""
        person = normalize_name(person)
        if person not in self.people:
            raise WorkbenchError(f"The dataset has no person named {person!r}.")
        return [row for row, name in enumerate(self.names) if name == person]

    def select_rows(self, rows: Iterable[int]) -> Dataset:
        """Return a dataset of `rows`, in the given order."""
        selected = list(rows)
        if not selected:
            raise WorkbenchError("That would leave no faces; a dataset needs at least one.")
        return self._apply_edit(
            faces=tuple(self.faces[row] for row in selected),
            names=tuple(self.names[row] for row in selected),
            groups=np.unique(self.groups[selected], return_inverse=True)[1],
        )

    def remove_rows(self, rows: Iterable[int]) -> Dataset:
        """Return a dataset without `rows`."""
        return self.select_rows(sorted(set(range(len(self))) - set(rows)))

    def relabel_rows(self, rows: Iterable[int], person: str) -> Dataset:
        """Assign `rows` to a new or existing `person`, which also renames and merges people."""
        moved_rows, person = set(rows), normalize_name(person)
        names = tuple(person if row in moved_rows else name for row, name in enumerate(self.names))
        groups = self.groups
        if len({old for old, new in zip(self.names, names, strict=True) if new == person}) > 1:
            # `add_faces` may not have compared these faces while their names differed.
            person_rows = [row for row, name in enumerate(names) if name == person]
            groups = compute_groups(self.faces, groups, sorted(moved_rows), person_rows)
        return self._apply_edit(names=names, groups=groups)

    def add_faces(self, faces: Sequence[Face], names: Sequence[str]) -> Dataset:
        """Return a dataset with `faces` appended, one of `names` for each.

        Of the faces that are still on disk, only those of `names` are read to look for copies.
        """
        if len(faces) != len(names):
            raise WorkbenchError(f"Got {len(faces)} faces but {len(names)} names.")
        check_image_count(len(self) + len(faces))
        if not all(face.is_vector for face in faces):
            self.require_images("Adding photos")
        added_names = tuple(map(normalize_name, names))
        all_faces, all_names = (*self.faces, *faces), (*self.names, *added_names)
        added_people = set(added_names)
        compared_rows = [
            row
            for row, face in enumerate(all_faces)
            if all_names[row] in added_people
            or isinstance(face.without_original().pixels, np.ndarray)
        ]
        new_rows = range(len(self), len(all_faces))
        groups = compute_groups(all_faces, self.groups, new_rows, compared_rows)
        return self._apply_edit(faces=all_faces, names=all_names, groups=groups)

    def _apply_edit(self, **changes: Any) -> Dataset:
        return replace(self, origin=None, is_sample=False, **changes)


def _get_value_key(value: str) -> tuple[int, float | str]:
    """Sort partitions in their usual order, then signed integers by value, then text."""
    if value in PARTITIONS:
        return -1, PARTITIONS.index(value)
    digits = value.removeprefix("-")
    return (0, float(value)) if digits.isascii() and digits.isdigit() else (1, value)


def create_empty_dataset(alignment: AlignmentConfig, title: str = "Untitled") -> Dataset:
    return Dataset((), (), np.empty(0, int), alignment, title)
