"""The base class of plots: pyqtgraph axes and zoom around content that a QPainter draws.

One graphics item per series costs over a millisecond to create, so a scatter of 40 people would
block the window. Painting arrays directly has no such cost.
"""

import html

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QRectF
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QGraphicsGridLayout, QSizePolicy

from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.utils.arrays import Array

AXIS_SIDES = ("bottom", "left")


class PlotView(pg.GraphicsView):
    """Axes in the theme's colors with plain-text labels. Subclasses implement `paint_content`.

    Not a `PlotWidget`: its disabled context menu has some 70 widgets to create and to restyle.
    """

    def __init__(self, name: str) -> None:
        self._axis_titles: tuple[str, str] | None = None
        super().__init__()
        self.setAccessibleName(name)
        self.setMinimumSize(150, 110)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)
        container = pg.GraphicsWidget()
        self.view_box = pg.ViewBox(container, enableMenu=False)
        self.view_box.disableAutoRange()
        self.axes = {side: pg.AxisItem(side, parent=container) for side in AXIS_SIDES}
        for axis in self.axes.values():
            axis.linkToView(self.view_box)
            axis.enableAutoSIPrefix(False)
            axis.setStyle(maxTextLevel=0, maxTickLevel=0, tickLength=4)
        self.plot_layout = QGraphicsGridLayout(container)
        self.plot_layout.setSpacing(0)
        self.plot_layout.addItem(self.axes["left"], 0, 0)
        self.plot_layout.addItem(self.view_box, 0, 1)
        self.plot_layout.addItem(self.axes["bottom"], 1, 1)
        self.setCentralItem(container)
        self._axis_titles = "", ""
        self.apply_theme()

    def apply_theme(self) -> None:
        self.setBackground(theme.get_color("base"))
        for axis in self.axes.values():
            axis.setPen(theme.get_color("muted", 130))
            axis.setTextPen(theme.get_color("muted"))
        self._update_axis_titles()

    def set_axis_titles(self, x_title: str, y_title: str) -> None:
        if self._axis_titles != (x_title, y_title):
            self._axis_titles = x_title, y_title
            self._update_axis_titles()

    def _update_axis_titles(self) -> None:
        for side, title in zip(AXIS_SIDES, self._axis_titles or (), strict=True):
            axis = self.axes[side]
            axis.setLabel(html.escape(title), color=theme.get_color("muted").name())
            axis.showLabel(bool(title))

    def get_plot_rect(self) -> QRectF:
        """Return the area inside the axes, in viewport pixels."""
        return self.viewportTransform().mapRect(self.view_box.sceneBoundingRect())

    def _get_pixel_transform(self) -> tuple[Array, Array]:
        rect, (low, high) = self.get_plot_rect(), np.array(self.view_box.viewRange()).T
        scale = np.array([max(rect.width(), 1), -max(rect.height(), 1)]) / (high - low)
        return scale, np.array([rect.left(), rect.bottom()]) - scale * low

    def map_to_pixels(self, positions: Array) -> Array:
        """Convert plot coordinates of shape (..., 2) to viewport pixels."""
        scale, offset = self._get_pixel_transform()
        return positions * scale + offset

    def map_from_pixels(self, pixels: Array) -> Array:
        scale, offset = self._get_pixel_transform()
        return (pixels - offset) / scale

    def paint_content(self, painter: QPainter, rect: QRectF) -> None:
        """Paint in viewport pixels; `rect` is the area inside the axes."""
        raise NotImplementedError

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.paint_content(painter, self.get_plot_rect())

    @guard_override
    def changeEvent(self, event: QEvent) -> None:
        # The base constructor sends this event before the axes exist.
        if event.type() == QEvent.Type.PaletteChange and self._axis_titles is not None:
            self.apply_theme()
        super().changeEvent(event)
