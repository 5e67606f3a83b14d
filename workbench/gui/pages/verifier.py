"""The open-set verifier: its false accept rate, its thresholds and the scores on either side."""

from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QDoubleSpinBox, QLayout

from workbench.app.state import RECOGNIZER_JOB
from workbench.app.verifier_report import (
    SCORE_KEY,
    compute_accept_rates,
    create_verifier_report,
    describe_verifier,
)
from workbench.gui.page import Page, PrimaryAction
from workbench.gui.plots.figure_view import FigureView
from workbench.gui.widgets.controls import create_label, describe_widget
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import (
    create_column,
    create_field,
    create_flow,
    create_panel,
    create_row,
    create_splitter,
)
from workbench.gui.widgets.placeholder import Preview
from workbench.gui.widgets.tables import TableView
from workbench.recognition.recipe import SETTINGS
from workbench.reporting.report import Report
from workbench.utils.text import format_count


class VerifierPage(Page):
    observed_events = ("recognizer_changed", "settings_changed", "training_started")
    preview = Preview(
        "histogram",
        "How the verifier tells enrolled people from strangers",
        "The method proposes people, and the verifier accepts one or answers “Unknown”.",
    )
    _report: Report | None = None

    def refresh(self) -> None:
        self.state.request_recognizer()
        super().refresh()

    def get_placeholder_text(self) -> str:
        if self.state.recognizer:
            return ""
        is_training = self.state.jobs.is_active(RECOGNIZER_JOB)
        return self.check_dataset() or ("Calibrating…" if is_training else "Press Calibrate.")

    def get_primary_action(self) -> PrimaryAction | None:
        state = self.state
        if not state.dataset or state.current_recognizer or state.jobs.is_active(RECOGNIZER_JOB):
            return None
        return PrimaryAction("Calibrate", lambda: state.request_recognizer(retry=True))

    def build(self) -> QLayout:
        setting = SETTINGS["false_accept"]
        self._rate_box = QDoubleSpinBox(suffix=" %", singleStep=0.5)
        self._rate_box.setKeyboardTracking(False)
        describe_widget(self._rate_box, setting.label, setting.help)
        self._rate_box.setRange(*(100 * limit for limit in setting.limits))
        self._rate_box.valueChanged.connect(self._on_rate_changed)
        self._plots = FigureView("Verifier scores"), FigureView("Verifier error rates")
        self._plot_panel = create_panel(create_row(*self._plots))
        self._table = TableView("Verifier thresholds")
        self._key = create_label(role="caption", wrap=True)
        splitter = create_splitter((self._plot_panel, 2), (self._table, 1), vertical=True)
        controls = create_flow(create_field(setting.label, self._rate_box))
        return create_column(controls, splitter, self._key, grow=splitter)

    def _on_rate_changed(self, percent: float) -> None:
        self.state.set_recipe(self.state.recipe.changed(false_accept=round(percent / 100, 6)))

    def redraw(self) -> None:
        assert self.state.recognizer is not None
        with QSignalBlocker(self._rate_box):
            self._rate_box.setValue(100 * self.state.recipe.false_accept)
        self._report = report = create_verifier_report(self.state.recognizer)
        self._plot_panel.setVisible(bool(report.figures))
        for plot, chart in zip(self._plots, report.figures, strict=False):
            plot.show_figure(chart)
        self._table.set_table(report.tables[0])
        no_scores = "Scores appear with a second person, or with a second photo or capture."
        self._key.setText(SCORE_KEY if report.figures else no_scores)

    def get_key_figures(self) -> Sequence[KeyFigure]:
        if not (recognizer := self.state.recognizer):
            return ()
        calibration, threshold = recognizer.verifier.calibration, recognizer.threshold
        tooltip = "The score that a face must exceed to get a name."
        figures = [KeyFigure("Threshold", f"{threshold:.2f}", tooltip=tooltip)]
        for label, scores in (
            ("Genuine accepted", calibration.genuine_scores),
            ("Impostors accepted", calibration.impostor_scores),
        ):
            value = f"{compute_accept_rates(scores, threshold):.1f}%" if len(scores) else "–"
            detail = f"of {format_count(len(scores), 'image')}"
            figures.append(KeyFigure(label, value, detail, SCORE_KEY))
        return figures

    def get_subtitle(self) -> str:
        return describe_verifier(self.state.recognizer) if self.state.recognizer else ""

    def is_result_stale(self) -> bool:
        return self.state.recognizer is not self.state.current_recognizer

    def get_report(self) -> Report | None:
        return self._report

    def get_command(self) -> str:
        from workbench.evaluation.experiments.commands import format_train_command

        source = self.state.get_command_source()
        return format_train_command(self.dataset, self.state.recipe, source)
