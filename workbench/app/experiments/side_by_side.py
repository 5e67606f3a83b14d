"""Trains several recipes on the current split and projects each by the same rule."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from workbench.app.events import Event
from workbench.app.jobs import Publish
from workbench.app.state import AppState
from workbench.app.training import select_split
from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SplitProtocol
from workbench.feature_space.projection import (
    ProjectionSettings,
    ScatterProjection,
    has_feature_space,
    project_trial,
)
from workbench.features.cache import FeatureCache
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import Recipe
from workbench.recognition.trial import Trial, run_trial
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

_JOB_KEY = "side by side"


@dataclass(frozen=True)
class PanelSettings:
    """What all panels share. `people` are dataset labels."""

    dataset: Dataset
    protocol: SplitProtocol
    fold_index: int
    people: tuple[int, ...]
    projection: ProjectionSettings

    def has_same_split(self, other: PanelSettings) -> bool:
        return replace(other, people=self.people, projection=self.projection) == self


@dataclass(frozen=True, eq=False)
class PanelResult:
    """A trial or an `error`. `projection` and `separation` need a feature space."""

    settings: PanelSettings
    trial: Trial | None = None
    projection: ScatterProjection | None = None
    separation: float | None = None
    error: str = ""
    is_final: bool = True


def _compute_panel(
    recipe: Recipe,
    settings: PanelSettings,
    trial: Trial | None,
    reference: ScatterProjection | None,
    cache: FeatureCache,
    publish: Publish[PanelResult],
) -> PanelResult:
    def create_result(trial: Trial, is_final: bool) -> PanelResult:
        if not has_feature_space(trial.model):
            return PanelResult(settings, trial, is_final=is_final)
        projection = project_trial(
            trial, settings.people, settings.projection, "method", reference, cache
        )
        separation = trial.separation if len(trial.rows) else None
        return PanelResult(settings, trial, projection, separation, is_final=is_final)

    def on_iteration(get_trial: Callable[[], Trial]) -> None:
        if settings.projection.kind != "tsne":
            publish(lambda: create_result(get_trial(), False))

    try:
        split = select_split(settings.dataset, settings.protocol, settings.fold_index)
        return create_result(
            trial or run_trial(settings.dataset, recipe, split, cache, on_iteration), True
        )
    except WorkbenchError as error:
        return PanelResult(settings, error=str(error))


def find_disagreements(trials: list[Trial], people: list[int]) -> Array:
    """Return the indices of the test images of `people` on which `trials` of one split differ."""
    if not trials:
        return np.empty(0, int)
    is_disputed = np.ptp([trial.predicted_labels for trial in trials], axis=0) > 0
    return np.flatnonzero(is_disputed & np.isin(trials[0].true_labels, people))


class SideBySideController:
    """Runs one recipe at a time, iterative ones last, so that each time is the method's own."""

    def __init__(self, state: AppState) -> None:
        self._state = state
        self.changed: Event[*tuple[()]] = Event()
        self.results: dict[Recipe, PanelResult] = {}
        self._request: tuple[tuple[Recipe, ...], PanelSettings] | None = None
        self._reference: ScatterProjection | None = None
        state.dataset_changed.connect(self._clear_results)
        state.training_started.connect(self._allow_retry)

    def _clear_results(self) -> None:
        self.results, self._request, self._reference = {}, None, None

    def _allow_retry(self) -> None:
        if not self.is_running:
            self._request = None
            self.results = {r: result for r, result in self.results.items() if not result.error}
            self.changed.emit()

    @property
    def is_running(self) -> bool:
        return self._state.jobs.is_active(_JOB_KEY)

    def request_panels(self, recipes: tuple[Recipe, ...], settings: PanelSettings) -> None:
        """Compute what is missing. Trials are reused while the dataset and split are the same."""
        if (recipes, settings) == self._request:
            return
        self._request = recipes, settings
        self.results = {
            recipe: result
            for recipe, result in self.results.items()
            if recipe in recipes and result.is_final and result.settings.has_same_split(settings)
        }
        if self._reference and not np.isin(self._reference.people, settings.people).all():
            self._reference = None
        self._submit_next()

    def get_trials(self) -> dict[Recipe, Trial]:
        """Return the finished trials in the order of the request."""
        recipes = self._request[0] if self._request else ()
        results = ((recipe, self.results.get(recipe)) for recipe in recipes)
        return {recipe: r.trial for recipe, r in results if r and r.trial and r.is_final}

    def _submit_next(self) -> None:
        assert self._request is not None
        recipes, settings = self._request
        pending = [
            r for r in recipes if r not in self.results or self.results[r].settings != settings
        ]
        if not pending:
            self._state.jobs.cancel(_JOB_KEY)
            return
        recipe = min(
            pending, key=lambda r: r not in self.results and METHODS[r.method].is_iterative
        )
        trial = self.results[recipe].trial if recipe in self.results else None
        work = partial(_compute_panel, recipe, settings, trial, self._reference, self._state.cache)
        on_result = partial(self._on_result, recipe)
        self._state.jobs.submit_incremental(_JOB_KEY, work, on_result, on_result)

    def _on_result(self, recipe: Recipe, result: PanelResult) -> None:
        self.results[recipe] = result
        projection, reference = result.projection, self._reference
        if (
            projection
            and result.settings.projection.kind == "plane"
            and (reference is None or not np.array_equal(reference.people, projection.people))
        ):
            self._reference = projection
        if result.is_final:
            self._submit_next()
        self.changed.emit()
