"""Running an experiment in the background, and the history of finished runs."""

from collections.abc import Collection
from dataclasses import replace

from workbench.app.events import Event
from workbench.app.jobs import JobScope, Publish, publish_all
from workbench.app.state import AppState
from workbench.app.workspace import Run
from workbench.datasets.dataset import Dataset
from workbench.evaluation.experiments.experiment import Experiment
from workbench.reporting.report import Report
from workbench.reporting.serialization import serialize_report
from workbench.utils.errors import WorkbenchError


def _find_listed_people(experiment: Experiment, dataset: Dataset) -> tuple[str, ...]:
    """Return the people of a pair list, which can spell them as their file names do."""
    from workbench.evaluation.experiments.pairs import PairVerification, find_pair_rows

    if not isinstance(experiment, PairVerification):
        return ()
    folds = find_pair_rows(dataset, experiment.pair_list)
    return tuple(sorted({dataset.names[row] for rows in folds for row in rows.flat if row >= 0}))


class ExperimentRunner:
    """Holds the latest report of one page, which is partial until `is_complete`.

    An experiment on the open dataset joins the run history when it finishes, and its report is
    dropped when the dataset changes. With `uses_open_dataset` false, neither happens.
    """

    def __init__(self, state: AppState, job_key: str, uses_open_dataset: bool = True) -> None:
        self._state, self._job_key, self._uses_open_dataset = state, job_key, uses_open_dataset
        self.changed: Event[*tuple[()]] = Event()
        self.clear_report()
        if uses_open_dataset:
            state.dataset_changed.connect(self.clear_report)

    def clear_report(self) -> None:
        self.experiment: Experiment | None = None
        self.report: Report | None = None
        self.is_complete = False

    @property
    def is_running(self) -> bool:
        return self._state.jobs.is_active(self._job_key)

    def start_run(self, experiment: Experiment, dataset: Dataset | None, title: str = "") -> None:
        """Run `experiment`; `title` names it in the history."""
        state, cache = self._state, self._state.cache
        runs: list[Run] = []

        def run_experiment(publish: Publish[Report]) -> Report:
            report = publish_all(experiment.run(dataset, cache), publish)  # type: ignore[arg-type]
            if self._uses_open_dataset and dataset is not None:
                values = experiment.as_dict(), serialize_report(report), dataset.fingerprint
                people = _find_listed_people(experiment, dataset)
                runs.append(Run(title or experiment.title, *values, people=people))
            return report

        def show_report(report: Report, is_complete: bool = False) -> None:
            self.experiment, self.report, self.is_complete = experiment, report, is_complete
            self.changed.emit()

        def on_result(report: Report) -> None:
            for run in runs:
                state.add_run(replace(run, title=create_unique_title(state, run.title)))
            show_report(report, is_complete=True)

        scope = JobScope.DATASET if self._uses_open_dataset else JobScope.SESSION
        state.jobs.submit_incremental(
            self._job_key, run_experiment, on_result, show_report, scope=scope
        )


def create_unique_title(state: AppState, title: str) -> str:
    titles = {run.title for run in state.runs}
    candidates = (f"{title} ({number})" for number in range(2, len(titles) + 2))
    return title if title not in titles else next(each for each in candidates if each not in titles)


def rename_run(state: AppState, run_id: str, title: str) -> None:
    if not (title := " ".join(title.split())):
        raise WorkbenchError("The name of a run must not be empty.")
    state.set_runs(replace(run, title=title) if run.id == run_id else run for run in state.runs)


def delete_runs(state: AppState, run_ids: Collection[str]) -> None:
    """Delete runs as an undoable step."""
    deleted = {index: run for index, run in enumerate(state.runs) if run.id in run_ids}

    def remove_runs() -> None:
        state.set_runs(run for run in state.runs if run.id not in run_ids)

    def restore_runs() -> None:
        runs = list(state.runs)
        for index, run in deleted.items():
            runs.insert(index, run)
        state.set_runs(runs)

    remove_runs()
    state.push_undo_step(
        "Delete runs" if len(deleted) > 1 else "Delete run", restore_runs, remove_runs
    )
