"""The controls and the legend that every page with scatter plots shares."""

import html
from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QSlider, QWidget

from workbench.datasets.dataset import Dataset
from workbench.feature_space.coloring import Coloring, create_coloring
from workbench.feature_space.planes import MAX_ROTATION
from workbench.feature_space.projection import PROJECTION_KINDS, ProjectionSettings
from workbench.gui import theme
from workbench.gui.plots.scatter_plot import KEYBOARD_HELP, ScatterPlot
from workbench.gui.plots.scatter_renderer import ScatterOptions
from workbench.gui.widgets.controls import (
    ComboBox,
    SpinBox,
    create_checkbox,
    create_tool_button,
    describe_widget,
)
from workbench.gui.widgets.layout import create_field, create_panel, create_row
from workbench.reporting.styles import ERROR_COLOR
from workbench.utils.text import truncate_text

MARKER_LEGEND = (
    "Filled markers are test images, hollow ones training images, and large ones prototypes; "
    "rings mark misclassified images."
)
_LINE_HELP = (
    "The solid line joins the selected image to the prototype that is nearest in all dimensions, "
    "by Euclidean distance. A dotted line leads to its own person, and a dashed red one to the "
    "person for whom the method mistook it. The line above the plot says for how many test "
    "images the prototype that is nearest in the plane is also the nearest in all dimensions."
)
_PROJECTION_HELP = (
    "Best plane: the flat view that keeps the prototypes farthest apart. Chosen features: two of "
    "the method's own outputs. t-SNE: keeps neighbours together and distorts distances; it suits "
    "many people."
)
_ROTATION_HELP = (
    "Turns the plane into the dimensions that it hides, those of largest variance first. Points "
    "that only seemed close move apart."
)
_ZOOM_FACTOR = 2


class ScatterLegend(QLabel):
    """Explains the kinds of marker and, for a metadata field, the colors."""

    def __init__(self) -> None:
        super().__init__(wordWrap=True, textFormat=Qt.TextFormat.RichText)
        describe_widget(self, "Legend", f"{MARKER_LEGEND} {_LINE_HELP}\n{KEYBOARD_HELP}")
        self.setProperty("role", "caption")
        self.setFont(theme.get_font("caption"))
        self.setMinimumWidth(1)
        self.show_coloring(None)

    def show_coloring(self, coloring: Coloring | None) -> None:
        muted, accent = (theme.get_color(role).name() for role in ("muted", "accent"))
        entries = [
            *(("◉", muted, "Prototype"), ("●", muted, "Test"), ("○", muted, "Training")),
            *(("◯", ERROR_COLOR, "Misclassified"), ("━", accent, "True nearest")),
        ]
        if coloring:
            pairs = zip(coloring.styles, coloring.labels, strict=True)
            entries += [("", muted, f"{coloring.field}:")]
            entries += [(style.text_symbol, style.color, label) for style, label in pairs]
        parts = (
            f'<nobr><font color="{color}">{symbol}</font> {html.escape(truncate_text(text, 24))}'
            "</nobr>"
            for symbol, color, text in entries
        )
        self.setText("&nbsp; ".join(parts))


class ScatterControls:
    """Creates `widgets`, `view_buttons` and `legend`, which the page lays out.

    `on_change` is called when `settings` changes. Other options go directly to `get_plots()`.
    """

    def __init__(
        self, on_change: Callable[[], object], get_plots: Callable[[], Sequence[ScatterPlot]]
    ) -> None:
        self._on_change, self._get_plots = on_change, get_plots
        self._dataset: Dataset | None = None
        self.coloring: Coloring | None = None
        self.legend = ScatterLegend()
        self._kind_box = ComboBox(
            "Projection", PROJECTION_KINDS, self._on_settings_changed, _PROJECTION_HELP
        )
        self._feature_boxes = [
            SpinBox(f"{axis} feature", 1, 9999, self._on_settings_changed) for axis in "XY"
        ]
        self._feature_boxes[1].set_value(2)
        self._feature_panel = create_panel(create_row(*self._feature_boxes, spacing=4))
        self._feature_panel.hide()
        self._rotation = QSlider(Qt.Orientation.Horizontal)
        self._rotation.setMaximum(MAX_ROTATION)
        describe_widget(self._rotation, "Rotation", _ROTATION_HELP).setFixedWidth(100)
        self._rotation.setSingleStep(3)
        self._rotation.setPageStep(90)
        self._rotation.valueChanged.connect(self._on_settings_changed)
        self._rotation_panel = create_field("Rotate", self._rotation)
        self._color_box = ComboBox("Colour", {}, self._update_coloring, "What the colours mean.")
        self._color_panel = create_field("Colour", self._color_box.make_shrinkable())
        self._training_box = create_checkbox(
            "Training images",
            self._on_settings_changed,
            tooltip="DCV and KDCV send all of a person's training images to one point, so only "
            "the test images say how accurate they are.",
        )
        create_toggle = partial(create_tool_button, on_click=self._apply_options, checkable=True)
        self._face_button = create_toggle(
            "mdi6.account-box-outline",
            "Faces",
            tooltip="A face at each prototype; zoom in for more.",
        )
        self._face_button.setChecked(True)
        self._ellipse_button = create_toggle(
            "mdi6.ellipse-outline", "Ellipses", tooltip="Two standard deviations of each person."
        )
        self._lasso_button = create_toggle(
            "mdi6.lasso", "Lasso", tooltip="Lasso: drag around images (or hold Shift)."
        )
        self.widgets: list[QWidget] = [
            *(self._kind_box, self._feature_panel, self._rotation_panel),
            *(self._color_panel, self._training_box),
        ]
        self.view_buttons: list[QWidget] = [
            *(self._face_button, self._ellipse_button, self._lasso_button),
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
            self._kind_box.value,
            (first, second),
            self._training_box.isChecked(),
            self._rotation.value(),
        )

    def set_dataset(self, dataset: Dataset) -> None:
        """Offer the metadata fields of `dataset`. Call this from `redraw`."""
        if dataset is not self._dataset:
            self._dataset = dataset
            self._color_box.set_options({None: "Person"} | {n: n for n in dataset.metadata_counts})
            self._color_panel.setVisible(bool(dataset.metadata_counts))
            self._face_button.setEnabled(dataset.has_images)
            self._update_coloring(self._color_box.value)
        self.legend.show_coloring(self.coloring)  # The theme may have changed.

    def set_feature_count(self, count: int) -> None:
        for box in self._feature_boxes:
            box.set_value(box.value(), max(count, 2))

    def show_training_images(self) -> None:
        self._training_box.setChecked(True)

    def configure_plot(self, plot: ScatterPlot) -> None:
        flags = self._face_button.isChecked(), self._ellipse_button.isChecked()
        plot.set_options(ScatterOptions(*flags, self.coloring, self._lasso_button.isChecked()))

    def _update_coloring(self, field: str | None) -> None:
        assert self._dataset is not None
        self.coloring = None if field is None else create_coloring(self._dataset, field)
        self.legend.show_coloring(self.coloring)
        self._apply_options()

    def _on_settings_changed(self, *_: object) -> None:
        self._feature_panel.setVisible(self._kind_box.value == "features")
        self._rotation_panel.setVisible(self._kind_box.value == "plane")
        self._on_change()

    def _apply_options(self) -> None:
        for plot in self._get_plots():
            self.configure_plot(plot)

    def _zoom_in(self) -> None:
        for plot in self._get_plots():
            plot.zoom_view(_ZOOM_FACTOR)

    def _reset_views(self) -> None:
        for plot in self._get_plots():
            plot.reset_view()
