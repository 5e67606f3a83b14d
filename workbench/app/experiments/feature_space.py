"""Keeps the projections of the current trial up to date without blocking the main thread."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.app.jobs import BackgroundValue
from workbench.app.state import AppState
from workbench.feature_space.decision_regions import (
    REGION_PERSON_COUNTS,
    DecisionRegions,
    compute_decision_regions,
)
from workbench.feature_space.projection import (
    ProjectionSettings,
    ScatterProjection,
    interpolate_projections,
    match_extent,
    project_trial,
    select_reference,
)
from workbench.features.cache import FeatureCache
from workbench.recognition.trial import Trial
from workbench.utils.arrays import Array

_MAX_INLINE_SIZE = 100_000  # Feature values that the main thread projects in a few milliseconds.
_REGION_FADE = 0.2


@dataclass(frozen=True)
class ViewRequest:
    """What to project. `people` are dataset labels."""

    trial: Trial
    people: tuple[int, ...]
    settings: ProjectionSettings = ProjectionSettings()  # noqa: RUF009
    includes_input: bool = False
    includes_regions: bool = False

    @property
    def is_quick(self) -> bool:
        """Whether the view costs less than a job would."""
        trial, settings = self.trial, self.settings
        return (
            not (self.includes_input or self.includes_regions or settings.includes_training)
            and settings.kind != "tsne"
            and trial.model.has_feature_space
            and trial.features.size + trial.model.prototypes.size <= _MAX_INLINE_SIZE
        )


@dataclass(frozen=True, eq=False)
class FeatureSpaceView:
    """The two ends of the transition. Without a feature space, `end` is the input space.

    `reference` is the layout that the next view should resemble.
    """

    request: ViewRequest
    start: ScatterProjection | None
    end: ScatterProjection
    covered_points: Array
    reference: ScatterProjection | None
    start_regions: DecisionRegions | None = None
    end_regions: DecisionRegions | None = None

    def get_projection(self, fraction: float) -> ScatterProjection:
        """Return the projection at `fraction` from the input space (0) to the method's (1)."""
        return interpolate_projections(self.start, self.end, fraction) if self.start else self.end

    def get_regions(self, fraction: float) -> tuple[DecisionRegions | None, float]:
        """Return the regions of the nearer end with their opacity; none exist in between."""
        fraction = fraction if self.start else 1
        regions = self.end_regions if fraction > 0.5 else self.start_regions
        return regions, max(0, 1 - min(fraction, 1 - fraction) / _REGION_FADE)


def compute_view(
    request: ViewRequest,
    reference: ScatterProjection | None = None,
    cache: FeatureCache | None = None,
) -> FeatureSpaceView:
    """Project `request`, in a layout that resembles `reference`."""
    model = request.trial.model
    project = partial(project_trial, request.trial, request.people, request.settings, cache=cache)
    end = project("method" if model.has_feature_space else "input", reference)
    start = None
    if request.includes_input and end.space == "method":
        start = match_extent(project("input", end), end)
    ends = [start, end] if start else [end]
    covered_points = np.vstack([part for each in ends for part in (each.points, each.prototypes)])
    regions = [
        compute_decision_regions(model, each, covered_points)
        if each and request.includes_regions
        else None
        for each in (start, end)
    ]
    reference = select_reference(reference, end, request.settings)
    return FeatureSpaceView(request, start, end, covered_points, reference, *regions)


def select_region_people(trial: Trial, row: int | None, visible_labels: list[int]) -> list[int]:
    """Return the person of `row` and the people closest to that image, preferring visible ones."""
    candidates = visible_labels if len(visible_labels) > 1 else trial.model.classes.tolist()
    ranking = trial.model.classes.tolist()
    for index in np.flatnonzero(trial.rows == row).tolist():
        ranking = trial.get_top_matches(index, len(ranking))[0].tolist()
    first = [] if row is None else [int(trial.dataset.labels[row])]
    allowed = set(candidates) & set(ranking)
    labels = [label for label in dict.fromkeys([*first, *ranking]) if label in allowed]
    return labels[: max(REGION_PERSON_COUNTS)]


class FeatureSpaceController(BackgroundValue[ViewRequest, FeatureSpaceView]):
    """The view of a trial. Each is laid out to resemble the one before."""

    def __init__(self, state: AppState) -> None:
        super().__init__(state.jobs, "projection", self._compute_view)
        self._cache, self._was_tsne = state.cache, False

    def request_view(self, request: ViewRequest) -> None:
        """So that a dragged slider shows results, a running job other than t-SNE finishes first."""
        self.request(request, request.is_quick, waits=not self._was_tsne)
        self._was_tsne = request.settings.kind == "tsne"

    def _compute_view(self, request: ViewRequest) -> FeatureSpaceView:
        previous = self.latest
        return compute_view(request, previous.reference if previous else None, self._cache)
