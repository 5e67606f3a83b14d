"""A form whose labels line up across the sections of a panel."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from workbench.gui.widgets.controls import ElidedLabel
from workbench.gui.widgets.layout import FlowPanel, create_column, create_panel, create_row


class Form(QWidget):
    """Labelled fields, one above the other or, with `is_horizontal`, in a line that wraps."""

    def __init__(self, is_horizontal: bool = False) -> None:
        super().__init__()
        self._flow = FlowPanel([]) if is_horizontal else None
        self._layout = create_column(self._flow) if self._flow else create_column(spacing=4)
        self._rows: dict[QWidget, QWidget] = {}
        self._shown_fields: list[QWidget] = []
        self.setLayout(self._layout)

    def add_row(self, title: str, field: QWidget) -> None:
        """Add a row, which stays hidden until `show_rows` lists its field."""
        label = ElidedLabel(title, "muted")
        if self._flow is None:
            label.setFixedWidth(self.fontMetrics().horizontalAdvance("N components") + 2)
        label.setToolTip(field.toolTip())
        self._rows[field] = create_panel(create_row(label, field, grow=field, spacing=6))
        self._rows[field].setParent(self._flow or self)

    def show_rows(self, fields: Sequence[QWidget]) -> None:
        """Show the rows of `fields` in that order, and hide the others."""
        if list(fields) == self._shown_fields:
            return
        self._shown_fields = list(fields)
        rows = [self._rows[field] for field in fields]
        if self._flow:
            self._flow.widgets = rows
        else:
            for row in rows:
                self._layout.removeWidget(row)
                self._layout.addWidget(row)
        for row in self._rows.values():
            row.setVisible(row in rows)
