"""Accuracy or EER against a parameter, or against a degradation of the test images."""

import math
from collections.abc import Sequence

from PySide6.QtWidgets import QLineEdit, QWidget

from workbench.app.experiments.plan import ExperimentPlan
from workbench.evaluation.experiments.experiment import Experiment
from workbench.evaluation.experiments.sweeps import (
    METRICS,
    Sweep,
    format_values,
    get_default_values,
    get_sweep_variables,
)
from workbench.evaluation.perturbations import PERTURBATIONS
from workbench.gui.pages.experiment_page import ExperimentPage
from workbench.gui.widgets.controls import ComboBox, describe_widget
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_field, create_panel, create_row
from workbench.gui.widgets.placeholder import Preview
from workbench.reporting.report import Chart
from workbench.utils.text import truncate_text

_DEFAULT_REPEATS = 3


class SweepsPage(ExperimentPage):
    job_key = "sweep"
    accepts_pairs = False
    preview = Preview(
        "curves",
        "How a parameter or a degraded image changes the result",
        "One curve per recipe, with 95% confidence bands. Noise, blur, occlusion, resolution and "
        "shift apply to the test images only.",
    )
    _variable: str | None = None

    def create_plan(self) -> ExperimentPlan:
        """Each value multiplies the work, so sweeps have their own, lower number of repeats."""
        plan = ExperimentPlan(self.state)
        plan.set_repeats(_DEFAULT_REPEATS)
        return plan

    def create_controls(self) -> list[QWidget]:
        self._metric_box = ComboBox("Metric", METRICS, self.invalidate)
        self._variable_box = ComboBox("Variable", {}, self.invalidate).make_shrinkable()
        self._variable_box.setMinimumContentsLength(13)
        self._values_edit = QLineEdit()
        self._values_edit.setMinimumWidth(300)
        self._values_edit.textEdited.connect(self.invalidate)
        self._values_edit.returnPressed.connect(lambda: self.host.run_action(self.start_run))
        axes = create_panel(create_row(self._metric_box, "against", self._variable_box, spacing=6))
        return [axes, create_field("Values", self._values_edit)]

    def update_controls(self) -> None:
        recipes = list(self.plan.recipe_set.get_recipes())
        self._variable_box.set_options(get_sweep_variables(recipes))
        if (variable := self._variable_box.value) != self._variable:
            self._variable = variable
            self._values_edit.setText(format_values(get_default_values(variable, recipes)))
            self._values_edit.setCursorPosition(0)
            details = PERTURBATIONS[variable].help if variable in PERTURBATIONS else ""
            describe_widget(self._values_edit, "Values", f"Separated by commas. {details}")

    def create_experiment(self) -> Experiment:
        variable, text = self._variable_box.value, self._values_edit.text()
        return self.plan.create_sweep(variable, text, self._metric_box.value)

    def get_key_figures(self) -> Sequence[KeyFigure]:
        """Return the best and the worst point of all curves."""
        report, sweep = self.runner.report, self.runner.experiment
        chart = next(iter(report.figures), None) if report else None
        if not isinstance(chart, Chart) or not isinstance(sweep, Sweep):
            return ()
        points = [
            (y, series.label, chart.x_categories[x] if chart.x_categories else f"{x:g}")
            for series in chart.series
            for x, y in zip(series.x.tolist(), series.y.tolist(), strict=True)
            if not math.isnan(y)
        ]
        metric = "EER" if sweep.metric == "eer" else "accuracy"
        extremes = {"Highest": max(points), "Lowest": min(points)} if points else {}
        return [
            KeyFigure(f"{word} {metric}", f"{value:.2f}%", f"{truncate_text(title, 24)} at {x}")
            for word, (value, title, x) in extremes.items()
        ]
