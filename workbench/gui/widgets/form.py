"""A form whose labels line up across the sections of a panel."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from workbench.gui.widgets.controls import ElidedLabel
from workbench.gui.widgets.layout import STRETCH, create_column, create_panel, create_row


class Form(QWidget):
    """Labelled fields, one above the other or, with `is_horizontal`, in one line."""

    def __init__(self, is_horizontal: bool = False) -> None:
        super().__init__()
        self._is_horizontal = is_horizontal
        self._layout = (
            create_row(STRETCH, spacing=12) if is_horizontal else create_column(spacing=4)
        )
        self._rows: dict[QWidget, QWidget] = {}
        self._shown_fields: list[QWidget] = []
        self.setLayout(self._layout)

    def add_row(self, title: str, field: QWidget) -> None:
        label = ElidedLabel(title, "muted")
        widest_title = title if self._is_horizontal else "N components"
        label.setFixedWidth(self.fontMetrics().horizontalAdvance(widest_title) + 2)
        label.setToolTip(field.toolTip())
        self._rows[field] = create_panel(create_row(label, field, grow=field, spacing=6))
        self._layout.insertWidget(len(self._rows) - 1, self._rows[field])

    def show_rows(self, fields: Sequence[QWidget]) -> None:
        """Show the rows of `fields` in that order, and hide the others."""
        if list(fields) == self._shown_fields:
            return
        self._shown_fields = list(fields)
        for index, field in enumerate(fields):
            self._layout.removeWidget(self._rows[field])
            self._layout.insertWidget(index, self._rows[field])
        for field, row in self._rows.items():
            row.setVisible(field in fields)
