"""A report's `HeatMap` on screen, with a color bar, cell values and a keyboard cursor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetrics,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea

from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.plots.plot_view import draw_tag
from workbench.gui.widgets.images import create_qimage
from workbench.reporting.report import HeatMap
from workbench.utils.arrays import Array

type Cell = tuple[int, int]

_MIN_LABELED_CELL_SIZE = 10
_MAX_CELL_SIZE = (150, 90)
_MAX_LABEL_WIDTH = 220
_MAX_ROTATED_LABEL_WIDTH = 84
_COLOR_BAR_WIDTH = 12
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)
_CURSOR_STEPS = {
    Qt.Key.Key_Left: (0, -1),
    Qt.Key.Key_Right: (0, 1),
    Qt.Key.Key_Up: (-1, 0),
    Qt.Key.Key_Down: (1, 0),
}
_Align = Qt.AlignmentFlag


def _create_color_table() -> Array:
    """Return 256 RGB colors whose contrast with the background rises monotonically."""
    base, accent, text = (
        np.array([color.red(), color.green(), color.blue()])
        for color in map(theme.get_color, ("base", "accent", "text"))
    )
    stops = np.array([base + 0.05 * (accent - base), accent, (accent + text) / 2])
    channels = [np.interp(np.linspace(0, 1, 256), (0, 0.7, 1), channel) for channel in stops.T]
    return np.column_stack(channels).round().astype(np.uint8)


def _merge_labels(labels: Sequence[str]) -> list[tuple[float, str]]:
    """Return the center index and text of each run of equal labels."""
    merged, start = [], 0
    for text, run in groupby(labels):
        length = len(list(run))
        merged.append((start + length / 2, text))
        start += length
    return merged


@dataclass(frozen=True)
class _Geometry:
    """`rect` is the visible part of the matrix, in viewport pixels."""

    rect: QRectF
    cell_width: float
    cell_height: float
    label_font: QFont
    row_label_width: int
    column_label_height: int
    has_rotated_labels: bool


class HeatMapView(QAbstractScrollArea):
    """If `scrollable`, cells keep a size at which every label is legible; otherwise all fit."""

    cell_activated = Signal(int, int)

    def __init__(self, name: str, scrollable: bool = False) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFrameShape(self.Shape.NoFrame)
        self.setMinimumSize(200, 150)
        self.viewport().setMouseTracking(True)
        self.heat_map: HeatMap | None = None
        self.current_cell: Cell | None = None
        self._is_scrollable = scrollable
        self._marked_cell: Cell | None = None
        self._hovered_cell: Cell | None = None
        self._outlines_errors = False
        self._value_range = 0.0, 1.0
        self._is_range_clipped = False
        self._row_labels: list[tuple[float, str]] = []
        self._column_labels: list[tuple[float, str]] = []
        self._geometry: _Geometry | None = None

    def show_heat_map(
        self,
        heat_map: HeatMap,
        marked_cell: Cell | None = None,
        min_value: float | None = None,
        outlines_errors: bool = False,
    ) -> None:
        """Show `heat_map`.

        Values below `min_value` share the lowest color. `outlines_errors` marks the nonzero cells
        off the diagonal, as in a confusion matrix.
        """
        if self.heat_map is None or self.heat_map.values.shape != heat_map.values.shape:
            self.current_cell = self._hovered_cell = None
        self.heat_map, self._marked_cell = heat_map, marked_cell
        self._outlines_errors = outlines_errors
        values = heat_map.values
        low = float(np.fmin.reduce(values, axis=None)) if values.size else math.nan
        high = float(np.fmax.reduce(values, axis=None)) if values.size else math.nan
        if math.isnan(low):
            low = high = 0.0
        self._is_range_clipped = min_value is not None and low < min_value < high
        if min_value is not None and self._is_range_clipped:
            low = min_value
        self._value_range = (low, high) if high > low else (high - 1, high)
        self._row_labels = _merge_labels(heat_map.rows)
        self._column_labels = _merge_labels(heat_map.columns)
        self._update_geometry()

    def _update_geometry(self) -> None:
        if self.heat_map is None or not self.heat_map.values.size:
            self._geometry = None
            return
        row_count, column_count = self.heat_map.values.shape
        font, line_height = QFont(self.font()), self.fontMetrics().height()
        if self._is_scrollable:
            row_pitch = (self.viewport().height() - 4 * line_height) / row_count
            if row_pitch < line_height - 2:
                font.setPixelSize(max(int(row_pitch), _MIN_LABELED_CELL_SIZE) - 1)
        metrics = QFontMetrics(font)

        def measure_labels(labels: list[tuple[float, str]]) -> int:
            longest = sorted((text for _, text in labels), key=len)[-8:]
            return max(map(metrics.horizontalAdvance, longest), default=0) + 8

        row_label_width = min(measure_labels(self._row_labels), _MAX_LABEL_WIDTH, self.width() // 4)
        left = line_height + 4 + row_label_width
        width = self.viewport().width() - left - _COLOR_BAR_WIDTH - 4 * line_height - 16
        label_width = measure_labels(self._column_labels)
        label_pitch = (
            min(width / column_count, _MAX_CELL_SIZE[0]) * column_count / len(self._column_labels)
        )
        is_rotated = label_pitch < min(label_width, _MAX_ROTATED_LABEL_WIDTH)
        label_height = min(label_width, _MAX_ROTATED_LABEL_WIDTH) if is_rotated else line_height + 4
        top = 6
        height = self.viewport().height() - top - label_height - line_height - 2
        min_size = _MIN_LABELED_CELL_SIZE if self._is_scrollable else 1e-6
        cell_width = float(np.clip(width / column_count, min_size, _MAX_CELL_SIZE[0]))
        cell_height = float(np.clip(height / row_count, min_size, _MAX_CELL_SIZE[1]))
        if self._is_scrollable:  # Rotated labels need more room than upright ones.
            cell_width = max(cell_width, min(cell_height, metrics.height()))
        elif row_count == column_count and is_rotated:
            cell_width = cell_height = min(cell_width, cell_height)
        full_width, full_height = cell_width * column_count, cell_height * row_count
        rect = QRectF(left, top, min(width, full_width), min(height, full_height))
        rect.translate((width - rect.width()) / 2, (height - rect.height()) / 2)
        self._geometry = _Geometry(
            rect, cell_width, cell_height, font, row_label_width, label_height, is_rotated
        )
        for bar, full, visible in (
            (self.horizontalScrollBar(), full_width, rect.width()),
            (self.verticalScrollBar(), full_height, rect.height()),
        ):
            bar.setRange(0, max(0, round(full - visible)))
            bar.setPageStep(int(visible))
            bar.setSingleStep(2 * _MIN_LABELED_CELL_SIZE)
        self.viewport().update()

    def get_cell_rect(self, row: float, column: float) -> QRectF:
        """Return a cell's area in viewport pixels."""
        geometry = self._geometry
        assert geometry is not None
        left = geometry.rect.left() + column * geometry.cell_width
        top = geometry.rect.top() + row * geometry.cell_height
        return QRectF(left, top, geometry.cell_width, geometry.cell_height).translated(
            -self.horizontalScrollBar().value(), -self.verticalScrollBar().value()
        )

    def _find_cell(self, position: QPointF) -> Cell | None:
        if not self._geometry or not self.heat_map or not self._geometry.rect.contains(position):
            return None
        origin, (row_count, column_count) = self.get_cell_rect(0, 0), self.heat_map.values.shape
        return (
            min(int((position.y() - origin.top()) / origin.height()), row_count - 1),
            min(int((position.x() - origin.left()) / origin.width()), column_count - 1),
        )

    def _format_value(self, value: float) -> str:
        assert self.heat_map is not None
        if math.isnan(value):
            return "–"
        if self.heat_map.values.dtype.kind in "iu":
            return f"{value:.0f}"
        magnitude = max(map(abs, self._value_range))
        return f"{value:.1f}" if 10 <= magnitude < 1e4 else f"{value:.2g}"

    def _describe_cell(self, cell: Cell) -> str:
        heat_map = self.heat_map
        assert heat_map is not None
        row = f"{heat_map.y_label} {heat_map.rows[cell[0]]}".strip()
        column = f"{heat_map.x_label} {heat_map.columns[cell[1]]}".strip()
        return f"{row}, {column}: {self._format_value(heat_map.values[cell])}"

    def set_current_cell(self, cell: Cell | None) -> None:
        """Move the cursor to `cell` and scroll it into view."""
        self.current_cell = cell
        if cell and self._geometry:
            box, rect = self.get_cell_rect(*cell), self._geometry.rect
            if not rect.adjusted(-1, -1, 1, 1).contains(box):
                offset = box.center() - rect.center()
                for bar, distance in (
                    (self.horizontalScrollBar(), offset.x()),
                    (self.verticalScrollBar(), offset.y()),
                ):
                    bar.setValue(bar.value() + round(distance))
            self.setAccessibleDescription(self._describe_cell(cell))
        self.viewport().update()

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            painter.fillRect(self.viewport().rect(), theme.get_color("base"))
            if not self.heat_map or not self._geometry:
                return
            colors, rect = _create_color_table(), self._geometry.rect
            self._paint_titles(painter, self.heat_map, self._geometry)
            self._paint_color_bar(painter, self.heat_map, rect, colors)
            painter.setFont(self._geometry.label_font)
            self._paint_labels(painter, self.heat_map, self._geometry)
            painter.setClipRect(rect.adjusted(-1, -1, 1, 1))
            self._paint_cells(painter, self.heat_map, self._geometry, colors)
            painter.setFont(self.font())
            self._paint_cursors(painter, rect)

    def _paint_cells(
        self, painter: QPainter, heat_map: HeatMap, geometry: _Geometry, colors: Array
    ) -> None:
        rect = geometry.rect.adjusted(0.01, 0.01, -0.01, -0.01)
        first, last = self._find_cell(rect.topLeft()), self._find_cell(rect.bottomRight())
        if first is None or last is None:
            return
        step = max(1, int(1 / min(geometry.cell_width, geometry.cell_height)))
        values = heat_map.values[first[0] : last[0] + 1 : step, first[1] : last[1] + 1 : step]
        low, high = self._value_range
        levels = (255 * np.nan_to_num((values - low) / (high - low)).clip(0, 1)).astype(np.uint8)
        target = self.get_cell_rect(*first).united(self.get_cell_rect(*last))
        painter.drawImage(target, create_qimage(colors[levels]))
        if min(geometry.cell_width, geometry.cell_height) < _MIN_LABELED_CELL_SIZE:
            return
        painter.setPen(theme.get_color("base"))
        for row in range(first[0], last[0] + 1):
            y = round(self.get_cell_rect(row, 0).top())
            painter.drawLine(round(target.left()), y, round(target.right()), y)
        for column in range(first[1], last[1] + 1):
            x = round(self.get_cell_rect(0, column).left())
            painter.drawLine(x, round(target.top()), x, round(target.bottom()))
        is_count = values.dtype.kind in "iu"
        metrics = painter.fontMetrics()
        if not is_count and (
            metrics.horizontalAdvance("100.0") > geometry.cell_width
            or metrics.ascent() > geometry.cell_height
        ):
            return
        for row, column in np.argwhere((values != 0) | (not is_count)).tolist():
            cell = first[0] + row, first[1] + column
            box, text = self.get_cell_rect(*cell), self._format_value(values[row, column])
            if self._outlines_errors and cell[0] != cell[1]:
                painter.setPen(QPen(theme.get_color("error"), 2))
                painter.drawRect(box.toRect())
            is_light = colors[levels[row, column]] @ _LUMA_WEIGHTS > 140
            painter.setPen(QColor(Qt.GlobalColor.black if is_light else Qt.GlobalColor.white))
            text = f"● {text}" if cell == self._marked_cell else text
            painter.drawText(box, _Align.AlignCenter | Qt.TextFlag.TextDontClip, text)

    def _paint_labels(self, painter: QPainter, heat_map: HeatMap, geometry: _Geometry) -> None:
        rect, metrics = geometry.rect, painter.fontMetrics()
        origin = self.get_cell_rect(0, 0)
        min_spacing = 0 if self._is_scrollable else metrics.height()
        painter.setPen(theme.get_color("text"))

        def select_labels(
            labels: list[tuple[float, str]], start: float, pitch: float, low: float, high: float
        ) -> list[tuple[float, str]]:
            selected: list[tuple[float, str]] = []
            for index, text in labels:
                position = start + index * pitch
                is_clear = not selected or position - selected[-1][0] >= min_spacing
                if low <= position <= high and is_clear:
                    selected.append((position, text))
            return selected

        def draw_label(text: str, right: float, center_y: float, width: int) -> None:
            text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, width - 5)
            box = QRectF(right - width, center_y - 20, width - 4, 40)
            painter.drawText(box, _Align.AlignRight | _Align.AlignVCenter, text)

        for y, text in select_labels(
            self._row_labels, origin.top(), origin.height(), rect.top(), rect.bottom()
        ):
            draw_label(text, rect.left(), y, geometry.row_label_width)
        for x, text in select_labels(
            self._column_labels, origin.left(), origin.width(), rect.left(), rect.right()
        ):
            if geometry.has_rotated_labels:
                painter.save()
                painter.rotate(-90)
                draw_label(text, -rect.bottom(), x, geometry.column_label_height)
                painter.restore()
            else:
                width = origin.width() * heat_map.values.shape[1] / len(self._column_labels)
                text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(width) - 4)
                box = QRectF(x - 200, rect.bottom(), 400, geometry.column_label_height)
                painter.drawText(box, _Align.AlignCenter, text)

    def _draw_vertical_title(self, painter: QPainter, text: str, left: float, rect: QRectF) -> None:
        painter.save()
        painter.rotate(-90)
        box = QRectF(-rect.bottom(), left, rect.height(), painter.fontMetrics().height())
        painter.drawText(box, _Align.AlignCenter | Qt.TextFlag.TextDontClip, text)
        painter.restore()

    def _paint_titles(self, painter: QPainter, heat_map: HeatMap, geometry: _Geometry) -> None:
        rect, line_height = geometry.rect, painter.fontMetrics().height()
        painter.setPen(theme.get_color("muted"))
        top = rect.bottom() + geometry.column_label_height
        box = QRectF(rect.left(), top, rect.width(), line_height)
        painter.drawText(box, _Align.AlignCenter | Qt.TextFlag.TextDontClip, heat_map.x_label)
        left = rect.left() - geometry.row_label_width - line_height - 2
        self._draw_vertical_title(painter, heat_map.y_label, left, rect)

    def _paint_color_bar(
        self, painter: QPainter, heat_map: HeatMap, rect: QRectF, colors: Array
    ) -> None:
        bar = QRectF(rect.right() + 12, rect.top(), _COLOR_BAR_WIDTH, rect.height())
        painter.drawImage(bar, create_qimage(colors[::-1, None]))
        low, high = self._value_range
        values = np.linspace(low, high, 5 if bar.height() > 150 else 2)
        if heat_map.values.dtype.kind in "iu":
            values = np.arange(low, high + 1, math.ceil((high - low) / (len(values) + 1)))
        metrics, label_width = painter.fontMetrics(), 0
        painter.setPen(theme.get_color("muted"))
        for value in values.tolist():
            text = "≤" * (self._is_range_clipped and value == low) + self._format_value(value)
            y = bar.bottom() - bar.height() * (value - low) / (high - low)
            painter.drawText(QPointF(bar.right() + 4, y + metrics.capHeight() / 2), text)
            label_width = max(label_width, metrics.horizontalAdvance(text))
        self._draw_vertical_title(painter, heat_map.unit, bar.right() + label_width + 7, rect)

    def _paint_cursors(self, painter: QPainter, rect: QRectF) -> None:
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for cell, width in ((self._hovered_cell, 1), (self.current_cell, 2)):
            if cell:
                painter.setPen(QPen(theme.get_color("text"), width))
                painter.drawRect(self.get_cell_rect(*cell))
        if self._hovered_cell:
            painter.setClipping(False)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            box = self.get_cell_rect(*self._hovered_cell)
            anchor = QPointF(box.center().x(), box.top() + 4)
            bounds = QRectF(self.viewport().rect())
            draw_tag(painter, self._describe_cell(self._hovered_cell), anchor, bounds)

    def _set_hovered_cell(self, cell: Cell | None) -> None:
        if cell != self._hovered_cell:
            self._hovered_cell = cell
            self.viewport().update()

    @guard_override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._set_hovered_cell(self._find_cell(event.position()))

    @guard_override
    def leaveEvent(self, event: QEvent) -> None:
        self._set_hovered_cell(None)

    @guard_override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        if cell := self._find_cell(event.position()):
            self.current_cell = cell
            self.viewport().update()
            self.cell_activated.emit(*cell)

    @guard_override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if self.heat_map and self._geometry and key in _CURSOR_STEPS:
            cell = np.add(self.current_cell, _CURSOR_STEPS[key]) if self.current_cell else (0, 0)
            row, column = np.clip(cell, 0, np.array(self.heat_map.values.shape) - 1).tolist()
            self._hovered_cell = row, column
            self.set_current_cell((row, column))
        elif self.current_cell and key in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.cell_activated.emit(*self.current_cell)
        else:
            super().keyPressEvent(event)

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_geometry()
