"""The card beside the scatter plot: one face with its matches, or the faces of a selection."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath

import numpy as np
from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QSizePolicy, QStackedWidget

from workbench.app.jobs import BackgroundValue
from workbench.app.state import AppState
from workbench.features.cache import FeatureCache
from workbench.gui.page import PageHost
from workbench.gui.widgets.controls import (
    ElidedLabel,
    create_button,
    create_label,
    describe_widget,
    format_tooltip,
)
from workbench.gui.widgets.gallery import FaceGallery, GalleryItem, Tile
from workbench.gui.widgets.images import ImageView
from workbench.gui.widgets.layout import STRETCH, Card, create_column, create_panel, create_row
from workbench.recognition.training.preimages import PreImageRegressor, Reconstruction
from workbench.recognition.trial import Trial
from workbench.utils.arrays import Array
from workbench.utils.text import format_count
lazy from workbench.gui.occlusion_dialog import open_trial_occlusion

_MIN_WIDTH = 212
_MATCH_COUNT = 8
_MAX_INLINE_ROWS = 1500  # A larger model takes too long to score a point on the GUI thread.


def create_match_tiles(styles: Array, trial: Trial, scores: Array, count: int) -> list[Tile]:
    """Return a tile with a training image, the name and the score of the `count` best classes."""
    model, names = trial.model, list(trial.dataset.people)
    tiles = []
    for column in np.argsort(-scores, kind="stable")[:count]:
        label, row = model.classes[column], model.rows[np.argmax(model.labels == column)]
        lines = [names[label], f"{scores[column]:.3f}"]
        tiles.append(Tile(trial.dataset.faces[row].portrait, lines, int(styles[label])))
    return tiles


def create_image_tile(styles: Array, trial: Trial, row: int) -> Tile:
    """Return a tile with the image in `row`, its person and the trial's verdict."""
    dataset, indices = trial.dataset, np.flatnonzero(trial.rows == row)
    is_error = not trial.is_correct[indices].all()
    verdict = "✗ wrong" if is_error else "✓ right" if len(indices) else "training"
    style = int(styles[dataset.labels[row]])
    return Tile(dataset.faces[row].portrait, [dataset.names[row], verdict], style, is_error)


@dataclass(frozen=True)
class _Point:
    """The image in dataset `row` or, for None, the position `features` of the feature space."""

    trial: Trial
    row: int | None
    features: tuple[float, ...] = ()


def _score_point(cache: FeatureCache, point: _Point) -> tuple[Array, Array]:
    """Return the features and the class scores of `point`."""
    trial, model = point.trial, point.trial.model
    if point.row is None:
        features = np.array([point.features])
        return features[0], model.score_features(features)[0]
    for index in np.flatnonzero(trial.rows == point.row):
        return trial.features[index], trial.scores[index]
    arguments = trial.dataset, np.array([point.row]), cache
    return model.transform_rows(*arguments)[0], model.score_rows(*arguments)[0]


def _describe_row(trial: Trial, row: int) -> str:
    for index in np.flatnonzero(trial.rows == row):
        name = list(trial.dataset.people)[trial.predicted_labels[index]]
        return "✓ Test image, correct" if trial.is_correct[index] else f"✗ Classified as {name}"
    return "Training image" if row in trial.model.rows else "Not in this split"


class FaceInspector(Card):
    """Its page passes `regressor` and `scores` to `add_value`, and requests `regressor`."""

    def __init__(self, state: AppState, host: PageHost) -> None:
        self._stack = QStackedWidget()
        super().__init__("Inspector", self._stack)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Ignored)
        self._state = state
        self._point: _Point | None = None
        self.regressor = BackgroundValue[Trial, PreImageRegressor](
            state.jobs,
            "reconstruction",
            lambda trial: PreImageRegressor(trial.model, trial.dataset, state.cache),
        )
        self.scores = BackgroundValue[_Point, tuple[Array, Array]](
            state.jobs, "inspect", partial(_score_point, state.cache)
        )
        self._face, self._reconstruction = ImageView("Face", 108), ImageView("Reconstruction", 108)
        self._source = ElidedLabel(role="caption")
        self._kind = describe_widget(create_label(role="caption"), "Reconstruction caption")
        self._caption = describe_widget(ElidedLabel(), "Face caption")
        self._matches = FaceGallery("Closest people", image_height=34)
        self._matches.set_text_beside(2)
        self._matches.setFlow(FaceGallery.Flow.TopToBottom)
        self._matches.setWrapping(False)
        self._matches.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._matches.setMinimumHeight(1)
        self._explain_button = create_button(
            "Explain match", self._explain_match, "Which parts of the face decided it.", "mdi6.blur"
        )
        images = create_row(
            create_column(self._face, self._source, STRETCH, spacing=2),
            create_column(self._reconstruction, self._kind, STRETCH, spacing=2),
        )
        self._images = create_panel(images)
        self._images.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        parts = self._images, self._caption, self._matches, self._explain_button
        self._stack.addWidget(create_panel(create_column(*parts, grow=self._matches, spacing=4)))
        self._selection = FaceGallery("Selected faces", line_count=1, image_height=82)
        show_button = create_button("Show in Faces", lambda: host.show_page("faces"))
        self._stack.addWidget(
            create_panel(create_column(self._selection, show_button, grow=self._selection))
        )

    def sizeHint(self) -> QSize:
        return QSize(max(_MIN_WIDTH, self._explain_button.sizeHint().width() + 40), 0)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def show_point(self, trial: Trial, row: int | None, features: Iterable[float] = ()) -> None:
        """Show the image in `row` or, for None, the position `features` of the feature space."""
        previous, self._point = self._point, _Point(trial, row, tuple(features))
        is_quick = row in trial.rows or len(trial.model.rows) <= _MAX_INLINE_ROWS
        self.scores.request(self._point, is_quick)
        face = None if row is None else trial.dataset.faces[row]
        self._stack.setCurrentIndex(0)
        self.set_title("Clicked position" if row is None else trial.dataset.names[row])
        self._caption.setText("An approximate face" if row is None else _describe_row(trial, row))
        self._source.setText(PurePosixPath(face.source).name if face else "")
        self._face.set_pixels(face.portrait if face else None)
        self._images.setVisible(trial.dataset.has_images)
        self._explain_button.setEnabled(face is not None and trial.dataset.has_images)
        details, regressor, tiles = self.scores.current, self.regressor.latest, []
        if details:
            tiles = create_match_tiles(self._state.person_styles, trial, details[1], _MATCH_COUNT)
        self._matches.set_item_list([[tile] for tile in tiles], keep_position=True)
        if details and regressor and self.regressor.latest_argument is trial:
            self._show_reconstruction(regressor.create_reconstruction(details[0], face))
        elif previous is None or previous.row != row or self.regressor.is_stopped or not regressor:
            self._show_reconstruction(None)  # Otherwise the last one stays, to avoid flicker.

    def _show_reconstruction(self, reconstruction: Reconstruction | None) -> None:
        self._reconstruction.set_pixels(reconstruction.image if reconstruction else None)
        lines = (reconstruction.title, reconstruction.error_text) if reconstruction else ("", "")
        self._kind.setText("\n".join(lines))
        for widget in (self._kind, self._reconstruction):
            widget.setToolTip(format_tooltip(reconstruction.caption if reconstruction else ""))

    def show_rows(self, trial: Trial, rows: Sequence[int]) -> None:
        styles = self._state.person_styles

        def get_item(index: int) -> GalleryItem:
            tile = create_image_tile(styles, trial, rows[index])
            return [replace(tile, lines=tile.lines[:1])]

        self._stack.setCurrentIndex(1)
        self.set_title(f"{format_count(len(rows), 'image')} selected" if rows else "No image")
        self._selection.set_items(len(rows), get_item, keep_position=True)

    def _explain_match(self) -> None:
        if self._point and self._point.row is not None:
            open_trial_occlusion(self, self._state, self._point.trial, self._point.row)
