"""Drawing NumPy arrays as images."""

import numpy as np
from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QBrush, QImage, QPainter, QPaintEvent, QTransform
from PySide6.QtWidgets import QSizePolicy, QWidget

from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.utils.arrays import Array

PORTRAIT_ASPECT_RATIO = 92 / 112
CORNER_RADIUS = 4

_FORMATS = {
    (): QImage.Format.Format_Grayscale8,
    (3,): QImage.Format.Format_RGB888,
    (4,): QImage.Format.Format_RGBA8888,
}


def _wrap_pixels(pixels: Array) -> QImage:
    """Return a QImage that shares the memory of the C-contiguous array `pixels`."""
    height, width = pixels.shape[:2]
    return QImage(pixels.data, width, height, pixels.strides[0], _FORMATS[pixels.shape[2:]])


def create_qimage(pixels: Array) -> QImage:
    """Return a copy of a gray, RGB or RGBA uint8 array."""
    pixels = np.ascontiguousarray(pixels)
    return _wrap_pixels(pixels).copy()


def draw_image(painter: QPainter, target: QRect | QRectF, pixels: Array, radius: float = 0) -> None:
    """Draw `pixels` scaled to `target`, with corners rounded by `radius`."""
    pixels = np.ascontiguousarray(pixels)
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    if not radius:
        painter.drawImage(target, _wrap_pixels(pixels))
        return
    # A texture brush repeats, so the edge pixels are padded to keep the opposite edge out.
    padding = [(1, 1), (1, 1), (0, 0)][: pixels.ndim]
    brush = QBrush(create_qimage(np.pad(pixels, padding, "edge")))
    transform = QTransform().translate(target.left(), target.top())
    transform.scale(target.width() / pixels.shape[1], target.height() / pixels.shape[0])
    brush.setTransform(transform.translate(-1, -1))
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(brush)
    painter.drawRoundedRect(target, radius, radius)
    painter.restore()


def fit_rect(pixels: Array, bounds: QRect | QRectF) -> QRectF:
    """Return the largest rectangle centered in `bounds` with the aspect ratio of `pixels`."""
    scale = min(bounds.width() / pixels.shape[1], bounds.height() / pixels.shape[0])
    target = QRectF(0, 0, pixels.shape[1] * scale, pixels.shape[0] * scale)
    target.moveCenter(QRectF(bounds).center())
    return target


class ImageView(QWidget):
    """A portrait of a fixed `height`, or an image that fills its space if `height` is None."""

    def __init__(self, name: str, height: int | None = 168) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.pixels: Array | None = None
        if height is None:
            self.setMinimumSize(46, 56)
            self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        else:
            self.setFixedSize(round(height * PORTRAIT_ASPECT_RATIO), height)

    def set_pixels(self, pixels: Array | None) -> None:
        self.pixels = pixels
        self.update()

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self.pixels is not None:
                draw_image(painter, fit_rect(self.pixels, self.rect()), self.pixels, CORNER_RADIUS)
                return
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.get_color("text", 16))
            painter.drawRoundedRect(self.rect(), CORNER_RADIUS, CORNER_RADIUS)
