"""The small subset of a dataset on which a method is explained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.evaluation.experiments.captions import describe_recipe
from workbench.explanation.steps import Explanation, Frame, Step
from workbench.features.cache import FeatureCache
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.trial import score_model
from workbench.reporting.report import Chart, HeatMap, Panels, Series
from workbench.reporting.styles import get_person_style
from workbench.utils.arrays import Array, compute_class_means, group_indices
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count

MAX_PERSON_COUNT = 20
_MAX_TRAINING_IMAGES, _MAX_TEST_IMAGES = 5, 3


@dataclass(frozen=True, eq=False)
class Examples:
    """A few images of a few people.

    Attributes
    ----------
    dataset : Dataset
        Holds only these images, sorted by person.
    train, test : ndarray
        Rows of `dataset`.
    styles : sequence of int
        The style index of each person.
    """

    dataset: Dataset
    train: Array
    test: Array
    styles: Sequence[int]

    @property
    def people(self) -> list[str]:
        return list(self.dataset.people)

    @property
    def training_labels(self) -> Array:
        return self.dataset.labels[self.train]

    @property
    def training_names(self) -> list[str]:
        return [self.dataset.names[row] for row in self.train]

    def describe(self) -> str:
        return (
            f"{self.dataset.title}: {format_count(len(self.people), 'person')}, "
            f"{format_count(len(self.train), 'training image')} and {len(self.test)} held out"
        )


def select_examples(
    dataset: Dataset, person_count: int, styles: Mapping[str, int] | None = None
) -> Examples:
    """Select the first `person_count` of the people who have the most usable images.

    Each contributes up to 5 training and 3 held-out images, evenly spaced and never two copies or
    two frames of one burst on different sides.
    """
    if len(dataset.people) < 2:
        raise WorkbenchError("An explanation needs at least two people; add a second person.")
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
    indices = [(styles or {}).get(name, label) for label, name in enumerate(subset.people)]
    subset = replace(subset, title=dataset.title)
    return Examples(subset, np.flatnonzero(~is_test), np.flatnonzero(is_test), indices)


def compute_between_shares(features: Array, labels: Array) -> Array:
    """Return the between-person fraction of each column's variance."""
    between = compute_class_means(features, labels)[labels].var(axis=0)
    return between / np.maximum(features.var(axis=0), 1e-300)


def compute_within_share(features: Array, labels: Array) -> float:
    """Return the within-person fraction of the total variance, in per cent."""
    within = (features - compute_class_means(features, labels)[labels]).var(axis=0).sum()
    return float(100 * within / max(features.var(axis=0).sum(), 1e-300))


def create_pairwise_map(title: str, values: Array, examples: Examples, unit: str) -> HeatMap:
    """Return the heat map of a matrix between the training images."""
    names = examples.training_names
    return HeatMap(title, values, names, names, "Training image", "Training image", unit)


def create_scatter_chart(
    title: str, positions: Array, examples: Examples, axis_titles: tuple[str, str]
) -> Chart:
    """Plot one position per row of the examples: hollow if trained on, filled if held out."""
    series = []
    for label, name in enumerate(examples.people):
        style = get_person_style(examples.styles[label])
        train, test = (
            positions[rows[examples.dataset.labels[rows] == label]]
            for rows in (examples.train, examples.test)
        )
        mean = train.mean(axis=0, keepdims=True)
        series += [
            Series("", train[:, 0], train[:, 1], style, "training"),
            Series(name, mean[:, 0], mean[:, 1], style, "prototypes"),
            Series("", test[:, 0], test[:, 1], style, "points"),
        ]
    return Chart(title, *axis_titles, series)


def _project_on_class_plane(features: Array, examples: Examples) -> Array:
    """Project on the principal plane of the class means; with two classes, add a residual axis."""
    means = compute_class_means(features[examples.train], examples.training_labels)
    center = means.mean(axis=0)
    axes = np.linalg.svd(means - center, full_matrices=False).Vh[: min(2, len(means) - 1)]
    positions = (features - center) @ axes.T
    if len(axes) < 2:
        residuals = features - center - positions @ axes
        has_residual = features.shape[1] > 1
        axis = np.linalg.svd(residuals, full_matrices=False).Vh[0] * has_residual
        positions = np.column_stack([positions, residuals @ axis])
    return positions


def create_matching_step(
    model: FittedModel,
    examples: Examples,
    cache: FeatureCache | None,
    text: str,
    equation: str,
    reference: str,
) -> Step:
    """Return the last step of every method: the examples before and after its projection."""
    dataset, title = examples.dataset, model.recipe.title
    spaces = {
        "Before: the input space": model.get_input_vectors(dataset.faces, cache),
        f"After: the {title} space": model.transform_faces(dataset.faces, cache),
    }
    planes = [_project_on_class_plane(features, examples) for features in spaces.values()]
    # The signs of the axes are arbitrary; these make the two layouts agree.
    planes[1] *= np.where((planes[0] * planes[1]).sum(axis=0) < 0, -1, 1)
    axis_titles = "Principal axis 1 of the class means", "Principal axis 2"
    charts = [
        create_scatter_chart(name, positions, examples, axis_titles)
        for name, positions in zip(spaces, planes, strict=True)
    ]
    before, after = (
        compute_within_share(features[examples.train], examples.training_labels)
        for features in spaces.values()
    )
    observation = (
        "Hollow marks are training images, large marks their means, and filled marks held out. "
        f"Within-person variance in training: {before:.0f}% before, {after:.0f}% after."
    )
    panels = Panels(f"Before and after {title}", charts)
    return Step("Match", text, equation, reference, [Frame([panels])], observation)


def create_explanation(
    model: FittedModel, examples: Examples, steps: Sequence[Step], cache: FeatureCache | None
) -> Explanation:
    """Score the held-out examples, and give every figure the caption that names its data."""
    caption = f"{examples.describe()}. {describe_recipe(model.recipe)}."

    def add_captions(step: Step) -> Step:
        frames = [
            replace(frame, figures=[replace(figure, caption=caption) for figure in frame.figures])
            for frame in step.frames
        ]
        return replace(step, frames=frames)

    accuracy = None
    if len(examples.test):
        accuracy = score_model(model, examples.dataset, examples.test, cache).accuracy
    return Explanation(
        model.recipe,
        list(map(add_captions, steps)),
        caption,
        len(examples.train),
        len(examples.test),
        model.prototypes.shape[1],
        accuracy,
        model.notes,
    )
