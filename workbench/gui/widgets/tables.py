"""A view of a report's `Table`."""

import re
from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtWidgets import QHeaderView, QTableView

from workbench.gui.overrides import guard_override
from workbench.gui.widgets.controls import format_tooltip
from workbench.reporting.report import Table

_NUMERIC_TEXT = re.compile(r"(< )?[-+−]?\d+(\.\d+)?( ± \d+(\.\d+)?)?%?")
_MIN_ELIDED_WIDTH = 180
_Role = Qt.ItemDataRole


class _TableModel(QAbstractTableModel):
    table = Table("", (), ())

    def rowCount(self, parent: Any = None) -> int:
        return len(self.table.rows)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.table.heading)

    def _get_alignment(self, column: int) -> Qt.AlignmentFlag:
        """Columns after the first are right-aligned if their first value is numeric."""
        cells = (row[column] for row in self.table.rows[:20])
        cell = next((cell for cell in cells if cell not in (None, "")), "")
        is_numeric = column and (not isinstance(cell, str) or _NUMERIC_TEXT.fullmatch(cell))
        horizontal = Qt.AlignmentFlag.AlignRight if is_numeric else Qt.AlignmentFlag.AlignLeft
        return horizontal | Qt.AlignmentFlag.AlignVCenter

    @guard_override
    def headerData(self, section: int, orientation: Any, role: int = 0) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= self.columnCount():
            return None
        if role == _Role.TextAlignmentRole:
            return self._get_alignment(section)
        return self.table.heading[section] if role == _Role.DisplayRole else None

    @guard_override
    def data(self, index: Any, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.TextAlignmentRole:
            return self._get_alignment(index.column())
        if role not in (_Role.DisplayRole, _Role.ToolTipRole):
            return None
        text = self.table.format_cell(self.table.rows[index.row()][index.column()])
        if role == _Role.DisplayRole:
            return text
        return format_tooltip(text) if len(text) > 16 else None


class TableView(QTableView):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self._model = _TableModel(self)
        self._content_widths: list[int] = []
        self.setModel(self._model)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 9)
        self.horizontalHeader().setResizeContentsPrecision(12)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.setWordWrap(False)

    @property
    def table(self) -> Table:
        return self._model.table

    def set_table(self, table: Table) -> None:
        self._model.beginResetModel()
        self._model.table = table
        self._model.endResetModel()
        header = self.horizontalHeader()
        self._content_widths = [
            max(self.sizeHintForColumn(column), header.sectionSizeHint(column)) + 8
            for column in range(len(table.heading))
        ]
        self._resize_columns()

    def _resize_columns(self) -> None:
        """Share spare width equally; without any, elide long texts before scrolling."""
        widths, available_width = self._content_widths, self.viewport().width()
        if sum(widths) > available_width:
            widths = [min(width, max(_MIN_ELIDED_WIDTH, available_width // 3)) for width in widths]
        padding = max(0, available_width - sum(widths)) // max(1, len(widths))
        for column, width in enumerate(widths):
            self.setColumnWidth(column, width + padding)

    @guard_override
    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._resize_columns()

    def fit_rows(self, max_rows: int) -> None:
        """Fix the height to show up to `max_rows` rows."""
        height = min(max_rows, len(self.table.rows)) * self.verticalHeader().defaultSectionSize()
        self.setFixedHeight(height + self.horizontalHeader().sizeHint().height() + 12)
