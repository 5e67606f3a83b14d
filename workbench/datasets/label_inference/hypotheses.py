"""A label hypothesis is one way to name a source's images: by a directory, file name or column."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from workbench.datasets.listing import ImportOptions
from workbench.utils.arrays import Array

_MAX_INSPECTED_LABELS = 300


class Rank(IntEnum):
    """How strongly the names alone suggest that the labels are people."""

    IMPLAUSIBLE = 0  # Dates, attributes and camera names. Offered in the preview only.
    POSSIBLE = 1  # Such as bare numbers. Accepted only if the faces confirm it.
    PLAUSIBLE = 2
    CONVENTIONAL = 3  # Such as `ann_03.jpg`, or a column headed "name".


def get_spelling_key(label: str) -> str:
    """Return a key that `Ann_Lee` shares with `ann lee`, and `s01` with `s1`."""
    words = re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", label).casefold())
    return re.sub(r"(?<!\d)0+(?=\d)", "", words)


@dataclass(frozen=True, eq=False)
class LabelHypothesis:
    """One label per entry of a listing, or "" for none. `options` selects this hypothesis.

    `kind` is "directory", "file", "column" or "single"; `title` follows "People read from".
    """

    kind: str
    title: str
    options: ImportOptions
    labels: Sequence[str]
    rank: Rank = Rank.CONVENTIONAL

    @cached_property
    def codes(self) -> Array:
        """The labels numbered in order of appearance, ignoring spelling; -1 for none."""
        keys = {label: get_spelling_key(label) for label in dict.fromkeys(self.labels) if label}
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys.values()))}
        return np.array([numbers[keys[label]] if label else -1 for label in self.labels])

    @property
    def person_count(self) -> int:
        return int(self.codes.max()) + 1

    def is_similar(self, other: LabelHypothesis) -> bool:
        """Return whether each hypothesis predicts the other's label of three images in four."""
        codes = np.array([self.codes, other.codes])[:, (self.codes >= 0) & (other.codes >= 0)]
        pairs, counts = np.unique(codes, axis=1, return_counts=True)
        majorities = np.zeros((2, len(self.codes)), int)
        np.maximum.at(majorities, ([[0], [1]], pairs), counts)
        return bool(len(counts) and majorities.sum(axis=1).min() >= 0.75 * counts.sum())


def is_true_for_most(labels: Sequence[str], predicate: Callable[[str], object]) -> bool:
    """Return whether `predicate` is true for more than 60% of the non-empty `labels`."""
    sample = [label for label in labels if label]
    sample = sample[:: len(sample) // _MAX_INSPECTED_LABELS + 1]
    return sum(bool(predicate(label)) for label in sample) > 0.6 * len(sample)


def compute_coverage(labels: Sequence[str]) -> float:
    return sum(map(bool, labels)) / len(labels)


def are_unique(labels: Sequence[str]) -> bool:
    """Return whether nearly every labelled image has a label of its own."""
    return len(set(labels) - {""}) > max(1, 0.9 * sum(map(bool, labels)))
