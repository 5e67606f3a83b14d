"""Painting of a projection: decision regions, ellipses, markers, faces and names."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen

from workbench.feature_space.coloring import Coloring
from workbench.feature_space.decision_regions import DecisionRegions
from workbench.feature_space.projection import ScatterProjection
from workbench.gui import theme
from workbench.gui.plots import markers
from workbench.gui.plots.label_layout import position_labels, select_disjoint_boxes
from workbench.gui.plots.markers import (
    FACE_ASPECT_RATIO,
    MarkerFill,
    draw_markers,
    draw_uniform_markers,
)
from workbench.reporting.styles import ERROR_STYLE, NEUTRAL_STYLE, Style, get_person_style
from workbench.utils.arrays import Array

MAX_CALLOUT_COUNT = 16
_MAX_LABEL_COUNT = 60
_MAX_ERROR_RINGS = 1000
_MAX_ANCHOR_STEP = 16
_MAX_ELLIPSE_COUNT = 60
_MIN_FACE_HEIGHT, _MAX_FACE_HEIGHT = 24, 84
_FACE_AREA_SHARE, _IMAGE_FACE_AREA_SHARE = 0.13, 0.22
_MIN_LABEL_SPACING = 100
_MAX_CENTERED_FACE_HEIGHT = 48
_MAX_FACE_IMAGE_COUNT = 400  # With more images in view, none is drawn as a face.
_ELLIPSE_RADIUS = 2  # In standard deviations.


@dataclass(frozen=True)
class ScatterOptions:
    shows_faces: bool = True
    shows_ellipses: bool = False
    coloring: Coloring | None = None
    is_lasso_mode: bool = False


@dataclass(frozen=True, eq=False)
class ScatterScene:
    """What one frame shows. Positions are in pixels, and `styles` is indexed by dataset label."""

    projection: ScatterProjection
    styles: Array
    options: ScatterOptions
    rect: QRectF
    points: Array
    prototypes: Array
    is_dimmed: Array
    is_zoomed: bool

    @property
    def bounds(self) -> Array:
        return np.array(self.rect.getCoords())

    @property
    def coloring(self) -> Coloring | None:
        coloring = self.options.coloring
        return coloring if coloring and coloring.dataset is self.projection.dataset else None

    @property
    def image_style_indices(self) -> Array:
        rows, labels = self.projection.rows, self.projection.labels
        return self.coloring.indices[rows] if self.coloring else self.styles[labels]

    def get_image_style(self, index: int) -> Style:
        return self.coloring.styles[index] if self.coloring else get_person_style(index)

    def get_prototype_style(self, index: int) -> Style:
        """While color means a metadata value, whatever stands for a person is gray."""
        return NEUTRAL_STYLE if self.coloring else get_person_style(index)

    def get_person_style(self, label: int) -> Style:
        return self.get_prototype_style(int(self.styles[label]))

    def get_face_height(self, count: int, area_share: float) -> int:
        """Return the height at which `count` faces cover `area_share`; 0 if none are drawn."""
        area = area_share * self.rect.width() * self.rect.height() / max(count, 1)
        height = min((area / FACE_ASPECT_RATIO) ** 0.5, self.rect.height() / 6, _MAX_FACE_HEIGHT)
        shows_faces = self.options.shows_faces and self.projection.dataset.has_images
        return int(height // 4 * 4) if shows_faces and height >= _MIN_FACE_HEIGHT else 0

    def find_visible(self, pixels: Array) -> Array:
        bounds = self.bounds
        return ((pixels >= bounds[:2]) & (pixels <= bounds[2:])).all(axis=1)


def _select_face_rects(centers: Array, height: int, occupied: list[QRectF]) -> dict[int, QRectF]:
    """Return, by index into `centers`, face areas that overlap no earlier one nor `occupied`."""
    if not height:
        return {}
    size = np.array([markers.get_face_width(height), height])
    corners = centers.round() - size // 2
    boxes = np.vstack([_stack_boxes(occupied), np.hstack([corners - 1, corners + size + 1])])
    indices = [index - len(occupied) for index in select_disjoint_boxes(boxes)]
    return {i: QRectF(*corners[i].tolist(), *size.tolist()) for i in indices if i >= 0}


def _stack_boxes(rects: list[QRectF]) -> Array:
    return np.array([rect.getCoords() for rect in rects]).reshape(-1, 4)


def create_region_image(regions: DecisionRegions, styles: Array) -> QImage:
    """Return the regions in their people's colors, with boundary lines, top row first."""
    labels = regions.labels[::-1]
    palette = np.zeros(len(styles), np.uint32)
    for label in np.flatnonzero(np.bincount(labels.ravel())).tolist():
        palette[label] = theme.get_person_color(int(styles[label]), 44).rgba()
    pixels = palette[labels]
    is_boundary = (labels[1:, 1:] != labels[:-1, 1:]) | (labels[1:, 1:] != labels[1:, :-1])
    pixels[1:, 1:][is_boundary] = theme.get_color("text", 130).rgba()
    return QImage(pixels.data, pixels.shape[1], len(pixels), QImage.Format.Format_ARGB32).copy()


def compute_ellipse(points: Array) -> tuple[Array, Array, float]:
    """Return the center, radii and rotation (degrees) of the covariance ellipse of `points`."""
    variances, (x, y) = np.linalg.eigh(np.cov(points.T))
    radii = _ELLIPSE_RADIUS * np.sqrt(variances[::-1].clip(0))
    return points.mean(axis=0), radii, np.degrees(np.arctan2(y[1], x[1]))


def _paint_ellipses(painter: QPainter, scene: ScatterScene) -> None:
    labels = scene.projection.labels
    counts = np.bincount(labels, minlength=1)
    visible_labels = np.unique(labels[scene.find_visible(scene.points)])
    visible_labels = visible_labels[counts[visible_labels] > 2]
    order = np.argsort(-counts[visible_labels], kind="stable")
    for label in visible_labels[order[:_MAX_ELLIPSE_COUNT]].tolist():
        center, radii, angle = compute_ellipse(scene.points[labels == label])
        color = scene.get_person_style(label).color
        painter.save()
        painter.translate(*center.tolist())
        painter.rotate(angle)
        painter.setPen(QPen(theme.with_alpha(color, 130), 1))
        painter.setBrush(theme.with_alpha(color, 22))
        painter.drawEllipse(QPointF(), *radii.clip(1, 1e4).tolist())
        painter.restore()


def _paint_images(painter: QPainter, scene: ScatterScene, is_drawn: Array, size: int) -> None:
    projection, points = scene.projection, scene.points
    styles = scene.image_style_indices
    is_training, is_error = projection.is_training, projection.is_error
    for mask, opacity in ((is_drawn & scene.is_dimmed, 0.18), (is_drawn & ~scene.is_dimmed, 1)):
        painter.setOpacity(opacity)
        training, test = mask & is_training, mask & ~is_training
        draw_markers(
            painter, points[training], styles[training], scene.get_image_style, size, "hollow"
        )
        draw_markers(painter, points[test], styles[test], scene.get_image_style, size)
        errors = points[mask & is_error][:_MAX_ERROR_RINGS]
        has_many_errors = len(errors) > 100  # Full rings would hide everything else.
        painter.setOpacity(opacity * (0.35 if has_many_errors else 1))
        draw_uniform_markers(
            painter, errors, ERROR_STYLE, size + (4 if has_many_errors else 8), "hollow"
        )
    painter.setOpacity(1)


def _paint_prototypes(painter: QPainter, scene: ScatterScene, indices: Array, size: int) -> None:
    styles = scene.styles[scene.projection.people[indices]]
    draw_markers(
        painter, scene.prototypes[indices], styles, scene.get_prototype_style, size, "outlined"
    )


class ScatterRenderer:
    """Paints scenes, and remembers each label's side so that it stays there between frames.

    Attributes
    ----------
    label_boxes : dict of int to QRectF
        The area of each name, with its face if that is beside the prototype, by dataset label.
    prototype_boxes : dict of int to QRectF
        The area of each face that is centered on its prototype, by dataset label.
    face_boxes : dict of int to QRectF
        The area of each image that is drawn as a face, by dataset row.
    sprites : FaceSprites
        While it `is_incomplete`, the scene must be painted again.
    """

    def __init__(self, is_compact: bool) -> None:
        self._is_compact = is_compact
        self.sprites = markers.FaceSprites()
        self._label_layout: tuple[object, Array, Array] | None = None  # Key, anchors, choices.
        self.label_boxes: dict[int, QRectF] = {}
        self.prototype_boxes: dict[int, QRectF] = {}
        self.face_boxes: dict[int, QRectF] = {}

    def paint_scene(self, painter: QPainter, scene: ScatterScene) -> None:
        self.sprites.begin_frame()
        self.label_boxes, self.prototype_boxes, self.face_boxes = {}, {}, {}
        if scene.options.shows_ellipses:
            _paint_ellipses(painter, scene)
        is_visible, is_error = scene.find_visible(scene.points), scene.projection.is_error
        people = labeled = np.flatnonzero(scene.find_visible(scene.prototypes))
        marker_count = max(is_visible.sum(), 2 * len(people), 1)
        area_per_marker = scene.rect.width() * scene.rect.height() / marker_count
        size = int(np.clip(area_per_marker**0.5 / 4.4, 4, 11))
        _paint_images(painter, scene, is_visible & ~is_error, size)
        if len(people) > _MAX_LABEL_COUNT:
            cell_size = np.maximum(np.array(scene.rect.size().toTuple()) / 8, _MIN_LABEL_SPACING)
            cells = (scene.prototypes[people] // cell_size).astype(int) @ (1 << 16, 1)
            labeled = people[np.sort(np.unique(cells, return_index=True)[1])]
        # Among many people, faces beside the prototypes would hide the images.
        is_dense = len(people) > MAX_CALLOUT_COUNT
        face_height = scene.get_face_height(len(labeled), _FACE_AREA_SHARE)
        radii, projection = np.zeros((len(labeled), 2)), scene.projection
        if is_dense:
            height = min(face_height, _MAX_CENTERED_FACE_HEIGHT)
            rects = _select_face_rects(scene.prototypes[labeled], height, [])
            _paint_prototypes(painter, scene, np.setdiff1d(people, labeled[list(rects)]), size + 2)
            for index, rect in rects.items():
                label = int(projection.people[labeled[index]])
                self.prototype_boxes[label], radii[index] = rect, (rect.size() / 2).toTuple()
                face = projection.dataset.faces[projection.example_rows[labeled[index]]]
                style = scene.get_person_style(label)
                self.sprites.draw_face(painter, face, rect, style, "outlined")
        _paint_images(painter, scene, is_visible & is_error, size)
        self._paint_image_faces(painter, scene, is_visible)
        if len(labeled) and not (is_dense and self._is_compact):
            self._paint_labels(painter, scene, labeled, radii, 0 if is_dense else face_height)
        if not is_dense:
            _paint_prototypes(painter, scene, people, size + 5)

    def _paint_image_faces(self, painter: QPainter, scene: ScatterScene, is_visible: Array) -> None:
        """Once zoomed in, replace markers by faces wherever they fit."""
        projection, indices = scene.projection, np.flatnonzero(is_visible & ~scene.is_dimmed)
        if not scene.is_zoomed or len(indices) > _MAX_FACE_IMAGE_COUNT:
            return
        height = scene.get_face_height(len(indices), _IMAGE_FACE_AREA_SHARE)
        is_error, is_training = projection.is_error, projection.is_training
        indices = indices[np.lexsort((is_training[indices], ~is_error[indices]))]
        rects = _select_face_rects(scene.points[indices], height, [*self.prototype_boxes.values()])
        indices, style_indices = indices[list(rects)], scene.image_style_indices
        for index, rect in zip(indices, rects.values(), strict=True):
            self.face_boxes[row := int(projection.rows[index])] = rect
            style = scene.get_image_style(int(style_indices[index]))
            fill: MarkerFill = "hollow" if is_training[index] else "solid"
            self.sprites.draw_face(painter, projection.dataset.faces[row], rect, style, fill)
        corners = _stack_boxes(list(rects.values()))[is_error[indices]][:, [0, 3]] + (1, -1)
        draw_uniform_markers(painter, corners, ERROR_STYLE, 19, "hollow")

    def _paint_labels(
        self, painter: QPainter, scene: ScatterScene, indices: Array, radii: Array, face_height: int
    ) -> None:
        """Label the prototypes at `indices`, which cover `radii`, with faces of `face_height`."""
        projection, anchors = scene.projection, scene.prototypes[indices]
        face_width = markers.get_face_width(face_height)
        labels, all_names = projection.people[indices].tolist(), list(projection.dataset.people)
        painter.setFont(theme.get_font("caption" if face_height < 56 else "body"))
        metrics, max_width = painter.fontMetrics(), 90 if len(indices) > MAX_CALLOUT_COUNT else 130
        elision = Qt.TextElideMode.ElideMiddle
        names = [metrics.elidedText(all_names[label], elision, max_width) for label in labels]
        widths = [metrics.horizontalAdvance(name) + 4 for name in names]
        text_height = metrics.height()
        sizes = np.array([(max(width, face_width), face_height + text_height) for width in widths])
        key, previous_choices = (labels, len(scene.points)), np.full(len(labels), -1)
        if self._label_layout and self._label_layout[0] == key:
            # A label keeps its side only while its prototype moves in small steps.
            is_near = np.hypot(*(anchors - self._label_layout[1]).T) < _MAX_ANCHOR_STEP
            previous_choices[is_near] = self._label_layout[2][is_near]
        boxes, choices = position_labels(
            anchors,
            np.maximum(radii - 6, 0),
            sizes,
            scene.bounds + np.array([2, 2, -2, -2]),
            scene.points[scene.find_visible(scene.points)],
            _stack_boxes([*self.prototype_boxes.values(), *self.face_boxes.values()]),
            previous_choices,
        )
        self._label_layout = key, anchors, choices
        ends = anchors.clip(boxes[:, :2], boxes[:, 2:])
        starts = ends.clip(anchors - radii, anchors + radii)
        for index in np.flatnonzero((choices >= 0) & (np.hypot(*(ends - starts).T) > 5)).tolist():
            painter.setPen(QColor(scene.get_person_style(labels[index]).color))
            painter.drawLine(QLineF(*starts[index].tolist(), *ends[index].tolist()))
        for index in np.flatnonzero(choices >= 0).tolist():
            self.label_boxes[labels[index]] = rect = QRectF(*boxes[index, :2], *sizes[index])
            center_x, top, width = int(rect.center().x()), int(rect.y()), widths[index]
            text_rect = QRectF(center_x - width // 2, top + face_height, width, text_height)
            painter.fillRect(text_rect.adjusted(0, 1, 0, -1), theme.get_color("base", 200))
            painter.setPen(theme.get_color("text"))
            painter.drawText(text_rect, Qt.AlignmentFlag.AlignCenter, names[index])
            if face_height:
                face = projection.dataset.faces[projection.example_rows[indices[index]]]
                face_rect = QRectF(center_x - face_width // 2, top, face_width, face_height)
                self.sprites.draw_face(
                    painter, face, face_rect, scene.get_person_style(labels[index]), None
                )
