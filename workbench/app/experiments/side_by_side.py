"""Trains several recipes on the current split, finds where they differ, and projects each alike."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from workbench.app.jobs import BackgroundValue, Publish
from workbench.app.state import AppState
from workbench.app.training import select_split
from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SplitProtocol
from workbench.feature_space.projection import (
    ProjectionSettings,
    ScatterProjection,
    project_trial,
    select_reference,
)
from workbench.methods.registry import METHODS
from workbench.recognition.equivalence import explain_equivalence
from workbench.recognition.recipe import Recipe
from workbench.recognition.trial import Trial, run_trial
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count

MAX_DISPUTED_PEOPLE = 6


@dataclass(frozen=True)
class _TrialRequest:
    recipe: Recipe
    dataset: Dataset
    protocol: SplitProtocol
    fold_index: int


@dataclass(frozen=True)
class _ProjectionRequest:
    trials: tuple[Trial, ...]
    people: tuple[int, ...]
    settings: ProjectionSettings


@dataclass(frozen=True, eq=False)
class PanelResult:
    """A trial or an `error`. `separation` needs a feature space and test images."""

    trial: Trial | None = None
    separation: float | None = None
    error: str = ""
    is_final: bool = True


def find_disagreements(trials: Sequence[Trial], people: Sequence[int]) -> dict[int, set[int]]:
    """Return the test rows of `people` on which `trials` of one split differ.

    Each has the labels that it involves: the true one, and every prediction.
    """
    if not trials:
        return {}
    labels = np.array([*(trial.predicted_labels for trial in trials), trials[0].true_labels])
    is_disputed = (np.ptp(labels[:-1], axis=0) > 0) & np.isin(labels[-1], people)
    rows = trials[0].rows[is_disputed].tolist()
    return dict(zip(rows, map(set, labels.T[is_disputed].tolist()), strict=True))


def select_disputed_people(disagreements: dict[int, set[int]], row: int | None = None) -> list[int]:
    """Return few people who account for many `disagreements`, including that on `row`."""
    counts = Counter(label for labels in disagreements.values() for label in labels)
    groups = sorted(disagreements.values(), key=lambda g: -sum(map(counts.__getitem__, g)) / len(g))
    people: set[int] = set()
    for group in [disagreements[row], *groups] if row in disagreements else groups:
        if not people or len(people | group) <= MAX_DISPUTED_PEOPLE:
            people |= group
    return sorted(people)


def describe_differences(trials: Sequence[Trial], people: Sequence[int]) -> list[str]:
    """Say on how many test images of `people` the `trials` differ, and which are equivalent."""
    if len(trials) < 2:
        return ["Compare two or more recipes to see where they differ."]
    is_counted = np.isin(trials[0].true_labels, people)
    images = format_count(int(is_counted.sum()), "test image")
    if count := len(find_disagreements(trials, people)):
        text = f"These {len(trials)} recipes disagree on {count:,} of {images}."
    else:
        text = (
            f"These {len(trials)} recipes agree on all {images}, so they differ only in their "
            "margins. Fewer training images, or pixels as features, make a harder test."
        )
    equivalences = (
        explain_equivalence(one.recipe, other.recipe, np.bincount(one.model.labels))
        for one, other in combinations(trials, 2)
    )
    return [text, *dict.fromkeys(filter(None, equivalences))]


class SideBySideController:
    """Runs one recipe at a time, iterative ones last, so that each time is the method's own.

    Attributes
    ----------
    trial_value, projection_value : BackgroundValue
        The trial that is being computed, and the projections of all trials.
    """

    def __init__(self, state: AppState) -> None:
        self._state = state
        self.trial_value = BackgroundValue[_TrialRequest, PanelResult](
            state.jobs, "side by side", self._compute_trial, is_incremental=True
        )
        self.projection_value = BackgroundValue[_ProjectionRequest, dict[Trial, ScatterProjection]](
            state.jobs, "side by side projections", self._project_trials
        )
        self._results: dict[_TrialRequest, PanelResult] = {}
        self._reference: ScatterProjection | None = None
        self._was_tsne = False
        state.dataset_changed.connect(self._clear_results)
        state.training_started.connect(self._discard_errors)

    def _clear_results(self) -> None:
        self._results, self._reference = {}, None

    def _discard_errors(self) -> None:
        """Train retries the recipes that failed: a network or a plug-in may have arrived."""
        if any(result.error for result in self._results.values()):
            self._results = {key: each for key, each in self._results.items() if not each.error}
            self.trial_value.clear()
            self.trial_value.changed.emit()

    @property
    def results(self) -> dict[Recipe, PanelResult]:
        """The results so far, in the order of the requested recipes."""
        return {request.recipe: result for request, result in self._results.items()}

    def get_trials(self) -> dict[Recipe, Trial]:
        """Return the finished trials."""
        return {key: r.trial for key, r in self.results.items() if r.trial and r.is_final}

    def get_projection(self, trial: Trial | None) -> ScatterProjection | None:
        return (self.projection_value.latest or {}).get(trial) if trial else None

    def request_trials(self, recipes: Iterable[Recipe]) -> None:
        """Train the next of `recipes` that has no result on the current dataset and split."""
        state, value, known = self._state, self.trial_value, self._results
        assert state.dataset is not None
        if value.latest and value.latest_argument:
            known[value.latest_argument] = value.latest
        requests = [
            _TrialRequest(r, state.dataset, state.protocol, state.fold_index) for r in recipes
        ]
        self._results = {request: known[request] for request in requests if request in known}
        if pending := [each for each in requests if each not in known or not known[each].is_final]:
            value.request(min(pending, key=lambda each: METHODS[each.recipe.method].is_iterative))
        else:
            value.clear()

    def request_projections(self, people: Sequence[int], settings: ProjectionSettings) -> None:
        """Project `people` in every trial so far; t-SNE is too slow to follow iterations."""
        is_tsne = settings.kind == "tsne"
        trials = tuple(
            result.trial
            for result in self._results.values()
            if result.trial
            and result.trial.model.has_feature_space
            and (result.is_final or not is_tsne)
        )
        request = _ProjectionRequest(trials, tuple(people), settings)
        self.projection_value.request(request, waits=not self._was_tsne)
        self._was_tsne = is_tsne

    def _compute_trial(self, request: _TrialRequest, publish: Publish[PanelResult]) -> PanelResult:
        def create_result(trial: Trial, is_final: bool = True) -> PanelResult:
            has_separation = trial.model.has_feature_space and len(trial.rows)
            return PanelResult(trial, trial.separation if has_separation else None, "", is_final)

        def on_iteration(get_trial: Callable[[], Trial]) -> None:
            publish(lambda: create_result(get_trial(), False))

        dataset, cache = request.dataset, self._state.cache
        try:
            split = select_split(dataset, request.protocol, request.fold_index)
            return create_result(run_trial(dataset, request.recipe, split, cache, on_iteration))
        except WorkbenchError as error:
            return PanelResult(error=str(error))

    def _project_trials(self, request: _ProjectionRequest) -> dict[Trial, ScatterProjection]:
        value, people, settings = self.projection_value, request.people, request.settings
        previous, projections = value.latest_argument, {}
        is_same_view = previous and (previous.people, previous.settings) == (people, settings)
        for trial in request.trials:
            projections[trial] = (is_same_view and self.get_projection(trial)) or project_trial(
                trial, people, settings, "method", self._reference, self._state.cache
            )
            self._reference = select_reference(self._reference, projections[trial], settings)
        return projections
