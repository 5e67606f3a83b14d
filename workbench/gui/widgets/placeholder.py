"""What a page shows before it has a result: an icon, a description and the current status."""

from dataclasses import dataclass

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QWidget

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
        icon = create_icon_view(_ICONS[preview.kind], "outline")
        icon.setIconSize(QSize(72, 72))
        texts = {"title": preview.title, "muted": preview.description}
        self._status = create_label(role="strong", wrap=True)
        labels = [create_label(text, role, wrap=True) for role, text in texts.items() if text]
        labels.append(self._status)
        self._status.setAccessibleName("Placeholder status")
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        column = create_column(STRETCH, icon, *labels, STRETCH, spacing=10)
        column.setAlignment(icon, Qt.AlignmentFlag.AlignHCenter)
        row = create_row(STRETCH, column, STRETCH)
        row.setStretchFactor(column, 4)
        self.setLayout(row)

    def set_status(self, text: str) -> None:
        self._status.setText(text)
