"""An equation, typeset with Matplotlib's mathtext in the theme's text color."""

import threading
from functools import lru_cache

import numpy as np
from PySide6.QtCore import QRectF, QSize
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget
lazy from matplotlib.font_manager import FontProperties
lazy from matplotlib.mathtext import MathTextParser

from workbench.detection.alignment import resize_image
from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.images import draw_image
from workbench.utils.arrays import Array

_EM_PIXELS = 64
_FONT_SCALE = 1.6
_parser_lock = threading.Lock()  # All mathtext parsers share one grammar object.


@lru_cache(maxsize=64)
def render_equation(equation: str) -> Array:
    """Return the uint8 opacity mask of `equation`. This is slow, so call it in a job."""
    font = FontProperties(size=_EM_PIXELS, math_fontfamily="cm")
    with _parser_lock:
        return np.array(MathTextParser("agg").parse(f"${equation}$", 72, font).image)


class EquationView(QWidget):
    """Shows `opacity`, a result of `render_equation`, at a size that follows the font."""

    opacity: Array | None = None

    def minimumSizeHint(self) -> QSize:
        return QSize(220, 3 * self.fontMetrics().height())

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        if self.opacity is None:
            return
        size, available = np.array(self.opacity.shape[::-1]), np.array(self.size().toTuple())
        scale = min(*(available / size), _FONT_SCALE * self.fontInfo().pixelSize() / _EM_PIXELS)
        width, height = np.ceil(size * scale * self.devicePixelRatioF()).astype(int).tolist()
        pixels = np.full((height, width, 4), theme.get_color("text").getRgb(), np.uint8)
        pixels[..., 3] = resize_image(self.opacity, (width, height))
        size = np.array([width, height]) / self.devicePixelRatioF()
        with QPainter(self) as painter:
            draw_image(painter, QRectF(*(available - size) // 2, *size), pixels)
