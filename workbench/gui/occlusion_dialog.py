"""A dialog that shows which parts of a face decided its match."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from workbench.app.jobs import JobScope
from workbench.app.state import AppState
from workbench.detection.face import Face
from workbench.explanation.occlusion import (
    PATCH_SIDE,
    MatchExplanation,
    explain_identification,
    explain_trial_match,
)
from workbench.gui.exporting import export_file
from workbench.gui.page import Export
from workbench.gui.widgets.controls import create_button, create_label, describe_widget
from workbench.gui.widgets.image_grid import ImageGrid
from workbench.gui.widgets.layout import STRETCH, create_column, create_row
from workbench.recognition.recognizer import Recognizer
from workbench.recognition.trial import Trial
from workbench.reporting.export import FIGURE_FORMATS, write_figure
from workbench.utils.errors import format_error

_JOB_KEY = "occlusion"


class OcclusionDialog(QDialog):
    """Opens at once, and runs `explain` in a job, which closing the dialog cancels."""

    def __init__(
        self, parent: QWidget, state: AppState, explain: Callable[[], MatchExplanation]
    ) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Occlusion map")
        self._state = state
        self._summary = describe_widget(create_label("Computing…", "strong", True), "Summary")
        self.image_grid = ImageGrid("Occlusion map")
        self._export_button = create_button("Export…", self._export_figure, icon="mdi6.export")
        self._export_button.setEnabled(False)
        close_button = create_button("Close", self.accept)
        close_button.setDefault(True)
        layout = create_column(
            self._summary,
            self.image_grid,
            create_label(
                f"A {PATCH_SIDE}-pixel square was moved over the face. The left map is bright "
                "where covering weakens the match, and the right map where covering strengthens "
                "it. Both share one scale.",
                "caption",
                wrap=True,
            ),
            create_row(STRETCH, self._export_button, close_button),
            grow=self.image_grid,
        )
        layout.setContentsMargins(16, 16, 16, 12)
        self.setLayout(layout)
        close_button.setFocus()
        self.resize(940, 420)
        self.finished.connect(lambda: state.jobs.cancel(_JOB_KEY))
        state.jobs.submit(
            _JOB_KEY, explain, self._on_result, scope=JobScope.SESSION, on_error=self._on_error
        )
        self.open()

    def _on_result(self, explanation: MatchExplanation) -> None:
        self._summary.setText(explanation.summary)
        self.image_grid.show_montage(explanation.montage)
        self._export_button.setEnabled(True)

    def _on_error(self, error: Exception) -> None:
        self._summary.setText(f"The occlusion map failed: {format_error(error)}")

    def _export_figure(self) -> None:
        assert self.image_grid.montage is not None
        write = partial(write_figure, figure=self.image_grid.montage)
        export_file(self, self._state, Export("Occlusion map", FIGURE_FORMATS, write))


def open_trial_occlusion(
    parent: QWidget, state: AppState, trial: Trial, row: int
) -> OcclusionDialog:
    """Open the dialog for the method's match of dataset `row`."""
    return OcclusionDialog(parent, state, partial(explain_trial_match, trial, row, state.cache))


def open_recognizer_occlusion(
    parent: QWidget, state: AppState, recognizer: Recognizer, face: Face
) -> OcclusionDialog:
    """Open the dialog for the verifier's decision on `face`."""
    return OcclusionDialog(parent, state, partial(explain_identification, recognizer, face))
