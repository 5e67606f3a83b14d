"""The video, with a box and a label on each face."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.images import draw_image, fit_rect
from workbench.utils.arrays import Array

# Overlays lie on the video, so their colors do not follow the theme.
_BACKGROUND, _FOREGROUND, _MUTED = QColor("#101216"), QColor("#f2f4f8"), QColor("#a9b1bf")
_SCRIM, _WARNING = QColor(16, 18, 22, 210), QColor("#f0b44c")
_RADIUS = 8
_MAX_LABEL_WIDTH = 260
_CENTERED = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap


@dataclass(frozen=True)
class FaceBox:
    """`box` is in frame pixels. `style` is the person's, or None for an unknown face."""

    track_id: int
    box: tuple[int, ...]
    label: str
    style: int | None = None
    is_selected: bool = False
    has_suggestion: bool = False
    is_possible_photo: bool = False

    def describe(self) -> str:
        return f"{self.label}, possible photo" if self.is_possible_photo else self.label


@dataclass(frozen=True)
class Banner:
    """Text over the video. `fraction` adds a progress bar."""

    title: str = ""
    detail: str = ""
    fraction: float | None = None


class VideoView(QWidget):
    """The arrow keys move among the faces, Enter activates one, and Space toggles playback."""

    face_activated = Signal(object)  # A track id, or None for the background.
    suggestion_confirmed = Signal(int)
    playback_toggled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Video")
        self.image: Array | None = None
        self.faces: Sequence[FaceBox] = ()
        self.banner, self.badge, self.is_mirrored = Banner(), "", False
        self._cursor_id: int | None = None
        self.confirm_rects: dict[int, QRectF] = {}  # The painted Yes buttons, by track id.
        self.setMinimumSize(280, 100)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_frame(
        self, image: Array | None, faces: Sequence[FaceBox], banner: Banner, badge: str = ""
    ) -> None:
        """Without an `image`, the banner fills the view."""
        self.image, self.faces, self.banner, self.badge = image, faces, banner, badge
        texts = (banner.title, banner.detail, badge, *(face.describe() for face in faces))
        if (description := "; ".join(filter(None, texts))) != self.accessibleDescription():
            self.setAccessibleDescription(description)
        self.update()

    def map_box(self, box: tuple[int, ...]) -> QRectF:
        """Return the widget rectangle of a frame's (left, top, width, height)."""
        assert self.image is not None
        target = fit_rect(self.image, self.rect())
        left, top, width, height = (side * target.width() / self.image.shape[1] for side in box)
        left = target.width() - left - width if self.is_mirrored else left
        return QRectF(target.left() + left, target.top() + top, width, height)

    def _find_face(self, position: QPointF) -> FaceBox | None:
        """Return the smallest face whose box or label is at `position`."""
        label_height = self.fontMetrics().height() + 8
        hits = [
            face
            for face in self.faces
            if self.map_box(face.box).adjusted(-6, -label_height, 6, 6).contains(position)
        ]
        return min(hits, key=lambda face: face.box[2], default=None)

    @guard_override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        shapes, face = Qt.CursorShape, self._find_face(event.position())
        self.setCursor(shapes.PointingHandCursor if face else shapes.ArrowCursor)

    @guard_override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        face, self._cursor_id = self._find_face(event.position()), None
        for track_id, rect in self.confirm_rects.items():
            if rect.contains(event.position()):
                self.suggestion_confirmed.emit(track_id)
                return
        self.face_activated.emit(face.track_id if face else None)

    @guard_override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        faces = sorted(self.faces, key=lambda face: self.map_box(face.box).left())
        track_ids = [face.track_id for face in faces]
        step = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}.get(Qt.Key(event.key()))
        has_cursor = self._cursor_id in track_ids
        if event.key() == Qt.Key.Key_Space:
            self.playback_toggled.emit()
        elif step and faces:
            index = track_ids.index(self._cursor_id or 0) + step if has_cursor else min(step, 0)
            self._cursor_id = track_ids[index % len(faces)]
            self.update()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and faces:
            self.face_activated.emit(self._cursor_id if has_cursor else track_ids[0])
        else:
            super().keyPressEvent(event)

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        self.confirm_rects = {}
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            _fill_rounded_rect(painter, QRectF(self.rect()), _BACKGROUND, _RADIUS)
            if self.image is None:
                self._paint_message(painter)
            else:
                self._paint_frame(painter, self.image)
            if self.hasFocus():
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.setPen(QPen(theme.get_color("accent"), 2))
                painter.drawRoundedRect(QRectF(self.rect()).adjusted(1, 1, -1, -1), 7, 7)

    def _paint_message(self, painter: QPainter) -> None:
        center = self.rect().center()
        icon = theme.get_icon("mdi6.video-outline", "disabled")
        icon.paint(painter, center.x() - 28, center.y() - 78, 56, 56)
        top_aligned = Qt.AlignmentFlag.AlignHCenter | Qt.TextFlag.TextWordWrap
        area = QRectF(24, center.y() - 14, self.width() - 48, self.height() / 2)
        painter.setFont(theme.get_font("heading"))
        painter.setPen(_FOREGROUND)
        title_rect = painter.boundingRect(area, top_aligned, self.banner.title)
        painter.drawText(area, top_aligned, self.banner.title)
        area.setTop(title_rect.bottom() + 6)
        painter.setFont(theme.get_font("body"))
        painter.setPen(_MUTED)
        painter.drawText(area, top_aligned, self.banner.detail)

    def _paint_frame(self, painter: QPainter, image: Array) -> None:
        target = fit_rect(image, self.rect())
        # OpenCV scales several times faster than QPainter, and without the GIL.
        size = (target.size() * self.devicePixelRatioF()).toSize()
        while image.shape[1] >= 2 * size.width():
            image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        scaled = cv2.resize(image, (max(size.width(), 1), max(size.height(), 1)))
        origin = QPointF(target.topLeft().toPoint())
        pixel_rect = QRectF(origin, size.toSizeF() / self.devicePixelRatioF())
        draw_image(painter, pixel_rect, cv2.flip(scaled, 1) if self.is_mirrored else scaled)
        painter.setFont(theme.get_font("strong"))
        for face in sorted(self.faces, key=lambda face: face.is_selected):
            self._paint_face(painter, face)
        if self.badge:
            self._paint_label(painter, self.badge, QPointF(0, 10))
        if self.banner.title:
            self._paint_banner(painter, target)

    def _paint_face(self, painter: QPainter, face: FaceBox) -> None:
        rect = self.map_box(face.box)
        color = _FOREGROUND if face.style is None else theme.get_person_color(face.style)
        color = _WARNING if face.is_possible_photo else color
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(QColor(0, 0, 0, 110), 4.5))
        painter.drawRoundedRect(rect, 6, 6)
        line_style = Qt.PenStyle.DashLine if face.style is None else Qt.PenStyle.SolidLine
        painter.setPen(QPen(color, 2.5, line_style))
        painter.drawRoundedRect(rect, 6, 6)
        if face.is_selected or (self.hasFocus() and face.track_id == self._cursor_id):
            for ring_color, width in ((_FOREGROUND, 5), (theme.get_color("primary"), 3)):
                painter.setPen(QPen(ring_color, width))
                painter.drawRoundedRect(rect.adjusted(-6, -6, 6, 6), 10, 10)
            rect.adjust(0, -6, 0, 6)
        height = painter.fontMetrics().height() + 8
        top = rect.top() - height if rect.top() >= height else rect.top() + 4
        if face.label:
            self._paint_label(painter, face.label, QPointF(rect.center().x(), top), face.style)
        below = QPointF(rect.center().x(), min(rect.bottom() + 4, self.height() - height))
        if face.is_possible_photo:
            self._paint_label(painter, "Possible photo", below, color=_WARNING)
        elif face.has_suggestion:
            self.confirm_rects[face.track_id] = paint_confirm_button(painter, below)

    def _paint_label(
        self,
        painter: QPainter,
        text: str,
        top_center: QPointF,
        style: int | None = None,
        color: QColor = _FOREGROUND,
    ) -> None:
        metrics, indent = painter.fontMetrics(), 0 if style is None else 14
        text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, _MAX_LABEL_WIDTH)
        width = metrics.horizontalAdvance(text) + 14 + indent
        left = min(max(top_center.x() - width / 2, 10), self.width() - width - 10)
        rect = QRectF(left, top_center.y(), width, metrics.height() + 4)
        _fill_rounded_rect(painter, rect, _SCRIM, 5)
        if style is not None:
            theme.draw_marker(painter, style, rect.left() + 11, rect.center().y(), 10)
        painter.setPen(color)
        painter.drawText(rect.adjusted(indent, 0, 0, 0), Qt.AlignmentFlag.AlignCenter, text)

    def _paint_banner(self, painter: QPainter, target: QRectF) -> None:
        line_height = painter.fontMetrics().height()
        rect = QRectF(0, 0, min(380, self.width() - 16), 2 * line_height + 24)
        rect.moveCenter(QPointF(target.center().x(), target.bottom() - rect.height() / 2 - 10))
        _fill_rounded_rect(painter, rect, _SCRIM, _RADIUS)
        line = QRectF(rect.left(), rect.top() + 7, rect.width(), line_height + 2)
        painter.setPen(_FOREGROUND)
        offset = 0 if self.banner.detail else line_height / 2
        painter.drawText(line.translated(0, offset), _CENTERED, self.banner.title)
        painter.setFont(theme.get_font("body"))
        painter.drawText(line.translated(0, line_height + 1), _CENTERED, self.banner.detail)
        if self.banner.fraction is not None:
            bar = QRectF(rect.left() + 12, rect.bottom() - 9, rect.width() - 24, 4)
            _fill_rounded_rect(painter, bar, theme.with_alpha(_FOREGROUND, 60), 2)
            bar.setWidth(bar.width() * self.banner.fraction)
            _fill_rounded_rect(painter, bar, _FOREGROUND, 2)


def paint_confirm_button(painter: QPainter, top_center: QPointF) -> QRectF:
    """Paint the button that confirms a suggestion, and return its rectangle."""
    rect = QRectF(top_center.x() - 22, top_center.y(), 44, painter.fontMetrics().height() + 6)
    _fill_rounded_rect(painter, rect, theme.get_color("primary"), 5)
    painter.setPen(theme.get_color("on_primary"))
    painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, "Yes")
    return rect


def _fill_rounded_rect(painter: QPainter, rect: QRectF, color: QColor, radius: float) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(color)
    painter.drawRoundedRect(rect, radius, radius)
