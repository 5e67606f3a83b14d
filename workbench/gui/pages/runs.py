"""The history of finished experiments, which is saved in the model file."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QLayout, QListWidget, QListWidgetItem

from workbench.app.experiments.runner import (
    ExperimentRunner,
    delete_runs,
    describe_changes,
    rename_run,
    restore_request,
)
from workbench.app.jobs import BackgroundValue
from workbench.app.state import AppState
from workbench.app.workspace import Run
from workbench.evaluation.experiments.commands import format_request_command
from workbench.evaluation.experiments.execution import compute_report
from workbench.evaluation.experiments.history import RunSummary, compare_runs
from workbench.evaluation.experiments.request import SCORED_KINDS
from workbench.gui import dialogs
from workbench.gui.page import Export, Page, PageHost, PrimaryAction
from workbench.gui.plots.report_view import ReportView
from workbench.gui.widgets.controls import create_button, create_label, format_tooltip
from workbench.gui.widgets.layout import Card, create_column, create_row
from workbench.gui.widgets.placeholder import Preview
from workbench.reporting.report import Report
from workbench.reporting.serialization import deserialize_report
from workbench.utils.errors import WorkbenchError

_LIST_WIDTH = 270


def _format_time(text: str) -> str:
    with suppress(ValueError, OverflowError, OSError):
        return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M}"
    return ""


def _load_report(runs: Sequence[Run]) -> Report:
    if not all(run.report for run in runs):
        raise WorkbenchError("The report of this run named a removed person, and was erased.")
    return compare_runs(runs) if len(runs) > 1 else deserialize_report(runs[0].report)


class RunsPage(Page):
    observed_events = ("dataset_changed", "records_changed")
    panel_parts = ()
    preview = Preview(
        "table",
        "Every finished experiment, kept with the model",
        "Rename, delete, compare and rerun the results of Experiments, Verification and Sweeps.",
    )

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self._runner = ExperimentRunner(state, "rerun")
        self._reports: BackgroundValue[list[Run], Report] = self.add_value(
            BackgroundValue(state.jobs, "load runs", _load_report)
        )
        self._listed_texts: dict[str, str] = {}  # By run id, in the order of the list.
        self._selected_ids: set[str] = set()

    @property
    def _selected_runs(self) -> list[Run]:
        return [run for run in self.state.runs if run.id in self._selected_ids]

    def get_placeholder_text(self) -> str:
        return self.check_dataset() or (
            "" if self.state.runs else "No experiment has finished yet."
        )

    def build(self) -> QLayout:
        self._list = QListWidget()
        self._list.setAccessibleName("Runs")
        self._list.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self._list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._list.setSpacing(4)
        self._list.itemSelectionChanged.connect(self._on_selection_changed)
        self._list.itemActivated.connect(self._rename_run)
        for key, handler in (
            ("F2", self._rename_run),
            ("Del", self._delete_runs),
            ("Backspace", self._delete_runs),
        ):
            QShortcut(
                QKeySequence(key), self._list, handler, context=Qt.ShortcutContext.WidgetShortcut
            )
        self._rename_button = create_button("Rename…", self._rename_run, icon="mdi6.pencil-outline")
        self._delete_button = create_button("Delete", self._delete_runs, icon="mdi6.delete-outline")
        hint = create_label("Select several to compare them.", "caption", True)
        buttons = create_row(self._rename_button, self._delete_button)
        card = Card("", create_column(self._list, hint, buttons, grow=self._list))
        card.setFixedWidth(_LIST_WIDTH)
        self._view = ReportView(self.preview)
        return create_row(card, self._view, grow=self._view)

    def _describe_run(self, run: Run) -> str:
        details = filter(None, [_format_time(run.created), describe_changes(run, self.dataset)])
        return f"{run.title}\n{RunSummary.from_run(run).describe()}\n{' · '.join(details)}"

    def request_values(self) -> None:
        """A new run becomes the selection, as does the last one if the selected runs are gone."""
        last_id = self.state.runs[-1].id
        if last_id not in self._listed_texts or (self._selected_ids and not self._selected_runs):
            self._selected_ids = {last_id}
        if selected := self._selected_runs:
            self._reports.request(selected)

    def redraw(self) -> None:
        runs = sorted(self.state.runs, key=lambda run: run.created)[::-1]
        if (texts := {run.id: self._describe_run(run) for run in runs}) != self._listed_texts:
            self._listed_texts = texts
            with QSignalBlocker(self._list):
                self._list.clear()
                for run_id, text in texts.items():
                    item = QListWidgetItem(text, self._list)
                    item.setToolTip(format_tooltip(text))
                    item.setSelected(run_id in self._selected_ids)
        selected = self._selected_runs
        self._rename_button.setEnabled(len(selected) == 1)
        self._delete_button.setEnabled(bool(selected))
        if not (selected and self._reports.is_running):
            self._view.show_report(self.get_report())
            self._view.placeholder.set_status(str(self._reports.error or "Select a run."))

    def _on_selection_changed(self) -> None:
        indices = self._list.selectionModel().selectedRows()
        self._selected_ids = {list(self._listed_texts)[index.row()] for index in indices}
        self.invalidate()

    def _rename_run(self) -> None:
        if len(runs := self._selected_runs) == 1 and (
            title := dialogs.ask_text(self, "Rename run", "Name:", runs[0].title)
        ):
            rename_run(self.state, runs[0].id, title)

    def _delete_runs(self) -> None:
        if runs := self._selected_runs:
            delete_runs(self.state, {run.id for run in runs})

    def _get_single_run(self) -> Run:
        if len(runs := self._selected_runs) != 1:
            raise WorkbenchError("Select exactly one run.")
        return runs[0]

    def _repeat_run(self) -> None:
        run = self._get_single_run()
        self._runner.start_run(restore_request(run), run.title)

    def get_primary_action(self) -> PrimaryAction:
        is_enabled = len(self._selected_runs) == 1
        tooltip = "Run the selected experiment again on the current faces."
        return PrimaryAction("Rerun", self._repeat_run, "mdi6.replay", is_enabled, tooltip)

    def is_result_stale(self) -> bool:
        dataset = self.state.dataset
        return dataset is not None and any(
            describe_changes(run, dataset) for run in self._selected_runs
        )

    def get_report(self) -> Report | None:
        return self._reports.current if self._selected_runs else None

    def get_exports(self) -> Sequence[Export]:
        """Scores are not stored. Every split is seeded, so running again gives the same ones."""
        runs, dataset, cache = self._selected_runs, self.dataset, self.state.cache
        if len(runs) != 1 or runs[0].experiment.get("kind") not in SCORED_KINDS:
            return ()

        def write_scores(path: Path) -> None:
            compute_report(restore_request(runs[0], dataset), dataset, cache, path)

        return [Export("All scores", {"csv": "CSV table"}, write_scores)]

    def get_command(self) -> str:
        request = restore_request(self._get_single_run(), self.dataset)
        return format_request_command(request, self.dataset, self.state.get_command_source())
