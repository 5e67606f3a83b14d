"""Each method's own genuine and impostor scores: DET, ROC and open-set curves."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QDoubleSpinBox, QWidget

from workbench.evaluation.experiments.experiment import Experiment
from workbench.evaluation.experiments.verification import DEFAULT_FAR
from workbench.gui.pages.experiment_page import ExperimentPage, find_best_figure
from workbench.gui.widgets.controls import describe_widget
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_field
from workbench.gui.widgets.placeholder import Preview


class VerificationPage(ExperimentPage):
    job_key = "verification"
    preview = Preview(
        "histogram",
        "How well each method's scores separate genuine from impostor",
        "DET and ROC curves, EER, AUC, TAR at the chosen false accept rate, and open-set "
        "identification (DIR) of probes that include people who were not trained on. "
        "The Export menu writes every score.",
    )

    def create_controls(self) -> list[QWidget]:
        self._far_box = QDoubleSpinBox(decimals=3, minimum=0.001, maximum=50, suffix="%")
        self._far_box.setValue(100 * DEFAULT_FAR)
        self._far_box.setKeyboardTracking(False)
        self._far_box.setStepType(QDoubleSpinBox.StepType.AdaptiveDecimalStepType)
        self._far_box.valueChanged.connect(self.invalidate)
        describe_widget(
            self._far_box, "FAR", "The false accept rate at which TAR and DIR are read."
        )
        self._far_field = create_field("FAR", self._far_box)
        return [self._far_field]

    def update_controls(self) -> None:
        self._far_field.setVisible(not self.uses_pairs)

    def create_experiment(self) -> Experiment:
        return self.plan.create_verification(round(self._far_box.value() / 100, 8))

    def get_key_figures(self) -> Sequence[KeyFigure]:
        report = self.runner.report
        far = f"{100 * report.data.get('far', 0):g}% FAR" if report else ""
        find_figure = partial(find_best_figure, report)
        return [
            *find_figure("eer", "EER", is_higher_better=False),
            *find_figure("auc", "AUC", scale=100),
            *find_figure("tar", f"TAR at {far}"),
            *find_figure("dir", f"DIR at {far}"),
        ]
