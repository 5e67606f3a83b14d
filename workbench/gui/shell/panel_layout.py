"""The window's center: the page between its panels, or alone in presentation mode."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from workbench.app.state import AppState
from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.page import PageHost
from workbench.gui.panels.people_list import PeopleList
from workbench.gui.panels.recipe_form import RecipeBar
from workbench.gui.panels.side_panel import SidePanel
from workbench.gui.settings import get_flag_setting, get_settings
from workbench.gui.shell.page_area import PageArea
from workbench.gui.widgets.controls import create_tool_button
from workbench.gui.widgets.layout import create_column, create_panel, create_row

_MIN_WIDTH_FOR_BOTH_PANELS = 1200
# The room that every page needs without the panels, at the system's font size.
_PAGE_WIDTH, _PAGE_HEIGHT = 780, 580
_MAX_FONT_SCALE = 1.6


class PanelLayout(QWidget):
    """A panel's key is "side_panel" or "people_list". A narrow window shows one at a time."""

    changed = Signal()

    def __init__(
        self, state: AppState, host: PageHost, page_area: PageArea, messages: QWidget
    ) -> None:
        super().__init__()
        self._state, self._host, self._page_area = state, host, page_area
        self._side_panel = SidePanel(state, host)
        self._panels = {"side_panel": self._side_panel, "people_list": PeopleList(state)}
        self._is_enabled = {key: get_flag_setting(key, True) for key in self._panels}
        self._preferred_key = "side_panel"
        self._parts: tuple[str, ...] = ()
        self.is_presenting = False
        self._presentation_bar: QWidget | None = None
        center = create_column(messages, page_area, grow=page_area)
        body = create_row(self._side_panel, center, self._panels["people_list"], grow=center)
        self._layout = create_column(page_area.tab_row, body, grow=body, spacing=4)
        self._layout.setContentsMargins(10, 4, 10, 0)
        self.setLayout(self._layout)
        self._panels["people_list"].hide()
        page_area.page_changed.connect(self._update_panels)
        page_area.primary_action_changed.connect(self._on_header_changed)

    def _on_header_changed(self) -> None:
        page = self._page_area.page
        if page and page.panel_parts != self._parts:  # A page's modes can obey different parts.
            self._update_panels()

    @property
    def is_narrow(self) -> bool:
        return self.width() < _MIN_WIDTH_FOR_BOTH_PANELS

    def is_available(self, key: str) -> bool:
        """Return whether the current page obeys the panel `key`."""
        page = self._page_area.page
        if page is None or self.is_presenting:
            return False
        return page.shows_people_list if key == "people_list" else bool(page.panel_parts)

    def is_shown(self, key: str) -> bool:
        keys = [each for each in self._panels if self.is_available(each) and self._is_enabled[each]]
        if len(keys) > 1 and self.is_narrow:
            return key == self._preferred_key
        return key in keys

    def toggle_panel(self, key: str) -> None:
        self._is_enabled[key], self._preferred_key = not self.is_shown(key), key
        get_settings().setValue(key, self._is_enabled[key])
        self._update_panels()

    def toggle_presentation(self) -> None:
        screen_size = self.screen().size()
        self.set_presenting(not self.is_presenting, (screen_size.width(), screen_size.height()))

    def set_presenting(self, is_presenting: bool, screen_size: tuple[int, int]) -> None:
        """Enter or leave the full screen, with type as large as lets every page fit."""
        window, self.is_presenting = self.window(), is_presenting
        scale = min(screen_size[0] / _PAGE_WIDTH, screen_size[1] / _PAGE_HEIGHT, _MAX_FONT_SCALE)
        theme.set_font_scale(max(1, scale) if is_presenting else 1)
        if self._presentation_bar is None:
            self._presentation_bar = self._create_presentation_bar()
            self._layout.insertWidget(0, self._presentation_bar)
        self._presentation_bar.setVisible(self.is_presenting)
        state = window.windowState() & ~Qt.WindowState.WindowFullScreen
        window.setWindowState(
            state | Qt.WindowState.WindowFullScreen if self.is_presenting else state
        )
        self._page_area.setFocus()
        self._update_panels()

    def _create_presentation_bar(self) -> QWidget:
        self._recipe_bar = RecipeBar(self._state, self._host)
        move_step = self._page_area.move_step
        buttons = (
            create_tool_button("mdi6.chevron-left", "Previous step", lambda: move_step(-1)),
            create_tool_button("mdi6.chevron-right", "Next step", lambda: move_step(1)),
            create_tool_button(
                "mdi6.close", "End the presentation (F11)", self.toggle_presentation
            ),
        )
        bar = create_panel(create_row(self._recipe_bar))  # It keeps its width when that hides.
        return create_panel(create_row(bar, *buttons, grow=bar))

    def _update_panels(self) -> None:
        if page := self._page_area.page:
            self._parts = page.panel_parts
            self._side_panel.set_parts(self._parts)
            for key, panel in self._panels.items():
                panel.setVisible(self.is_shown(key))
            if self.is_presenting:
                self._recipe_bar.setVisible("form" in page.panel_parts)
        self.changed.emit()

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        widths = event.size().width(), event.oldSize().width()
        if min(widths) < _MIN_WIDTH_FOR_BOTH_PANELS <= max(widths):
            self._update_panels()
