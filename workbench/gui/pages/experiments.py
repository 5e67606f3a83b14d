"""Identification accuracy over splits, with curves, groups and a paired test."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from workbench.evaluation.experiments.comparison import CURVES
from workbench.evaluation.experiments.experiment import Experiment
from workbench.gui.pages.experiment_page import ExperimentPage, find_best_figure
from workbench.gui.widgets.controls import ComboBox, create_checkbox
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_field
from workbench.gui.widgets.placeholder import Preview
from workbench.utils.text import truncate_text


class ExperimentsPage(ExperimentPage):
    job_key = "experiment"
    preview = Preview(
        "curves",
        "Which recipe identifies best, and whether its lead is noise",
        "Every recipe gets the same splits, as chosen in the side panel. The result is an accuracy "
        "table, curves with 95% confidence bands and a paired test.",
    )

    def create_controls(self) -> list[QWidget]:
        self._curve_box = ComboBox(
            "Curve", CURVES, self.invalidate, "What accuracy is plotted against."
        ).make_shrinkable()
        self._curve_box.set_value("rank")
        self._tune_box = create_checkbox(
            "Auto-tune",
            self.invalidate,
            tooltip="Tunes each recipe on each split's training images.",
        )
        self._curve_field = create_field("Curve", self._curve_box)
        self._group_box = ComboBox(
            "Group by",
            {},
            self.plan.set_group_field,
            "Adds the accuracy for each value of a field.",
        )
        self._group_field = create_field("Group by", self._group_box)
        return [self._group_field, self._curve_field, self._tune_box]

    def update_controls(self) -> None:
        protocol = self.state.protocol
        fields = {name: truncate_text(name, 24) for name in self.dataset.metadata_counts}
        self._group_box.set_options({None: "None", **fields})
        self._group_box.set_value(protocol.group_by)
        # That split is defined by its field, which the side panel chooses.
        self._group_box.setEnabled(protocol.kind != "leave-one-value-out")
        self._group_field.setVisible(bool(fields) and not self.uses_pairs)
        for widget in (self._curve_field, self._tune_box):
            widget.setVisible(not self.uses_pairs)

    def create_experiment(self) -> Experiment:
        return self.plan.create_comparison(self._curve_box.value, self._tune_box.isChecked())

    def get_key_figures(self) -> Sequence[KeyFigure]:
        return [
            *super().get_key_figures(),
            *find_best_figure(self.runner.report, "eer", "EER", False),
        ]
