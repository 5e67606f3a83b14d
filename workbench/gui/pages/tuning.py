"""Auto-tune, with its grid as a heat map whose cells can be adopted."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtWidgets import QLayout, QStackedWidget

from workbench.app.experiments.tuning import TuningController
from workbench.app.state import AppState
from workbench.evaluation.experiments.commands import format_tune_command
from workbench.gui.page import Page, PageHost, PrimaryAction
from workbench.gui.plots.heat_map_view import HeatMapView
from workbench.gui.widgets.controls import create_label
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_column, create_panel
from workbench.gui.widgets.placeholder import PlaceholderView, Preview
from workbench.methods.registry import METHODS
from workbench.reporting.report import HeatMap, Report
from workbench.utils.errors import WorkbenchError

_COLOR_RANGE = 10  # Percentage points below the best cell; hopeless cells would flatten the rest.


class TuningPage(Page):
    observed_events = ("dataset_changed", "settings_changed")
    preview = Preview(
        "grid",
        "The best kernel and parameters for these faces",
        "Cross-validates a grid of settings on the training images only, and adopts the best one "
        "if it is significantly better than the current recipe.",
    )

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self._controller = TuningController(state)
        self._controller.changed.connect(self.invalidate)

    def get_placeholder_text(self) -> str:
        spec = METHODS.get(self.state.recipe.method)
        if spec is None or spec.tuning_grid is None:
            return (
                self.check_people() or f"{self.state.recipe.title} declares no parameters to tune."
            )
        return self.check_people()

    def build(self) -> QLayout:
        self._summary, self._caption = (
            create_label(wrap=True),
            create_label(role="caption", wrap=True),
        )
        self._summary.setAccessibleName("Tuning summary")
        self._grid = HeatMapView("Tuning grid")
        self._grid.cell_activated.connect(self._controller.adopt_cell)
        placeholder = PlaceholderView(self.preview)
        placeholder.set_status("Press Auto-tune.")
        self._stack = QStackedWidget()
        self._stack.addWidget(placeholder)
        column = create_column(self._summary, self._grid, self._caption, grow=self._grid)
        self._stack.addWidget(create_panel(column))
        return create_column(self._stack)

    def start_search(self) -> None:
        if text := self.get_placeholder_text():
            raise WorkbenchError(text)
        self._controller.start_search()

    def redraw(self) -> None:
        result = self._controller.result
        self._stack.setCurrentIndex(result is not None)
        if result is None:
            return
        self._summary.setText(result.summary)
        self._caption.setText(
            f"Accuracy by {result.validation} on the training images. Click a cell, or press Enter "
            "on it, to adopt its settings; ● marks those in use."
        )
        heat_map = result.create_report().figures[0]
        assert isinstance(heat_map, HeatMap)
        min_value = float(np.nanmax(result.accuracy, initial=0)) - _COLOR_RANGE
        self._grid.show_heat_map(heat_map, self._controller.find_current_cell(), min_value)

    def get_primary_action(self) -> PrimaryAction:
        is_enabled = not self.get_placeholder_text()
        return PrimaryAction("Auto-tune", self.start_search, "mdi6.auto-fix", is_enabled)

    def is_result_stale(self) -> bool:
        return self._controller.is_stale

    def get_key_figures(self) -> Sequence[KeyFigure]:
        if (result := self._controller.result) is None:
            return ()
        return [
            KeyFigure(
                "Best cell", f"{np.nanmax(result.accuracy, initial=0):.1f}%", result.validation
            ),
            KeyFigure("Initial recipe", f"{result.initial_accuracy:.1f}%", result.validation),
        ]

    def get_subtitle(self) -> str:
        result = self._controller.result
        if result is None:
            return ""
        split_text = self._controller.protocol.describe(self.dataset)
        return f"Starting from {result.initial_recipe.describe()}; {split_text}."

    def get_report(self) -> Report | None:
        return self._controller.result.create_report() if self._controller.result else None

    def get_command(self) -> str:
        if self.state.dataset is None:
            return super().get_command()
        source = self._controller if self._controller.result else self.state
        if source.fold_index:
            raise WorkbenchError("The tune command uses the first fold; choose that fold first.")
        return format_tune_command(
            self.dataset, source.recipe, source.protocol, self.state.get_command_source()
        )
