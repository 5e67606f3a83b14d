"""Two-dimensional views of a trial's input space and feature space, by one rule for all methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.feature_space.coloring import Coloring
from workbench.feature_space.planes import Plane, find_best_plane, rotate_plane
from workbench.feature_space.tsne import embed_tsne
from workbench.features.cache import FeatureCache
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.trial import Trial
from workbench.reporting.report import Chart, Series
from workbench.reporting.styles import (
    ERROR_STYLE,
    NEUTRAL_STYLE,
    STYLE_COUNT,
    Style,
    get_person_style,
)
from workbench.utils.arrays import Array, compute_class_means, compute_distances

type Space = Literal["input", "method"]

PROJECTION_KINDS = {"plane": "Best plane", "features": "Chosen features", "tsne": "t-SNE"}
_BATCH_SIZE = 1024
_BLENDED_NEIGHBOR_COUNT = 8
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # Its multiples modulo 1 are evenly spread.


@dataclass(frozen=True)
class ProjectionSettings:
    """`kind` is a key of `PROJECTION_KINDS`; `feature_indices` applies to "features".

    `rotation`, in degrees, applies to "plane"; see `rotate_plane`.
    """

    kind: str = "plane"
    feature_indices: tuple[int, int] = (0, 1)
    includes_training: bool = False
    rotation: int = 0


@dataclass(frozen=True, eq=False)
class Prototypes:
    """Ascending dataset labels, and each one's position in a space."""

    people: Array
    positions: Array

    def find_nearest_labels(self, points: Array) -> Array:
        """Return the label of each point's nearest prototype by Euclidean distance, or -1."""
        labels = np.full(len(points), -1)
        for start in range(0, len(points) if len(self.people) else 0, _BATCH_SIZE):
            distances = compute_distances(points[start : start + _BATCH_SIZE], self.positions)
            labels[start : start + _BATCH_SIZE] = self.people[distances.argmin(axis=1)]
        return labels


@dataclass(frozen=True, eq=False)
class ScatterProjection:
    """The positions of images and prototypes in a scatter plot.

    Attributes
    ----------
    rows, points : ndarray of shape (n_images,) and (n_images, 2)
        The dataset row and position of each image.
    predicted_labels : ndarray of shape (n_images,)
        The predicted dataset label of a test image, or -1 for a training image.
    nearest_labels : ndarray of shape (n_images,)
        The label of the nearest of `full_prototypes`, whose person may not be shown.
    people, prototypes, example_rows : ndarray of shape (n_people,), (n_people, 2), (n_people,)
        Ascending dataset labels, with each prototype's position and a training image to show.
    layout : ndarray of shape (n_people, 2)
        `prototypes` before any rotation, with which related plots align.
    full_prototypes : Prototypes or None
        The prototypes in all dimensions; None between two spaces.
    plane : Plane or None
        The map from the space to the plot; None if it is not affine.
    kept_variance : float or None
        The fraction within `plane` of the variance of the test images, or else of the prototypes.
    has_units : bool
        Whether the coordinates are feature values; otherwise their scale is arbitrary.
    """

    dataset: Dataset
    space: Space
    rows: Array
    points: Array
    predicted_labels: Array
    nearest_labels: Array
    people: Array
    prototypes: Array
    example_rows: Array
    layout: Array
    full_prototypes: Prototypes | None
    axis_titles: tuple[str, str]
    plane: Plane | None
    kept_variance: float | None
    has_units: bool = False

    @property
    def labels(self) -> Array:
        return self.dataset.labels[self.rows]

    @property
    def is_training(self) -> Array:
        return self.predicted_labels < 0

    @property
    def is_error(self) -> Array:
        return ~self.is_training & (self.predicted_labels != self.labels)

    @property
    def names(self) -> list[str]:
        names = list(self.dataset.people)
        return [names[label] for label in self.people.tolist()]

    @cached_property
    def nearest_agreement(self) -> float | None:
        """The fraction of test images whose nearest prototype in the plot is the true nearest."""
        is_test = ~self.is_training
        if not is_test.any() or len(self.people) < 2:
            return None
        labels = Prototypes(self.people, self.prototypes).find_nearest_labels(self.points[is_test])
        return float((labels == self.nearest_labels[is_test]).mean())

    def describe_fidelity(self) -> list[str]:
        """Return clauses on how much of the space the plot keeps, the most important first."""
        if self.full_prototypes is None:
            return []
        agreement, count = self.nearest_agreement, self.full_prototypes.positions.shape[1]
        nearest = "" if agreement is None else f"{agreement:.0%} of the nearest prototypes"
        if self.plane is None:
            return ["Distorts distances", nearest and f", and keeps {nearest}"]
        if self.kept_variance is None:
            return []
        return [
            f"Keeps {self.kept_variance:.0%} of the variance",
            nearest and f" and {nearest}",
            f", in {min(count, 2)} of {count:,} dimensions",
        ]

    def compute_training_spread(self) -> float:
        """Return the RMS distance of the training images from their prototypes, or 0."""
        is_training = self.is_training
        own = self.prototypes[np.searchsorted(self.people, self.labels[is_training])]
        return float(np.linalg.norm(self.points[is_training] - own) / max(len(own), 1) ** 0.5)

    def transform_points(self, features: Array) -> Array:
        assert self.plane is not None
        return self.plane.transform_points(features)

    def create_chart(
        self, title: str, person_styles: Array, caption: str = "", coloring: Coloring | None = None
    ) -> Chart:
        """Return the plot for export. `person_styles` holds a style index per dataset label."""
        series: list[Series] = []

        def add_images(mask: Array, style: Style, label: str = "") -> None:
            for kind in ("training", "points"):
                if len(points := self.points[mask & (self.is_training == (kind == "training"))]):
                    series.append(Series(label, points[:, 0], points[:, 1], style, kind))

        if coloring and coloring.dataset is self.dataset:
            for index, (label, style) in enumerate(
                zip(coloring.labels, coloring.styles, strict=True)
            ):
                add_images(coloring.indices[self.rows] == index, style, f"{coloring.field} {label}")
            x, y = self.prototypes.T
            series.append(Series("Prototype", x, y, NEUTRAL_STYLE, "prototypes"))
        else:
            # Without a legend, people who share a style share a series, which bounds their number.
            has_legend = len(self.people) <= STYLE_COUNT
            keys = person_styles if has_legend else person_styles % STYLE_COUNT
            for key, name in dict(zip(keys[self.people].tolist(), self.names, strict=True)).items():
                add_images(keys[self.labels] == key, style := get_person_style(key))
                x, y = self.prototypes[keys[self.people] == key].T
                series.append(Series(name * has_legend, x, y, style, "prototypes"))
        if len(errors := self.points[self.is_error]):
            series.append(Series("Misclassified", errors[:, 0], errors[:, 1], ERROR_STYLE, "rings"))
        if fidelity := "".join(self.describe_fidelity()):
            caption = f"{caption} {fidelity}.".strip()
        return Chart(title, *self.axis_titles, series, caption=caption)


def _get_target(
    dataset: Dataset, people: Array, reference: ScatterProjection | None
) -> Array | None:
    """Return the reference's prototype positions, if it shows all of `people` by name."""
    if reference is None or len(people) < 2:
        return None
    indices = {name: index for index, name in enumerate(reference.names)}
    names = list(dataset.people)
    matches = [indices.get(names[label], -1) for label in people.tolist()]
    if min(matches) < 0 or len(matches) < len(indices):
        return None
    return reference.layout[matches] - reference.layout[matches].mean(axis=0)


def _create_feature_plane(prototypes: Array, indices: tuple[int, int]) -> Plane:
    center = prototypes.mean(axis=0) if len(prototypes) else np.zeros(prototypes.shape[1])
    center[list(indices)] = 0
    basis = np.zeros((len(center), 2))
    basis[list(indices), [0, 1]] = 1
    return Plane(center, basis)


def _collect_samples(
    trial: Trial, people: Array, space: Space, includes_training: bool, cache: FeatureCache | None
) -> tuple[Array, Array, Array, Prototypes]:
    """Return the rows of `people`, their features and predicted labels, and the prototypes."""
    model, dataset = trial.model, trial.dataset
    is_shown = np.isin(trial.true_labels, people)
    training_rows = model.rows[np.isin(dataset.labels[model.rows], people) & includes_training]
    rows = np.r_[training_rows, trial.rows[is_shown]]
    predicted_labels = np.r_[np.full(len(training_rows), -1), trial.predicted_labels[is_shown]]
    if space == "input":
        features = model.get_input_vectors([dataset.faces[row] for row in rows.tolist()], cache)
        means = features[: len(training_rows)]
        if len(training_rows):
            means = compute_class_means(means, dataset.labels[training_rows])
        return rows, features, predicted_labels, Prototypes(people, means)
    features = trial.features if is_shown.all() else trial.features[is_shown]
    if len(training_rows):
        features = np.vstack([model.transform_rows(dataset, training_rows, cache), features])
    return rows, features, predicted_labels, Prototypes(model.classes, model.prototypes)


def project_trial(
    trial: Trial,
    people: Sequence[int] | None = None,
    settings: ProjectionSettings | None = None,
    space: Space = "method",
    reference: ScatterProjection | None = None,
    cache: FeatureCache | None = None,
) -> ScatterProjection:
    """Project the images and prototypes of `people` (dataset labels; default: all).

    In the input space only `people` have a prototype, the mean of their training images, and the
    kind "features" gives the best plane. The layout resembles that of `reference`, if it shows
    the same people.
    """
    settings, model, dataset = settings or ProjectionSettings(), trial.model, trial.dataset
    labels = model.classes if people is None else np.intersect1d(model.classes, people).astype(int)
    needs_training = settings.includes_training or settings.kind == "tsne" or space == "input"
    rows, features, predicted_labels, full_prototypes = _collect_samples(
        trial, labels, space, needs_training, cache
    )
    means = full_prototypes.positions[np.isin(full_prototypes.people, labels)]
    space_title = "input space" if space == "input" else f"{model.recipe.title} space"
    # Test images alone decide, so that adding the training images changes no plane and no figure.
    is_test = predicted_labels >= 0
    test_features = features if is_test.all() else features[is_test]
    measured = test_features if len(test_features) > 1 else means
    plane: Plane | None
    if has_units := settings.kind == "features" and space == "method":
        first, second = (min(i, means.shape[1] - 1) for i in settings.feature_indices)
        plane = _create_feature_plane(means, (first, second))
        x_title, y_title = (f"{model.recipe.title} feature {i + 1}" for i in (first, second))
    else:
        target = _get_target(dataset, labels, reference)
        plane = find_best_plane(means, test_features if is_test.any() else features, target)
        x_title, y_title = f"Best plane of the {space_title}, axis 1", "Axis 2"
    layout = plane.transform_points(means)
    if settings.kind == "plane" and settings.rotation:
        plane = rotate_plane(plane, measured, settings.rotation)
        x_title = f"Best plane turned by {settings.rotation}°, axis 1"
    points, prototypes = plane.transform_points(features), plane.transform_points(means)
    if not plane.basis[:, 1].any():
        points[:, 1] = is_test * (rows * _GOLDEN_RATIO % 1 - 0.5)
        y_title = "Jitter (there is no second dimension)"
    if settings.kind == "tsne":
        positions = embed_tsne(np.vstack([features, means]), np.vstack([points, prototypes]))
        points, prototypes, plane = positions[: len(points)], positions[len(points) :], None
        layout = prototypes
        x_title, y_title = f"t-SNE of the {space_title}, axis 1", "Axis 2"
    trained_labels, first_indices = np.unique(dataset.labels[model.rows], return_index=True)
    kept = is_test | settings.includes_training
    return ScatterProjection(
        dataset,
        space,
        rows[kept],
        points[kept],
        predicted_labels[kept],
        full_prototypes.find_nearest_labels(features)[kept],
        labels,
        prototypes,
        model.rows[first_indices[np.searchsorted(trained_labels, labels)]],
        layout,
        full_prototypes,
        (x_title, y_title),
        plane,
        plane.compute_kept_variance(measured) if plane else None,
        has_units,
    )


def project_prototypes(
    model: FittedModel, dataset: Dataset, reference: ScatterProjection | None = None
) -> ScatterProjection | None:
    """Project only the prototypes onto their best plane; None without a feature space."""
    if not model.has_feature_space:
        return None
    no_scores = np.empty((0, len(model.classes)))
    empty_trial = Trial(dataset, model, model.rows[:0], model.prototypes[:0], no_scores)
    return project_trial(empty_trial, reference=reference)


def select_reference(
    reference: ScatterProjection | None, projection: ScatterProjection, settings: ProjectionSettings
) -> ScatterProjection | None:
    """Return the reference for the projections that follow `projection`.

    It is the first best plane of the people shown: a fixed reference makes the layout a continuous
    function of a recipe's parameters.
    """
    is_valid = (
        reference is not None
        and reference.dataset is projection.dataset
        and np.array_equal(reference.people, projection.people)
    )
    return reference if is_valid or settings.kind != "plane" else projection


def _compute_extent(projection: ScatterProjection) -> tuple[Array, float]:
    positions = projection.prototypes if len(projection.people) > 1 else projection.points
    if not len(positions):
        return np.zeros(2), 1.0
    return positions.mean(axis=0), float(positions.std(axis=0).max()) or 1.0


def match_extent(projection: ScatterProjection, other: ScatterProjection) -> ScatterProjection:
    """Translate and uniformly scale `projection` so that it covers the area of `other`."""
    (center, size), (other_center, other_size) = map(_compute_extent, (projection, other))
    scale = other_size / size
    offset = other_center - scale * center
    plane = projection.plane
    if plane is not None:
        basis = scale * plane.basis
        plane = Plane(plane.center - offset @ np.linalg.pinv(basis), basis)
    return replace(
        projection,
        points=scale * projection.points + offset,
        prototypes=scale * projection.prototypes + offset,
        plane=plane,
    )


def interpolate_projections(
    start: ScatterProjection, end: ScatterProjection, fraction: float
) -> ScatterProjection:
    """Move every point of `start` linearly toward its position in `end`, which has equal rows."""
    if fraction <= 0 or fraction >= 1:
        return start if fraction <= 0 else end
    return replace(
        end,
        points=start.points + fraction * (end.points - start.points),
        prototypes=start.prototypes + fraction * (end.prototypes - start.prototypes),
        axis_titles=(f"{fraction:.0%} of the way from the input space", "Interpolated axis 2"),
        full_prototypes=None,
        plane=None,
        has_units=False,
    )


def estimate_features(trial: Trial, projection: ScatterProjection, position: Array) -> Array:
    """Return method features that project to `position`; `projection.people` is not empty.

    The dimensions that the plot hides are an inverse-distance blend of the nearest prototypes.
    """
    distances = ((projection.prototypes - position) ** 2).sum(axis=1) + 1e-30
    nearest = np.argsort(distances)[:_BLENDED_NEIGHBOR_COUNT]
    weights = (distances[nearest[0]] / distances[nearest]) ** 2
    columns = np.searchsorted(trial.model.classes, projection.people[nearest])
    features = weights @ trial.model.prototypes[columns] / weights.sum()
    if projection.plane is None or projection.space == "input":
        return features
    residual = position - projection.transform_points(features)
    return features + residual @ np.linalg.pinv(projection.plane.basis)
