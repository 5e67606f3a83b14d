"""Markers and faces as cached sprites, so that a scatter plot's frame is mostly pixel copies."""

import math
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import numpy as np
import pyqtgraph as pg
from pyqtgraph.graphicsItems.ScatterPlotItem import Symbols
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPixmap, QPolygonF, QTransform

from workbench.detection.face import PORTRAIT_SIZE, Face
from workbench.gui import theme
from workbench.gui.widgets.images import create_qimage
from workbench.reporting.styles import PERSON_COLORS, STYLE_COUNT, Style
from workbench.utils.arrays import Array, group_indices

type MarkerFill = Literal["solid", "hollow", "outlined"]

# Beyond this count, markers overlap too much to show their shapes, and sprites are slow.
MAX_SHAPED_MARKERS = 1500
_SPRITE_PADDING = 2
FACE_ASPECT_RATIO = PORTRAIT_SIZE[0] / PORTRAIT_SIZE[1]
_FACE_PADDING = 6  # In pixels, for the face's border and marker.

_MAX_CACHED_FACES = 1000
_LOAD_TIMEOUT_SECONDS = 0.02


def create_polygon(pixels: Array) -> QPolygonF:
    """Convert positions of shape (n, 2) without a Python loop."""
    polygon = pg.functions.create_qpolygonf(len(pixels))
    if len(pixels):
        pg.functions.ndarray_from_qpolygonf(polygon)[:] = pixels
    return polygon


def draw_tag(painter: QPainter, text: str, anchor: QPointF, bounds: QRectF) -> None:
    """Draw `text` in inverted colors above `anchor`, inside `bounds`."""
    metrics = painter.fontMetrics()
    text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(bounds.width()) - 12)
    box = QRectF(0, 0, metrics.horizontalAdvance(text) + 12, metrics.height() + 4)
    offset = -20 if anchor.y() - 32 > bounds.top() else 20
    box.moveCenter(anchor + QPointF(0, offset))
    box.moveLeft(min(max(box.left(), bounds.left()), bounds.right() - box.width()))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(theme.get_color("text"))
    painter.drawRoundedRect(box, 4, 4)
    painter.setPen(theme.get_color("base"))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)


def create_transparent_pixmap(width: int, height: int, pixel_ratio: float) -> QPixmap:
    pixmap = QPixmap(math.ceil(width * pixel_ratio), math.ceil(height * pixel_ratio))
    pixmap.setDevicePixelRatio(pixel_ratio)
    pixmap.fill(Qt.GlobalColor.transparent)
    return pixmap


@lru_cache(4096)
def _create_sprite(
    style: Style, size: int, fill: MarkerFill, outline_color: str, pixel_ratio: float
) -> QPixmap:
    color, extent = style.color, size + 2 * _SPRITE_PADDING
    sprite = create_transparent_pixmap(extent, extent, pixel_ratio)
    path = QTransform(size, 0, 0, size, extent / 2, extent / 2).map(Symbols[style.screen_symbol])
    with QPainter(sprite) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if fill != "hollow":
            painter.fillPath(path, QColor(color))
        if fill != "solid":
            stroke_color = QColor(color if fill == "hollow" else outline_color)
            painter.strokePath(path, QPen(stroke_color, 1.3 if size > 8 else 0.9))
    return sprite


def draw_markers(
    painter: QPainter,
    pixels: Array,
    style_indices: Array,
    get_style: Callable[[int], Style],
    size: int,
    fill: MarkerFill = "solid",
) -> None:
    """Draw a marker at each of `pixels`, of shape (n, 2), in the style of its index."""
    if len(pixels) > MAX_SHAPED_MARKERS:
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        for indices in group_indices(style_indices % len(PERSON_COLORS)):
            color = get_style(int(style_indices[indices[0]])).color
            painter.setPen(QPen(QColor(color), min(size, 5) - 1))
            painter.drawPoints(create_polygon(pixels[indices]))
        painter.restore()
        return
    outline_color = theme.get_color("text").name() if fill == "outlined" else ""
    pixel_ratio, keys = painter.device().devicePixelRatioF(), (style_indices % STYLE_COUNT).tolist()
    sprites = {
        key: _create_sprite(get_style(key), size, fill, outline_color, pixel_ratio)
        for key in set(keys)
    }
    corners = (pixels - size / 2 - _SPRITE_PADDING).round().astype(int).tolist()
    for (left, top), key in zip(corners, keys, strict=True):
        painter.drawPixmap(left, top, sprites[key])


def draw_uniform_markers(
    painter: QPainter, pixels: Array, style: Style, size: int, fill: MarkerFill
) -> None:
    draw_markers(painter, pixels, np.zeros(len(pixels), int), lambda _: style, size, fill)


def get_face_width(height: int) -> int:
    return 2 * round(height * FACE_ASPECT_RATIO / 2)


def _render_face(
    face: Face, height: int, style: Style, fill: MarkerFill | None, pixel_ratio: float
) -> QPixmap:
    width = get_face_width(height)
    rect = QRectF(_FACE_PADDING, _FACE_PADDING, width, height)
    sprite = create_transparent_pixmap(
        width + 2 * _FACE_PADDING, height + 2 * _FACE_PADDING, pixel_ratio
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
    """Draws faces with a border in their style's color. Loading has a timeout per frame."""

    def __init__(self) -> None:
        self._sprites: dict[tuple, QPixmap] = {}
        self.begin_frame()

    def begin_frame(self) -> None:
        self._deadline = 0.0
        self.is_incomplete = False

    def draw_face(
        self, painter: QPainter, face: Face, rect: QRectF, style: Style, fill: MarkerFill | None
    ) -> None:
        """Draw `face` with a marker of `fill` at its corner, unless loading has timed out."""
        appearance = int(rect.height()), style, fill, painter.device().devicePixelRatioF()
        if (key := (face.digest, *appearance, theme.is_dark())) not in self._sprites:
            self._deadline = self._deadline or time.monotonic() + _LOAD_TIMEOUT_SECONDS
            if time.monotonic() > self._deadline:
                self.is_incomplete = True
                return
            if len(self._sprites) >= _MAX_CACHED_FACES:
                self._sprites.clear()
            self._sprites[key] = _render_face(face, *appearance)
        sprite = self._sprites[key]
        painter.drawPixmap(int(rect.x()) - _FACE_PADDING, int(rect.y()) - _FACE_PADDING, sprite)
