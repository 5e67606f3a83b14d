"""Two-dimensional views of a trial's input space and feature space, by one rule for all methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.feature_space.planes import Plane, find_best_plane
from workbench.feature_space.tsne import embed_tsne
from workbench.features.cache import FeatureCache
from workbench.methods.registry import METHODS
from workbench.recognition.training.fitted_model import FittedModel
from workbench.recognition.trial import Trial
from workbench.reporting.report import Chart, Series
from workbench.reporting.styles import ERROR_STYLE, PERSON_COLORS, SYMBOLS, get_person_style
from workbench.utils.arrays import Array, compute_class_means

type Space = Literal["input", "method"]

PROJECTION_KINDS = {"plane": "Best plane", "features": "Chosen features", "tsne": "t-SNE"}
_MAX_LEGEND_PEOPLE = len(PERSON_COLORS) * len(SYMBOLS)
_BLENDED_NEIGHBOR_COUNT = 8
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # Its multiples modulo 1 are evenly spread.


@dataclass(frozen=True)
class ProjectionSettings:
    """`kind` is a key of `PROJECTION_KINDS`; `feature_indices` applies to "features"."""

    kind: str = "plane"
    feature_indices: tuple[int, int] = (0, 1)
    includes_training: bool = False


@dataclass(frozen=True, eq=False)
class ScatterProjection:
    """The positions of images and prototypes in a scatter plot.

    Attributes
    ----------
    rows, points : ndarray of shape (n_images,) and (n_images, 2)
        The dataset row and position of each image.
    predicted_labels : ndarray of shape (n_images,)
        The predicted dataset label of a test image, or -1 for a training image.
    people, prototypes, example_rows : ndarray of shape (n_people,), (n_people, 2), (n_people,)
        Ascending dataset labels, with each prototype's position and a training image to show.
    plane : Plane or None
        The map from the space to the plot; None if it is not affine.
    has_units : bool
        Whether the coordinates are feature values; otherwise their scale is arbitrary.
    """

    dataset: Dataset
    space: Space
    rows: Array
    points: Array
    predicted_labels: Array
    people: Array
    prototypes: Array
    example_rows: Array
    axis_titles: tuple[str, str]
    plane: Plane | None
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

    def compute_training_spread(self) -> float:
        """Return the RMS distance of the training images from their prototypes, or 0."""
        is_training = self.is_training
        own = self.prototypes[np.searchsorted(self.people, self.labels[is_training])]
        return float(np.linalg.norm(self.points[is_training] - own) / max(len(own), 1) ** 0.5)

    def transform_points(self, features: Array) -> Array:
        assert self.plane is not None
        return self.plane.transform_points(features)

    def create_chart(self, title: str, person_styles: Array, caption: str = "") -> Chart:
        """Return the plot for export. `person_styles` holds a style index per dataset label."""
        labels, is_training = self.labels, self.is_training
        series, has_legend = [], len(self.people) <= _MAX_LEGEND_PEOPLE
        # Without a legend, people who share a style share a series, which bounds their number.
        keys = person_styles if has_legend else person_styles % _MAX_LEGEND_PEOPLE
        names = dict(zip(keys[self.people].tolist(), self.names, strict=True))
        for key, name in names.items():
            style = get_person_style(key)
            for kind in ("training", "points"):
                mask = (is_training == (kind == "training")) & (keys[labels] == key)
                if len(points := self.points[mask]):
                    series.append(Series("", points[:, 0], points[:, 1], style, kind))
            x, y = self.prototypes[keys[self.people] == key].T
            series.append(Series(name * has_legend, x, y, style, "prototypes"))
        if len(errors := self.points[self.is_error]):
            series.append(Series("Misclassified", errors[:, 0], errors[:, 1], ERROR_STYLE, "rings"))
        return Chart(title, *self.axis_titles, series, caption=caption)


@dataclass(frozen=True, eq=False)
class _Samples:
    """The inputs of a projection; the fields mean what they do in `ScatterProjection`."""

    rows: Array
    features: Array
    predicted_labels: Array
    people: Array
    prototypes: Array


def has_feature_space(model: FittedModel) -> bool:
    return METHODS[model.recipe.method].has_feature_space


def _select_people(model: FittedModel, people: Sequence[int] | None) -> tuple[Array, Array]:
    """Return the trained labels among `people` and their prototypes, without copying all."""
    if people is None or (mask := np.isin(model.classes, people)).all():
        return model.classes, model.prototypes
    return model.classes[mask], model.prototypes[mask]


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
    return reference.prototypes[matches] - reference.prototypes[matches].mean(axis=0)


def _create_feature_plane(prototypes: Array, indices: tuple[int, int]) -> Plane:
    center = prototypes.mean(axis=0) if len(prototypes) else np.zeros(prototypes.shape[1])
    center[list(indices)] = 0
    basis = np.zeros((len(center), 2))
    basis[list(indices), [0, 1]] = 1
    return Plane(center, basis)


def _project_samples(
    model: FittedModel,
    dataset: Dataset,
    space: Space,
    samples: _Samples,
    settings: ProjectionSettings,
    reference: ScatterProjection | None,
) -> ScatterProjection:
    space_title = "input space" if space == "input" else f"{model.recipe.title} space"
    is_test = samples.predicted_labels >= 0
    plane: Plane | None
    if has_units := settings.kind == "features" and space == "method":
        first, second = (min(i, samples.prototypes.shape[1] - 1) for i in settings.feature_indices)
        plane = _create_feature_plane(samples.prototypes, (first, second))
        titles = [f"{model.recipe.title} feature {index + 1}" for index in (first, second)]
    else:
        target = _get_target(dataset, samples.people, reference)
        # Only two prototypes or fewer need the images. Test images are preferred so that
        # the plane does not change when training images are added to the plot.
        extra = samples.features[is_test] if len(samples.people) < 3 else samples.features[:0]
        plane = find_best_plane(
            samples.prototypes, extra if len(extra) else samples.features, target
        )
        titles = [f"Best plane of the {space_title}, axis {axis}" for axis in (1, 2)]
    points = plane.transform_points(samples.features)
    prototypes = plane.transform_points(samples.prototypes)
    if not plane.basis[:, 1].any():
        points[:, 1] = is_test * (samples.rows * _GOLDEN_RATIO % 1 - 0.5)
        titles[1] = "Jitter (there is no second dimension)"
    if settings.kind == "tsne":
        positions = embed_tsne(
            np.vstack([samples.features, samples.prototypes]), np.vstack([points, prototypes])
        )
        points, prototypes, plane = positions[: len(points)], positions[len(points) :], None
        titles = [f"t-SNE of the {space_title}, axis {axis}" for axis in (1, 2)]
    trained_labels, first_indices = np.unique(dataset.labels[model.rows], return_index=True)
    example_rows = model.rows[first_indices[np.searchsorted(trained_labels, samples.people)]]
    kept = is_test | settings.includes_training
    return ScatterProjection(
        dataset,
        space,
        samples.rows[kept],
        points[kept],
        samples.predicted_labels[kept],
        samples.people,
        prototypes,
        example_rows,
        (titles[0], titles[1]),
        plane,
        has_units,
    )


def project_trial(
    trial: Trial,
    people: Sequence[int] | None = None,
    settings: ProjectionSettings | None = None,
    space: Space = "method",
    reference: ScatterProjection | None = None,
    cache: FeatureCache | None = None,
) -> ScatterProjection:
    """Project the images and prototypes of `people` (dataset labels; default: all).

    In the input space a prototype is the mean of the person's training images, and the kind
    "features" gives the best plane. The layout resembles that of `reference`, if it shows the
    same people.
    """
    settings = settings or ProjectionSettings()
    model, dataset = trial.model, trial.dataset
    labels, prototypes = _select_people(model, people)
    is_shown = (
        np.ones(len(trial.rows), bool) if people is None else np.isin(trial.true_labels, people)
    )
    training_rows = model.rows[np.isin(dataset.labels[model.rows], labels)]
    if not (settings.includes_training or settings.kind == "tsne" or space == "input"):
        training_rows = training_rows[:0]
    rows = np.r_[training_rows, trial.rows[is_shown]]
    predicted_labels = np.r_[np.full(len(training_rows), -1), trial.predicted_labels[is_shown]]
    if space == "input":
        features = model.get_input_vectors([dataset.faces[row] for row in rows.tolist()], cache)
        prototypes = features[:0]
        if len(training_rows):
            training_features = features[: len(training_rows)]
            prototypes = compute_class_means(training_features, dataset.labels[training_rows])
    else:
        features = trial.features if is_shown.all() else trial.features[is_shown]
        if len(training_rows):
            features = np.vstack([model.transform_rows(dataset, training_rows, cache), features])
    samples = _Samples(rows, features, predicted_labels, labels, prototypes)
    return _project_samples(model, dataset, space, samples, settings, reference)


def project_prototypes(
    model: FittedModel,
    dataset: Dataset,
    people: Sequence[int] | None = None,
    reference: ScatterProjection | None = None,
) -> ScatterProjection | None:
    """Project only the prototypes onto their best plane; None without a feature space."""
    if not has_feature_space(model):
        return None
    labels, prototypes = _select_people(model, people)
    no_rows = np.empty(0, int)
    samples = _Samples(no_rows, prototypes[:0], no_rows, labels, prototypes)
    return _project_samples(model, dataset, "method", samples, ProjectionSettings(), reference)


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
