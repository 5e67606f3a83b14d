"""The interactive scatter plot of a projection: pyqtgraph's axes and zoom around a QPainter.

One graphics item per series costs over a millisecond to create, so a scatter of 40 people would
block the window. Painting arrays directly has no such cost.
"""

import html
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import (
    QFontMetrics,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPixmap,
    QPolygonF,
)
from PySide6.QtWidgets import QGraphicsGridLayout, QSizePolicy

from workbench.feature_space.decision_regions import DecisionRegions
from workbench.feature_space.projection import ScatterProjection
from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.plots.markers import create_polygon, create_transparent_pixmap, draw_tag
from workbench.gui.plots.scatter_renderer import (
    MAX_CALLOUT_COUNT,
    ScatterOptions,
    ScatterRenderer,
    ScatterScene,
    create_region_image,
)
from workbench.gui.widgets.images import draw_image
from workbench.utils.arrays import Array
from workbench.utils.text import truncate_text

KEYBOARD_HELP = (
    "Arrow keys select the next image, and with Shift add it to the selection. P selects the "
    "person, Escape clears. + and − zoom, 0 fits all. Ctrl with an arrow key moves the cross."
)

_HIT_RADIUS = 10
_MAX_CLICK_DISTANCE = 4
_ZOOM_STEP = 1.5
_TRAIL_LENGTH = 20
_Key, _Modifier = Qt.Key, Qt.KeyboardModifier
_ARROW_DIRECTIONS = {
    _Key.Key_Left: (-1, 0),
    _Key.Key_Right: (1, 0),
    _Key.Key_Up: (0, 1),
    _Key.Key_Down: (0, -1),
}


@dataclass(frozen=True, eq=False)
class LiveFace:
    """A face's `features` in the plot's space, and its person's style index if it is known."""

    features: Array
    style: int | None
    caption: str


def _create_nearest_pen() -> QPen:
    return QPen(theme.get_color("accent"), 2.5)


class ScatterPlot(pg.GraphicsView):
    """Dragging pans, or draws a lasso with Shift or in lasso mode; the wheel zooms.

    Signals carry dataset rows. A compact plot has no axes and emits no `position_clicked`.
    It is no `PlotWidget`, whose disabled context menu has some 70 widgets to create and restyle.
    """

    row_hovered = Signal(object)
    rows_selected = Signal(list)
    position_clicked = Signal(object)

    projection: ScatterProjection | None = None
    _layer_key: tuple | None = None

    def __init__(self, name: str = "Feature scatter", compact: bool = False) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setMinimumSize(150, 110)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)
        container = pg.GraphicsWidget()
        self.view_box = pg.ViewBox(container, enableMenu=False)
        self.view_box.disableAutoRange()
        self._layout = QGraphicsGridLayout(container)
        self._layout.setSpacing(0)
        self._layout.addItem(self.view_box, 0, 1)
        self.axes: dict[str, pg.AxisItem] = {}
        for side, cell in () if compact else (("bottom", (1, 1)), ("left", (0, 0))):
            self.axes[side] = axis = pg.AxisItem(side, linkView=self.view_box, parent=container)
            axis.enableAutoSIPrefix(False)
            axis.setStyle(maxTextLevel=0, maxTickLevel=0, tickLength=4)
            self._layout.addItem(axis, *cell)
        self.setCentralItem(container)  # Last: a view box must be notified of joining the scene.
        self.renderer = ScatterRenderer(compact)
        self.selected_rows: tuple[int, ...] = ()
        self._is_compact, self._message = compact, ""
        self._styles: Array = np.empty(0, int)
        self._options = ScatterOptions()
        self._layer = QPixmap()
        self.regions: DecisionRegions | None = None
        self._region_image, self._region_opacity = QImage(), 1.0
        self._hovered_row: int | None = None
        self._cross: Array | None = None
        self._live_faces: Mapping[int, LiveFace] = {}
        self._trails: dict[int, deque[Array]] = {}
        self._fitted_bounds: Array = np.array([[-1.0, -1.0], [1.0, 1.0]])
        self._is_view_manual = False
        self._press_position = QPointF()
        self._lasso: QPolygonF | None = None
        self._repaint_timer = QTimer(self, singleShot=True, interval=1)
        self._repaint_timer.timeout.connect(self._invalidate_layer)
        self.view_box.sigRangeChangedManually.connect(self._on_view_changed_manually)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleDescription(KEYBOARD_HELP)
        self._apply_theme()

    def _apply_theme(self) -> None:
        self.setBackground(theme.get_color("base"))
        for axis in self.axes.values():
            axis.setPen(theme.get_color("muted", 130))
            axis.setTextPen(theme.get_color("muted"))  # Also colors the title.
        self._layer_key = None

    @guard_override
    def changeEvent(self, event: QEvent) -> None:
        # The base constructor sends this event before the axes exist.
        if event.type() == QEvent.Type.PaletteChange and hasattr(self, "axes"):
            self._apply_theme()
        super().changeEvent(event)

    def get_plot_rect(self) -> QRectF:
        """Return the area inside the axes, in viewport pixels."""
        return self.viewportTransform().mapRect(self.view_box.sceneBoundingRect())

    def _get_pixel_transform(self) -> tuple[Array, Array]:
        rect, (low, high) = self.get_plot_rect(), np.array(self.view_box.viewRange()).T
        scale = np.array([max(rect.width(), 1), -max(rect.height(), 1)]) / (high - low)
        return scale, np.array([rect.left(), rect.bottom()]) - scale * low

    def map_to_pixels(self, positions: Array) -> Array:
        """Convert plot coordinates of shape (..., 2) to viewport pixels."""
        scale, offset = self._get_pixel_transform()
        return positions * scale + offset

    def show_projection(
        self,
        projection: ScatterProjection,
        person_styles: Array | None = None,
        covered_points: Array | None = None,
    ) -> None:
        """Show `projection`; `person_styles` holds a style index per dataset label.

        Unless the user has zoomed, the view fits `covered_points` (default: all positions).
        """
        previous, self.projection = self.projection, projection
        if previous is None or previous.dataset is not projection.dataset:
            self._hovered_row, self._is_view_manual = None, False
        elif not np.array_equal(previous.people, projection.people):
            self._is_view_manual = False
        person_count = len(projection.dataset.people)
        self._styles = np.arange(person_count) if person_styles is None else person_styles
        if projection is not previous:
            self._live_faces, self._trails = {}, {}
        self._cross = None
        for axis, title in zip(self.axes.values(), projection.axis_titles, strict=False):
            if axis.labelText != html.escape(title):
                axis.setLabel(html.escape(title))
            if axis.style["showValues"] != projection.has_units:
                axis.setStyle(showValues=projection.has_units)
                axis.setTicks(None if projection.has_units else [])
        side, top = 0 if self._is_compact else 2, QFontMetrics(theme.get_font("caption")).height()
        self._layout.setContentsMargins(side, top + 2, side, side)
        self._layout.activate()
        if covered_points is None:
            covered_points = np.vstack([projection.points, projection.prototypes])
        self._fit_view(projection, covered_points)
        self._invalidate_layer()

    def show_message(self, text: str = "") -> None:
        """Show `text` instead of a projection."""
        self.projection, self._message, self.regions = None, text, None
        self.viewport().update()

    def show_regions(self, regions: DecisionRegions | None, opacity: float = 1) -> None:
        """Shade the plot by `regions`; call it after `show_projection`."""
        if regions and regions is not self.regions:
            self._region_image = create_region_image(regions, self._styles)
        self.regions, self._region_opacity = regions, opacity
        self._invalidate_layer()

    def show_live_faces(self, faces: Mapping[int, LiveFace]) -> None:
        """Move each of `faces`, by track, to its position in the projection, leaving a trail."""
        if self.projection is None:
            return
        self._live_faces = faces
        self._trails = {key: self._trails.get(key, deque(maxlen=_TRAIL_LENGTH)) for key in faces}
        for key, face in faces.items():
            trail, position = self._trails[key], self.projection.transform_points(face.features)
            if not trail or not np.array_equal(trail[-1], position):
                trail.append(position)
        self.viewport().update()

    def set_options(self, options: ScatterOptions) -> None:
        self._options = options
        shape = Qt.CursorShape.CrossCursor if options.is_lasso_mode else Qt.CursorShape.ArrowCursor
        self.viewport().setCursor(shape)
        self.viewport().update()

    def set_selected_rows(self, rows: Sequence[int]) -> None:
        """Mark the first of `rows`; with several, dim every other image."""
        self.selected_rows = tuple(rows)
        self.viewport().update()

    def set_hovered_row(self, row: int | None) -> None:
        self._hovered_row = row
        self.viewport().update()

    def reset_view(self) -> None:
        self._is_view_manual = False
        self._set_view(self._fitted_bounds.mean(axis=0), np.ptp(self._fitted_bounds, axis=0))

    def _set_view(self, center: Array, size: Array) -> None:
        self.view_box.setRange(QRectF(*(center - size / 2), *size), padding=0)

    def zoom_view(self, factor: float) -> None:
        """Magnify by `factor`, centered on the selected image if there is one."""
        low, high = np.array(self.view_box.viewRange()).T
        index = self._find_index(self.selected_rows[0]) if self.selected_rows else None
        center = (low + high) / 2
        if self.projection and index is not None:
            center = self.projection.points[index]
        self._is_view_manual = True
        self._set_view(center, (high - low) / factor)

    def _on_view_changed_manually(self) -> None:
        self._is_view_manual = True

    def _fit_view(self, projection: ScatterProjection, positions: Array) -> None:
        """Keep the axes still while they fit `positions` well enough."""
        if not len(positions):
            return
        low, high = positions.min(axis=0), positions.max(axis=0)
        max_span = (high - low).max() or 1
        span = np.where(high - low > 1e-9 * max_span, high - low, max_span)
        radius = (0.62 if len(projection.people) <= MAX_CALLOUT_COUNT else 0.545) * span
        self._fitted_bounds = (low + high) / 2 + np.array([-radius, radius])
        view_low, view_high = np.array(self.view_box.viewRange()).T
        is_inside = (low - 0.02 * span > view_low).all() and (high + 0.02 * span < view_high).all()
        is_too_wide = (view_high - view_low > 2.6 * radius).any()
        if not self._is_view_manual and (is_too_wide or not is_inside):
            self.reset_view()

    def _invalidate_layer(self) -> None:
        self._layer_key = None
        self.viewport().update()

    def _find_index(self, row: int | None) -> int | None:
        if self.projection is None:
            return None
        matches = np.flatnonzero(self.projection.rows == row)
        return int(matches[0]) if len(matches) else None

    def _find_row(self, position: QPointF) -> int | None:
        """Return the image under `position`: its face, or else the nearest marker."""
        if not self.projection or not len(self.projection.rows):
            return None
        for row, box in self.renderer.face_boxes.items():
            if box.contains(position):
                return row
        distances = np.hypot(*(self.map_to_pixels(self.projection.points) - position.toTuple()).T)
        if distances.min() > _HIT_RADIUS:
            return None
        return int(self.projection.rows[distances.argmin()])

    def _get_person_rows(self, label: int) -> list[int]:
        assert self.projection is not None
        return self.projection.rows[self.projection.labels == label].tolist()

    def _find_enclosed_rows(self, lasso: QPolygonF) -> list[int]:
        if not self.projection:
            return []
        pixels = self.map_to_pixels(self.projection.points).tolist()
        return [
            row
            for row, (x, y) in zip(self.projection.rows.tolist(), pixels, strict=True)
            if lasso.containsPoint(QPointF(x, y), Qt.FillRule.WindingFill)
        ]

    def _set_cross(self, position: Array) -> None:
        self.rows_selected.emit([])
        self._cross = position
        self.position_clicked.emit(position)
        self.viewport().update()

    @guard_override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._press_position = event.position()
        is_lasso = self._options.is_lasso_mode or event.modifiers() & _Modifier.ShiftModifier
        if is_lasso and event.button() == Qt.MouseButton.LeftButton:
            self._lasso = QPolygonF([event.position()])
        else:
            super().mousePressEvent(event)

    @guard_override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._lasso is not None:
            self._lasso.append(event.position())
            self.viewport().update()
            return
        super().mouseMoveEvent(event)
        if (row := self._find_row(event.position())) != self._hovered_row:
            self.set_hovered_row(row)
            self.row_hovered.emit(row)

    @guard_override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        lasso, self._lasso, position = self._lasso, None, event.position()
        self.viewport().update()
        if lasso is None:
            super().mouseReleaseEvent(event)
        elif max(lasso.boundingRect().size().toTuple()) > _MAX_CLICK_DISTANCE:
            self.rows_selected.emit(self._find_enclosed_rows(lasso))
            return
        is_click = (position - self._press_position).manhattanLength() <= _MAX_CLICK_DISTANCE
        if is_click and self.projection and self.get_plot_rect().contains(position):
            self._on_clicked(position, bool(event.modifiers() & _Modifier.ShiftModifier))

    def _on_clicked(self, position: QPointF, extends_selection: bool) -> None:
        row = self._find_row(position)
        boxes = [*self.renderer.label_boxes.items(), *self.renderer.prototype_boxes.items()]
        labels = [label for label, box in boxes if box.contains(position)]
        if row is None and not labels and not self._is_compact:
            scale, offset = self._get_pixel_transform()
            self._set_cross((np.array(position.toTuple()) - offset) / scale)
            return
        rows = [row] if row is not None else self._get_person_rows(labels[0]) if labels else []
        self._cross = None
        kept_rows = self.selected_rows if extends_selection else ()
        self.rows_selected.emit(list(dict.fromkeys([*rows, *kept_rows])))

    @guard_override
    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        if self._hovered_row is not None:
            self.set_hovered_row(None)
            self.row_hovered.emit(None)

    @guard_override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, projection = Qt.Key(event.key()), self.projection
        if projection is None:
            event.ignore()
        elif key in _ARROW_DIRECTIONS:
            self._on_arrow_pressed(projection, np.array(_ARROW_DIRECTIONS[key]), event.modifiers())
        elif key in (_Key.Key_Plus, _Key.Key_Equal, _Key.Key_Minus):
            self.zoom_view(1 / _ZOOM_STEP if key == _Key.Key_Minus else _ZOOM_STEP)
        elif key == _Key.Key_0:
            self.reset_view()
        elif key == _Key.Key_P and self.selected_rows:
            label = projection.dataset.labels[self.selected_rows[0]]
            self.rows_selected.emit(self._get_person_rows(label))
        elif key == _Key.Key_Escape and self.selected_rows:
            self.rows_selected.emit([])
        else:
            event.ignore()

    def _on_arrow_pressed(
        self, projection: ScatterProjection, direction: Array, modifiers: Qt.KeyboardModifier
    ) -> None:
        low, high = np.array(self.view_box.viewRange()).T
        if modifiers & _Modifier.ControlModifier and not self._is_compact:
            start = (low + high) / 2 if self._cross is None else self._cross
            self._set_cross(start + direction * (high - low) / 30)
        elif len(projection.rows):
            rows, self._cross = np.sort(projection.rows).tolist(), None
            current = self.selected_rows[0] if self.selected_rows else None
            index = rows.index(current) + int(direction @ (1, -1)) if current in rows else 0
            row = rows[index % len(rows)]
            kept_rows = self.selected_rows if modifiers & _Modifier.ShiftModifier else ()
            self.rows_selected.emit(list(dict.fromkeys([row, *kept_rows])))
            position = projection.points[self._find_index(row)]
            if ((position < low) | (position > high)).any():
                self._set_view(position, high - low)

    @guard_override
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._paint_content(painter, self.get_plot_rect())

    def _paint_content(self, painter: QPainter, rect: QRectF) -> None:
        if self.projection is None:
            painter.setPen(theme.get_color("muted"))
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(rect.adjusted(16, 0, -16, 0), flags, self._message)
            return
        self._update_layer(self.projection, rect)
        painter.drawPixmap(0, 0, self._layer)
        painter.setClipRect(rect)
        self._paint_live_faces(painter, self.projection, rect)
        self._paint_selection(painter, self.projection, rect)
        self._paint_hovered_face(painter, self.projection, rect)
        if self._lasso is not None:
            painter.setPen(QPen(theme.get_color("accent"), 1.5, Qt.PenStyle.DashLine))
            painter.setBrush(theme.get_color("accent", 36))
            painter.drawPolygon(self._lasso, Qt.FillRule.WindingFill)

    def _update_layer(self, projection: ScatterProjection, rect: QRectF) -> None:
        """Render what does not follow the pointer into a pixmap, if any of it has changed."""
        group = self.selected_rows if len(self.selected_rows) > 1 else ()
        pixel_ratio = self.devicePixelRatioF()
        key = rect, str(self.view_box.viewRange()), self._options, group, pixel_ratio
        if key == self._layer_key:
            return
        self._layer_key = key
        is_selected = np.isin(projection.rows, group)
        view_size = np.ptp(self.view_box.viewRange(), axis=1)
        zoom = (np.ptp(self._fitted_bounds, axis=0) / view_size).prod()
        scene = ScatterScene(
            projection,
            self._styles,
            self._options,
            rect,
            self.map_to_pixels(projection.points),
            self.map_to_pixels(projection.prototypes),
            ~is_selected & is_selected.any(),
            is_zoomed=self._is_view_manual and zoom > 1.3,
        )
        size = self.viewport().size()
        self._layer = create_transparent_pixmap(size.width(), size.height(), pixel_ratio)
        with QPainter(self._layer) as painter:
            self._paint_fidelity(painter, projection, rect)
            painter.setClipRect(rect)
            if self.regions:
                low, high = self.map_to_pixels(np.array([self.regions.low, self.regions.high]))
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.setOpacity(self._region_opacity)
                painter.drawImage(QRectF(*low, *(high - low)).normalized(), self._region_image)
                painter.setOpacity(1)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.renderer.paint_scene(painter, scene)
        if self.renderer.sprites.is_incomplete:
            self._repaint_timer.start()

    def _paint_fidelity(
        self, painter: QPainter, projection: ScatterProjection, rect: QRectF
    ) -> None:
        """Say above the plot how much of the space it keeps, in as many clauses as fit."""
        painter.setFont(theme.get_font("caption"))
        painter.setPen(theme.get_color("muted"))
        metrics, clauses = painter.fontMetrics(), projection.describe_fidelity()
        while len(clauses) > 1 and metrics.horizontalAdvance("".join(clauses)) > rect.width():
            clauses.pop()
        text = metrics.elidedText("".join(clauses), Qt.TextElideMode.ElideRight, int(rect.width()))
        painter.drawText(QPointF(rect.left(), metrics.ascent()), text)

    def _join_prototype(self, painter: QPainter, point: QPointF, label: int, pen: QPen) -> None:
        assert self.projection is not None
        painter.setPen(pen)
        for end in self.map_to_pixels(self.projection.prototypes[self.projection.people == label]):
            painter.drawLine(point, QPointF(*end.clip(-1e4, 1e4)))

    def _paint_live_faces(
        self, painter: QPainter, projection: ScatterProjection, rect: QRectF
    ) -> None:
        low, high = np.reshape(np.array(rect.adjusted(12, 12, -12, -12).getCoords()), (2, 2))
        for key, face in self._live_faces.items():
            path = self.map_to_pixels(np.array(self._trails[key])).clip(low, high)
            if projection.full_prototypes:
                (label,) = projection.full_prototypes.find_nearest_labels(face.features[None])
                self._join_prototype(painter, QPointF(*path[-1]), label, _create_nearest_pen())
            color = theme.get_color("text")
            if face.style is not None:
                color = theme.get_person_color(face.style)
            painter.setPen(QPen(theme.with_alpha(color, 150), 2))
            painter.drawPolyline(create_polygon(path))
            painter.setPen(QPen(color, 3))
            painter.setBrush(theme.get_color("base"))
            painter.drawEllipse(QPointF(*path[-1]), 7, 7)
            if face.caption:
                draw_tag(painter, truncate_text(face.caption, 20), QPointF(*path[-1]), rect)

    def _paint_selection(
        self, painter: QPainter, projection: ScatterProjection, rect: QRectF
    ) -> None:
        """Frame the current image, and join it to its own, predicted and nearest prototypes."""
        frame_pen = QPen(theme.get_color("text"), 2)
        if self._cross is not None:
            x, y = self.map_to_pixels(self._cross)
            painter.setPen(frame_pen)
            painter.drawLines([QLineF(x - 8, y, x + 8, y), QLineF(x, y - 8, x, y + 8)])
        for row in dict.fromkeys((*self.selected_rows[:1], self._hovered_row)):
            if row is None or (index := self._find_index(row)) is None:
                continue
            point = QPointF(*self.map_to_pixels(projection.points[index]))
            own, nearest = projection.dataset.labels[row], projection.nearest_labels[index]
            own_pen = QPen(theme.get_color("text", 170), 1.2, Qt.PenStyle.DotLine)
            self._join_prototype(painter, point, own, own_pen)
            if projection.full_prototypes:
                self._join_prototype(painter, point, nearest, _create_nearest_pen())
                if nearest >= 0 and nearest not in projection.people:
                    name = list(projection.dataset.people)[nearest]
                    draw_tag(painter, f"Nearest: {name} (not shown)", point, rect)
            if projection.is_error[index]:
                error_pen = QPen(theme.get_color("error"), 1.5, Qt.PenStyle.DashLine)
                self._join_prototype(painter, point, projection.predicted_labels[index], error_pen)
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(frame_pen)
            box = self.renderer.face_boxes.get(
                row, QRectF(point - QPointF(6, 6), point + QPointF(6, 6))
            )
            painter.drawRoundedRect(box.adjusted(-3, -3, 3, 3), 3, 3)

    def _paint_hovered_face(
        self, painter: QPainter, projection: ScatterProjection, rect: QRectF
    ) -> None:
        index = self._find_index(self._hovered_row)
        shows_face = self._is_compact and self.underMouse() and projection.dataset.has_images
        if index is None or not shows_face:
            return
        x, y = self.map_to_pixels(projection.points[index])
        left = x + 14 if x + 85 < rect.right() else x - 83
        top = y - 94 if y - 94 > rect.top() else y + 10
        portrait = projection.dataset.faces[projection.rows[index]].portrait
        draw_image(painter, QRectF(left, top, 69, 84), portrait)
