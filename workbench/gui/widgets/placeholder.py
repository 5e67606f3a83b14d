"""What a page shows before it has a result: an icon, a description and the current status."""

from dataclasses import dataclass

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QWidget

from workbench.gui import theme
from workbench.gui.widgets.controls import create_icon_view, create_label
from workbench.gui.widgets.layout import STRETCH, create_column, create_row

_ICONS = {
    "scatter": "mdi6.chart-scatter-plot",
    "panels": "mdi6.view-grid-outline",
    "curves": "mdi6.chart-line",
    "heatmap": "mdi6.grid",
    "grid": "mdi6.grid",
    "gallery": "mdi6.account-box-multiple-outline",
    "table": "mdi6.table",
    "histogram": "mdi6.chart-histogram",
    "photo": "mdi6.face-recognition",
    "camera": "mdi6.video-outline",
}


@dataclass(frozen=True)
class Preview:
    """`kind` is a key of `_ICONS`."""

    kind: str
    title: str
    description: str = ""


class PlaceholderView(QWidget):
    def __init__(self, preview: Preview) -> None:
        super().__init__()
        self._icon = create_icon_view(_ICONS[preview.kind], "outline")
        self._icon.setIconSize(QSize(72, 72))
        labels = [create_label(role=role, wrap=True) for role in ("title", "muted", "strong")]
        self._title, self._description, self._status = labels
        self._status.setAccessibleName("Placeholder status")
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        column = create_column(STRETCH, self._icon, *labels, STRETCH, spacing=10)
        column.setAlignment(self._icon, Qt.AlignmentFlag.AlignHCenter)
        row = create_row(STRETCH, column, STRETCH)
        row.setStretchFactor(column, 4)
        self.setLayout(row)
        self.set_preview(preview)

    def set_preview(self, preview: Preview) -> None:
        self._icon.setIcon(theme.get_icon(_ICONS[preview.kind], "outline"))
        self._title.setText(preview.title)
        self._description.setText(preview.description)
        for label in (self._title, self._description):
            label.setHidden(not label.text())

    def set_status(self, text: str) -> None:
        self._status.setText(text)
