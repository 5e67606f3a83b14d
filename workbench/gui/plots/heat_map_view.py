"""A `HeatMap` as a table of shaded cells that can be clicked, or chosen with the keyboard."""

import numpy as np
from PySide6.QtCore import QRect, QSize, Qt, Signal
from PySide6.QtGui import QFont, QFontInfo, QKeyEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.controls import format_tooltip
from workbench.reporting.report import HeatMap

type Cell = tuple[int, int]

_MIN_CELL_SIZE = 10
_MAX_CELL_WIDTH, _MAX_CELL_HEIGHT = 150, 90
_MAX_ROW_LABEL_WIDTH, _MAX_ROTATED_LABEL_WIDTH = 180, 84
_Align = Qt.AlignmentFlag


class _Header(QHeaderView):
    """The `labels` of one axis, under its `title`. Qt's headers cannot rotate their text."""

    def __init__(self, orientation: Qt.Orientation) -> None:
        super().__init__(orientation)
        self.setSectionResizeMode(self.ResizeMode.Fixed)
        self.setMinimumSectionSize(1)
        self._is_vertical = orientation == Qt.Orientation.Vertical
        self.set_labels("", [], 1, self.font())

    def set_labels(self, title: str, labels: list[str], section_size: int, font: QFont) -> None:
        self._title, self._labels, self._label_font = title, labels, font
        self.setDefaultSectionSize(section_size)
        width = max(map(self.fontMetrics().horizontalAdvance, labels), default=0) + 8
        line_height = self.fontMetrics().height() + 4
        self._is_rotated = not self._is_vertical and section_size < min(width, _MAX_CELL_WIDTH // 2)
        self._label_extent = line_height
        if self._is_vertical or self._is_rotated:
            limit = _MAX_ROTATED_LABEL_WIDTH if self._is_rotated else _MAX_ROW_LABEL_WIDTH
            self._label_extent = min(width, limit)
        self.extent = line_height + self._label_extent

    def sizeHint(self) -> QSize:
        return QSize(self.extent, self.extent)

    @guard_override
    def paintSection(self, painter: QPainter, rect: QRect, index: int) -> None:
        start, alignment = self.extent - self._label_extent, _Align.AlignCenter
        box = rect.adjusted(0, start, 0, 0)
        if self._is_vertical:
            box, alignment = rect.adjusted(start, 0, -4, 0), _Align.AlignRight | _Align.AlignVCenter
        elif self._is_rotated:
            painter.rotate(-90)
            box = QRect(4 - self.extent, rect.left(), self._label_extent - 4, rect.width())
            alignment = _Align.AlignLeft | _Align.AlignVCenter
        painter.setFont(self._label_font)
        painter.setPen(theme.get_color("text"))
        label = self._labels[index]
        text = painter.fontMetrics().elidedText(label, Qt.TextElideMode.ElideMiddle, box.width())
        painter.drawText(box, alignment | Qt.TextFlag.TextDontClip, text)

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        length = min(self.length(), self.height() if self._is_vertical else self.width())
        box = QRect(0, 0, length, self.extent - self._label_extent)
        with QPainter(self.viewport()) as painter:
            if self._is_vertical:
                painter.rotate(-90)
                box.moveLeft(-length)
            painter.setPen(theme.get_color("muted"))
            painter.drawText(box, _Align.AlignCenter | Qt.TextFlag.TextDontClip, self._title)


class HeatMapView(QTableWidget):
    """Cells fill the view, and scroll once their labels would be illegible."""

    cell_activated = Signal(int, int)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.heat_map: HeatMap | None = None
        self._headers = _Header(Qt.Orientation.Horizontal), _Header(Qt.Orientation.Vertical)
        self.setHorizontalHeader(self._headers[0])
        self.setVerticalHeader(self._headers[1])
        self.setAccessibleName(name)
        self.setMinimumSize(200, 150)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideNone)
        self.setCornerButtonEnabled(False)
        self.setStyleSheet("QTableCornerButton::section { background: transparent; border: none; }")
        self.setTabKeyNavigation(False)
        self.setWordWrap(False)
        self.cellClicked.connect(self.cell_activated)

    def show_heat_map(
        self,
        heat_map: HeatMap,
        marked_cell: Cell | None = None,
        min_value: float = -np.inf,
        marks_errors: bool = False,
    ) -> None:
        """Show `heat_map`; a count of zero is an empty cell.

        Values below `min_value` share the lowest shade. With `marks_errors`, the cells off the
        diagonal are red, as the errors of a confusion matrix.
        """
        self.heat_map, values, cursor = heat_map, heat_map.values, self.currentIndex()
        self.clearContents()
        self.setRowCount(len(heat_map.rows))
        self.setColumnCount(len(heat_map.columns))
        self.setCurrentCell(cursor.row(), cursor.column())
        finite = values[np.isfinite(values)].astype(float)
        low, high = max(finite.min(initial=np.inf), min_value), finite.max(initial=-np.inf)
        for row, column in np.argwhere((values != 0) | (values.dtype.kind == "f")).tolist():
            value = values[row, column]
            level = np.nan_to_num(np.interp(value, (low, high), (0.08, 1))) if len(finite) else 0
            color = theme.get_color("accent", round(255 * level))
            if is_error := marks_errors and row != column:
                color = theme.get_color("error")
            text = "● " * ((row, column) == marked_cell) + heat_map.format_value(value)
            item = QTableWidgetItem(text)
            item.setBackground(color)
            item.setForeground(theme.get_color("base" if is_error or level > 0.65 else "text"))
            item.setTextAlignment(_Align.AlignCenter)
            item.setToolTip(format_tooltip(heat_map.describe_cell(row, column)))
            item.setData(Qt.ItemDataRole.AccessibleTextRole, heat_map.describe_cell(row, column))
            self.setItem(row, column, item)
        self._resize_cells()

    def _resize_cells(self) -> None:
        if not (heat_map := self.heat_map) or not heat_map.values.size:
            return
        (top, left), font = self._headers, theme.get_font("body")
        space = self.contentsRect().size() - QSize(2, 2)
        for _ in range(2):  # Each header's extent depends on the space that the other leaves.
            width = (space.width() - left.extent) // self.columnCount()
            width = min(max(width, _MIN_CELL_SIZE), _MAX_CELL_WIDTH)
            top.set_labels(heat_map.x_label, list(heat_map.columns), width, font)
            height = (space.height() - top.extent) // self.rowCount()
            height = min(max(height, _MIN_CELL_SIZE), _MAX_CELL_HEIGHT)
            left.set_labels(heat_map.y_label, list(heat_map.rows), height, font)
        font.setPixelSize(min(QFontInfo(font).pixelSize(), width - 1, height - 1))
        self.setFont(font)
        self.updateGeometries()

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._resize_cells()
        super().resizeEvent(event)

    @guard_override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        keys = Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space
        if event.key() in keys and self.currentIndex().isValid():
            self.cell_activated.emit(self.currentRow(), self.currentColumn())
        else:
            super().keyPressEvent(event)
