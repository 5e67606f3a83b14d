"""The details of the selected images."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QPushButton

from workbench.datasets.dataset import Dataset
from workbench.gui.widgets.controls import create_label, format_tooltip
from workbench.gui.widgets.images import ImageView
from workbench.gui.widgets.layout import Card, create_column, create_row
from workbench.utils.text import format_count, truncate_text

_IMAGE_SIZE = (84, 102)
_HINT = "Select images to edit them."


class Inspector(Card):
    def __init__(self, buttons: Sequence[QPushButton]) -> None:
        self._image = ImageView("Selected image", height=_IMAGE_SIZE[1])
        self._image.setFixedSize(*_IMAGE_SIZE)
        self._details = create_label(role="caption", wrap=True)
        self._details.setAccessibleName("Image details")
        self._details.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._details.setFixedHeight(_IMAGE_SIZE[1])
        self._buttons = buttons
        grid = QGridLayout()
        grid.setSpacing(6)
        for index, button in enumerate(buttons):
            grid.addWidget(button, *divmod(index, 2))
        summary = create_row(self._image, self._details, grow=self._details)
        super().__init__("Selection", create_column(summary, grid))

    def show_rows(self, dataset: Dataset, rows: Sequence[int], default_row: int | None) -> None:
        """Describe the selected `rows`; without any, describe `default_row` and allow no edit."""
        for button in self._buttons:
            button.setEnabled(bool(rows))
        if not rows and default_row is not None:
            rows, hint = [default_row], _HINT
        else:
            hint = ""
        self._image.setVisible(bool(rows))
        if not rows:
            self.set_title("Nothing selected")
            lines = [_HINT]
        elif len(rows) > 1:
            people = list(dict.fromkeys(dataset.names[row] for row in rows))
            self.set_title(f"{format_count(len(rows), 'image')} selected")
            lines = [format_count(len(people), "person"), truncate_text(", ".join(people), 90)]
        else:
            face = dataset.faces[rows[0]]
            self.set_title(dataset.names[rows[0]])
            file_name = face.source.rpartition("/")[2] or "No file name"
            flag = dataset.flags.get(rows[0], "")
            fields = ", ".join(f"{name}: {value}" for name, value in face.metadata.items())
            # A zero-width space lets a long file name wrap.
            lines = [file_name.replace("_", "_\u200b"), flag[:1].upper() + flag[1:], fields]
        if rows:
            self._image.set_pixels(dataset.faces[rows[0]].portrait)
        self._details.setText("\n".join(filter(None, [*lines, hint])))
        source = dataset.faces[rows[0]].source if len(rows) == 1 else ""
        self._details.setToolTip(format_tooltip("\n".join([source, *lines[1:]]).strip()))
