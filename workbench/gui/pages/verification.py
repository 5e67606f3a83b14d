"""Genuine and impostor scores: each method's own, and those of the verifier that gives names."""

from collections.abc import Sequence
from typing import ClassVar

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QDoubleSpinBox, QWidget

from workbench.app.experiments.runner import create_request
from workbench.app.jobs import BackgroundValue
from workbench.app.state import RECOGNIZER_JOB
from workbench.app.verifier_report import (
    SCORE_KEY,
    create_verifier_report,
    describe_verifier,
)
from workbench.evaluation.experiments.commands import format_train_command
from workbench.evaluation.experiments.request import DEFAULT_FAR, Request
from workbench.evaluation.experiments.verification import get_default_development
from workbench.gui.page import PrimaryAction
from workbench.gui.pages.experiment_page import ExperimentPage, Mode
from workbench.gui.widgets.controls import ComboBox, create_checkbox, describe_widget
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_field
from workbench.gui.widgets.placeholder import Preview
from workbench.recognition.recipe import SETTINGS
from workbench.recognition.recognizer import Recognizer
from workbench.reporting.report import Report
from workbench.utils.text import truncate_text

_MAX_LISTED_VALUES = 12  # A field with more values is no partition.
_VERIFIER_PREVIEW = Preview(
    "histogram",
    "How the verifier tells enrolled people from strangers",
    "The method proposes a person, and the verifier accepts the name or answers “Unknown”.",
)


def _create_rate_box(name: str, tooltip: str, limits: tuple[float, float]) -> QDoubleSpinBox:
    box = QDoubleSpinBox(decimals=3, minimum=100 * limits[0], maximum=100 * limits[1], suffix="%")
    box.setKeyboardTracking(False)
    box.setStepType(QDoubleSpinBox.StepType.AdaptiveDecimalStepType)
    return describe_widget(box, name, tooltip)


class VerificationPage(ExperimentPage):
    observed_events = (*ExperimentPage.observed_events, "recognizer_changed", "training_started")
    preview = Preview(
        "histogram",
        "How well each method's scores separate genuine from impostor",
        "DET and ROC curves, EER, AUC, TAR at the chosen false accept rate, and open-set "
        "identification (DIR) of probes that include people who were not trained on. "
        "The Export menu writes every score.",
    )
    modes: ClassVar = {
        "verify": Mode("Methods' scores", preview),
        "verifier": Mode("Naming threshold", _VERIFIER_PREVIEW, "Calibrate", ()),
    }

    def create_controls(self) -> list[QWidget]:
        self._verifier_report: BackgroundValue[Recognizer, Report] = self.add_value(
            BackgroundValue(self.state.jobs, "verifier report", create_verifier_report)
        )
        tooltip = "The false accept rate at which TAR and DIR are read."
        self._far_box = _create_rate_box("FAR", tooltip, (1e-5, 0.5))
        self._far_box.setValue(100 * DEFAULT_FAR)
        self._far_box.valueChanged.connect(self.invalidate)
        tooltip = "Sets a threshold on these images, and reports FMR, FNMR and HTER on the rest."
        self._development_box = ComboBox("Development", {}, self.invalidate, tooltip)
        self._development_field = create_field("Development", self._development_box)
        tooltip = "Gives each test image's scores zero mean and unit deviation over the people."
        self._normalize_box = create_checkbox("Normalise scores", self.invalidate, tooltip=tooltip)
        setting = SETTINGS["false_accept"]
        self._rate_box = _create_rate_box(setting.label, setting.help, setting.limits)
        self._rate_box.valueChanged.connect(self._on_rate_changed)
        self._far_field = create_field("FAR", self._far_box)
        self._rate_field = create_field(setting.label, self._rate_box)
        return [self._far_field, self._development_field, self._normalize_box, self._rate_field]

    def _on_rate_changed(self, percent: float) -> None:
        self.state.set_recipe(self.state.recipe.changed(false_accept=round(percent / 100, 6)))

    def request_values(self) -> None:
        if self.mode == "verifier":
            self.state.request_recognizer()
            if self.state.recognizer:
                self._verifier_report.request(self.state.recognizer)

    def update_controls(self) -> None:
        partitions = {
            f"{name}={value}": truncate_text(f"{name} {value}", 24)
            for name, values in self.dataset.metadata_counts.items()
            if 1 < len(values) <= _MAX_LISTED_VALUES
            for value in values
        }
        if get_default_development(self.dataset, self.state.protocol):
            partitions = {"": partitions.pop("partition=validation")} | partitions
        self._development_box.set_options({"": "None"} | partitions)
        self._development_field.setVisible(self.mode == "verify" and bool(partitions))
        for widget in (self._far_field, self._normalize_box):
            widget.setVisible(self.mode == "verify")
        self._rate_field.setVisible(self.mode == "verifier")
        with QSignalBlocker(self._rate_box):
            self._rate_box.setValue(100 * self.state.recipe.false_accept)

    def create_request(self) -> Request:
        return create_request(
            self.state,
            "verify",
            self.repeats_box.value(),
            far=round(self._far_box.value() / 100, 8),
            development_where=self._development_box.value,
            normalize_scores=self._normalize_box.isChecked(),
        )

    def check_mode(self) -> str:
        if self.mode == "verify":
            return self.check_people()
        return "Calibrating…" if self.state.jobs.is_active(RECOGNIZER_JOB) else ""

    def get_primary_action(self) -> PrimaryAction | None:
        if self.mode == "verify":
            return super().get_primary_action()
        if self.check_mode() or self.state.current_recognizer or not self.state.dataset:
            return None
        return PrimaryAction("Calibrate", lambda: self.state.request_recognizer(retry=True))

    def get_report(self) -> Report | None:
        return self.runner.report if self.mode == "verify" else self._verifier_report.latest

    def get_key_figures(self) -> Sequence[KeyFigure]:
        if self.mode == "verifier":
            return self._get_verifier_figures()
        far = f"{100 * self.runner.request.far:g}% FAR" if self.runner.request else ""
        return [
            *self.find_best_figure("eer", "EER", is_higher_better=False),
            *self.find_best_figure("auc", "AUC", scale=100),
            *self.find_best_figure("tar", f"TAR at {far}"),
            *self.find_best_figure("dir", f"DIR at {far}"),
        ]

    def _get_verifier_figures(self) -> list[KeyFigure]:
        if not ((recognizer := self.state.recognizer) and (report := self.get_report())):
            return []
        tooltip = "The score that a face must exceed to get a name."
        return [KeyFigure("Threshold", f"{recognizer.threshold:.2f}", tooltip=tooltip)] + [
            KeyFigure(f"{kind} accepted", f"{rate:.1f}%", f"of {count:,} scores", SCORE_KEY)
            for kind, count, rate in report.tables[0].rows
        ]

    def get_subtitle(self) -> str:
        if self.mode == "verifier" and self.state.recognizer:
            return describe_verifier(self.state.recognizer)
        return super().get_subtitle()

    def is_result_stale(self) -> bool:
        if self.mode == "verifier":
            return self.state.recognizer is not self.state.current_recognizer
        return super().is_result_stale()

    def get_command(self) -> str:
        if self.mode == "verify":
            return super().get_command()
        return format_train_command(
            self.dataset, self.state.recipe, self.state.get_command_source()
        )
