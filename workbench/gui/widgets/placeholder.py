"""What a page shows before it has a result: a schematic of that result and a description."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QWidget

from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.controls import create_label
from workbench.gui.widgets.layout import STRETCH, create_column, create_row

_WIDTH, _HEIGHT = 320, 180  # The coordinate system of the schematics.


@dataclass(frozen=True)
class Preview:
    """`sketch` is a key of `SKETCHES`."""

    sketch: str
    title: str
    description: str = ""


def _fill_rect(painter: QPainter, rect: QRectF, color: QColor, radius: float = 3) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(color)
    painter.drawRoundedRect(rect, radius, radius)


def _draw_axes(painter: QPainter) -> None:
    painter.setPen(QPen(theme.get_color("outline"), 1.5))
    painter.drawPolyline([QPointF(24, 18), QPointF(24, 160), QPointF(300, 160)])


def _draw_clusters(painter: QPainter, area: QRectF, spread: float, radius: float) -> None:
    rng = random.Random(4)
    painter.setPen(Qt.PenStyle.NoPen)
    for style, (x, y) in enumerate([(0.2, 0.3), (0.5, 0.72), (0.8, 0.32)]):
        painter.setBrush(theme.get_person_color(style, 170))
        for _ in range(12):
            dx, dy = (spread * rng.triangular(-1, 1) for _ in range(2))
            center = QPointF((x + dx) * area.width(), (y + dy) * area.height())
            painter.drawEllipse(area.topLeft() + center, radius, radius)


def _draw_silhouette(painter: QPainter, rect: QRectF) -> None:
    _fill_rect(painter, rect, theme.get_color("hover"))
    painter.save()
    painter.setClipRect(rect)
    painter.setBrush(theme.get_color("outline"))
    width, height, x = rect.width(), rect.height(), rect.center().x()
    painter.drawEllipse(QPointF(x, rect.top() + 0.4 * height), 0.22 * width, 0.22 * height)
    painter.drawEllipse(QPointF(x, rect.bottom()), 0.4 * width, 0.32 * height)
    painter.restore()


def _draw_scatter(painter: QPainter) -> None:
    _draw_axes(painter)
    _draw_clusters(painter, QRectF(30, 18, 266, 140), 0.19, 4)


def _draw_panels(painter: QPainter) -> None:
    for index in range(6):
        area = QRectF(14 + index % 3 * 100, 14 + index // 3 * 80, 92, 72)
        _fill_rect(painter, area, theme.get_color("base"))
        _draw_clusters(painter, area, 0.05 + 0.03 * index, 2)


def _draw_curves(painter: QPainter) -> None:
    _draw_axes(painter)
    for style in range(3):
        points = [
            QPointF(30 + 11 * step, 28 + 16 * style + (84 + 6 * style) * math.exp(-step / 6))
            for step in range(25)
        ]
        for width, alpha in ((12, 35), (2.2, 220)):
            painter.setPen(QPen(theme.get_person_color(style, alpha), width))
            painter.drawPolyline(points)


def _draw_heatmap(painter: QPainter) -> None:
    rng = random.Random(2)
    for row in range(8):
        for column in range(8):
            alpha = 220 if row == column else rng.choice([18, 18, 18, 30, 70])
            cell = QRectF(85 + 19 * column, 15 + 19 * row, 17, 17)
            _fill_rect(painter, cell, theme.get_color("accent", alpha))


def _draw_grid(painter: QPainter) -> None:
    for row in range(6):
        for column in range(7):
            alpha = 20 + 210 * math.exp(-((row - 2) ** 2 + (column - 4) ** 2) / 6)
            cell = QRectF(35 + 36 * column, 16 + 25 * row, 34, 23)
            _fill_rect(painter, cell, theme.get_color("accent", round(alpha)))


def _draw_gallery(painter: QPainter) -> None:
    for index in range(10):
        rect = QRectF(20 + index % 5 * 58, 16 + index // 5 * 78, 48, 58)
        _draw_silhouette(painter, rect)
        caption = QRectF(rect.left(), rect.bottom() + 5, 30, 5)
        _fill_rect(painter, caption, theme.get_person_color(index // 5, 190), 2)


def _draw_table(painter: QPainter) -> None:
    for row in range(6):
        for column, (left, width) in enumerate([(22, 96), (146, 38), (202, 38), (258, 38)]):
            role = "muted" if not row else "accent" if (row, column) == (1, 1) else "outline"
            _fill_rect(painter, QRectF(left, 22 + 25 * row, width, 9), theme.get_color(role, 190))


def _draw_histogram(painter: QPainter) -> None:
    _draw_axes(painter)
    painter.setPen(Qt.PenStyle.NoPen)
    for style, center, deviation, height in ((1, 105, 26, 120), (0, 222, 30, 90)):
        points = [
            QPointF(x, 159 - height * math.exp(-(((x - center) / deviation) ** 2) / 2))
            for x in range(26, 300, 4)
        ]
        painter.setBrush(theme.get_person_color(style, 150))
        painter.drawPolygon(QPolygonF([*points, QPointF(298, 159), QPointF(26, 159)]))
    painter.setPen(QPen(theme.get_color("muted"), 1.5, Qt.PenStyle.DashLine))
    painter.drawLine(163, 24, 163, 160)


def _draw_labeled_faces(painter: QPainter) -> None:
    for style in range(3):
        rect = QRectF(24 + 96 * style, 40 + 12 * (style % 2), 80, 98)
        _draw_silhouette(painter, rect)
        box = rect.adjusted(14, 10, -14, -30)
        _fill_rect(
            painter, QRectF(box.left(), box.top() - 12, 40, 8), theme.get_person_color(style)
        )
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(theme.get_person_color(style), 2))
        painter.drawRoundedRect(box, 4, 4)


def _draw_camera(painter: QPainter) -> None:
    _draw_labeled_faces(painter)
    _fill_rect(painter, QRectF(16, 14, 10, 10), theme.get_color("error"), 5)


SKETCHES: dict[str, Callable[[QPainter], None]] = {
    "scatter": _draw_scatter,
    "panels": _draw_panels,
    "curves": _draw_curves,
    "heatmap": _draw_heatmap,
    "grid": _draw_grid,
    "gallery": _draw_gallery,
    "table": _draw_table,
    "histogram": _draw_histogram,
    "photo": _draw_labeled_faces,
    "camera": _draw_camera,
}


class _SketchView(QWidget):
    def __init__(self, sketch: str) -> None:
        super().__init__()
        self.draw_sketch = SKETCHES[sketch]
        self.setMinimumHeight(60)
        self.setMaximumHeight(round(1.5 * _HEIGHT))

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, _HEIGHT)

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        scale = min(self.width() / _WIDTH, self.height() / _HEIGHT)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.translate((self.width() - scale * _WIDTH) / 2, self.height() - scale * _HEIGHT)
            painter.scale(scale, scale)
            _fill_rect(painter, QRectF(0, 0, _WIDTH, _HEIGHT), theme.get_color("window"), 10)
            self.draw_sketch(painter)


class PlaceholderView(QWidget):
    def __init__(self, preview: Preview) -> None:
        super().__init__()
        self._sketch = _SketchView(preview.sketch)
        self._title = create_label(role="title", wrap=True)
        self._description = create_label(role="muted", wrap=True)
        self._status = create_label(role="strong", wrap=True)
        self._status.setAccessibleName("Placeholder status")
        labels = (self._title, self._description, self._status)
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        column = create_column(STRETCH, self._sketch, *labels, STRETCH, spacing=10)
        column.setStretchFactor(self._sketch, 2)
        row = create_row(STRETCH, column, STRETCH)
        row.setStretchFactor(column, 4)
        self.setLayout(row)
        self.set_preview(preview)

    def set_preview(self, preview: Preview) -> None:
        self._sketch.draw_sketch = SKETCHES[preview.sketch]
        self._sketch.update()
        self._title.setText(preview.title)
        self._description.setText(preview.description)

    @property
    def status(self) -> str:
        return self._status.text()

    def set_status(self, text: str) -> None:
        self._status.setText(text)
