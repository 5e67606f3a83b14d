"""A two-column form whose labels line up across the sections of a panel."""

from PySide6.QtWidgets import QWidget

from workbench.gui.widgets.controls import ElidedLabel
from workbench.gui.widgets.layout import create_column, create_panel, create_row


class Form(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._layout = create_column(spacing=4)
        self._rows: dict[QWidget, QWidget] = {}
        self.setLayout(self._layout)

    def add_row(self, title: str | None, field: QWidget) -> None:
        """Append `field` after its label; with None, it spans both columns."""
        row = field
        if title is not None:
            label = ElidedLabel(title, "muted")
            label.setFixedWidth(self.fontMetrics().horizontalAdvance("N components") + 2)
            label.setToolTip(field.toolTip())
            row = create_panel(create_row(label, field, grow=field, spacing=6))
        self._rows[field] = row
        self._layout.addWidget(row)

    def set_row_visible(self, field: QWidget, is_visible: bool) -> None:
        self._rows[field].setVisible(is_visible)
