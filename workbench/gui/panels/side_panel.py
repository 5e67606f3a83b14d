"""The left panel: the dataset, the recipes, the selected recipe's settings and the split."""

from collections.abc import Collection

from PySide6.QtWidgets import QWidget

from workbench.app.state import AppState
from workbench.gui import theme
from workbench.gui.page import Page, PageHost
from workbench.gui.panels.recipe_form import AdvancedRecipeForm, RecipeForm
from workbench.gui.panels.recipe_list import RecipeList
from workbench.gui.panels.split_form import SplitForm
from workbench.gui.widgets.controls import (
    ElidedLabel,
    create_button,
    create_label,
    create_link_button,
)
from workbench.gui.widgets.layout import (
    STRETCH,
    create_column,
    create_panel,
    create_row,
    create_scroll_area,
)


class SidePanel(QWidget):
    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__()
        self._state, self._host = state, host
        self._title, self._size = ElidedLabel(role="heading"), ElidedLabel(role="muted")
        self._title.setAccessibleName("Dataset title")
        self._size.setAccessibleName("Dataset size")
        self._recipe_list = RecipeList(state, host)
        self._advanced_form: AdvancedRecipeForm | None = None
        self._advanced_button = create_link_button("Advanced", self._update_advanced_form)
        self._advanced_button.setCheckable(True)
        self._form_layout = create_column(
            RecipeForm(state, host), create_row(self._advanced_button, STRETCH), spacing=4
        )
        self._form = create_panel(self._form_layout)
        split_heading = create_label("TRAINING AND TEST IMAGES", "section")
        split_heading.setContentsMargins(0, 6, 0, 0)
        self._split = create_panel(create_column(split_heading, SplitForm(state, host), spacing=6))
        forms = create_column(
            create_column(self._title, self._size, spacing=1),
            *(self._recipe_list, self._form, self._split, STRETCH),
            spacing=6,
        )
        forms.setContentsMargins(2, 4, 4, 0)
        scroll_area = create_scroll_area(forms)
        self._train_button = create_button(
            "Train", state.train, "Train again (F5). Every change also retrains.", "mdi6.play"
        )
        self._train_button.setMinimumHeight(30)
        layout = create_column(scroll_area, self._train_button, grow=scroll_area)
        layout.setContentsMargins(0, 0, 2, 0)
        self.setLayout(layout)
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("N components") * 3)
        self.set_parts(Page.panel_parts)
        self._update_advanced_form()
        state.dataset_changed.connect(self._redraw)
        state.path_used.connect(lambda _: self._redraw())
        self._redraw()

    def set_parts(self, parts: Collection[str]) -> None:
        """Show only the parts that a page obeys, as in `Page.panel_parts`."""
        self._recipe_list.setHidden("recipes" not in parts and "ticks" not in parts)
        self._recipe_list.set_checks_visible("ticks" in parts)
        self._form.setHidden("form" not in parts)
        self._split.setHidden("split" not in parts)

    def _update_advanced_form(self) -> None:
        is_expanded = self._advanced_button.isChecked()
        icon = "mdi6.chevron-down" if is_expanded else "mdi6.chevron-right"
        self._advanced_button.setIcon(theme.get_icon(icon, "accent"))
        if is_expanded and self._advanced_form is None:
            self._advanced_form = AdvancedRecipeForm(self._state, self._host)
            self._form_layout.addWidget(self._advanced_form)
        if self._advanced_form:
            self._advanced_form.setVisible(is_expanded)

    def _redraw(self) -> None:
        dataset, model_path = self._state.dataset, self._state.model_path
        title = model_path.name if model_path else dataset.title if dataset else "No dataset"
        self._title.setText(title)
        self._size.setText(dataset.describe() if dataset else "")
        self._train_button.setEnabled(dataset is not None)
