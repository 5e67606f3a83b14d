"""The lists beside the video: attendance, unknown visitors and appearances."""

from collections.abc import Callable, Sequence

import cv2
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent

from workbench.app.live import LiveController
from workbench.app.live_naming import Selection
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.gallery import FaceGallery, Tile
from workbench.utils.arrays import Array
from workbench.utils.text import format_count
from workbench.video.appearances import Appearance, format_clock, format_time
from workbench.video.attendance import AttendanceRow

_LINE_COUNT = 3
_ROW_MARGIN = 24
_ABSENT_OPACITY = 80


def _format_interval(first: Appearance, last: Appearance, seconds: float) -> str:
    start = format_time(first.start, first.source, is_short=True)
    end = format_time(last.end, last.source, is_short=True)
    total = f"{seconds:.1f} s" if seconds < 60 else format_clock(seconds)
    return f"{start} to {end} · {total}"


class LogList(FaceGallery):
    """One row per entry. `entry_selected` has the `Selection` of an activated one."""

    entry_selected = Signal(object)

    def __init__(self, name: str, empty_text: str, controller: LiveController) -> None:
        super().__init__(name, image_height=48)
        self.empty_text, self._controller = empty_text, controller
        self._selections: Sequence[Selection] = ()
        self.set_text_beside(_LINE_COUNT)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.clicked.connect(lambda index: self._emit_entry(index.row()))

    def redraw(self, selection: Selection) -> None:
        selections, create_tile = self._get_entries()
        position, cursor = self.verticalScrollBar().value(), self.currentIndex().row()
        is_resized, self._selections = len(selections) != self.item_count, selections
        self.set_items(len(selections), lambda index: [create_tile(index)], keep_position=True)
        if is_resized:
            self.set_current_index(cursor if 0 <= cursor < len(selections) else None)
            self.doItemsLayout()
            self.verticalScrollBar().setValue(position)
        if not self.hasFocus():
            is_listed = selection != Selection() and selection in selections
            self.set_selected_indices([selections.index(selection)] if is_listed else [])

    def _get_entries(self) -> tuple[Sequence[Selection], Callable[[int], Tile]]:
        raise NotImplementedError

    def _get_style(self, name: str | None) -> int | None:
        return self._controller.get_person_style(name)

    def _emit_entry(self, index: int) -> None:
        if 0 <= index < len(self._selections):
            self.entry_selected.emit(self._selections[index])

    @guard_override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._emit_entry(self.currentIndex().row())
        else:
            super().keyPressEvent(event)

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        margin = _ROW_MARGIN + self.verticalScrollBar().sizeHint().width()
        self.text_width = max(self.width() - self.image_size.width() - margin, 60)
        self.set_tile_count(1)
        super().resizeEvent(event)


class AttendanceList(LogList):
    def __init__(self, controller: LiveController) -> None:
        empty_text = "Nobody is enrolled yet.\nName a face to begin a group."
        super().__init__("Attendance list", empty_text, controller)

    def _get_entries(self) -> tuple[Sequence[Selection], Callable[[int], Tile]]:
        rows = self._controller.get_attendance()
        selections = [Selection(row.last.track_id if row.last else None) for row in rows]
        return selections, lambda index: self._create_tile(rows[index])

    def _create_tile(self, row: AttendanceRow) -> Tile:
        portrait, style = self._controller.get_portrait(row.name), self._get_style(row.name)
        if row.first is None or row.last is None:
            return Tile(_fade_portrait(portrait), [row.name, "Absent"], style)
        if portrait is None and row.last.samples:
            portrait = row.last.samples[0].face.portrait
        interval = _format_interval(row.first, row.last, row.total_seconds)
        return Tile(portrait, [row.name, interval, ", ".join(row.source_names)], style)


def _fade_portrait(portrait: Array | None) -> Array | None:
    if portrait is None:
        return None
    faded = cv2.cvtColor(cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGBA)
    faded[..., 3] = _ABSENT_OPACITY
    return faded


class VisitorList(LogList):
    def __init__(self, controller: LiveController) -> None:
        empty_text = "Unknown faces are grouped here, to be named once.\nThey stay in memory only."
        super().__init__("Unknown list", empty_text, controller)

    def _get_entries(self) -> tuple[Sequence[Selection], Callable[[int], Tile]]:
        visitors = self._controller.log.get_unknown_groups()

        def create_tile(index: int) -> Tile:
            appearances = visitors[index].appearances
            first, last = appearances[0], appearances[-1]
            interval = _format_interval(first, last, sum(each.duration for each in appearances))
            count = format_count(len(appearances), "appearance")
            return Tile(visitors[index].best_sample.face.portrait, [last.title, count, interval])

        return [Selection(group_id=visitor.group_id) for visitor in visitors], create_tile


class AppearanceList(LogList):
    MAX_ROW_COUNT = 500

    def __init__(self, controller: LiveController) -> None:
        super().__init__("Appearance list", "Each stay in view is listed here.", controller)

    def _get_entries(self) -> tuple[Sequence[Selection], Callable[[int], Tile]]:
        appearances = self._controller.log.get_appearances()[::-1][: self.MAX_ROW_COUNT]

        def create_tile(index: int) -> Tile:
            each = appearances[index]
            portrait = each.samples[0].face.portrait if each.samples else None
            if portrait is None and each.name:
                portrait = _fade_portrait(self._controller.get_portrait(each.name))
            lines = [each.title, _format_interval(each, each, each.duration), each.source.name]
            return Tile(portrait, lines, self._get_style(each.name))

        return [Selection(each.track_id) for each in appearances], create_tile
