"""Keeps the projections of the current trial up to date without blocking the main thread."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from workbench.app.events import Event
from workbench.app.state import AppState
from workbench.feature_space.decision_regions import (
    REGION_PERSON_COUNTS,
    DecisionRegions,
    compute_decision_regions,
)
from workbench.feature_space.projection import (
    ProjectionSettings,
    ScatterProjection,
    has_feature_space,
    interpolate_projections,
    match_extent,
    project_trial,
)
from workbench.features.cache import FeatureCache
from workbench.recognition.trial import Trial
from workbench.utils.arrays import Array

_JOB_KEY = "projection"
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
            and has_feature_space(trial.model)
            and trial.features.size + trial.model.prototypes.size <= _MAX_INLINE_SIZE
        )


@dataclass(frozen=True, eq=False)
class FeatureSpaceView:
    """The two ends of the transition. Without a feature space, `end` is the input space."""

    request: ViewRequest
    start: ScatterProjection | None
    end: ScatterProjection
    covered_points: Array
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
    end = project("method" if has_feature_space(model) else "input", reference)
    start = None
    if request.includes_input and end.space == "method":
        start = match_extent(project("input", end), end)
    ends = [start, end] if start else [end]
    covered_points = np.vstack([part for each in ends for part in (each.points, each.prototypes)])
    view = FeatureSpaceView(request, start, end, covered_points)
    if not request.includes_regions:
        return view
    return replace(
        view,
        start_regions=compute_decision_regions(model, start, covered_points) if start else None,
        end_regions=compute_decision_regions(model, end, covered_points),
    )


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


class FeatureSpaceController:
    """`view` answers the latest request, or an earlier one while a job is running."""

    def __init__(self, state: AppState) -> None:
        self._state = state
        self.changed: Event[*tuple[()]] = Event()
        self.view: FeatureSpaceView | None = None
        self._submitted: ViewRequest | None = None
        # A fixed reference makes the layout a continuous function of the recipe's parameters.
        self._reference: ScatterProjection | None = None
        self._was_computing = False
        state.dataset_changed.connect(self._clear_results)
        state.jobs.changed.connect(self._on_jobs_changed)

    def _clear_results(self) -> None:
        self.view = self._submitted = self._reference = None

    def _on_jobs_changed(self) -> None:
        was_computing, self._was_computing = self._was_computing, self.is_computing
        if was_computing and self.is_interrupted:
            self.changed.emit()

    @property
    def is_interrupted(self) -> bool:
        """Whether the job for the latest request was cancelled or failed."""
        shown_request = self.view.request if self.view else None
        return not self.is_computing and self._submitted not in (None, shown_request)

    def request_view(self, request: ViewRequest) -> None:
        """Update `view` now if that is quick; otherwise `changed` follows."""
        jobs = self._state.jobs
        if self.view and self.view.request == request:
            self._submitted = request
            jobs.cancel(_JOB_KEY)
        elif request.is_quick:
            self._submitted = request
            self._set_view(compute_view(request, self._reference, self._state.cache))
            jobs.cancel(_JOB_KEY)
        elif request != self._submitted and not self._should_await_job(request):
            self._submitted = request
            work = partial(compute_view, request, self._reference, self._state.cache)
            jobs.submit(_JOB_KEY, work, self._on_computed)

    def _should_await_job(self, request: ViewRequest) -> bool:
        """While a slider is dragged, cancelling each job for the next would show none of them."""
        return (
            self._state.jobs.is_active(_JOB_KEY)
            and request.settings.kind != "tsne"
            and self._submitted is not None
            and replace(self._submitted, trial=request.trial) == request
        )

    @property
    def is_computing(self) -> bool:
        return self._state.jobs.is_active(_JOB_KEY)

    def allow_retry(self) -> None:
        """Let the last request run again after it was cancelled or failed."""
        if not self.is_computing:
            self._submitted = None

    def _set_view(self, view: FeatureSpaceView) -> None:
        self.view, reference = view, self._reference
        is_new_layout = reference is None or not np.array_equal(reference.people, view.end.people)
        if is_new_layout and view.request.settings.kind == "plane":
            self._reference = view.end

    def _on_computed(self, view: FeatureSpaceView) -> None:
        self._set_view(view)
        self.changed.emit()
