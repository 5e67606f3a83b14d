"""The central surface: the header of the current page, the page, and its section's tabs."""

import importlib
from contextlib import suppress

from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtWidgets import QFrame, QSizePolicy, QTabBar

from workbench.app.state import AppState
from workbench.gui import theme
from workbench.gui.page import Page, PageHost, PrimaryAction
from workbench.gui.page_table import PAGES, Section, get_section
from workbench.gui.widgets.controls import (
    ElidedLabel,
    create_button,
    create_label,
    describe_widget,
    escape_mnemonics,
    format_tooltip,
)
from workbench.gui.widgets.key_figures import KeyFigureBar
from workbench.gui.widgets.layout import (
    STRETCH,
    create_column,
    create_panel,
    create_row,
)
from workbench.gui.widgets.placeholder import PlaceholderView, Preview

_PRELOAD_INTERVAL_MS = 100


class PageArea(QFrame):
    page_changed = Signal()
    primary_action_changed = Signal()

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__()
        self.setProperty("role", "surface")
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self._state, self._host = state, host
        self.pages: dict[str, Page] = {}
        self.page_key = ""
        self.primary_action: PrimaryAction | None = None
        self._unloaded_modules = list(dict.fromkeys(spec.module for spec in PAGES.values()))
        self._section: Section | None = None
        self.last_page_keys: dict[Section, str] = {}

        self._tabs = QTabBar(drawBase=False, expanding=False)
        self._tabs.setAccessibleName("Pages")
        self._tabs.setProperty("role", "strong")
        self._tabs.setFont(theme.get_font("strong"))
        self._tabs.setElideMode(Qt.TextElideMode.ElideNone)
        self._tabs.currentChanged.connect(self._on_tab_changed)
        # The window places this above its panels, so that hiding one does not move the tabs.
        self.tab_row = create_panel(create_row(STRETCH, self._tabs, STRETCH))
        self._title = ElidedLabel(role="title")
        self._figures = KeyFigureBar()
        self._subtitle = ElidedLabel(role="muted", allows_second_line=True)
        self._subtitle.setAccessibleName("Subtitle")
        self._stale_marker = describe_widget(
            create_label("Settings changed", "badge"),
            "Stale marker",
            "This result was computed with other settings than the current ones.",
        )
        self._stale_marker.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self._resume_button = create_button(
            "Resume", self._resume_page, "This page's computation was stopped.", "mdi6.restart"
        )
        self._primary_button = create_button("", self._run_primary_action, primary=True)
        self._primary_button.setMinimumHeight(30)
        summary = create_column(self._title, self._figures, self._subtitle, spacing=3)
        buttons = self._stale_marker, self._resume_button, self._primary_button
        self._header = create_panel(create_row(summary, *buttons, grow=summary, spacing=12))
        self._header.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self._startup_view = PlaceholderView(Preview("scatter", "Face Workbench", "Loading…"))
        # Unlike a stacked layout, a box layout does not measure its hidden pages on every change.
        self._stack = create_column(self._startup_view)
        body = create_column(self._header, self._stack, grow=self._stack, spacing=10)
        body.setContentsMargins(14, 10, 14, 12)
        self.setLayout(body)
        self.tab_row.hide()
        self._header.hide()

    @property
    def page(self) -> Page | None:
        return self.pages.get(self.page_key)

    def preload_modules(self) -> None:
        """Import the page modules one at a time while no job runs, to shorten first visits."""
        if not self._state.jobs.active_keys:
            with suppress(Exception):  # A visit to the page reports the error.
                importlib.import_module(f"workbench.gui.{self._unloaded_modules.pop(0)}")
        if self._unloaded_modules and self.isVisible():
            QTimer.singleShot(_PRELOAD_INTERVAL_MS, self, self.preload_modules)

    def show_section(self, section: Section) -> None:
        self.show_page(self.last_page_keys.get(section, section.pages[0].key))

    def show_page(self, key: str) -> Page:
        if key not in self.pages:
            module = importlib.import_module(f"workbench.gui.{PAGES[key].module}")
            self.pages[key] = page = getattr(module, PAGES[key].class_name)(self._state, self._host)
            page.header_changed.connect(self._update_header)
            page.hide()
            self._stack.addWidget(page)
        page, previous, section = self.pages[key], self.page, get_section(key)
        if page is not previous:
            self.page_key = self.last_page_keys[section] = key
            if not self._tabs.hasFocus() or len(section.pages) == 1:
                self.setFocus()  # Hiding the focused control would pass the focus to the toolbar.
            self._show_tabs(section)
            (previous or self._startup_view).hide()
            self.page_changed.emit()
            page.show()
        page.refresh()
        self._update_header()
        return page

    def show_adjacent_page(self, offset: int) -> None:
        keys = list(PAGES)
        if self.page:
            self.show_page(keys[(keys.index(self.page_key) + offset) % len(keys)])

    def move_step(self, offset: int) -> None:
        """Move to the page's adjacent step or, past its first or last, to the adjacent page."""
        if self.page and not self.page.move_step(offset):
            self.show_adjacent_page(offset)

    def _show_tabs(self, section: Section) -> None:
        with QSignalBlocker(self._tabs):
            if section is not self._section:
                self._section = section
                while self._tabs.count():
                    self._tabs.removeTab(0)
                for spec in section.pages:
                    self._tabs.addTab(escape_mnemonics(spec.title))
            self._tabs.setCurrentIndex(section.pages.index(PAGES[self.page_key]))
        self.tab_row.setVisible(len(section.pages) > 1)

    def _on_tab_changed(self, index: int) -> None:
        if self._section:
            self.show_page(self._section.pages[index].key)

    def _update_header(self) -> None:
        page = self.page
        if page is None:
            return
        figures = page.get_key_figures() if page.is_current else ()
        subtitle = page.get_subtitle() if page.is_current else ""
        action = page.get_primary_action()
        self._figures.set_figures(figures)
        self._figures.setVisible(bool(figures))
        self._title.setText(PAGES[self.page_key].title)
        self._title.setVisible(not figures)
        self._subtitle.setText(subtitle)
        self._subtitle.setVisible(bool(subtitle))
        self._stale_marker.setVisible(page.is_current and page.is_result_stale())
        self._resume_button.setVisible(page.is_stopped)
        self._primary_button.setVisible(action is not None)
        if action:
            self._primary_button.setText(escape_mnemonics(action.title))
            self._primary_button.setIcon(theme.get_icon(action.icon or "mdi6.play", "on_primary"))
            self._primary_button.setEnabled(action.enabled)
            self._primary_button.setToolTip(format_tooltip(action.tooltip))
        self._header.setVisible(bool(figures or subtitle or action or page.is_stopped))
        self.primary_action = action
        self.primary_action_changed.emit()

    def _resume_page(self) -> None:
        if self.page:
            self._host.run_action(self.page.resume_values)

    def _run_primary_action(self) -> None:
        if self.page:
            self.page.refresh()
            if (action := self.page.get_primary_action()) and action.enabled:
                self._host.run_action(action.callback)
                self.page.update_header()

    def click_primary_button(self) -> None:
        self._primary_button.click()
