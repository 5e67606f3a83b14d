"""The left panel: the dataset, the split, the recipe and the Train button."""

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from workbench.app.state import AppState
from workbench.datasets.dataset import Dataset
from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.page import PageHost
from workbench.gui.recipe_form import RecipeForm
from workbench.gui.split_form import SplitForm
from workbench.gui.widgets.controls import (
    ElidedLabel,
    create_button,
    create_label,
    set_style_property,
)
from workbench.gui.widgets.images import CORNER_RADIUS, PORTRAIT_ASPECT_RATIO, draw_image
from workbench.gui.widgets.layout import (
    STRETCH,
    create_column,
    create_scroll_area,
    create_separator,
)

_STRIP_HEIGHT, _STRIP_GAP, _MAX_STRIP_FACES = 40, 4, 12


class _FaceStrip(QWidget):
    """One face of each of the first few people."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(_STRIP_HEIGHT)
        self._dataset: Dataset | None = None
        self._rows: list[int] = []

    def set_dataset(self, dataset: Dataset | None) -> None:
        self._dataset = dataset
        first_rows = np.unique(dataset.labels, return_index=True)[1] if dataset else ()
        self._rows = list(first_rows[:_MAX_STRIP_FACES])
        self.update()

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        width = _STRIP_HEIGHT * PORTRAIT_ASPECT_RATIO
        count = max(2, int((self.width() + _STRIP_GAP) // (width + _STRIP_GAP)))
        step = (self.width() - width) / (count - 1)
        with QPainter(self) as painter:
            for index, row in enumerate(self._rows[:count]):
                assert self._dataset is not None
                target = QRectF(index * step, 0, width, _STRIP_HEIGHT)
                draw_image(painter, target, self._dataset.faces[row].portrait, CORNER_RADIUS)


class SidePanel(QWidget):
    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__()
        self._state = state
        self._title, self._size = ElidedLabel(role="heading"), ElidedLabel(role="muted")
        self._title.setAccessibleName("Dataset title")
        self._size.setAccessibleName("Dataset size")
        self._faces = _FaceStrip()
        forms = create_column(
            create_column(self._title, self._size, spacing=1),
            self._faces,
            create_separator(),
            create_label("PROTOCOL", "section"),
            SplitForm(state, host),
            create_separator(),
            create_label("RECIPE", "section"),
            RecipeForm(state, host),
            STRETCH,
            spacing=6,
        )
        forms.setContentsMargins(2, 4, 4, 0)
        scroll_area = create_scroll_area(forms)
        self._train_button = create_button(
            "Train", state.train, "Train again (F5). Every change of a setting also retrains."
        )
        self._train_button.setMinimumHeight(30)
        layout = create_column(scroll_area, self._train_button, grow=scroll_area)
        layout.setContentsMargins(0, 0, 2, 0)
        self.setLayout(layout)
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("N components") * 3)
        self.set_train_primary(True)
        state.dataset_changed.connect(self._redraw)
        state.persistence.path_used.connect(lambda _: self._redraw())
        self._redraw()

    def set_train_primary(self, is_primary: bool) -> None:
        """Accent Train only where the page has no primary action of its own."""
        if is_primary != self._train_button.property("primary"):
            set_style_property(self._train_button, "primary", is_primary)
            icon_role = "on_primary" if is_primary else "text"
            self._train_button.setIcon(theme.get_icon("mdi6.play", icon_role))

    def _redraw(self) -> None:
        dataset, model_path = self._state.dataset, self._state.model_path
        title = model_path.name if model_path else dataset.title if dataset else "No dataset"
        self._title.setText(title)
        self._size.setText(dataset.describe() if dataset else "")
        self._faces.set_dataset(dataset)
        self._train_button.setEnabled(dataset is not None)
