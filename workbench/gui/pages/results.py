"""The confusion matrix, beside the test images with their best matches."""

import numpy as np
from PySide6.QtWidgets import QLayout

from workbench.evaluation.summaries import (
    create_confusion_map,
    create_error_table,
    create_probe_table,
    format_headline,
    select_confusion_labels,
)
from workbench.gui.occlusion_dialog import open_trial_occlusion
from workbench.gui.pages.face_inspector import create_image_tile, create_match_tiles
from workbench.gui.pages.trial_page import TrialPage
from workbench.gui.plots.heat_map_view import HeatMapView
from workbench.gui.widgets.controls import (
    ElidedLabel,
    SegmentedControl,
    create_button,
    create_checkbox,
)
from workbench.gui.widgets.gallery import FaceGallery, GalleryItem
from workbench.gui.widgets.layout import (
    STRETCH,
    create_column,
    create_panel,
    create_row,
    create_splitter,
)
from workbench.gui.widgets.placeholder import Preview
from workbench.reporting.report import Report
from workbench.utils.arrays import Array
from workbench.utils.text import format_count

_MATCH_COUNT = 3
_FILTERS = {"all": "All", "errors": "Misclassified", "cell": "Cell"}


class ResultsPage(TrialPage):
    observed_events = ("trial_changed", "visible_people_changed", "selection_changed")
    shows_people_list = True
    preview = Preview(
        "heatmap",
        "Who is mistaken for whom",
        "Test images by true and predicted person, and each image with its closest people.",
    )

    def get_placeholder_text(self) -> str:
        text = super().get_placeholder_text()
        if text or len(self.trial.rows):
            return text
        return "No image is held out, since everyone has only one. Add a second image of someone."

    def build(self) -> QLayout:
        self._rows: list[int] = []
        self._cell_names: tuple[str, str] | None = None
        self._matrix_key: tuple[object, ...] = ()
        self._matrix_view = HeatMapView("Confusion matrix")
        self._matrix_view.cell_activated.connect(self._on_cell_activated)
        self._errors_box = create_checkbox(
            "Only people with errors", self.invalidate, tooltip="Omits all other rows."
        )
        self._matrix_caption = ElidedLabel(role="caption")
        self._matrix_caption.setAccessibleName("Matrix caption")
        self._gallery = FaceGallery("Matches", line_count=2, image_height=70)
        self._gallery.allow_multiple_selection().set_tile_count(1 + _MATCH_COUNT)
        self._gallery.setMinimumWidth(self._gallery.item_size.width() + 20)
        self._gallery.connect_selection(self._on_gallery_selection_changed)
        self._gallery.activated.connect(self._explain_selection)
        self._filter = SegmentedControl("Shown images", _FILTERS, self.invalidate)
        self._explain_button = create_button(
            "Explain match",
            self._explain_selection,
            "Shows which parts of the face decided the selected image, by occluding them in turn.",
            "mdi6.blur",
        )
        self._caption = ElidedLabel(role="caption")
        self._caption.setAccessibleName("Match count")
        matrix = create_column(self._matrix_view, self._matrix_caption, grow=self._matrix_view)
        matches = create_column(self._gallery, self._caption, grow=self._gallery)
        splitter = create_splitter((create_panel(matrix), 5), (create_panel(matches), 3))
        controls = create_row(self._errors_box, STRETCH, self._filter, self._explain_button)
        return create_column(controls, splitter, grow=splitter)

    def _select_labels(self) -> Array:
        trial = self.trial
        labels, is_error = select_confusion_labels(trial), ~trial.is_correct
        if self._errors_box.isChecked() and is_error.any():
            involved = np.r_[trial.true_labels[is_error], trial.predicted_labels[is_error]]
            return labels[np.isin(labels, involved)]
        return labels

    def redraw(self) -> None:
        trial = self.trial
        self._errors_box.setEnabled(not trial.is_correct.all())
        if (key := (trial, self._errors_box.isChecked())) != self._matrix_key:
            self._matrix_key, matrix = key, create_confusion_map(trial, self._select_labels())
            self._matrix_view.show_heat_map(matrix, marks_errors=True)
            self._matrix_caption.setText(
                f"{len(matrix.rows):,} of {format_count(len(trial.model.classes), 'person')}, "
                f"{matrix.values.sum():,} of {format_count(len(trial.rows), 'test image')}"
            )
        indices, caption = self._select_images()
        self._caption.setText(caption)
        self._show_images(indices)

    def _select_images(self) -> tuple[Array, str]:
        """Return the indices of the test images that the filter passes, and their caption."""
        trial = self.trial
        if self._filter.value == "cell":
            self._gallery.empty_text = "Click a filled cell of the matrix."
            indices = self._find_cell_indices()
            names, count = self._cell_names or (), format_count(len(indices), "image")
            return indices, f"{' classified as '.join(names)}: {count}." if names else ""
        indices = np.argsort(trial.is_correct, kind="stable")
        indices = indices[np.isin(trial.true_labels[indices], self.state.visible_labels)]
        error_count = int((~trial.is_correct[indices]).sum())
        self._gallery.empty_text = "The ticked people have no such test images."
        caption = f"{error_count:,} of {len(indices):,} misclassified."
        return indices[: error_count if self._filter.value == "errors" else None], caption

    def _find_cell_indices(self) -> Array:
        trial, names = self.trial, np.array(list(self.dataset.people))
        true_name, predicted_name = self._cell_names or ("", "")
        is_true = names[trial.true_labels] == true_name
        return np.flatnonzero(is_true & (names[trial.predicted_labels] == predicted_name))

    def _show_images(self, indices: Array) -> None:
        trial, styles = self.trial, self.state.person_styles
        rows = trial.rows[indices].tolist()

        def get_item(index: int) -> GalleryItem:
            matches = create_match_tiles(styles, trial, trial.scores[indices[index]], _MATCH_COUNT)
            return [create_image_tile(styles, trial, rows[index]), *matches]

        is_same, self._rows = rows == self._rows, rows
        self._gallery.set_tile_count(1 + min(_MATCH_COUNT, len(trial.model.classes)))
        self._gallery.set_items(len(rows), get_item, keep_position=is_same)
        selected = np.flatnonzero(np.isin(rows, self.state.selected_rows)).tolist()
        if selected != self._gallery.get_selected_indices():
            self._gallery.set_selected_indices(selected)
        self._explain_button.setEnabled(bool(rows) and self.dataset.has_images)

    def _on_gallery_selection_changed(self, indices: list[int]) -> None:
        if self.is_current:
            self.state.select_rows([self._rows[index] for index in indices])

    def _on_cell_activated(self, row: int, column: int) -> None:
        if self.is_current and (matrix := self._matrix_view.heat_map):
            self._cell_names = matrix.rows[row], matrix.columns[column]
            self._filter.set_value("cell")
            self.state.select_rows(self.trial.rows[self._find_cell_indices()].tolist())
            self.invalidate()

    def _explain_selection(self, *_: object) -> None:
        self.refresh()
        if self.is_current and self._explain_button.isEnabled():
            row = self._rows[next(iter(self._gallery.get_selected_indices()), 0)]
            open_trial_occlusion(self, self.state, self.trial, row)

    def get_report(self) -> Report:
        trial, split_text = self.trial, self.split_text
        matrix = create_confusion_map(trial, self._select_labels(), split_text)
        tables = [
            create_probe_table(trial, split_text),
            create_error_table(trial, split_text),
            matrix.to_table(),
        ]
        text = [format_headline(trial), matrix.caption]
        return Report("Results", text, tables, [matrix], [trial.recipe.as_dict()])
