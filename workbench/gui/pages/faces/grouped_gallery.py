"""A gallery of dataset rows in which each group starts a new line, under a heading cell."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent

from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.gallery import FaceGallery, GalleryItem, Tile
from workbench.utils.text import format_count, truncate_text

# A cell is a dataset row, a group's heading, or None for the padding at the end of a line.
type Cell = int | str | None


class GroupedGallery(FaceGallery):
    """Reports and accepts selections as dataset rows. Selecting a heading selects its group."""

    def __init__(self, name: str, on_selection: Callable[[list[int]], object]) -> None:
        super().__init__(name, line_count=2, image_height=104)
        self.allow_multiple_selection()
        self._update_grid()
        self.test_rows: Collection[int] = ()
        self._groups: Mapping[str, Sequence[int]] = {}
        self._field = ""
        self._create_tile: Callable[[int], Tile] = lambda row: Tile(None, [])
        self._cells: list[Cell] = []
        self._indices: dict[int, int] = {}
        self._column_count = 1
        self.connect_selection(lambda _: on_selection(self.get_selected_rows()))

    def set_groups(
        self, groups: Mapping[str, Sequence[int]], field: str, create_tile: Callable[[int], Tile]
    ) -> None:
        """Show `groups` of rows by their value of `field`; without a field, one plain grid."""
        self._groups, self._field, self._create_tile = groups, field, create_tile
        self._arrange_cells()

    def _count_columns(self) -> int:
        width = self.contentsRect().width() - self.verticalScrollBar().sizeHint().width() - 4
        return max(1, width // self.gridSize().width())

    def _arrange_cells(self) -> None:
        self._column_count = self._count_columns()
        cells: list[Cell] = []
        for value, rows in self._groups.items():
            if self._field:
                cells += [*[None] * (-len(cells) % self._column_count), value]
            cells += rows
        is_unchanged, self._cells = cells == self._cells, cells
        if not is_unchanged:
            self._indices = {
                cell: index for index, cell in enumerate(cells) if isinstance(cell, int)
            }
        create_tile = self._create_tile

        def get_item(index: int) -> GalleryItem:
            cell = cells[index]
            if isinstance(cell, str):
                return [Tile(None, ["", format_count(len(self._groups[cell]), "image")])]
            return [] if cell is None else [create_tile(cell)]

        self.set_items(len(cells), get_item, keep_position=is_unchanged)

    def get_selected_rows(self) -> list[int]:
        cells = [self._cells[index] for index in self.get_selected_indices()]
        rows = [cell for cell in cells if isinstance(cell, int)]
        headings = [cell for cell in cells if isinstance(cell, str)]
        return rows or [row for value in headings for row in self._groups[value]]

    def set_selected_rows(self, rows: Iterable[int]) -> None:
        shown_rows = {row for row in rows if row in self._indices}
        if shown_rows != set(self.get_selected_rows()):
            self.set_selected_indices(self._indices[row] for row in shown_rows)

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._field and self._count_columns() != self._column_count:
            rows = self.get_selected_rows()
            self._arrange_cells()
            self.set_selected_rows(rows)

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        line_height, column_count = self.gridSize().height(), self._count_columns()
        first = self.verticalOffset() // line_height * column_count
        last = first + (self.viewport().height() // line_height + 2) * column_count
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for index, cell in enumerate(self._cells[first:last], first):
                rect = self.visualRect(self.model().index(index, 0))
                margin = (self.item_size.width() - self.image_size.width()) // 2
                frame = QRect(rect.topLeft(), self.image_size).translated(margin, margin)
                if isinstance(cell, str):
                    self._paint_heading(painter, frame, cell)
                elif cell is not None and cell in self.test_rows:
                    self._paint_test_badge(painter, frame)

    def _paint_heading(self, painter: QPainter, frame: QRect, value: str) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.get_color("accent", 36))
        painter.drawRoundedRect(frame, 6, 6)
        text_rect = frame.adjusted(3, 8, -3, -4)
        painter.setFont(theme.get_font("caption"))
        painter.setPen(theme.get_color("muted"))
        field = painter.fontMetrics().elidedText(
            self._field, Qt.TextElideMode.ElideRight, text_rect.width()
        )
        painter.drawText(text_rect, Qt.AlignmentFlag.AlignHCenter, field)
        painter.setFont(theme.get_font("heading" if 0 < len(value) < 7 else "strong"))
        painter.setPen(theme.get_color("text"))
        flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWrapAnywhere
        painter.drawText(text_rect, flags, truncate_text(value, 30) or "(none)")

    def _paint_test_badge(self, painter: QPainter, frame: QRect) -> None:
        painter.setFont(theme.get_font("caption"))
        metrics = painter.fontMetrics()
        badge = QRect(0, 0, metrics.horizontalAdvance("test") + 8, metrics.height())
        badge.moveBottomLeft(frame.adjusted(2, 0, 0, -2).bottomLeft())
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.get_color("base", 215))
        painter.drawRoundedRect(badge, 4, 4)
        painter.setPen(theme.get_color("text"))
        painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, "test")
