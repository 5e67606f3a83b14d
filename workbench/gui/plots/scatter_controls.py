"""The controls and the marker legend that every page with scatter plots shares."""

from collections.abc import Callable, Sequence

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from workbench.feature_space.projection import PROJECTION_KINDS, ProjectionSettings
from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.plots.markers import MarkerFill, draw_markers
from workbench.gui.plots.scatter_plot import KEYBOARD_HELP, ScatterPlot
from workbench.gui.plots.scatter_renderer import ScatterOptions
from workbench.gui.widgets.controls import (
    ComboBox,
    SpinBox,
    create_checkbox,
    create_tool_button,
    describe_widget,
)
from workbench.gui.widgets.layout import create_panel, create_row
from workbench.reporting.styles import ERROR_STYLE, Style

MARKER_LEGEND = (
    "Filled markers are test images, hollow ones training images, and large ones prototypes; "
    "rings mark misclassified images."
)
_PROJECTION_HELP = (
    "Best plane: the flat view that keeps the prototypes farthest apart. Chosen features: two of "
    "the method's own outputs. t-SNE: keeps neighbours together and distorts distances; it suits "
    "many people."
)
_ZOOM_FACTOR = 2


class ScatterControls:
    """Creates `widgets` and `view_buttons`, which the page lays out.

    `on_change` is called when `settings` changes. Other options go directly to `get_plots()`.
    """

    def __init__(
        self, on_change: Callable[[], object], get_plots: Callable[[], Sequence[ScatterPlot]]
    ) -> None:
        self._on_change, self._get_plots = on_change, get_plots
        self._kind_box = ComboBox(
            "Projection", PROJECTION_KINDS, self._on_settings_changed, _PROJECTION_HELP
        )
        self._feature_boxes = [
            SpinBox(f"{axis} feature", 1, 9999, self._on_settings_changed) for axis in "XY"
        ]
        self._feature_boxes[1].set_value(2)
        self._feature_panel = create_panel(create_row(*self._feature_boxes, spacing=4))
        self._feature_panel.hide()
        self._training_box = create_checkbox(
            "Training images",
            self._on_settings_changed,
            tooltip="DCV and KDCV send all of a person's training images to one point, so only "
            "the test images say how accurate they are.",
        )
        self._ellipse_box = create_checkbox(
            "Ellipses", self._apply_options, tooltip="Two standard deviations of each person."
        )
        self._face_box = create_checkbox(
            "Faces", self._apply_options, True, "A face at each prototype; zoom in for the images."
        )
        self._lasso_button = create_tool_button(
            "mdi6.lasso",
            "Lasso",
            self._apply_options,
            "Lasso: drag around images (or hold Shift).",
            True,
        )
        self.widgets: list[QWidget] = [
            *(self._kind_box, self._feature_panel, self._training_box),
            *(self._ellipse_box, self._face_box),
        ]
        self.view_buttons: list[QWidget] = [
            self._lasso_button,
            create_tool_button(
                "mdi6.magnify-plus-outline", "Zoom in", self._zoom_in, "Zoom in (+)"
            ),
            create_tool_button(
                "mdi6.fit-to-screen-outline", "Fit all", self._reset_views, "Fit all (0)"
            ),
        ]

    @property
    def settings(self) -> ProjectionSettings:
        first, second = (box.value() - 1 for box in self._feature_boxes)
        return ProjectionSettings(
            self._kind_box.value, (first, second), self._training_box.isChecked()
        )

    def set_feature_count(self, count: int) -> None:
        for box in self._feature_boxes:
            box.set_value(box.value(), max(count, 2))

    def show_training_images(self) -> None:
        self._training_box.setChecked(True)

    def configure_plot(self, plot: ScatterPlot) -> None:
        plot.set_options(ScatterOptions(self._face_box.isChecked(), self._ellipse_box.isChecked()))
        plot.set_lasso_mode(self._lasso_button.isChecked())

    def _on_settings_changed(self, *_: object) -> None:
        self._feature_panel.setVisible(self._kind_box.value == "features")
        self._on_change()

    def _apply_options(self, *_: object) -> None:
        for plot in self._get_plots():
            self.configure_plot(plot)

    def _zoom_in(self) -> None:
        for plot in self._get_plots():
            plot.zoom_view(_ZOOM_FACTOR)

    def _reset_views(self) -> None:
        for plot in self._get_plots():
            plot.reset_view()


class MarkerLegend(QWidget):
    """One line that explains the kinds of marker."""

    def __init__(self) -> None:
        super().__init__()
        describe_widget(self, MARKER_LEGEND, f"{MARKER_LEGEND}\n{KEYBOARD_HELP}")
        self.setFixedHeight(QFontMetrics(theme.get_font("caption")).height() + 2)

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        neutral = Style(theme.get_color("muted").name())
        entries: list[tuple[str, Style, int, MarkerFill]] = [
            ("Prototype", neutral, 12, "outlined"),
            ("Test image", neutral, 8, "solid"),
            ("Training image", neutral, 8, "hollow"),
            ("Misclassified", ERROR_STYLE, 13, "hollow"),
        ]
        with QPainter(self) as painter:
            painter.setFont(theme.get_font("caption"))
            painter.setPen(theme.get_color("muted"))
            metrics = painter.fontMetrics()
            widths = [metrics.horizontalAdvance(text) + 34 for text, *_ in entries]
            left = max(0, self.width() - sum(widths)) / 2
            for (text, style, size, fill), width in zip(entries, widths, strict=True):
                draw_markers(painter, np.array([[left + 9, self.height() / 2]]), style, size, fill)
                painter.drawText(QPointF(left + 20, metrics.ascent() + 1), text)
                left += width
