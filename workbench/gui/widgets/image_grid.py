"""A report's `Montage`, scaled to fill its widget, in which an image can be enlarged."""

import math

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QDialog, QSizePolicy, QWidget

from workbench.detection.alignment import resize_image
from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.controls import create_button, create_label, describe_widget
from workbench.gui.widgets.images import CORNER_RADIUS, ImageView, draw_image
from workbench.gui.widgets.layout import create_column, create_row
from workbench.reporting.report import Montage

_GAP = 6
_MAX_LABEL_WIDTH = 170
_ENLARGEMENT_HEIGHT = 560
_Align = Qt.AlignmentFlag


class EnlargementDialog(QDialog):
    """One image of a montage at a large size, with buttons to step through the others."""

    def __init__(self, parent: QWidget, montage: Montage, index: int) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(montage.title)
        self._montage, self._index = montage, index
        self.image_view = ImageView("Enlarged image", None)
        self.caption_label = describe_widget(create_label(role="strong", wrap=True), "Image name")
        buttons = create_row(
            self.caption_label,
            create_button("Previous", lambda: self._move_index(-1), icon="mdi6.chevron-left"),
            create_button("Next", lambda: self._move_index(1), icon="mdi6.chevron-right"),
            create_button("Close", self.accept),
            grow=self.caption_label,
        )
        layout = create_column(self.image_view, buttons, grow=self.image_view)
        layout.setContentsMargins(12, 12, 12, 12)
        self.setLayout(layout)
        self.resize(580, 620)
        self._move_index(0)

    def _move_index(self, step: int) -> None:
        montage = self._montage
        self._index = (self._index + step) % len(montage.images)
        image = np.ascontiguousarray(montage.images[self._index])
        width = round(_ENLARGEMENT_HEIGHT * image.shape[1] / image.shape[0])
        self.image_view.set_pixels(resize_image(image, (width, _ENLARGEMENT_HEIGHT)))
        row, column = divmod(self._index, montage.columns)
        label = montage.row_labels[row].replace("\n", ", ") if montage.row_labels else ""
        caption = montage.captions[self._index] or montage.captions[column]
        self.caption_label.setText(": ".join(filter(None, (label, caption))))


class ImageGrid(QWidget):
    """Shows all of a montage at once. A click enlarges an image, and Enter the first one."""

    def __init__(self, name: str) -> None:
        super().__init__()
        describe_widget(self, name, "Click an image, or press Enter, to enlarge it.")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setMinimumSize(200, 120)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.montage: Montage | None = None

    def show_montage(self, montage: Montage | None) -> None:
        self.montage = montage if montage and len(montage.images) else None
        self.setAccessibleDescription(montage.title if montage else "")
        self.update()

    def compute_layout(self, montage: Montage) -> tuple[list[QRectF], float, float]:
        """Return the rectangle of each image, and the left edge and width of the row labels."""
        count, metrics = len(montage.images), self.fontMetrics()
        columns = min(montage.columns, count)
        caption_heights = [
            (metrics.height() + 3) * any(montage.captions[start : start + columns])
            for start in range(0, count, columns)
        ]
        rows = len(caption_heights)
        widths = [metrics.size(0, text).width() + 2 * _GAP + 2 for text in montage.row_labels]
        label_width = min(max(widths, default=0), _MAX_LABEL_WIDTH, self.width() / 5)
        image_height, image_width = montage.images[0].shape[:2]
        scale = min(
            ((self.width() - label_width) / columns - _GAP) / image_width,
            ((self.height() - sum(caption_heights)) / rows - _GAP) / image_height,
        )
        width, height = (max(4, math.floor(side * scale)) for side in (image_width, image_height))
        # Spare width goes between the columns, where it lets longer captions fit.
        caption_width = max(map(metrics.horizontalAdvance, montage.captions)) + 2
        spare_pitch = (self.width() - label_width) // columns
        pitch = max(width + _GAP, min(caption_width + _GAP, spare_pitch, 2 * width))
        left = (self.width() - label_width - columns * pitch) // 2
        top = (self.height() - rows * (height + _GAP) - sum(caption_heights) + _GAP) // 2
        tops = (top + np.cumsum(caption_heights) + np.arange(rows) * (height + _GAP)).tolist()
        first_left = left + label_width + (pitch - width) // 2
        cells = [
            QRectF(first_left + index % columns * pitch, tops[index // columns], width, height)
            for index in range(count)
        ]
        return cells, left, label_width

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        if (montage := self.montage) is None:
            return
        (cells, left, label_width), metrics = self.compute_layout(montage), self.fontMetrics()
        pitch = cells[1].left() - cells[0].left() if min(montage.columns, len(cells)) > 1 else 300
        with QPainter(self) as painter:
            for cell, image, caption in zip(cells, montage.images, montage.captions, strict=True):
                if image.min() < 255:  # A white image is an empty cell, as on paper.
                    draw_image(painter, cell, image, CORNER_RADIUS)
                box = QRectF(0, cell.top() - metrics.height() - 2, pitch, metrics.height())
                box.moveLeft(cell.center().x() - pitch / 2)
                text = metrics.elidedText(caption, Qt.TextElideMode.ElideMiddle, int(pitch) - 2)
                painter.setPen(theme.get_color("muted"))
                painter.drawText(box, _Align.AlignCenter, text)
            painter.setPen(theme.get_color("text"))
            for cell, text in zip(cells[:: montage.columns], montage.row_labels, strict=False):
                box = QRectF(left, cell.top(), label_width - _GAP, cell.height())
                flags = _Align.AlignRight | _Align.AlignVCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(box, flags, text)
            if self.hasFocus():
                painter.setPen(QPen(theme.get_color("accent"), 2))
                painter.drawRect(cells[0].adjusted(-1, -1, 1, 1))

    @guard_override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self.montage and event.button() == Qt.MouseButton.LeftButton:
            for index, cell in enumerate(self.compute_layout(self.montage)[0]):
                if cell.contains(event.position()):
                    EnlargementDialog(self, self.montage, index).open()

    @guard_override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.montage and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            EnlargementDialog(self, self.montage, 0).open()
        else:
            super().keyPressEvent(event)
