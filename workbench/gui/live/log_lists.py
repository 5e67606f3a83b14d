"""The lists beside the video: attendance, unknown groups and appearances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
from PySide6.QtCore import QModelIndex, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent

from workbench.app.live import LiveController
from workbench.app.live_naming import Selection, get_suggestion
from workbench.attendance.register import Cell
from workbench.gui.live.video_view import paint_confirm_button
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.gallery import FaceGallery, Tile
from workbench.utils.arrays import Array
from workbench.utils.text import format_count
from workbench.video.appearances import Appearance, format_clock, format_time

_LINE_COUNT = 3
_ROW_MARGIN = 24
_ABSENT_OPACITY = 80
_MAX_APPEARANCE_ROW_COUNT = 500


@dataclass(frozen=True)
class Entry:
    """A row. Its tile is created only when it is in view."""

    selection: Selection
    create_tile: Callable[[], Tile]
    has_suggestion: bool = False


def _fade_portrait(portrait: Array | None) -> Array | None:
    if portrait is None:
        return None
    faded = cv2.cvtColor(cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGBA)
    faded[..., 3] = _ABSENT_OPACITY
    return faded


def _create_entry(
    live: LiveController, selection: Selection, appearances: Sequence[Appearance]
) -> Entry:
    """Return the entry of one person's `appearances`."""
    first, last, suggestion = appearances[0], appearances[-1], get_suggestion(appearances)

    def create_tile() -> Tile:
        samples = [each.samples[0] for each in appearances if each.samples]
        best = max(samples, key=lambda sample: sample.quality, default=None)
        portrait = best.face.portrait if best else _fade_portrait(live.get_portrait(last.name))
        start = format_time(first.start, first.source, is_short=True)
        end = format_time(last.end, last.source, is_short=True)
        seconds = sum(each.duration for each in appearances)
        total = f"{seconds:.1f} s" if seconds < 60 else format_clock(seconds)
        detail = last.source.name if first is last else format_count(len(appearances), "appearance")
        lines = [
            f"Is this {suggestion}?" if suggestion else last.title,
            "Possible photo" if last.is_possible_photo else detail,
            f"{start} to {end} · {total}",
        ]
        return Tile(portrait, lines, live.get_person_style(last.name), last.is_possible_photo)

    return Entry(selection, create_tile, suggestion is not None)


def list_unknown_groups(live: LiveController) -> list[Entry]:
    return [
        _create_entry(live, Selection(group_id=group.group_id), group.appearances)
        for group in live.log.get_unknown_groups()
    ]


def list_appearances(live: LiveController) -> list[Entry]:
    appearances = live.log.get_appearances()[::-1][:_MAX_APPEARANCE_ROW_COUNT]
    return [_create_entry(live, Selection(each.track_id), [each]) for each in appearances]


def list_attendance(live: LiveController) -> list[Entry]:
    """Return the open suggestions, then everyone who has been seen or marked, then the others."""

    def create_tile(name: str, cell: Cell) -> Tile:
        portrait, sighting = live.get_portrait(name), cell.sighting
        is_photo = cell.origin == "camera" and not cell.has_attended
        status = cell.status.capitalize() + (", set by hand" if cell.manual_status else "")
        lines = [name, "Possible photo" if is_photo else status]
        if sighting:
            note = " · liveness not checked" if sighting.liveness == "not checked" else ""
            lines.append(sighting.time.split()[-1] + note)
        portrait = portrait if cell.has_attended else _fade_portrait(portrait)
        return Tile(portrait, lines, live.get_person_style(name), is_photo)

    track_ids = {each.name: each.track_id for each in live.log.get_appearances()}
    return [entry for entry in list_unknown_groups(live) if entry.has_suggestion] + [
        Entry(Selection(track_ids.get(name)), partial(create_tile, name, cell))
        for name, cell in sorted(live.get_cells().items(), key=lambda pair: not pair[1].origin)
    ]


class LogList(FaceGallery):
    """One row per entry. Both signals carry an entry's `Selection`."""

    entry_selected = Signal(object)
    suggestion_confirmed = Signal(object)

    def __init__(self, name: str, empty_text: str) -> None:
        super().__init__(name, image_height=48)
        self.empty_text = empty_text
        self.confirm_rects: dict[Selection, QRectF] = {}  # The painted Yes buttons.
        self._entries: Sequence[Entry] = ()
        self.set_text_beside(_LINE_COUNT)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.clicked.connect(self._emit_entry)

    def show_entries(self, entries: Sequence[Entry], selection: Selection) -> None:
        position, cursor = self.verticalScrollBar().value(), self.currentIndex().row()
        is_resized, self._entries = len(entries) != self.item_count, entries
        self.set_items(len(entries), lambda row: [entries[row].create_tile()], keep_position=True)
        if is_resized:
            self.set_current_index(cursor if 0 <= cursor < len(entries) else None)
            self.doItemsLayout()
            self.verticalScrollBar().setValue(position)
        if not self.hasFocus():
            rows = [row for row, entry in enumerate(entries) if entry.selection == selection]
            self.set_selected_indices(rows if selection != Selection() else [])

    def _emit_entry(self, index: QModelIndex) -> None:
        if 0 <= index.row() < len(self._entries):
            self.entry_selected.emit(self._entries[index.row()].selection)

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        self.confirm_rects = {}
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for row, entry in enumerate(self._entries):
                if entry.has_suggestion:
                    rect = self.visualRect(self.model().index(row, 0))
                    position = QPointF(rect.right() - 28, rect.center().y() - 8)
                    self.confirm_rects[entry.selection] = paint_confirm_button(painter, position)

    @guard_override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        for selection, rect in self.confirm_rects.items():
            if rect.contains(event.position()):
                self.suggestion_confirmed.emit(selection)
                return
        super().mousePressEvent(event)

    @guard_override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._emit_entry(self.currentIndex())
        else:
            super().keyPressEvent(event)

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        margin = _ROW_MARGIN + self.verticalScrollBar().sizeHint().width()
        self.text_width = max(self.width() - self.image_size.width() - margin, 60)
        self.set_tile_count(1)
        super().resizeEvent(event)
