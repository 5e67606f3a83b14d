"""Live faces in feature space: a moving point with a trail, the crop and its reconstruction."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from workbench.app.jobs import BackgroundValue
from workbench.app.live import LiveController
from workbench.feature_space.projection import project_prototypes
from workbench.gui.live.video_view import FaceBox
from workbench.gui.overrides import guard_override
from workbench.gui.plots.scatter_plot import LiveFace, ScatterPlot
from workbench.gui.widgets.controls import ComboBox
from workbench.gui.widgets.gallery import FaceGallery, Tile
from workbench.gui.widgets.layout import create_column, create_field
from workbench.methods.registry import METHODS
from workbench.recognition.recognizer import Recognizer
from workbench.recognition.training.preimages import PreImageRegressor
from workbench.video.tracking import TrackedFace
from workbench.video.worker import FrameResult

_MATCH_COUNT = 2


class FeatureView(QWidget):
    def __init__(self, controller: LiveController) -> None:
        super().__init__()
        self._controller, state = controller, controller.state
        self._method_box = ComboBox(
            "Live method", {}, lambda method: state.set_recipe(state.recipe.changed(method=method))
        )
        self._plot = ScatterPlot("Live scatter", compact=True)
        self._plot.setMinimumHeight(1)
        self._gallery = FaceGallery("Live faces", 2 + _MATCH_COUNT, 2, image_height=72).make_strip()
        self._gallery.empty_text = "Each face in view, with its closest people."
        self._regressor = BackgroundValue(
            state.jobs, "live-reconstruction", self._fit_regressor, self._draw_faces
        )
        self._recognizer: Recognizer | None = None
        self._faces: list[tuple[TrackedFace, FaceBox]] = []
        self._plot.show_message("The feature space appears once two people are enrolled.")
        method_field = create_field("Method", self._method_box)
        self.setLayout(create_column(method_field, self._plot, self._gallery, grow=self._plot))

    def show_result(self, result: FrameResult | None, boxes: Sequence[FaceBox]) -> None:
        """`boxes` has the label and style of each face in `result`."""
        self._method_box.set_options({name: method.title for name, method in METHODS.items()})
        self._method_box.set_value(self._controller.state.recipe.method)
        recognizer = self._controller.recognizer
        if recognizer is not self._recognizer:
            self._show_prototypes(recognizer)
        is_current = result is not None and result.recognizer is recognizer
        pairs = zip(result.faces, boxes, strict=True) if result and is_current else ()
        self._faces = sorted(pairs, key=lambda pair: pair[0].track_id)
        self._draw_faces()

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._gallery.setVisible(self.height() > 2 * self._gallery.height())

    def _fit_regressor(self, recognizer: Recognizer) -> PreImageRegressor:
        assert recognizer.model is not None
        return PreImageRegressor(recognizer.model, recognizer.dataset, self._controller.state.cache)

    def _show_prototypes(self, recognizer: Recognizer | None) -> None:
        self._recognizer = recognizer
        if recognizer is None or recognizer.model is None:
            self._plot.show_message("The feature space appears once two people are enrolled.")
        elif projection := project_prototypes(
            recognizer.model, recognizer.dataset, reference=self._plot.projection
        ):
            styles = np.array(list(map(self._controller.state.get_person_style, recognizer.people)))
            self._plot.show_projection(projection, styles)
        else:
            self._plot.show_message("This method has no feature space.")

    def _draw_faces(self) -> None:
        recognizer, projection = self._recognizer, self._plot.projection
        is_needed = self._faces and projection
        regressor = self._regressor.get(recognizer) if recognizer and is_needed else None
        live_faces, items = {}, []
        for face, box in self._faces:
            if face.sample is None:
                continue
            reconstruction = Tile(None, [])
            if projection and face.features is not None:
                live_faces[face.track_id] = LiveFace(face.features, box.style, box.label)
                if regressor:
                    pixels = regressor.reconstruct_face(face.features)
                    reconstruction = Tile(pixels, ["Rebuilt", "approx."])
            current = Tile(face.sample.face.portrait, [box.label, "in view"], box.style)
            items.append([current, reconstruction, *self._create_match_tiles(face)])
        self._plot.show_live_faces(live_faces)
        self._gallery.set_item_list(items, keep_position=True)

    def _create_match_tiles(self, face: TrackedFace) -> list[Tile]:
        matches = face.identification.matches[:_MATCH_COUNT] if face.identification else ()
        controller = self._controller
        return [
            Tile(
                controller.get_portrait(name),
                [name, f"{score:.2f}"],
                controller.get_person_style(name),
            )
            for name, score in matches
        ]
