"""A typeset equation in the theme's text color."""

import numpy as np
from PySide6.QtCore import QRectF, QSize
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from workbench.detection.alignment import resize_image
from workbench.explanation.equations import EM_PIXELS, render_equation
from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.images import draw_image

_EM_PER_HEIGHT = 0.38  # Leaves room for a fraction.


class EquationView(QWidget):
    """Call `render_equation` in a job first: its result is cached, and its first call is slow."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Equation")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(220, 52)
        self.equation = ""

    def set_equation(self, equation: str) -> None:
        self.equation = equation
        self.setAccessibleDescription(equation)
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(420, 52)

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.equation:
            return
        mask = render_equation(self.equation)
        height, width = mask.shape
        scale = min(
            self.width() / width, self.height() / height, _EM_PER_HEIGHT * self.height() / EM_PIXELS
        )
        ratio = self.devicePixelRatioF()
        size = max(1, round(width * scale * ratio)), max(1, round(height * scale * ratio))
        pixels = np.empty((size[1], size[0], 4), np.uint8)
        pixels[:] = theme.get_color("text").getRgb()
        pixels[..., 3] = resize_image(mask, size)
        width, height = size[0] / ratio, size[1] / ratio
        target = QRectF((self.width() - width) // 2, (self.height() - height) // 2, width, height)
        with QPainter(self) as painter:
            draw_image(painter, target, pixels)
