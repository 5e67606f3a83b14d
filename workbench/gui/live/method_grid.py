"""Five methods side by side: the live faces in each scatter, its answer and its reconstruction."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from PySide6.QtWidgets import QGridLayout, QWidget

from workbench.app.live_methods import Answer, LiveMethod, MethodComparison
from workbench.app.state import AppState
from workbench.detection.face import Face
from workbench.gui.live.video_view import FaceBox
from workbench.gui.page import PageHost
from workbench.gui.panels.recipe_form import RecipeBar
from workbench.gui.plots.scatter_plot import LiveFace, ScatterPlot
from workbench.gui.widgets.controls import (
    ElidedLabel,
    create_label,
    create_link_button,
    describe_widget,
    format_tooltip,
)
from workbench.gui.widgets.images import ImageView
from workbench.gui.widgets.layout import Card, create_column, create_row
from workbench.methods.parameters import KERNELS
from workbench.methods.registry import METHODS
from workbench.utils.errors import format_error

_COLUMN_COUNT = 3
_MAX_FACE_COUNT = 4


class _MethodPanel(Card):
    def __init__(self, state: AppState, title: str, select_button: QWidget) -> None:
        self._state = state
        self._method: LiveMethod | None = None
        self._plot = ScatterPlot(f"{title} scatter", compact=True)
        self._plot.setMinimumSize(100, 50)
        self._image = ImageView(f"{title} image", 50)
        self._answer_label = describe_widget(ElidedLabel(role="strong"), f"{title} answer")
        self._score_label = ElidedLabel(role="caption")
        self._image_label = describe_widget(ElidedLabel(role="caption"), f"{title} reconstruction")
        self.status_label = ElidedLabel(role="muted")
        texts = create_column(self._answer_label, self._score_label, self._image_label, spacing=0)
        header = create_row(select_button, self.status_label, grow=self.status_label)
        footer = create_row(self._image, texts, grow=texts, spacing=6)
        super().__init__("", create_column(header, self._plot, footer, grow=self._plot, spacing=2))

    def show_method(self, method: LiveMethod | None, message: str) -> None:
        if method is None or method.projection is None:
            self._plot.show_message(message)
        elif method is not self._method:
            styles = list(map(self._state.get_person_style, method.recognizer.people))
            self._plot.show_projection(method.projection, np.array(styles))
        self._method = method

    def show_answers(self, answers: Mapping[int, Answer], boxes: Mapping[int, FaceBox]) -> None:
        """Plot every face of `boxes`, and describe the first."""
        answers = {track_id: answers[track_id] for track_id in boxes if track_id in answers}
        self._plot.show_live_faces(
            {key: LiveFace(each.features, boxes[key].style, "") for key, each in answers.items()}
        )
        texts, answer = ["", "", ""], next(iter(answers.values()), None)
        if answer:
            identification, picture = answer.identification, answer.reconstruction
            name, score = identification.matches[0]
            texts = [
                identification.name or "Unknown",
                f"Score {score:.2f}" if identification.name else f"Nearest: {name}, {score:.2f}",
                f"{picture.title}, {picture.error_text}",
            ]
            self._image.setToolTip(format_tooltip(picture.caption))
        self._image.set_pixels(answer.reconstruction.image if answer else None)
        labels = self._answer_label, self._score_label, self._image_label
        for label, text in zip(labels, texts, strict=True):
            label.setText(text)


class MethodGrid(QWidget):
    def __init__(self, state: AppState, host: PageHost, comparison: MethodComparison) -> None:
        super().__init__()
        self._state, self._comparison = state, comparison
        self._panels, grid = [], QGridLayout()
        for index, recipe in enumerate(comparison.recipe_set.get_method_recipes()):
            title = METHODS[recipe.method].title
            select_method = partial(comparison.recipe_set.select_row, recipe.method)
            button = create_link_button(title, select_method, "Show its settings above.")
            self._panels.append(_MethodPanel(state, title, button))
            grid.addWidget(self._panels[-1], *divmod(index, _COLUMN_COUNT))
            grid.setColumnStretch(index % _COLUMN_COUNT, 1)
            grid.setRowStretch(index // _COLUMN_COUNT, 1)
        self._face_view = ImageView("Face in view", None)
        note = create_label("Each marker is a person; the ring is this face.", "muted", wrap=True)
        key = create_column(self._face_view, note, grow=self._face_view)
        grid.addWidget(Card("In view", key), *divmod(len(self._panels), _COLUMN_COUNT))
        self.setLayout(create_column(RecipeBar(state, host), grid, grow=grid, spacing=6))

    def redraw(self) -> None:
        dataset = self._state.dataset
        for panel, value in zip(self._panels, self._comparison.values, strict=True):
            message = "Training…" if value.is_running else "Not trained"
            if dataset is None or len(dataset.people) < 2:
                message = "Needs two people"
            method = None if value.error else value.latest
            panel.show_method(method, format_error(value.error) if value.error else message)
            kernel = method.recognizer.recipe.kernel if method else None
            status = KERNELS[kernel] if kernel else ""
            panel.status_label.setText(message if method and not value.current else status)

    def show_faces(self, faces: Mapping[FaceBox, Face]) -> int | None:
        """Plot `faces`; describe the selected one, else the largest, and return its track id."""
        ranked = sorted(faces, key=lambda box: (not box.is_selected, -box.box[2]))
        boxes = {box.track_id: box for box in ranked[:_MAX_FACE_COUNT]}
        self._comparison.request_answers({key: faces[box] for key, box in boxes.items()})
        self._face_view.set_pixels(faces[ranked[0]].portrait if ranked else None)
        for panel, value in zip(self._panels, self._comparison.values, strict=True):
            method = None if value.error else value.latest
            panel.show_answers(self._comparison.answers.get(method, {}) if method else {}, boxes)
        return next(iter(boxes), None)
