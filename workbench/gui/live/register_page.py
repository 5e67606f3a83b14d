"""The Register page: a grid of people by meetings, in which any cell can be set by hand."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QShortcut
from PySide6.QtWidgets import QHeaderView, QLayout, QTableView

from workbench.app.live_register import RegisterController
from workbench.app.state import AppState
from workbench.attendance import reports
from workbench.attendance.register import STATUSES, Cell, Meeting, Register, Status
from workbench.evaluation.experiments.commands import format_command_line
from workbench.gui import dialogs, theme
from workbench.gui.live.form_dialogs import edit_meeting
from workbench.gui.overrides import guard_override
from workbench.gui.page import Export, Page, PageHost, PrimaryAction
from workbench.gui.widgets.controls import (
    ElidedLabel,
    create_button,
    create_label,
    create_tool_button,
    describe_widget,
    format_tooltip,
)
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import STRETCH, create_column, create_flow, create_row
from workbench.reporting.export import write_html, write_table
from workbench.utils.text import truncate_text

_Role = Qt.ItemDataRole
_STATUS_COLORS = {"present": "success", "late": "warning", "absent": "error", "excused": "muted"}
_ICONS = {
    "passed": ("mdi6.camera-outline", "Camera"),
    "confirmed by hand": ("mdi6.account-check-outline", "Camera, confirmed by hand"),
    "not checked": ("mdi6.help-circle-outline", "Camera, liveness not checked"),
    "possible photo": ("mdi6.image-outline", "Possible photo"),
    "hand": ("mdi6.pencil-outline", "Set by hand"),
}


class _RegisterModel(QAbstractTableModel):
    """The first columns hold the totals, so that they are in view however long the term is."""

    register = Register((), lambda _: ())

    def rowCount(self, parent: Any = None) -> int:
        return len(self.register.people)

    def columnCount(self, parent: Any = None) -> int:
        return len(STATUSES) + len(self.register.meetings)

    def get_meeting(self, column: int) -> Meeting | None:
        return self.register.meetings[column - len(STATUSES)] if column >= len(STATUSES) else None

    @guard_override
    def headerData(self, section: int, orientation: Any, role: int = 0) -> Any:
        if role != _Role.DisplayRole:
            return None
        if orientation == Qt.Orientation.Vertical:
            return truncate_text(self.register.people[section], 32)
        if (meeting := self.get_meeting(section)) is None:
            return STATUSES[section].capitalize()
        lines = dict.fromkeys((truncate_text(meeting.title, 24), str(meeting.date)))
        return "\n".join((*lines, f"{self.register.count_attendees(meeting)} of {self.rowCount()}"))

    @guard_override
    def data(self, index: Any, role: int = _Role.DisplayRole) -> Any:
        person, meeting = self.register.people[index.row()], self.get_meeting(index.column())
        if meeting:
            return _get_cell_data(self.register.get_cell(person, meeting), role)
        if role == _Role.BackgroundRole:
            return theme.get_color("subtle")
        if role == _Role.DisplayRole:
            return self.register.count_statuses(person)[index.column()]
        return Qt.AlignmentFlag.AlignCenter if role == _Role.TextAlignmentRole else None


def _get_cell_data(cell: Cell, role: int) -> Any:
    match role:
        case _Role.DisplayRole:
            return cell.status.capitalize()
        case _Role.ForegroundRole:
            return theme.get_color(_STATUS_COLORS[cell.status])
        case _Role.DecorationRole if cell.origin:
            key = cell.sighting.liveness if cell.sighting and not cell.manual_status else "hand"
            return theme.get_icon(_ICONS[key][0], "muted")
        case _Role.ToolTipRole:
            return format_tooltip(cell.describe())
    return None


class RegisterPage(Page):
    observed_events = ("records_changed", "dataset_changed")
    panel_parts = ()

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self._controller = state.get_shared(RegisterController)
        self._model = _RegisterModel(self)

    def get_placeholder_text(self) -> str:
        if self.state.document.is_sample:
            return "Name a face on the Live page, or open your group's photos, to keep a register."
        return self.check_dataset()

    def build(self) -> QLayout:
        self._grid = describe_widget(QTableView(), "Register grid")
        self._grid.setModel(self._model)
        self._grid.setTabKeyNavigation(False)
        self._grid.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self._grid.horizontalHeader().setResizeContentsPrecision(50)
        self._grid.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self._grid.selectionModel().selectionChanged.connect(self._draw_selection)
        self._status_buttons = []
        for status in (*STATUSES, None):
            title, set_status = (status or "reset").capitalize(), partial(self._set_status, status)
            action = f"Mark the selected cells {status}" if status else "Leave them to the camera"
            self._status_buttons.append(create_button(title, set_status, f"{action} ({title[0]})."))
            QShortcut(title[0], self._grid, set_status, context=Qt.ShortcutContext.WidgetShortcut)
        self._meeting_buttons = [
            create_button("Edit meeting…", self._edit_meeting, "Change its title or date."),
            create_button("Delete meeting…", self._delete_meeting),
        ]
        new_button = create_button("New meeting…", partial(edit_meeting, self, self._controller))
        print_button = create_tool_button(
            "mdi6.printer-outline",
            "Printable report",
            lambda: self.host.export_file(self.get_exports()[-1]),
        )
        buttons = create_row(
            *self._status_buttons, STRETCH, new_button, *self._meeting_buttons, print_button
        )
        self._cell_label = describe_widget(ElidedLabel(), "Selected cell")
        self._icon_labels = {icon: create_label() for icon, _ in _ICONS.values()}
        legend = [
            create_row(self._icon_labels[icon], create_label(text, "muted"), spacing=4)
            for icon, text in _ICONS.values()
        ]
        parts = (buttons, self._grid, self._cell_label, create_flow(*legend))
        return create_column(*parts, grow=self._grid)

    def redraw(self) -> None:
        model, register = self._model, self._controller.get_register()
        if (register.people, register.meetings) == (model.register.people, model.register.meetings):
            model.register = register  # The camera's updates keep the selection.
            model.headerDataChanged.emit(Qt.Orientation.Horizontal, 0, model.columnCount() - 1)
            self._grid.viewport().update()
        else:
            model.beginResetModel()
            model.register = register
            model.endResetModel()
        for icon, label in self._icon_labels.items():
            label.setPixmap(theme.get_icon(icon, "muted").pixmap(16))
        self._draw_selection()

    def get_key_figures(self) -> Sequence[KeyFigure]:
        return ()

    def get_subtitle(self) -> str:
        return f"{self.dataset.title}. Every change is saved at once."

    def get_primary_action(self) -> PrimaryAction | None:
        if not self.is_current:
            return None
        export = partial(self.host.export_file, self.get_exports()[0])
        return PrimaryAction("Export CSV…", export, "mdi6.tray-arrow-down")

    def get_exports(self) -> Sequence[Export]:
        register = self._model.register
        tables = reports.create_register_table(register), reports.create_detail_table(register)
        report = reports.create_printable_report(register, self.dataset.title)
        write_report = partial(write_html, report=report, dataset=None)
        return [
            *(Export(t.title, {"csv": "CSV"}, partial(write_table, table=t)) for t in tables),
            Export("Printable register", {"html": "Web page"}, write_report),
        ]

    def get_command(self) -> str:
        return format_command_line("attendance", str(self.state.get_saved_model_path()))

    def _get_selected_cells(self) -> list[tuple[str, Meeting]]:
        return [
            (self._model.register.people[index.row()], meeting)
            for index in self._grid.selectionModel().selectedIndexes()
            if (meeting := self._model.get_meeting(index.column()))
        ]

    def _draw_selection(self, *_: object) -> None:
        cells, register = self._get_selected_cells(), self._model.register
        for button in self._status_buttons:
            button.setEnabled(bool(cells))
        for button in self._meeting_buttons:
            button.setEnabled(len({meeting for _, meeting in cells}) == 1)
        text = "Select cells to set them by hand."
        if not register.meetings:
            text = "There is no meeting yet. Start the camera on the Live page, or add one here."
        elif len(cells) == 1:
            text = f"{cells[0][0]}: {register.get_cell(*cells[0]).describe()}"
        self._cell_label.setText(text)

    def _set_status(self, status: Status | None) -> None:
        if cells := self._get_selected_cells():
            self._controller.set_status(cells, status)

    def _edit_meeting(self) -> None:
        edit_meeting(self, self._controller, self._get_selected_cells()[0][1])

    def _delete_meeting(self) -> None:
        _, meeting = self._get_selected_cells()[0]
        text = f"Delete {meeting.describe()} and its attendance?"
        if dialogs.ask_choice(self, "Delete the meeting?", text, ["Delete"]):
            self._controller.delete_meeting(meeting)
