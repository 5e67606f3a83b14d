"""What a source holds, before any image is decoded."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice, zip_longest

from workbench.datasets.images import Opener
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

MAX_IMAGES = 20_000
MAX_FILES = 200_000
PARTITIONS = ("train", "validation", "test")

_MAX_LEVELS = 8

type Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class ImportOptions:
    """Where the identity is, for a source that can be labelled in several ways.

    Attributes
    ----------
    label_pattern : str or None
        A regular expression that is searched in each file name, or in each relative path if it
        holds a "/". The name is its group `label` or `name`, else its first group, else the match.
    label_column : str or None
        The heading or 1-based number of a list's column, or the name of an array.
    """

    label_pattern: str | None = None
    label_column: str | None = None

    def __post_init__(self) -> None:
        if self.label_pattern and self.label_column:
            raise WorkbenchError("Give either --label-pattern or --label-column, not both.")
        try:
            re.compile(self.label_pattern or "")
        except (re.PatternError, OverflowError, RecursionError) as error:
            raise WorkbenchError(
                f"--label-pattern {self.label_pattern!r} is not a regular expression: {error}."
            ) from None

    def __bool__(self) -> bool:
        return bool(self.label_pattern or self.label_column)

    def as_arguments(self) -> list[str]:
        """Return the command-line arguments that select these options."""
        if self.label_pattern:
            return ["--label-pattern", self.label_pattern]
        return ["--label-column", self.label_column] if self.label_column else []


@dataclass(frozen=True)
class Skipped:
    """A file that was left out, and why."""

    path: str
    reason: str


@dataclass(frozen=True)
class Entry:
    """One image of a source.

    Attributes
    ----------
    path : str
        Its location, for messages.
    source : str
        Its POSIX path relative to the dataset.
    opener : callable
        Opens its encoded content.
    columns : mapping of str to str
        What a list, array or annotation file says about it.
    box : tuple of float, optional
        The annotated (left, top, width, height) of the face, normalized to the image size.
    original : ndarray, optional
        The array element that becomes `Face.original`. A vector has no image to open.
    """

    path: str
    source: str
    opener: Opener
    columns: Mapping[str, str] = field(default_factory=dict)
    box: Box | None = None
    original: Array | None = None


@dataclass
class Listing:
    """The images of a source, before they have names.

    Attributes
    ----------
    name : str
        The name of the source itself, for a source that holds one person.
    kind : {"files", "list", "arrays"}
        With "files" the paths can hold the identity; otherwise a column does, if there is one.
    column_numbers : dict of str to int
        The 1-based position of each column in its list.
    notes : list of str
        Warnings on how the source was read.
    """

    name: str
    kind: str
    entries: list[Entry] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    column_numbers: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def has_images(self) -> bool:
        return all(entry.original is None or entry.original.ndim > 1 for entry in self.entries)

    def get_columns(self) -> dict[str, list[str]]:
        """Return each column's value for every entry; "" where an entry has none."""
        names = dict.fromkeys(name for entry in self.entries for name in entry.columns)
        return {name: [entry.columns.get(name, "") for entry in self.entries] for name in names}

    def get_levels(self) -> list[list[str]]:
        """Return each directory level's name for every entry; "" where an entry has none."""
        paths = [entry.source.split("/")[:-1] for entry in self.entries]
        return list(map(list, islice(zip_longest(*paths, fillvalue=""), _MAX_LEVELS)))


def check_image_count(image_count: int) -> None:
    if image_count > MAX_IMAGES:
        raise WorkbenchError(f"There are more than {MAX_IMAGES:,} images, the limit; use fewer.")
