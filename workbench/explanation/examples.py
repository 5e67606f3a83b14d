"""The input of a lesson, and the small subset of a dataset on which it is computed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.evaluation.experiments.captions import describe_recipe
from workbench.features.cache import FeatureCache
from workbench.features.extractors import PixelExtractor
from workbench.recognition.recipe import Recipe
from workbench.utils.arrays import Array, group_indices
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count

COMPONENT_IMAGE_SIZE = 46, 56
_MAX_TRAINING_IMAGES, _MAX_TEST_IMAGES = 5, 3


@dataclass(frozen=True, eq=False)
class Examples:
    """A `dataset` of a few images, sorted by person, with its `train` and `test` rows."""

    dataset: Dataset
    train: Array
    test: Array

    @property
    def people(self) -> list[str]:
        return list(self.dataset.people)

    @property
    def training_labels(self) -> Array:
        return self.dataset.labels[self.train]

    @property
    def training_names(self) -> list[str]:
        return [self.dataset.names[row] for row in self.train]

    def extract_pixels(self, size: tuple[int, int]) -> Array:
        """Return each image at `size` (width, height), as a row of gray values from 0 to 1."""
        return PixelExtractor(image_size=size).extract(self.dataset.faces).astype(float)

    def create_caption(self, *details: Recipe | str) -> str:
        counts = (
            f"{self.dataset.title}: {format_count(len(self.people), 'person')}, "
            f"{format_count(len(self.train), 'training image')} and {len(self.test)} held out"
        )
        texts = (each if isinstance(each, str) else describe_recipe(each) for each in details)
        return ". ".join([counts, *texts]) + "."


def select_examples(dataset: Dataset, person_count: int) -> Examples:
    """Select the first `person_count` of the people who have the most usable images.

    Each contributes up to 5 training and 3 held-out images, evenly spaced and never two copies or
    two frames of one burst on different sides.
    """
    if len(dataset.people) < 2:
        raise WorkbenchError("A lesson needs at least two people; add a second person.")
    limit = _MAX_TRAINING_IMAGES + _MAX_TEST_IMAGES
    selections = []
    for rows in group_indices(dataset.labels):
        distinct = np.sort(rows[np.unique(dataset.groups[rows], return_index=True)[1]])
        test_count = min(_MAX_TEST_IMAGES, len(distinct) * _MAX_TEST_IMAGES // limit)
        if not test_count:  # The frames of a single burst still vary within the person.
            distinct = rows
        count = min(len(distinct), limit if test_count else _MAX_TRAINING_IMAGES)
        spaced = distinct[np.linspace(0, len(distinct) - 1, count).round().astype(int)]
        selections.append((spaced, np.isin(np.arange(count), (1, 4, 6)[:test_count])))
    ranking = np.argsort([-len(rows) for rows, _ in selections], kind="stable")
    selected = [selections[label] for label in sorted(ranking[:person_count])]
    subset = dataset.select_rows(np.concatenate([rows for rows, _ in selected]))
    is_test = np.concatenate([mask for _, mask in selected])
    subset = replace(subset, title=dataset.title)
    return Examples(subset, np.flatnonzero(~is_test), np.flatnonzero(is_test))


@dataclass(frozen=True)
class LessonInput:
    """All that a step depends on. `recipes` is by method, and `styles` by person's name."""

    dataset: Dataset
    recipes: Mapping[str, Recipe]
    styles: Mapping[str, int]
    cache: FeatureCache | None = None
    person_count: int = 6
    person: str = ""
    component_count: int = 16

    @cached_property
    def examples(self) -> Examples:
        return select_examples(self.dataset, self.person_count)

    @property
    def person_label(self) -> int:
        """The label of `person` in the examples, or else 0."""
        people = self.examples.people
        return people.index(self.person) if self.person in people else 0

    def get_recipe(self, method: str) -> Recipe:
        """Return the listed recipe. ICA and KICA get plain pixels, so that sources are images."""
        listed = self.recipes[method]
        if method not in ("ica", "kica"):
            return listed
        pixels = listed.changed(features="pixels", preprocess="none", normalize=False, mirror=False)
        count = min(self.component_count, len(self.examples.train))
        return pixels.changed(image_size=COMPONENT_IMAGE_SIZE, n_components=count, n_selected=None)
