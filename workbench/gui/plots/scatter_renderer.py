"""Painting of a projection: decision regions, ellipses, markers, faces and names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen

from workbench.detection.face import Face
from workbench.feature_space.coloring import Coloring
from workbench.feature_space.decision_regions import DecisionRegions
from workbench.feature_space.projection import ScatterProjection
from workbench.gui import theme
from workbench.gui.plots.label_layout import (
    place_labels,
    select_disjoint_boxes,
    select_sparse_points,
)
from workbench.gui.plots.markers import MarkerFill, draw_markers, draw_uniform_markers
from workbench.gui.plots.sprites import (
    FACE_ASPECT_RATIO,
    FACE_PADDING,
    FaceSprites,
    get_face_width,
)
from workbench.reporting.styles import ERROR_STYLE, NEUTRAL_STYLE, Style, get_person_style
from workbench.utils.arrays import Array

MAX_CALLOUT_COUNT = 16
_MAX_LABEL_COUNT = 60
_MAX_ERROR_RINGS = 1000
_MAX_STICKY_DISTANCE = 16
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

    def get_image_style_indices(self, rows: Array) -> Array:
        labels = self.projection.dataset.labels
        return self.coloring.indices[rows] if self.coloring else self.styles[labels[rows]]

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


def _create_rect(box: Sequence[float]) -> QRectF:
    left, top, right, bottom = box
    return QRectF(left, top, right - left, bottom - top)


def _create_face_boxes(centers: Array, height: int) -> Array:
    half_size = np.array([get_face_width(height) // 2, height // 2])
    return np.hstack([centers.round() - half_size, centers.round() + half_size])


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
    center = points.mean(axis=0)
    (xx, xy), (_, yy) = ((points - center).T @ (points - center) / (len(points) - 1)).tolist()
    spread = np.hypot((xx - yy) / 2, xy)
    variances = np.maximum((xx + yy) / 2 + np.array([spread, -spread]), 0)
    return center, _ELLIPSE_RADIUS * np.sqrt(variances), np.degrees(np.arctan2(2 * xy, xx - yy)) / 2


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
    styles = scene.get_image_style_indices(projection.rows)
    is_training, is_error = projection.is_training, projection.is_error
    for mask, opacity in ((is_drawn & scene.is_dimmed, 0.18), (is_drawn & ~scene.is_dimmed, 1)):
        if not mask.any():
            continue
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


def _place_prototype_faces(scene: ScatterScene, indices: Array) -> tuple[Array, Array]:
    """Return which prototypes at `indices` have room for a centered face, and those boxes."""
    height = min(scene.get_face_height(len(indices), _FACE_AREA_SHARE), _MAX_CENTERED_FACE_HEIGHT)
    boxes, has_face = (
        _create_face_boxes(scene.prototypes[indices], height),
        np.zeros(len(indices), bool),
    )
    has_face[select_disjoint_boxes(boxes) if height else []] = True
    return has_face, boxes[has_face]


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
    """

    def __init__(self, is_compact: bool) -> None:
        self._is_compact = is_compact
        self._sprites = FaceSprites()
        self._label_choices: dict[int, tuple[int, Sequence[float]]] = {}
        self._image_count = 0
        self.label_boxes: dict[int, QRectF] = {}
        self.prototype_boxes: dict[int, QRectF] = {}
        self.face_boxes: dict[int, QRectF] = {}

    @property
    def has_pending_faces(self) -> bool:
        """Whether some faces were not read in time, so that the scene must be painted again."""
        return self._sprites.is_incomplete

    def paint_scene(self, painter: QPainter, scene: ScatterScene) -> None:
        self._sprites.begin_frame(painter.device().devicePixelRatioF())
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
            labeled = people[select_sparse_points(scene.prototypes[people], cell_size)]
        # Among many people, faces beside the prototypes would hide the images.
        is_crowded = len(people) > MAX_CALLOUT_COUNT
        radii, boxes = np.zeros((len(labeled), 2)), np.empty((0, 4))
        if is_crowded:
            has_face, boxes = _place_prototype_faces(scene, labeled)
            radii[has_face] = (boxes[:, 2:] - boxes[:, :2]) / 2
            _paint_prototypes(painter, scene, np.setdiff1d(people, labeled[has_face]), size + 2)
            self._paint_prototype_faces(painter, scene, labeled[has_face], boxes)
        _paint_images(painter, scene, is_visible & is_error, size)
        boxes = np.vstack([boxes, self._paint_image_faces(painter, scene, is_visible)])
        if len(labeled) and not (is_crowded and self._is_compact):
            self._paint_labels(painter, scene, labeled, radii, not is_crowded, boxes)
        if not is_crowded:
            _paint_prototypes(painter, scene, people, size + 5)

    def _draw_face(
        self, painter: QPainter, face: Face, rect: QRectF, style: Style, fill: MarkerFill | None
    ) -> None:
        if sprite := self._sprites.get_sprite(face, int(rect.height()), style, fill):
            painter.drawPixmap(int(rect.x()) - FACE_PADDING, int(rect.y()) - FACE_PADDING, sprite)

    def _paint_prototype_faces(
        self, painter: QPainter, scene: ScatterScene, indices: Array, boxes: Array
    ) -> None:
        labels, rows = scene.projection.people[indices], scene.projection.example_rows[indices]
        for label, row, box in zip(labels.tolist(), rows.tolist(), boxes.tolist(), strict=True):
            self.prototype_boxes[label] = rect = _create_rect(box)
            face = scene.projection.dataset.faces[row]
            self._draw_face(painter, face, rect, scene.get_person_style(label), "outlined")

    def _paint_image_faces(
        self, painter: QPainter, scene: ScatterScene, is_visible: Array
    ) -> Array:
        """Once zoomed in, replace markers by faces wherever they fit; return their boxes."""
        projection, indices = scene.projection, np.flatnonzero(is_visible & ~scene.is_dimmed)
        height = scene.get_face_height(len(indices), _IMAGE_FACE_AREA_SHARE)
        if not (scene.is_zoomed and height and 0 < len(indices) <= _MAX_FACE_IMAGE_COUNT):
            return np.empty((0, 4))
        is_error, is_training = projection.is_error, projection.is_training
        indices = indices[np.lexsort((is_training[indices], ~is_error[indices]))]
        boxes = _create_face_boxes(scene.points[indices], height)
        prototype_boxes = [rect.getCoords() for rect in self.prototype_boxes.values()]
        padded = np.vstack(
            [np.array(prototype_boxes).reshape(-1, 4), boxes + np.array([-2, -2, 2, 2])]
        )
        selected = np.array(select_disjoint_boxes(padded), int) - len(prototype_boxes)
        indices, boxes = indices[selected[selected >= 0]], boxes[selected[selected >= 0]]
        for index, box in zip(indices.tolist(), boxes.tolist(), strict=True):
            row = int(projection.rows[index])
            self.face_boxes[row] = rect = _create_rect(box)
            style = scene.get_image_style(
                int(scene.get_image_style_indices(projection.rows[index]))
            )
            fill: MarkerFill = "hollow" if is_training[index] else "solid"
            self._draw_face(painter, projection.dataset.faces[row], rect, style, fill)
        error_corners = boxes[is_error[indices]][:, [0, 3]] + (1, -1)
        draw_uniform_markers(painter, error_corners, ERROR_STYLE, 19, "hollow")
        return boxes

    def _get_previous_choices(
        self, scene: ScatterScene, labels: list[int], anchors: Array
    ) -> Array:
        """A label keeps its side only while its prototype moves in small steps."""
        choices = np.full(len(labels), -1)
        if len(scene.points) == self._image_count:
            for index, (label, anchor) in enumerate(zip(labels, anchors.tolist(), strict=True)):
                choice, previous_anchor = self._label_choices.get(label, (-1, anchor))
                if math.dist(anchor, previous_anchor) < _MAX_STICKY_DISTANCE:
                    choices[index] = choice
        return choices

    def _paint_labels(
        self,
        painter: QPainter,
        scene: ScatterScene,
        indices: Array,
        radii: Array,
        includes_faces: bool,
        occupied_boxes: Array,
    ) -> None:
        """Label the prototypes at `indices`, which cover `radii`, as far as there is room."""
        projection, anchors = scene.projection, scene.prototypes[indices]
        face_height = includes_faces * scene.get_face_height(len(indices), _FACE_AREA_SHARE)
        face_width = get_face_width(face_height)
        labels, all_names = projection.people[indices].tolist(), list(projection.dataset.people)
        painter.setFont(theme.get_font("caption" if face_height < 56 else "body"))
        metrics, max_width = painter.fontMetrics(), 130 if includes_faces else 90
        elision = Qt.TextElideMode.ElideMiddle
        names = [metrics.elidedText(all_names[label], elision, max_width) for label in labels]
        widths, text_height = (
            [metrics.horizontalAdvance(name) + 4 for name in names],
            metrics.height(),
        )
        sizes = np.array([(max(width, face_width), face_height + text_height) for width in widths])
        boxes, choices = place_labels(
            anchors,
            np.maximum(radii - 6, 0),
            sizes,
            scene.bounds + np.array([2, 2, -2, -2]),
            scene.points[scene.find_visible(scene.points)],
            occupied_boxes,
            self._get_previous_choices(scene, labels, anchors),
        )
        layout = zip(choices.tolist(), anchors.tolist(), strict=True)
        self._label_choices = dict(zip(labels, layout, strict=True))
        self._image_count = len(scene.points)
        ends = anchors.clip(boxes[:, :2], boxes[:, 2:])
        starts = ends.clip(anchors - radii, anchors + radii)
        for index in np.flatnonzero((choices >= 0) & (np.hypot(*(ends - starts).T) > 5)).tolist():
            painter.setPen(QColor(scene.get_person_style(labels[index]).color))
            painter.drawLine(QLineF(*starts[index].tolist(), *ends[index].tolist()))
        for index in np.flatnonzero(choices >= 0).tolist():
            self.label_boxes[labels[index]] = rect = _create_rect(boxes[index].tolist())
            center_x, top, width = int(rect.center().x()), int(rect.y()), widths[index]
            text_rect = QRectF(center_x - width // 2, top + face_height, width, text_height)
            painter.fillRect(text_rect.adjusted(0, 1, 0, -1), theme.get_color("base", 200))
            painter.setPen(theme.get_color("text"))
            painter.drawText(text_rect, Qt.AlignmentFlag.AlignCenter, names[index])
            if face_height:
                face = projection.dataset.faces[projection.example_rows[indices[index]]]
                face_rect = QRectF(center_x - face_width // 2, top, face_width, face_height)
                self._draw_face(
                    painter, face, face_rect, scene.get_person_style(labels[index]), None
                )
