"""A scrolling grid of captioned images that builds only the items in view."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

from PySide6.QtCore import (
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QRect,
    QRectF,
    QSize,
    QStringListModel,
    Qt,
)
from PySide6.QtGui import QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate

from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.controls import format_tooltip
from workbench.gui.widgets.images import CORNER_RADIUS, PORTRAIT_ASPECT_RATIO, draw_image, fit_rect
from workbench.utils.arrays import Array

_PADDING = 5
_CACHED_ITEMS = 512


@dataclass(frozen=True, eq=False)
class Tile:
    """An image over caption `lines`. `style` adds a person's marker, `alert` a frame and badge."""

    pixels: Array | None
    lines: Sequence[str]
    style: int | None = None
    alert: bool = False


type GalleryItem = Sequence[Tile]


class LazyListModel(QStringListModel):
    """Subclasses override `data` only: a view calls `rowCount` for every row on every layout."""

    def reset_rows(self, count: int) -> None:
        self.setStringList([""] * count)


class _GalleryModel(LazyListModel):
    get_item: Callable[[int], GalleryItem]

    @guard_override
    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        roles = Qt.ItemDataRole
        if role not in (roles.DisplayRole, roles.ToolTipRole, roles.AccessibleTextRole):
            return None
        tiles = self.get_item(index.row())
        text = "; ".join(", ".join(filter(None, tile.lines)) for tile in tiles)
        return format_tooltip(text) if role == roles.ToolTipRole else text


class _GalleryDelegate(QStyledItemDelegate):
    def __init__(self, gallery: FaceGallery) -> None:
        super().__init__(gallery)
        self._gallery = gallery

    def sizeHint(self, option: Any, index: Any) -> QSize:
        return self._gallery.item_size.boundedTo(self._gallery.gridSize())

    @guard_override
    def paint(self, painter: QPainter, option: Any, index: Any) -> None:
        tiles = self._gallery.get_item(index.row())
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        pen = QPen(theme.get_color("accent"), 1.5) if is_selected else QPen(Qt.PenStyle.NoPen)
        if option.state & QStyle.StateFlag.State_HasFocus:
            pen = QPen(theme.get_color("text"), 1.5)
            pen.setStyle(Qt.PenStyle.SolidLine if is_selected else Qt.PenStyle.DotLine)
        painter.setPen(pen)
        fill = theme.get_color("text", 10 if len(tiles) > 1 else 0)
        painter.setBrush(theme.get_color("selection") if is_selected else fill)
        painter.drawRoundedRect(QRectF(option.rect).adjusted(1, 1, -1, -1), 6, 6)
        size = self._gallery.image_size
        for column, tile in enumerate(tiles):
            left = _PADDING + column * (size.width() + _PADDING) + _PADDING * (column > 0)
            frame = QRect(left, _PADDING, size.width(), size.height())
            self._paint_tile(painter, tile, frame.translated(option.rect.topLeft()))
        painter.restore()

    def _paint_tile(self, painter: QPainter, tile: Tile, frame: QRect) -> None:
        if tile.pixels is not None:
            draw_image(painter, fit_rect(tile.pixels, frame), tile.pixels, CORNER_RADIUS)
        if tile.alert:
            self._paint_alert(painter, frame)
        metrics = painter.fontMetrics()
        for line_index, text in enumerate(tile.lines):
            line = QRect(frame.left(), frame.bottom() + 3, frame.width(), metrics.height())
            if width := self._gallery.text_width:
                width = min(width, self._gallery.viewport().width() - frame.right() - 2 * _PADDING)
                line = QRect(frame.right() + _PADDING + 2, frame.top(), width, metrics.height())
            line.translate(0, line_index * metrics.height())
            if line_index == 0 and tile.style is not None:
                theme.draw_marker(painter, tile.style, line.left() + 5, line.center().y() + 1, 10)
                line.setLeft(line.left() + 13)
            painter.setPen(theme.get_color("muted" if line_index else "text"))
            # Names and file names differ at their ends: yaleB01_P00A+025E+00.
            text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, line.width() + 3)
            painter.drawText(line.adjusted(0, 0, 4, 0), Qt.AlignmentFlag.AlignVCenter, text)

    def _paint_alert(self, painter: QPainter, frame: QRect) -> None:
        """The badge carries the meaning without color."""
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(theme.get_color("error"), 2.5))
        painter.drawRoundedRect(frame, CORNER_RADIUS, CORNER_RADIUS)
        badge = QRect(frame.right() - 14, frame.top() - 2, 18, 18)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.get_color("base"))
        painter.drawEllipse(badge)
        theme.get_icon("mdi6.alert-circle", "error").paint(painter, badge)


class FaceGallery(QListView):
    """A grid of items, each of `tile_count` images with `line_count` caption lines."""

    def __init__(
        self, name: str, tile_count: int = 1, line_count: int = 1, image_height: int = 90
    ) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setProperty("role", "gallery")
        self.setFont(theme.get_font("caption"))
        self.empty_text = ""
        self.text_width = 0
        self._tile_count, self._line_count = tile_count, line_count
        self._is_updating = False
        self._model = _GalleryModel(self)
        self.image_size = QSize(round(image_height * PORTRAIT_ASPECT_RATIO), image_height)
        self._update_item_size()
        self.setModel(self._model)
        self.setItemDelegate(_GalleryDelegate(self))
        self.setFlow(self.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(self.ResizeMode.Adjust)
        self.setUniformItemSizes(True)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.verticalScrollBar().setSingleStep(24)

    def set_tile_count(self, tile_count: int) -> None:
        self._tile_count = tile_count
        self._update_item_size()

    def set_text_beside(self, line_count: int) -> None:
        """Show one image per item, with `line_count` lines of text on its right."""
        self.text_width = 24 * self.fontMetrics().averageCharWidth()
        self._line_count = line_count
        self._update_item_size()

    def _update_item_size(self) -> None:
        width, height = self.image_size.width(), self.image_size.height()
        text_height = self._line_count * self.fontMetrics().height()
        if self.text_width:
            size = QSize(width + self.text_width + _PADDING, max(height, text_height))
        else:
            gaps = _PADDING * self._tile_count * (self._tile_count > 1)
            size = QSize(self._tile_count * width + gaps, height + text_height + 2)
        self.item_size = size + QSize(2 * _PADDING, 2 * _PADDING)
        self._update_grid()
        self.scheduleDelayedItemsLayout()

    def _update_grid(self) -> None:
        """Spread the spare width between the columns."""
        cell = self.item_size + QSize(2, 2)
        if self.isWrapping():
            # Qt reserves the scroll bar's width when it wraps, whether or not the bar shows.
            width = self.contentsRect().width() - self.verticalScrollBar().sizeHint().width() - 4
            column_width = width // max(1, width // cell.width())
            cell.setWidth(max(1, min(column_width, cell.width() + 40)))
        if cell != self.gridSize():
            self.setGridSize(cell)

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_grid()
        super().resizeEvent(event)

    def make_strip(self) -> FaceGallery:
        """Show one row that scrolls horizontally."""
        self.setWrapping(False)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFixedHeight(self.item_size.height() + 16)
        return self

    def allow_multiple_selection(self) -> FaceGallery:
        self.setSelectionMode(self.SelectionMode.ExtendedSelection)
        return self

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.empty_text and not self.item_count:
            with QPainter(self.viewport()) as painter:
                painter.setFont(theme.get_font("body"))
                painter.setPen(theme.get_color("muted"))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect(), flags, self.empty_text)

    @property
    def item_count(self) -> int:
        return self._model.rowCount()

    def get_item(self, index: int) -> GalleryItem:
        return self._model.get_item(index)

    def set_items(
        self, count: int, get_item: Callable[[int], GalleryItem], keep_position: bool = False
    ) -> None:
        """Show `count` items. `keep_position` keeps scroll and selection if the count is equal."""
        self._model.get_item = lru_cache(_CACHED_ITEMS)(get_item)
        if keep_position and count == self.item_count:
            self.viewport().update()
        else:
            self._model.reset_rows(count)

    def set_item_list(self, items: Sequence[GalleryItem], keep_position: bool = False) -> None:
        self.set_items(len(items), items.__getitem__, keep_position)

    def get_selected_indices(self) -> list[int]:
        ranges: Any = self.selectionModel().selection()
        return sorted({row for each in ranges for row in range(each.top(), each.bottom() + 1)})

    def set_selected_indices(self, indices: Iterable[int]) -> None:
        """Select `indices` and scroll to the first, without calling the connected handlers."""
        ordered = sorted(set(map(int, indices)))
        if ordered == self.get_selected_indices():
            return
        selection = QItemSelection()
        for _, pairs in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
            run = [index for _, index in pairs]
            selection.select(self._model.index(run[0]), self._model.index(run[-1]))
        flags = QItemSelectionModel.SelectionFlag
        self._is_updating = True
        if ordered:
            self.selectionModel().setCurrentIndex(self._model.index(ordered[0]), flags.NoUpdate)
        self.selectionModel().select(selection, flags.ClearAndSelect)
        self._is_updating = False

    def set_current_index(self, index: int | None) -> None:
        """Move the cursor to `index`, without calling the connected handlers."""
        if index != self.currentIndex().row():
            self._is_updating = True
            self.setCurrentIndex(QModelIndex() if index is None else self._model.index(index))
            self._is_updating = False

    def connect_current(self, handler: Callable[[int], object]) -> None:
        def on_current_changed(current: QModelIndex, _: QModelIndex) -> None:
            if current.isValid() and not self._is_updating:
                handler(current.row())

        self.selectionModel().currentChanged.connect(on_current_changed)

    def connect_selection(self, handler: Callable[[list[int]], object]) -> None:
        def on_selection_changed(*_: QItemSelection) -> None:
            if not self._is_updating:
                handler(self.get_selected_indices())

        self.selectionModel().selectionChanged.connect(on_selection_changed)
