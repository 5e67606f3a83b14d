"""Running an experiment or auto-tune in the background, and the history of finished runs."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.app.experiments.recipe_set import RecipeSet
from workbench.app.jobs import BackgroundValue, Publish
from workbench.app.state import AppState
from workbench.app.workspace import RUNS, Run
from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import SplitProtocol
from workbench.evaluation.experiments.captions import make_titles_unique
from workbench.evaluation.experiments.execution import run_request
from workbench.evaluation.experiments.history import RunSummary
from workbench.evaluation.experiments.pairs import find_pair_rows
from workbench.evaluation.experiments.request import Request
from workbench.evaluation.tuning import get_cell_recipe
from workbench.features.registry import FEATURE_SETS
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import Recipe
from workbench.reporting.report import Report
from workbench.reporting.serialization import serialize_report
from workbench.utils.errors import WorkbenchError

# A report, and for a finished experiment its entry in the history.
type _Outcome = tuple[Report, Run | None]


def create_request(state: AppState, kind: str, repeats: int = 1, **options: Any) -> Request:
    """Return a request for the compared recipes, on the split that the window trains on."""
    recipes, protocol = state.get_shared(RecipeSet).get_recipes(), state.protocol
    if state.dataset and protocol.resolve_kind(state.dataset) == "random":
        protocol = replace(protocol, repeats=repeats)
    if kind == "pairs":
        protocol = SplitProtocol()  # So that another split does not make the result stale.
    return Request(kind, tuple(recipes), protocol, titles=tuple(recipes.values()), **options)


def _create_run(title: str, request: Request, report: Report, dataset: Dataset) -> Run:
    """Return the history's entry, with references to the people whom it names."""
    folds = find_pair_rows(dataset, request.pair_list) if request.pair_list else []
    listed = {dataset.names[row] for rows in folds for row in rows.flat if row >= 0}
    protocol = request.protocol
    conditions = *protocol.train_where, *protocol.test_where, *request.development_where
    fields = {protocol.group_by, *dict(conditions)} & dataset.metadata_counts.keys()
    # The report quotes these fields' values, and a value can contain its person's name.
    quoted = {
        name
        for field in filter(None, fields)
        for name, value in zip(dataset.names, dataset.get_field(field), strict=True)
        if not name.isdigit() and name.casefold() in value.casefold()
    }
    values = request.as_dict(), serialize_report(report), dataset.fingerprint
    personal_keys = ("experiment", "report") if quoted else ("experiment",)
    return Run(title, *values, people=tuple(sorted(listed | quoted)), personal_keys=personal_keys)


@dataclass(frozen=True, eq=False)
class _Submission:
    """One press of Run. It equals no other, so an unchanged request runs again."""

    request: Request
    dataset: Dataset
    title: str


class ExperimentRunner:
    """Runs requests on the open dataset. A finished experiment joins the history.

    The user starts each run, so it continues while its page is closed.
    """

    def __init__(self, state: AppState, job_key: str) -> None:
        self._state = state
        self.value: BackgroundValue[_Submission, _Outcome] = BackgroundValue(
            state.jobs, job_key, self._compute_outcome, self._on_result, is_incremental=True
        )
        state.dataset_changed.connect(self.value.clear)

    @property
    def report(self) -> Report | None:
        """The latest report, which can be partial."""
        return self.value.latest[0] if self.value.latest else None

    @property
    def request(self) -> Request | None:
        """The request of `report`."""
        return self.value.latest_argument.request if self.value.latest_argument else None

    def start_run(self, request: Request, title: str = "") -> None:
        """Run `request`; `title` names it in the history."""
        if dataset := self._state.dataset:
            self.value.request(_Submission(request, dataset, title or request.title))

    def _compute_outcome(self, submission: _Submission, publish: Publish[_Outcome]) -> _Outcome:
        request, dataset = submission.request, submission.dataset
        for build in run_request(request, dataset, self._state.cache):
            publish(lambda: (build(), None))  # noqa: B023
        report = build()
        if request.kind in ("tune", "reproduce"):
            return report, None
        return report, _create_run(submission.title, request, report, dataset)

    def _on_result(self) -> None:
        if self.value.current and (run := self.value.current[1]):
            titles = make_titles_unique([*(each.title for each in self._state.runs), run.title])
            self._state.add_run(replace(run, title=titles[-1]))


def describe_changes(run: Run, dataset: Dataset) -> str:
    """Return what has changed since `run` that its results depend on, or ""."""
    if run.fingerprint != dataset.fingerprint:
        return "faces changed since"
    plugins = METHODS | FEATURE_SETS
    hashes = RunSummary.from_run(run).code_hashes.items()
    is_edited = any(name in plugins and plugins[name].code_hash != old for name, old in hashes)
    return "plug-in changed since" if is_edited else ""


def restore_request(run: Run, dataset: Dataset | None = None) -> Request:
    """Return the request of `run`, which must give the same results on `dataset`, if given."""
    if not run.experiment:
        raise WorkbenchError("The settings of this run named a removed person, and were erased.")
    if dataset and (changes := describe_changes(run, dataset)):
        raise WorkbenchError(f"The {changes} this run; rerun it first.")
    return Request(**run.experiment)


def rename_run(state: AppState, run_id: str, title: str) -> None:
    if not (title := " ".join(title.split())):
        raise WorkbenchError("The name of a run must not be empty.")
    runs = [replace(run, title=title) if run.id == run_id else run for run in state.runs]
    state.set_records(RUNS, runs, "Rename run")


def delete_runs(state: AppState, run_ids: Collection[str]) -> None:
    """Delete runs as an undoable step."""
    runs = [run for run in state.runs if run.id not in run_ids]
    state.set_records(RUNS, runs, "Delete runs" if len(run_ids) > 1 else "Delete run")


class TuningRunner(ExperimentRunner):
    """Adopts the selected recipe, unless the user has changed the current one meanwhile."""

    def create_request(self) -> Request:
        state = self._state
        return Request("tune", [state.recipe], state.protocol, fold=state.fold_index + 1)

    def _on_result(self) -> None:
        recipe = self._state.recipe
        if self.value.current and self.request and self.request.recipes == (recipe,):
            selected = Recipe(**self.value.current[0].data["recipe"])
            self._state.set_recipe(selected.changed(features=recipe.features))  # Keeps "auto".

    def get_cell_recipes(self) -> dict[tuple[int, int], Recipe]:
        """Return the recipe of each cell that has been scored."""
        if not (self.request and self.report):
            return {}
        initial = self.request.recipes[0].changed(false_accept=self._state.recipe.false_accept)
        cells = np.argwhere(np.isfinite(np.array(self.report.data["accuracy"], float))).tolist()
        return {(row, column): get_cell_recipe(initial, row, column) for row, column in cells}

    def adopt_cell(self, row: int, column: int) -> None:
        if recipe := self.get_cell_recipes().get((row, column)):
            self._state.set_recipe(recipe)

    def find_current_cell(self) -> tuple[int, int] | None:
        cells = self.get_cell_recipes().items()
        return next((cell for cell, recipe in cells if recipe == self._state.recipe), None)

    @property
    def is_stale(self) -> bool:
        """Whether the split has changed, or the recipe other than to a cell of the grid."""
        if self.request is None:
            return False
        current = self.create_request()
        if self.request.code_hashes == current.code_hashes and self.find_current_cell():
            current = current.model_copy(update={"recipes": self.request.recipes})
        return current != self.request
