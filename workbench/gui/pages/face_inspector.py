"""The card beside the scatter plot: one face with its matches, or the faces of a selection."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QStackedWidget

from workbench.app.jobs import BackgroundValue
from workbench.app.state import AppState
from workbench.detection.face import Face
from workbench.gui.page import PageHost
from workbench.gui.plots.figure_view import FigureView
from workbench.gui.widgets.controls import ElidedLabel, create_button, create_label
from workbench.gui.widgets.gallery import FaceGallery, GalleryItem, Tile
from workbench.gui.widgets.images import ImageView
from workbench.gui.widgets.layout import Card, create_column, create_panel, create_row
from workbench.recognition.training.preimages import PreImageRegressor
from workbench.recognition.trial import Trial
from workbench.utils.arrays import Array
from workbench.utils.text import format_count
lazy from workbench.evaluation.summaries import create_convergence_chart
lazy from workbench.gui.occlusion_dialog import open_trial_occlusion

_WIDTH = 212
_JOB_KEY = "inspect"
_MAX_INLINE_ROWS = 1500  # A larger model takes too long to score a point on the GUI thread.
# Matches and reconstruction wait this long for a slider to stop, which keeps the plot fluid.
_DETAILS_DELAY_MS = 120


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
    verdict = "✗ wrong" if is_error else "✓ correct" if len(indices) else "training"
    style = int(styles[dataset.labels[row]])
    return Tile(dataset.faces[row].portrait, [dataset.names[row], verdict], style, is_error)


class FaceInspector(Card):
    def __init__(self, state: AppState, host: PageHost) -> None:
        stack = QStackedWidget()
        self._content = create_column(stack, grow=stack)
        super().__init__("Inspector", self._content)
        self.setFixedWidth(_WIDTH)
        self._state, self._stack = state, stack
        self._trial: Trial | None = None
        self._row: int | None = None
        self._shown_face: Face | None = None
        self._details: tuple[Array, Array] | None = None
        self._regressor = BackgroundValue(
            state.jobs, "reconstruction", self._fit_regressor, self._show_details
        )
        self._delay = QTimer(self, singleShot=True, interval=_DETAILS_DELAY_MS)
        self._delay.timeout.connect(self._show_details)
        self._face, self._reconstruction = ImageView("Face", 108), ImageView("Reconstruction", 108)
        self._caption, self._source = ElidedLabel(), ElidedLabel(role="caption")
        self._caption.setAccessibleName("Face caption")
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
            create_column(self._face, create_label("Image", "caption"), spacing=2),
            create_column(
                self._reconstruction, create_label("Reconstruction", "caption"), spacing=2
            ),
        )
        single = create_column(
            self._source,
            images,
            self._caption,
            self._matches,
            self._explain_button,
            grow=self._matches,
            spacing=4,
        )
        self._selection = FaceGallery("Selected faces", line_count=1, image_height=82)
        show_button = create_button("Show in Faces", lambda: host.show_page("faces"))
        stack.addWidget(create_panel(single))
        stack.addWidget(
            create_panel(create_column(self._selection, show_button, grow=self._selection))
        )
        self._convergence_plot: FigureView | None = None

    def _fit_regressor(self, trial: Trial) -> PreImageRegressor:
        return PreImageRegressor(trial.model, trial.dataset, self._state.cache)

    def set_trial(self, trial: Trial) -> None:
        if trial is self._trial:
            return
        self._trial, self._details = trial, None
        self._state.jobs.cancel(_JOB_KEY)
        self._delay.start()
        chart = None if trial.model.convergence is None else create_convergence_chart(trial.model)
        if chart:
            if self._convergence_plot is None:
                self._convergence_plot = FigureView("Convergence")
                self._convergence_plot.setFixedHeight(140)
                self._content.addWidget(self._convergence_plot)
            self._convergence_plot.show_figure(replace(chart, title=chart.y_label, y_label=""))
        if self._convergence_plot is not None:
            self._convergence_plot.setVisible(chart is not None)

    def show_row(self, row: int) -> None:
        trial, cache = self._trial, self._state.cache
        assert trial is not None
        dataset, indices = trial.dataset, np.flatnonzero(trial.rows == row)
        if len(indices):
            predicted_name = list(dataset.people)[trial.predicted_labels[indices[0]]]
            is_correct = trial.is_correct[indices[0]]
            text = "✓ Test image, correct" if is_correct else f"✗ Classified as {predicted_name}"
        else:
            text = "Training image" if row in trial.model.rows else "Not in this split"
        is_same_face = self._show_heading(dataset.names[row], text, row)
        if len(indices):
            self._set_details((trial.features[indices[0]], trial.scores[indices[0]]), is_same_face)
        else:
            self._score_features(
                lambda: trial.model.transform_rows(dataset, np.array([row]), cache)
            )

    def show_position(self, features: Array) -> None:
        """Show the reconstruction and matches of a point that is not an image."""
        self._show_heading("Clicked position", "An approximate face", None)
        self._score_features(lambda: features[None])

    def _show_heading(self, title: str, text: str, row: int | None) -> bool:
        """Return whether the face in `row` was already shown."""
        assert self._trial is not None
        self._state.jobs.cancel(_JOB_KEY)
        face = None if row is None else self._trial.dataset.faces[row]
        is_same_face = face is not None and face is self._shown_face
        self._row, self._shown_face, self._details = row, face, None
        self._stack.setCurrentIndex(0)
        self.set_title(title)
        self._caption.setText(text)
        if not is_same_face:
            self._source.setText(PurePosixPath(face.source).name if face else "")
            self._face.set_pixels(None if face is None else face.portrait)
            self._reconstruction.set_pixels(None)
            self._matches.set_item_list([])
            self._explain_button.setEnabled(face is not None)
        return is_same_face

    def _score_features(self, get_features: Callable[[], Array]) -> None:
        assert self._trial is not None
        model = self._trial.model

        def compute_details() -> tuple[Array, Array]:
            features = get_features()
            return features[0], model.score_features(features)[0]

        if len(model.rows) <= _MAX_INLINE_ROWS:
            self._set_details(compute_details())
        else:
            self._state.jobs.submit(_JOB_KEY, compute_details, self._set_details)

    def _set_details(self, details: tuple[Array, Array], can_defer: bool = False) -> None:
        """`details` are the features and the scores."""
        self._details = details
        if not (can_defer and self._delay.isActive()):
            self._show_details()

    def _show_details(self) -> None:
        trial, state = self._trial, self._state
        if trial is None or trial is not state.trial or self._details is None:
            return
        features, scores = self._details
        count = int(np.clip(self._matches.height() // (self._matches.item_size.height() + 4), 2, 8))
        tiles = create_match_tiles(state.person_styles, trial, scores, count)
        self._matches.set_item_list([[tile] for tile in tiles], keep_position=True)
        can_fit = not (state.is_iterating or self._delay.isActive())
        if can_fit and (regressor := self._regressor.get(trial)):
            self._reconstruction.set_pixels(regressor.reconstruct_face(features))

    def show_rows(self, rows: Sequence[int]) -> None:
        trial, styles = self._trial, self._state.person_styles
        assert trial is not None

        def get_item(index: int) -> GalleryItem:
            tile = create_image_tile(styles, trial, rows[index])
            return [Tile(tile.pixels, tile.lines[:1], tile.style, tile.alert)]

        self._stack.setCurrentIndex(1)
        self.set_title(f"{format_count(len(rows), 'image')} selected" if rows else "No image")
        self._selection.set_items(len(rows), get_item, keep_position=True)

    def _explain_match(self) -> None:
        if self._trial and self._row is not None:
            open_trial_occlusion(self, self._state, self._trial, self._row)
