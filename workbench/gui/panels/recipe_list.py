"""The side panel's list of recipes, and its menu."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QMenu, QWidget

from workbench.app.experiments.recipe_set import RecipeRow, RecipeSet
from workbench.app.state import AppState
from workbench.app.workspace import Pin
from workbench.gui import dialogs, theme
from workbench.gui.page import PageHost
from workbench.gui.widgets.controls import (
    create_label,
    create_tool_button,
    describe_widget,
    format_tooltip,
)
from workbench.gui.widgets.layout import STRETCH, create_column, create_row
from workbench.methods.parameters import KERNELS, format_value
from workbench.methods.registry import METHODS, PAPER_METHODS
from workbench.recognition.recipe import Recipe
from workbench.utils.text import truncate_text

_MAX_VISIBLE_ROWS = 9


def _format_row(row: RecipeRow, reference: Recipe) -> str:
    """Name the method, its changed parameters, and the input where it is not `reference`'s."""
    recipe, kernel = row.recipe, row.recipe.kernel
    title = row.pin.title if row.pin else ""
    if recipe.missing_plugins:
        return f"{title or recipe.title} (plug-in not loaded)"
    phrases = [recipe.title, KERNELS[kernel]] if kernel else [recipe.title]
    if recipe.features != reference.features:
        phrases.append(recipe.features_title)
    for name, value in recipe.as_dict().items():
        is_parameter = name in recipe.parameters
        usual = recipe.declarations[name].default if is_parameter else getattr(reference, name)
        if value != usual and name not in ("method", "features", kernel and "kernel"):
            phrases.append(f"{name.replace('_', ' ')} {format_value(value)}")
    return title or ", ".join(phrases)


class RecipeList(QWidget):
    """Selecting a row makes it the current recipe; checking it adds it to the comparisons."""

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__()
        self._host, self._recipe_set = host, state.get_shared(RecipeSet)
        self._rows: list[RecipeRow] = []
        self._shows_checks = False
        self._list = describe_widget(QListWidget(), "Recipes")
        self._list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._list.setIconSize(QSize(14, 14))
        self._list.currentRowChanged.connect(self._on_row_selected)
        self._list.itemChanged.connect(self._on_item_checked)
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._fill_menu)
        self._list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self._list.customContextMenuRequested.connect(
            lambda position: self._menu.popup(self._list.mapToGlobal(position))
        )
        pin_button = create_tool_button(
            "mdi6.pin-outline",
            "Pin current recipe",
            partial(host.run_action, self._recipe_set.pin_current_recipe),
            "Pin a copy of the selected recipe, to compare it with your next changes.",
        )
        menu_button = create_tool_button("mdi6.dots-horizontal", "Recipe actions", lambda: None)
        menu_button.setMenu(self._menu)
        menu_button.setPopupMode(menu_button.ToolButtonPopupMode.InstantPopup)
        self._heading = create_label("RECIPES", "section")
        header = create_row(self._heading, STRETCH, pin_button, menu_button, spacing=0)
        self.setLayout(create_column(header, self._list, spacing=2))
        self._recipe_set.changed.connect(self._redraw)
        self._redraw()

    def set_checks_visible(self, is_visible: bool) -> None:
        self._shows_checks = is_visible
        self._heading.setText("RECIPES TO COMPARE" if is_visible else "RECIPES")
        self._redraw()

    def _redraw(self) -> None:
        self._rows = rows = self._recipe_set.get_rows()
        with QSignalBlocker(self._list):
            while self._list.count() > len(rows):
                self._list.takeItem(len(rows))
            while self._list.count() < len(rows):
                self._list.addItem(QListWidgetItem())
            for index, row in enumerate(rows):
                self._update_item(self._list.item(index), row)
            self._list.setCurrentRow([row.key for row in rows].index(self._recipe_set.selected_key))
        row_height = self.fontMetrics().height() + 6
        self._list.setFixedHeight(min(len(rows), _MAX_VISIBLE_ROWS) * row_height + 4)

    def _update_item(self, item: QListWidgetItem, row: RecipeRow) -> None:
        item.setText(_format_row(row, self._rows[0].recipe))
        item.setToolTip(format_tooltip(row.recipe.describe()))
        item.setSizeHint(QSize(1, self.fontMetrics().height() + 6))
        item.setIcon(theme.get_icon("mdi6.pin-outline", "muted") if row.pin else QIcon())
        state = Qt.CheckState.Checked if row.is_compared else Qt.CheckState.Unchecked
        item.setData(Qt.ItemDataRole.CheckStateRole, state if self._shows_checks else None)

    def _on_row_selected(self, index: int) -> None:
        if index >= 0:
            self._host.run_action(partial(self._recipe_set.select_row, self._rows[index].key))

    def _on_item_checked(self) -> None:
        self._recipe_set.set_compared_keys(
            [
                row.key
                for index, row in enumerate(self._rows)
                if self._list.item(index).checkState() == Qt.CheckState.Checked
            ]
        )

    def _fill_menu(self) -> None:
        recipes, key = self._recipe_set, self._recipe_set.selected_key
        pin = self._rows[self._list.currentRow()].pin

        def add_entry(title: str, run: Callable[[], object], is_enabled: bool = True) -> None:
            self._menu.addAction(title, partial(self._host.run_action, run)).setEnabled(is_enabled)

        self._menu.clear()
        add_entry("Rename pin…", partial(self._rename_pin, pin), pin is not None)
        add_entry("Remove", partial(recipes.remove_row, key), key not in PAPER_METHODS)
        self._menu.addSeparator()
        if self._shows_checks:
            add_entry("Compare only this recipe", recipes.compare_selected)
            add_entry("Compare the five methods", partial(recipes.compare_methods, PAPER_METHODS))
            add_entry("Compare all methods and plug-ins", partial(recipes.compare_methods, METHODS))
            add_entry("Compare the four kernels", recipes.compare_kernels)
            self._menu.addSeparator()
        add_entry("Use the papers' settings", partial(recipes.reset_methods, uses_papers=True))
        add_entry("Use the default settings", partial(recipes.reset_methods, uses_papers=False))

    def _rename_pin(self, pin: Pin | None) -> None:
        assert pin is not None
        prompt = f"Name for {truncate_text(pin.recipe.describe(), 70)}:"
        if title := dialogs.ask_text(self, "Rename pin", prompt, pin.title):
            self._recipe_set.rename_pin(pin.id, title)
