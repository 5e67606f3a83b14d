"""The table of actions, from which the menus and the toolbar are built."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import Protocol

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QWidget

from workbench import __version__
from workbench.app.document.document import UndoStep
from workbench.app.state import AppState
from workbench.datasets.sample import CREDIT
from workbench.features.embedding import get_embedding_model
from workbench.gui import dialogs, exporting, preferences, theme
from workbench.gui.documents import Documents
from workbench.gui.page import Page
from workbench.gui.page_table import PAGES, SECTIONS, PageCommand, Section
from workbench.gui.shell.page_area import PageArea
from workbench.gui.shell.panel_layout import PanelLayout
from workbench.gui.widgets.controls import escape_mnemonics
from workbench.utils.text import truncate_text

MENUS = ("&File", "&Edit", "&Run", "E&xport", "&View", "&Settings", "&Help")

_Key = QKeySequence.StandardKey
_ABOUT_TEXT = (
    f"Face Workbench {__version__}, under the MIT licence.\n\n"
    "Methods: He, Zhao and Zou (2006); Yin, Gong, Li, Liang and Zhang (2005).\n"
    f"Sample faces: {CREDIT}.\n"
    "Face detector: YuNet, by Wu, Peng and Yu. Default embedding model: SFace, by Zhong and "
    "others. Icons: Material Design Icons, by Pictogrammers.\n\n"
    "Faces never leave this computer. The check for printed photos can be fooled, so do not "
    "use the camera for access control."
)
_KEYBOARD_TEXT = (
    "Tab and Shift+Tab move between controls. Ctrl+1 to Ctrl+7 choose a section, Ctrl+PgDown the "
    "next page, and Ctrl+Return runs the page's primary action.\n\n"
    "In a plot or gallery, the arrow keys step through the images. Drag to pan and scroll to "
    "zoom.\n\n"
    "In the people list, Space shows or hides a person, and Return shows that person alone. "
    "Among faces, Delete or Backspace removes the selection.\n\n"
    "F11 starts and ends presentation mode, in which the arrow and page keys move through the "
    "steps and pages.\n\n"
    "The menus show the other shortcuts. On macOS, read Command for Ctrl."
)


class ActionContext(Protocol):
    """What an action may use."""

    state: AppState
    documents: Documents
    page_area: PageArea
    panels: PanelLayout

    @property
    def dialog_parent(self) -> QWidget: ...
    def show_page(self, key: str) -> Page: ...
    def call_page_method(self, key: str, method: str, *arguments: object) -> None: ...
    def close(self) -> bool: ...


type Predicate = Callable[[ActionContext], bool]


@dataclass(frozen=True)
class ActionSpec:
    """Consecutive actions of a `menu` with different `group` values get a separator."""

    key: str
    title: str
    menu: str
    group: str
    run: Callable[[ActionContext], object]
    shortcuts: tuple[str | QKeySequence.StandardKey, ...] = ()
    icon: str = ""
    is_enabled: Predicate | None = None
    is_checked: Predicate | None = None
    get_title: Callable[[ActionContext], str] | None = None
    role: QAction.MenuRole = QAction.MenuRole.NoRole  # macOS would guess one from the title.


def _has_dataset(context: ActionContext) -> bool:
    return context.state.dataset is not None


def _has_primary_action(context: ActionContext) -> bool:
    action = context.page_area.primary_action
    return bool(action and action.enabled)


def _format_step(verb: str, steps: list[UndoStep]) -> str:
    description = truncate_text(steps[-1].description, 40) if steps else ""
    return f"{verb}: {escape_mnemonics(description)}" if steps else verb


def _format_network_title(_: ActionContext) -> str:
    path = get_embedding_model()
    return f"&Embedding model ({escape_mnemonics(path.name) if path else 'SFace'})…"


def _show_text(title: str, text: str, context: ActionContext) -> None:
    dialogs.ask_question(context.dialog_parent, title, text, dialogs.Button.Close)


def _copy_command(context: ActionContext) -> None:
    if page := context.page_area.page:
        exporting.copy_command(page)


def _cancel_or_stop_presenting(context: ActionContext) -> None:
    if context.state.jobs.can_cancel:
        context.state.cancel_jobs()
    else:
        context.panels.toggle_presentation()


def _is_in_section(section: Section, context: ActionContext) -> bool:
    return PAGES.get(context.page_area.page_key) in section.pages


def _create_section_action(index: int, section: Section) -> ActionSpec:
    return ActionSpec(
        f"section.{index}",
        section.title,
        "View",
        "sections",
        lambda context: context.page_area.show_section(section),
        (f"Ctrl+{index + 1}",),
        section.icon,
        is_checked=partial(_is_in_section, section),
    )


def _create_command_action(page_key: str, command: PageCommand) -> ActionSpec:
    return ActionSpec(
        f"{page_key}.{command.method}",
        command.title,
        command.menu,
        "pages",
        lambda context: context.call_page_method(page_key, command.method),
        (command.shortcut,) if command.shortcut else (),
        command.icon,
        _has_dataset,
    )


def _create_panel_action(key: str, title: str, shortcut: str, icon: str) -> ActionSpec:
    return ActionSpec(
        key,
        title,
        "View",
        "panels",
        lambda context: context.panels.toggle_panel(key),
        (shortcut,),
        icon,
        lambda context: context.panels.is_available(key),
        lambda context: context.panels.is_shown(key),
    )


def _create_theme_action(name: str, title: str) -> ActionSpec:
    return ActionSpec(
        f"theme.{name}",
        f"{title} theme",
        "View",
        "themes",
        lambda _: preferences.set_theme_name(name),
        is_checked=lambda _: preferences.get_theme_name() == name,
    )


SECTION_ACTIONS = tuple(starmap(_create_section_action, enumerate(SECTIONS)))

# fmt: off
ACTIONS = (
    ActionSpec("open_directory", "&Open directory…", "File", "open",
               lambda c: c.documents.open_directory(), (_Key.Open,), "mdi6.folder-open-outline"),
    ActionSpec("open_file", "Open &model or dataset file…", "File", "open",
               lambda c: c.documents.open_file(), ("Ctrl+Shift+O",), "mdi6.file-outline"),
    ActionSpec("open_sample", "Open the sam&ple database", "File", "open",
               lambda c: c.documents.open(None)),
    ActionSpec("save", "&Save model", "File", "save",
               lambda c: c.documents.save(), (_Key.Save,), "mdi6.content-save-outline",
               _has_dataset),
    ActionSpec("save_as", "Save model &as…", "File", "save",
               lambda c: c.documents.save_as(), (_Key.SaveAs, "Ctrl+Shift+S"), "", _has_dataset),
    ActionSpec("open_recipe", "Open re&cipe…", "File", "recipe",
               lambda c: c.documents.open_recipe()),
    ActionSpec("save_recipe", "Save rec&ipe…", "File", "recipe",
               lambda c: c.documents.save_recipe()),
    ActionSpec("load_plugin", "&Load plug-in…", "File", "recipe",
               lambda c: preferences.choose_plugin_file(c.dialog_parent, c.state), (),
               "mdi6.puzzle-outline"),

    ActionSpec("undo", "&Undo", "Edit", "history",
               lambda c: c.state.undo(), (_Key.Undo,), "mdi6.undo",
               lambda c: bool(c.state.document.undo_steps),
               get_title=lambda c: _format_step("&Undo", c.state.document.undo_steps)),
    ActionSpec("redo", "&Redo", "Edit", "history",
               lambda c: c.state.redo(), (_Key.Redo,), "mdi6.redo",
               lambda c: bool(c.state.document.redo_steps),
               get_title=lambda c: _format_step("&Redo", c.state.document.redo_steps)),

    ActionSpec("train", "&Train", "Run", "jobs",
               lambda c: c.state.train(), ("F5",), "mdi6.play", _has_dataset),
    ActionSpec("primary_action", "Run the &page's action", "Run", "jobs",
               lambda c: c.page_area.click_primary_button(), ("Ctrl+Return",), "",
               _has_primary_action),
    ActionSpec("cancel", "&Cancel", "Run", "jobs",
               _cancel_or_stop_presenting, ("Esc",), "mdi6.stop",
               lambda c: c.state.jobs.can_cancel or c.panels.is_presenting),

    *(_create_command_action(key, command)
      for key, page in PAGES.items() for command in page.commands),
    ActionSpec("quit", "&Quit", "File", "quit",
               lambda c: c.close(), (_Key.Quit, "Ctrl+Q"), role=QAction.MenuRole.QuitRole),

    ActionSpec("figure_options", "Figure &options…", "Export", "options",
               lambda c: exporting.edit_figure_options(c.dialog_parent), (),
               "mdi6.printer-outline"),
    ActionSpec("copy_command", "&Copy as command", "Export", "options",
               _copy_command, ("Ctrl+Shift+C",), "mdi6.console-line", _has_dataset),

    *SECTION_ACTIONS,
    ActionSpec("next_page", "&Next page", "View", "pages",
               lambda c: c.page_area.show_adjacent_page(1), ("Ctrl+PgDown", _Key.NextChild)),
    ActionSpec("previous_page", "Pre&vious page", "View", "pages",
               lambda c: c.page_area.show_adjacent_page(-1), ("Ctrl+PgUp", _Key.PreviousChild)),
    ActionSpec("presentation", "Presentation &mode", "View", "presentation",
               lambda c: c.panels.toggle_presentation(), ("F11",), "mdi6.presentation",
               is_checked=lambda c: c.panels.is_presenting),
    ActionSpec("next_step", "Next s&tep", "View", "presentation",
               lambda c: c.page_area.move_step(1), ("Right", "PgDown"), "mdi6.chevron-right",
               lambda c: c.panels.is_presenting),
    ActionSpec("previous_step", "Previous st&ep", "View", "presentation",
               lambda c: c.page_area.move_step(-1), ("Left", "PgUp"), "mdi6.chevron-left",
               lambda c: c.panels.is_presenting),
    _create_panel_action("side_panel", "&Side panel", "F9", "mdi6.dock-left"),
    _create_panel_action("people_list", "&People list", "Shift+F9", "mdi6.dock-right"),
    *starmap(_create_theme_action, theme.THEMES.items()),

    ActionSpec("embedding_model", "&Embedding model…", "Settings", "networks",
               lambda c: preferences.choose_embedding_model(c.dialog_parent, c.state),
               get_title=_format_network_title),
    ActionSpec("default_embedding_model", "Use &SFace, the default embedding model", "Settings",
               "networks", lambda c: preferences.use_embedding_model(c.state, None),
               is_enabled=lambda _: get_embedding_model() is not None),
    ActionSpec("models_directory", "&Models directory…", "Settings", "networks",
               lambda c: preferences.choose_models_directory(c.dialog_parent, c.state)),
    ActionSpec("reopen", "&Reopen the last document at start", "Settings", "storage",
               lambda _: preferences.toggle_reopening(),
               is_checked=lambda _: preferences.is_reopening_enabled()),
    ActionSpec("cache", "&Cache…", "Settings", "storage",
               lambda c: preferences.confirm_clear_cache(c.dialog_parent, c.state)),

    ActionSpec("keyboard", "&Keyboard", "Help", "help",
               partial(_show_text, "Keyboard", _KEYBOARD_TEXT), ("F1",), "mdi6.keyboard-outline"),
    ActionSpec("about", "&About", "Help", "help",
               partial(_show_text, "About", _ABOUT_TEXT), role=QAction.MenuRole.AboutRole),
)
# fmt: on
TOOLBAR_START = ("open_directory", "open_file", "save", "undo", "redo")
TOOLBAR_END = ("presentation", "side_panel", "people_list")
