"""Colors of a scatter plot's images by a metadata field, in place of their person."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.reporting.styles import NEUTRAL_STYLE, ORDERED_COLORS, Style, get_person_style
from workbench.utils.arrays import Array

_MAX_CATEGORY_COUNT = 10


@dataclass(frozen=True, eq=False)
class Coloring:
    """The legend's `labels` and `styles`, and an index into them for each row of `dataset`."""

    dataset: Dataset
    field: str
    labels: list[str]
    styles: list[Style]
    indices: Array


def _sort_numbers(values: list[str]) -> list[str] | None:
    try:
        return sorted(values, key=float)
    except ValueError:
        return None


def create_coloring(dataset: Dataset, field: str) -> Coloring:
    """Give numbers a color scale, in ranges if there are many, and text one color per value.

    Images without a value, and those with the rarest of many texts, share a gray entry.
    """
    values, counts = dataset.get_field(field), Counter(dataset.metadata_counts[field])
    del counts[""]
    if numbers := _sort_numbers(list(counts)):
        group_count = min(len(numbers), len(ORDERED_COLORS))
        groups = [part.tolist() for part in np.array_split(numbers, group_count)]
        levels = np.linspace(0, len(ORDERED_COLORS) - 1, group_count).round().astype(int)
        styles = [Style(ORDERED_COLORS[level], index) for index, level in enumerate(levels)]
    else:
        frequent = dict(counts.most_common(_MAX_CATEGORY_COUNT))
        groups = [[value] for value in counts if value in frequent]
        styles = list(map(get_person_style, range(len(groups))))
    labels = [group[0] if len(group) == 1 else f"{group[0]} to {group[-1]}" for group in groups]
    group_indices = {value: index for index, group in enumerate(groups) for value in group}
    indices = np.array([group_indices.get(value, len(groups)) for value in values])
    if len(groups) in indices:
        labels.append("other" if len(group_indices) < len(counts) else "no value")
        styles.append(NEUTRAL_STYLE)
    return Coloring(dataset, field, labels, styles, indices)
