"""Accuracy or EER against one variable, and auto-tune's grid, whose cells can be adopted."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from PySide6.QtWidgets import QLineEdit, QWidget

from workbench.app.experiments.runner import ExperimentRunner, TuningRunner, create_request
from workbench.evaluation.experiments.request import METRICS, Request
from workbench.evaluation.perturbations import PERTURBATIONS
from workbench.evaluation.sweep_variables import (
    format_values,
    get_default_values,
    get_sweep_variables,
)
from workbench.gui.pages.experiment_page import ExperimentPage, Mode
from workbench.gui.plots.heat_map_view import HeatMapView
from workbench.gui.widgets.controls import ComboBox, create_label, describe_widget
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_column, create_field, create_panel, create_row
from workbench.gui.widgets.placeholder import Preview
from workbench.methods.registry import METHODS
from workbench.reporting.report import Chart, HeatMap
from workbench.utils.text import truncate_text

_COLOR_RANGE = 10  # Percentage points below the best cell; outliers would compress the scale.
_TUNING_PREVIEW = Preview(
    "grid",
    "The best kernel and parameters for these faces",
    "Cross-validates a grid of settings on the training images only, and adopts the best one "
    "if it is significantly better than the selected recipe.",
)


class SweepsPage(ExperimentPage):
    preview = Preview(
        "curves",
        "How a parameter or a degraded image changes the result",
        "One curve per ticked recipe, with 95% confidence bands. Noise, blur, occlusion, "
        "resolution and shift apply to the test images only.",
    )
    modes: ClassVar = {
        "sweep": Mode("Sweep", preview),
        "tune": Mode("Tuning grid", _TUNING_PREVIEW, "Auto-tune", ("split", "recipes", "form")),
    }
    default_repeats = 3  # Each value multiplies the work.
    _variable: str | None = None

    def create_runner(self, mode: str) -> ExperimentRunner:
        if mode == "tune":
            self._tuner = TuningRunner(self.state, "auto-tune")
            return self._tuner
        return super().create_runner(mode)

    def create_controls(self) -> list[QWidget]:
        self._summary = describe_widget(create_label(wrap=True), "Tuning summary")
        self._grid = HeatMapView("Tuning cells")
        self._grid.cell_activated.connect(self._tuner.adopt_cell)
        hint = "Click a cell, or press Enter on it, to adopt its settings; ● marks those in use."
        parts = self._summary, self._grid, create_label(hint, "caption", wrap=True)
        self._grid_panel = create_panel(create_column(*parts, grow=self._grid))
        self.stack.addWidget(self._grid_panel)
        self._metric_box = ComboBox("Metric", METRICS, self.invalidate)
        self._variable_box = ComboBox("Variable", {}, self.invalidate).make_shrinkable()
        self._variable_box.setMinimumContentsLength(13)
        self._values_edit = QLineEdit()
        self._values_edit.setMinimumWidth(230)
        self._values_edit.textEdited.connect(self.invalidate)
        self._values_edit.returnPressed.connect(lambda: self.host.run_action(self.start_run))
        axes = create_panel(create_row(self._metric_box, "against", self._variable_box, spacing=6))
        self._sweep_controls = [axes, create_field("Values", self._values_edit)]
        return self._sweep_controls

    def update_controls(self) -> None:
        variables = get_sweep_variables(
            list(self.recipe_set.get_recipes()), self.dataset.has_images
        )
        names = sorted(variables, key=lambda name: name != "gamma_scale")
        self._variable_box.set_options(
            {
                name: name.title() if name in PERTURBATIONS else variables[name].label
                for name in names
            }
        )
        if (variable := self._variable_box.value) != self._variable:
            self._variable, declaration = variable, variables[variable]
            self._values_edit.setText(",".join(format_values(get_default_values(declaration))))
            self._values_edit.setCursorPosition(0)
            describe_widget(self._values_edit, "Values", f"Separated by commas. {declaration.help}")
        for widget in self._sweep_controls:
            widget.setVisible(self.mode == "sweep")
        if (report := self.runner.report) and isinstance(heat_map := report.figures[0], HeatMap):
            self.stack.setCurrentWidget(self._grid_panel)
            self._summary.setText(report.text[1])
            min_value = float(np.nanmax(heat_map.values, initial=0)) - _COLOR_RANGE
            self._grid.show_heat_map(heat_map, self._tuner.find_current_cell(), min_value)

    def check_mode(self) -> str:
        spec = METHODS.get(self.state.recipe.method)
        if self.mode == "tune" and not (spec and spec.tuning_grid):
            return f"{self.state.recipe.title} declares no parameters to tune."
        return self.check_people()

    def create_request(self) -> Request:
        if self.mode == "tune":
            return self._tuner.create_request()
        options = {"variable": self._variable_box.value, "values": self._values_edit.text()}
        repeats, metric = self.repeats_box.value(), self._metric_box.value
        return create_request(self.state, "sweep", repeats, metric=metric, **options)

    def start_search(self) -> None:
        self.select_mode("tune")
        self.start_run()

    def is_result_stale(self) -> bool:
        return self._tuner.is_stale if self.mode == "tune" else super().is_result_stale()

    def get_key_figures(self) -> Sequence[KeyFigure]:
        """Return the best cell and the initial recipe, or the extreme points of all curves."""
        if (report := self.runner.report) is None:
            return ()
        figure, data = report.figures[0], report.data
        if isinstance(figure, HeatMap):
            best = np.nanmax(figure.values, initial=0)
            values = {"Best cell": best, "Initial recipe": data["initial_accuracy"]}
            return [
                KeyFigure(k, f"{value:.1f}%", data["validation"]) for k, value in values.items()
            ]
        assert isinstance(figure, Chart)
        points = [
            (y, series.label, figure.x_categories[x] if figure.x_categories else f"{x:g}")
            for series in figure.series
            for x, y in zip(series.x.tolist(), series.y.tolist(), strict=True)
        ]
        metric = "EER" if data["metric"] == "eer" else "accuracy"
        return [
            KeyFigure(f"{word} {metric}", f"{value:.2f}%", f"{truncate_text(title, 24)} at {x}")
            for word, (value, title, x) in (("Highest", max(points)), ("Lowest", min(points)))
        ]
