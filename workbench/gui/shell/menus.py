"""Building the menu bar and the toolbar from the table of actions."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QSizePolicy, QToolBar, QToolButton, QWidget

from workbench.gui import exporting, theme
from workbench.gui.documents import clear_recent_paths, get_recent_paths
from workbench.gui.shell.action_table import (
    ACTIONS,
    MENUS,
    SECTION_ACTIONS,
    TOOLBAR_END,
    TOOLBAR_START,
    ActionContext,
    ActionSpec,
)
from workbench.gui.widgets.controls import escape_mnemonics
from workbench.utils.text import truncate_text


def _get_key_sequences(spec: ActionSpec) -> list[QKeySequence]:
    """A standard key is unbound on some platforms, and equal to its fallback on others."""
    sequences: list[QKeySequence] = []
    for key in spec.shortcuts:
        bindings = [QKeySequence(key)] if isinstance(key, str) else QKeySequence.keyBindings(key)
        sequences += [binding for binding in bindings if binding not in sequences]
    return sequences


def _create_spacer() -> QWidget:
    spacer = QWidget()
    spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
    return spacer


class ActionBars:
    """The window's menus and toolbar."""

    def __init__(
        self,
        window: QMainWindow,
        context: ActionContext,
        run_action: Callable[[Callable[[], object]], None],
    ) -> None:
        self._window, self._context, self._run_action = window, context, run_action
        self._menus = {title.replace("&", ""): window.menuBar().addMenu(title) for title in MENUS}
        self.actions = {spec.key: self._create_action(spec) for spec in ACTIONS}
        window.addActions(list(self.actions.values()))  # Shortcuts outlast hidden menus this way.
        self._states: dict[str, tuple[Any, ...]] = {}
        self._export_actions: list[QAction] = []
        self._recent_menu = QMenu("Open &recent", window)
        for name, menu in self._menus.items():
            specs = [spec for spec in ACTIONS if spec.menu == name]
            for previous, spec in zip([specs[0], *specs], specs, strict=False):
                if spec.group != previous.group:
                    menu.addSeparator()
                menu.addAction(self.actions[spec.key])
            menu.aboutToShow.connect(self.update_actions)
        self._menus["File"].insertMenu(self.actions["open_sample"], self._recent_menu)
        self._fill_recent_menu()  # On macOS, Qt hides a menu that starts empty.
        self._recent_menu.aboutToShow.connect(self._fill_recent_menu)
        self._menus["Export"].aboutToShow.connect(self._fill_export_menu)
        self._section_buttons: list[QToolButton] = []
        self._create_toolbar()
        self.update_actions()

    def _create_action(self, spec: ActionSpec) -> QAction:
        action = QAction(spec.title, self._window)
        action.setObjectName(spec.key)
        action.setMenuRole(spec.role)
        action.setShortcuts(_get_key_sequences(spec))
        action.setCheckable(spec.is_checked is not None)
        if spec.icon:
            action.setIcon(theme.get_icon(spec.icon))
        action.triggered.connect(lambda: self._trigger_action(spec))
        return action

    def _trigger_action(self, spec: ActionSpec) -> None:
        self._states.pop(spec.key, None)  # Qt has toggled a checkable action by itself.
        self._run_action(partial(spec.run, self._context))
        self.update_actions()

    def update_actions(self, includes_checks: bool = True) -> None:
        """Apply each action's conditions. Checks read settings, so job events skip them."""
        for spec in ACTIONS:
            if spec.is_checked and not includes_checks:
                continue
            is_enabled, is_checked, title = state = (
                spec.is_enabled(self._context) if spec.is_enabled else True,
                spec.is_checked(self._context) if spec.is_checked else False,
                spec.get_title(self._context) if spec.get_title else spec.title,
            )
            if state != self._states.get(spec.key):
                self._states[spec.key], action = state, self.actions[spec.key]
                action.setEnabled(is_enabled)
                action.setChecked(is_checked)
                action.setText(title)
                shortcut = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
                name = spec.title.replace("&", "").removesuffix("…")
                action.setToolTip(f"{name} ({shortcut})" if shortcut else name)

    def _create_toolbar(self) -> None:
        toolbar = QToolBar("Toolbar", self._window, movable=False, iconSize=QSize(18, 18))
        toolbar.toggleViewAction().setVisible(False)
        self._window.addToolBar(toolbar)
        self.toolbar = toolbar

        def add_button(key: str) -> QToolButton:
            toolbar.addAction(self.actions[key])
            button: Any = toolbar.widgetForAction(self.actions[key])
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.setAccessibleName(self.actions[key].text().replace("&", "").removesuffix("…"))
            return button

        for key in TOOLBAR_START:
            add_button(key)
        toolbar.addWidget(_create_spacer())
        for spec in SECTION_ACTIONS:
            button = add_button(spec.key)
            button.setProperty("role", "navigation")
            button.setAccessibleName(f"{spec.title} section")
            self._section_buttons.append(button)
        toolbar.addWidget(_create_spacer())
        export_button = QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
        export_button.setText(" Export")
        export_button.setIcon(theme.get_icon("mdi6.export-variant"))
        export_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        export_button.setAccessibleName("Export")
        export_button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        export_button.setMenu(self._menus["Export"])
        toolbar.addWidget(export_button)
        toolbar.addSeparator()
        for key in TOOLBAR_END:
            add_button(key)

    def set_compact(self, is_compact: bool) -> None:
        """Drop the sections' icons, which would push buttons out of a narrow window."""
        styles = Qt.ToolButtonStyle
        for button in self._section_buttons:
            action = button.defaultAction()  # A style sheet cannot set the gap after an icon.
            action.setIconText(f"{action.text()} " if is_compact else f" {action.text()}")
            button.setToolButtonStyle(
                styles.ToolButtonTextOnly if is_compact else styles.ToolButtonTextBesideIcon
            )

    def _create_entry(self, menu: QMenu, title: str, run: Callable[[], object]) -> QAction:
        action = QAction(escape_mnemonics(title), menu)
        action.setMenuRole(QAction.MenuRole.NoRole)
        action.triggered.connect(lambda: self._run_action(run))
        return action

    def _fill_recent_menu(self) -> None:
        menu = self._recent_menu
        menu.clear()
        for path in get_recent_paths():
            open_path = partial(self._context.documents.open, path)
            menu.addAction(self._create_entry(menu, str(path), open_path))
        menu.addSeparator()
        menu.addAction(self._create_entry(menu, "Clear the list", clear_recent_paths))

    def _fill_export_menu(self) -> None:
        menu, page = self._menus["Export"], self._context.page_area.page
        for action in self._export_actions:
            menu.removeAction(action)
            action.deleteLater()
        self._export_actions = []
        for kind, export in exporting.list_exports(page) if page else ():
            title = f"{kind and f'{kind}: '}{truncate_text(export.title, 60).removesuffix('…')}…"
            run = partial(exporting.export_file, self._window, self._context.state, export)
            self._export_actions.append(self._create_entry(menu, title, run))
        self._export_actions.append(separator := QAction(menu))
        separator.setSeparator(True)
        menu.insertActions(self.actions["figure_options"], self._export_actions)
