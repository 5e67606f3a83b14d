"""Pre-rendered faces, so that a frame of the scatter plot is mostly pixel copies."""

import time

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPixmap

from workbench.detection.face import PORTRAIT_SIZE, Face
from workbench.gui import theme
from workbench.gui.plots.markers import MarkerFill, create_transparent_pixmap, draw_uniform_markers
from workbench.gui.widgets.images import create_qimage
from workbench.reporting.styles import Style

FACE_ASPECT_RATIO = PORTRAIT_SIZE[0] / PORTRAIT_SIZE[1]
FACE_PADDING = 6  # Room around the face for its border and its marker.

_MAX_CACHED_FACES = 1000
_LOAD_SECONDS = 0.02


def get_face_width(height: int) -> int:
    return 2 * round(height * FACE_ASPECT_RATIO / 2)


def _render_face(
    face: Face, height: int, style: Style, fill: MarkerFill | None, pixel_ratio: float
) -> QPixmap:
    width = get_face_width(height)
    rect = QRectF(FACE_PADDING, FACE_PADDING, width, height)
    sprite = create_transparent_pixmap(
        width + 2 * FACE_PADDING, height + 2 * FACE_PADDING, pixel_ratio
    )
    image = create_qimage(face.portrait).scaledToHeight(
        round(height * pixel_ratio), Qt.TransformationMode.SmoothTransformation
    )
    with QPainter(sprite) as painter:
        painter.drawImage(rect, image)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(style.color), 2))
        painter.drawRoundedRect(rect, 2, 2)
        if fill:
            draw_uniform_markers(
                painter, np.array([[rect.left() + 1, rect.bottom() - 1]]), style, 10, fill
            )
    return sprite


class FaceSprites:
    """Faces with a border in their style's color. Reading is limited in time per frame."""

    def __init__(self) -> None:
        self._sprites: dict[tuple, QPixmap] = {}
        self.begin_frame(1)

    def begin_frame(self, pixel_ratio: float) -> None:
        self._context = pixel_ratio, theme.is_dark()
        self._deadline = 0.0
        self.is_incomplete = False

    def get_sprite(
        self, face: Face, height: int, style: Style, fill: MarkerFill | None
    ) -> QPixmap | None:
        """Return the face with a marker of `fill` at its corner, or None after the deadline."""
        key = face.digest, height, style, fill, self._context
        if key not in self._sprites:
            self._deadline = self._deadline or time.monotonic() + _LOAD_SECONDS
            if time.monotonic() > self._deadline:
                self.is_incomplete = True
                return None
            if len(self._sprites) >= _MAX_CACHED_FACES:
                self._sprites.clear()
            self._sprites[key] = _render_face(face, height, style, fill, self._context[0])
        return self._sprites[key]
