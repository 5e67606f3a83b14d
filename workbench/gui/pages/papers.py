"""The experiments of the two source papers, beside their published values."""

from collections.abc import Sequence

from PySide6.QtWidgets import QLayout

from workbench.app.experiments.runner import ExperimentRunner
from workbench.app.state import AppState
from workbench.datasets.dataset import Dataset
from workbench.datasets.sample import load_sample_dataset
from workbench.evaluation.experiments.commands import format_experiment_command
from workbench.evaluation.experiments.papers import PAPERS, Reproduction
from workbench.gui.page import Page, PageHost, PrimaryAction
from workbench.gui.plots.report_view import ReportView
from workbench.gui.widgets.controls import SegmentedControl
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_column, create_flow
from workbench.gui.widgets.placeholder import Preview
from workbench.reporting.report import Report


class PapersPage(Page):
    observed_events = ("settings_changed",)
    panel_parts = ()
    preview = Preview(
        "table",
        "The published results, measured again",
        "Each paper's protocol runs on ORL, whichever dataset is open, and takes a few seconds. "
        "The tables put the measured values beside the published ones.",
    )

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self._paper = next(iter(PAPERS))
        self._runners = {key: ExperimentRunner(state, f"paper {key}", False) for key in PAPERS}
        for runner in self._runners.values():
            runner.changed.connect(self.invalidate)

    @property
    def _runner(self) -> ExperimentRunner:
        return self._runners[self._paper]

    def _create_experiment(self) -> Reproduction:
        return Reproduction(self._paper, self.state.recipe.seed)

    def get_placeholder_text(self) -> str:
        return ""

    def build(self) -> QLayout:
        self._paper_control = SegmentedControl("Paper", PAPERS, self._select_paper)
        self._view = ReportView(self.preview)
        self._view.placeholder.set_status("Press Reproduce.")
        return create_column(create_flow(self._paper_control), self._view, grow=self._view)

    def redraw(self) -> None:
        self._paper_control.set_value(self._paper)
        self._view.show_report(self._runner.report)

    def _select_paper(self, paper: str) -> None:
        self._paper = paper
        self.invalidate()

    def start_run(self, paper: str | None = None) -> None:
        self._select_paper(paper or self._paper)
        self._runner.start_run(self._create_experiment(), self.state.dataset)

    def get_primary_action(self) -> PrimaryAction:
        return PrimaryAction("Reproduce", self.start_run)

    def is_result_stale(self) -> bool:
        return self._runner.experiment not in (None, self._create_experiment())

    def get_key_figures(self) -> Sequence[KeyFigure]:
        return ()

    def get_subtitle(self) -> str:
        return ""

    def get_report(self) -> Report | None:
        return self._runner.report

    def get_report_dataset(self) -> Dataset:
        return load_sample_dataset()

    def get_command(self) -> str:
        experiment = self._runner.experiment or self._create_experiment()
        return format_experiment_command(experiment, self.get_report_dataset())
