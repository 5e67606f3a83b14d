"""A reading is one way to name a source's images: by a level, a file-name field or a column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.datasets.listing import ImportOptions
from workbench.utils.arrays import Array

# Priors are log odds. From this value a directory level or column needs no support from the faces.
TRUSTED_PRIOR = 3.5

_MAX_INSPECTED_LABELS = 300


def get_spelling_key(label: str) -> str:
    """Return a key that `Ann_Lee` shares with `ann lee`, and `s01` with `s1`."""
    words = re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", label).casefold())
    return re.sub(r"(?<!\d)0+(?=\d)", "", words)


@dataclass(frozen=True, eq=False)
class Reading:
    """One label per entry of a listing; "" where the reading gives none.

    Attributes
    ----------
    kind : {"directory", "file", "column", "single"}
    title : str
        Where the labels come from, worded to follow "People read from".
    options : ImportOptions
        The options that select this reading.
    prior : float
        The log odds, from names and structure alone, that the labels are people.
    preference : float
        Added to `prior` to choose between readings that group the images equally.
    may_be_albums : bool
        Whether the labels are directories of files that a camera named, as events also are.
    """

    kind: str
    title: str
    options: ImportOptions
    labels: Sequence[str]
    prior: float = TRUSTED_PRIOR
    preference: float = 0
    may_be_albums: bool = False

    @cached_property
    def codes(self) -> Array:
        """The labels numbered in order of appearance, ignoring spelling; -1 for none."""
        keys = {label: get_spelling_key(label) for label in dict.fromkeys(self.labels) if label}
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys.values()))}
        return np.array([numbers[keys[label]] if label else -1 for label in self.labels])

    @property
    def person_count(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def is_trusted(self) -> bool:
        return self.kind in ("directory", "column") and self.prior >= TRUSTED_PRIOR

    def describe(self) -> str:
        """Return the title with a few of the labels."""
        labels = [label for label in dict.fromkeys(self.labels) if label]
        return f"{self.title} ({', '.join(labels[:3])}{', …' * (len(labels) > 3)})"


def compute_share(labels: Iterable[str], predicate: Callable[[str], object]) -> float:
    """Return the share of the distinct `labels` that satisfy `predicate`."""
    distinct = [label for label in dict.fromkeys(labels) if label]
    sample = distinct[:: len(distinct) // _MAX_INSPECTED_LABELS + 1]
    return sum(bool(predicate(label)) for label in sample) / max(len(sample), 1)


def compute_coverage(labels: Sequence[str]) -> float:
    return sum(map(bool, labels)) / len(labels)


def are_unique(labels: Sequence[str]) -> bool:
    """Return whether nearly every labelled image has a label of its own."""
    counts = Counter(label for label in labels if label)
    return len(counts) > 1 and len(counts) > 0.9 * counts.total()


def are_similar(first: Reading, second: Reading) -> bool:
    """Return whether two readings group three quarters of the images alike, both ways."""
    common = (first.codes >= 0) & (second.codes >= 0)
    if not common.any():
        return False
    pairs, counts = np.unique(
        [first.codes[common], second.codes[common]], axis=1, return_counts=True
    )
    totals = []
    for codes in pairs:
        majorities = np.zeros(codes.max() + 1, int)
        np.maximum.at(majorities, codes, counts)
        totals.append(majorities.sum())
    return bool(min(totals) >= 0.75 * common.sum())


def remove_equivalent(readings: Iterable[Reading]) -> list[Reading]:
    """Keep the best-named of the readings that group the images equally; best prior first."""
    groups: dict[bytes, list[Reading]] = {}
    for reading in readings:
        if reading.person_count:
            groups.setdefault(reading.codes.tobytes(), []).append(reading)
    best = [
        max(own, key=lambda reading: reading.prior + reading.preference) for own in groups.values()
    ]
    return sorted(best, key=lambda reading: -reading.prior)
