"""The test images beside their best matches, and the confusion matrix."""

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
from workbench.gui.page import Page
from workbench.gui.pages.face_inspector import create_image_tile, create_match_tiles
from workbench.gui.plots.heat_map_view import HeatMapView
from workbench.gui.widgets.controls import (
    ElidedLabel,
    SegmentedControl,
    create_button,
    create_checkbox,
)
from workbench.gui.widgets.gallery import FaceGallery, GalleryItem
from workbench.gui.widgets.layout import (
    Card,
    create_column,
    create_flow,
    create_panel,
    create_row,
    create_splitter,
)
from workbench.gui.widgets.placeholder import Preview
from workbench.reporting.report import Report
from workbench.utils.arrays import Array
from workbench.utils.text import format_count

_MATCH_COUNT = 3


class _ResultsPage(Page):
    """A page with a gallery of test images, each followed by its best matches."""

    def get_placeholder_text(self) -> str:
        text = super().get_placeholder_text()
        if not text and not len(self.trial.rows):
            return (
                "No image is held out, since everyone has only one. Add a second image of someone."
            )
        return text

    def create_gallery(self, name: str, image_height: int) -> None:
        """Create `_gallery` and `_explain_button`."""
        self._rows: list[int] = []
        self._gallery = FaceGallery(name, line_count=2, image_height=image_height)
        self._gallery.allow_multiple_selection()
        self._gallery.connect_selection(self._on_gallery_selection_changed)
        self._gallery.activated.connect(lambda index: self._explain_row(self._rows[index.row()]))
        self._explain_button = create_button(
            "Explain match",
            self._explain_current_row,
            "Shows which parts of the face decided the selected image, by occluding them in turn.",
            "mdi6.blur",
        )

    def show_images(self, indices: Array, match_count: int) -> None:
        """Fill the gallery with the test images at `indices` of the trial."""
        trial, state, styles = self.trial, self.state, self.state.person_styles
        rows = trial.rows[indices].tolist()

        def get_item(position: int) -> GalleryItem:
            matches = create_match_tiles(
                styles, trial, trial.scores[indices[position]], match_count
            )
            return [create_image_tile(styles, trial, rows[position]), *matches]

        is_same, self._rows = rows == self._rows, rows
        self._gallery.set_tile_count(1 + min(match_count, len(trial.model.classes)))
        self._gallery.set_items(len(rows), get_item, keep_position=is_same)
        selected = np.flatnonzero(np.isin(rows, state.selected_rows)).tolist()
        if selected != self._gallery.get_selected_indices():
            self._gallery.set_selected_indices(selected)
        self._explain_button.setEnabled(bool(rows))

    def _on_gallery_selection_changed(self, indices: list[int]) -> None:
        if self.is_current:
            self.state.select_rows([self._rows[index] for index in indices])

    def _explain_current_row(self) -> None:
        self._explain_row(self._rows[next(iter(self._gallery.get_selected_indices()), 0)])

    def _explain_row(self, row: int) -> None:
        if self.state.trial and self.state.trial.dataset is self.state.dataset:
            open_trial_occlusion(self, self.state, self.state.trial, row)

    def get_confusion_labels(self) -> Array | None:
        return None

    def get_report(self) -> Report:
        trial = self.trial
        split_text = self.state.training_result.split_text if self.state.training_result else ""
        matrix = create_confusion_map(trial, self.get_confusion_labels(), split_text)
        tables = [
            create_probe_table(trial, split_text),
            create_error_table(trial, split_text),
            matrix.to_table(),
        ]
        text = [format_headline(trial), matrix.caption]
        return Report("Results", text, tables, [matrix], [trial.recipe.as_dict()])


class MatchesPage(_ResultsPage):
    observed_events = ("trial_changed", "visible_people_changed", "selection_changed")
    shows_people_list = True
    preview = Preview(
        "gallery", "Each test image with its closest people", "Misclassified images come first."
    )

    def build(self) -> QLayout:
        self.create_gallery("Matches", 98)
        filters = {"all": "All", "errors": "Misclassified"}
        self._filter = SegmentedControl("Shown images", filters, lambda _: self.invalidate())
        self._caption = ElidedLabel(role="caption")
        self._caption.setAccessibleName("Match count")
        controls = create_flow(self._filter, self._explain_button)
        return create_column(controls, self._gallery, self._caption, grow=self._gallery)

    def redraw(self) -> None:
        trial = self.trial
        indices = np.argsort(trial.is_correct, kind="stable")
        indices = indices[np.isin(trial.true_labels[indices], self.state.visible_labels)]
        self._gallery.empty_text = (
            "No test image of these people is misclassified."
            if len(indices)
            else "The ticked people have no test images."
        )
        error_count = int((~trial.is_correct[indices]).sum())
        self._caption.setText(
            f"{error_count:,} of {format_count(len(indices), 'test image')} of the ticked people "
            "misclassified. Each is followed by its closest people and their scores."
        )
        self.show_images(
            indices[: error_count if self._filter.value == "errors" else None], _MATCH_COUNT
        )


class ConfusionPage(_ResultsPage):
    preview = Preview(
        "heatmap",
        "Who is mistaken for whom",
        "Test images by true and predicted person. A click on a cell shows its images.",
    )
    _cell: tuple[str, str] | None = None

    def build(self) -> QLayout:
        self.create_gallery("Cell images", 84)
        self._labels: Array = np.empty(0, int)
        self._matrix_view = HeatMapView("Confusion matrix")
        self._matrix_view.cell_activated.connect(self._on_cell_activated)
        self._errors_box = create_checkbox(
            "Only people with errors", lambda _: self.invalidate(), tooltip="Omits all other rows."
        )
        self._all_button = create_button("All errors", self._show_all_errors)
        self._caption = ElidedLabel(role="caption")
        self._caption.setAccessibleName("Matrix caption")
        buttons = create_row(self._all_button, self._explain_button)
        self._card = Card("", create_column(self._gallery, buttons, grow=self._gallery))
        footer = create_row(self._errors_box, self._caption, grow=self._caption)
        left = create_panel(
            create_column(self._matrix_view, footer, grow=self._matrix_view, spacing=2)
        )
        return create_column(create_splitter((left, 3), (self._card, 1)))

    def get_confusion_labels(self) -> Array:
        trial = self.trial
        labels = select_confusion_labels(trial)
        if self._errors_box.isChecked() and not trial.is_correct.all():
            is_error = ~trial.is_correct
            involved = np.r_[trial.true_labels[is_error], trial.predicted_labels[is_error]]
            labels = labels[np.isin(labels, involved)]
        return labels

    def redraw(self) -> None:
        trial = self.trial
        self._labels = self.get_confusion_labels()
        matrix = create_confusion_map(trial, self._labels)
        self._matrix_view.show_heat_map(matrix, outlines_errors=True)
        self._errors_box.setEnabled(not trial.is_correct.all())
        self._caption.setText(
            f"{len(self._labels):,} of {format_count(len(trial.model.classes), 'person')}, "
            f"{matrix.values.sum():,} of {format_count(len(trial.rows), 'test image')}"
        )
        cell = None
        if self._cell and set(self._cell) <= set(matrix.rows):
            cell = matrix.rows.index(self._cell[0]), matrix.rows.index(self._cell[1])
        self._matrix_view.set_current_cell(cell)
        self._all_button.setEnabled(cell is not None)
        if cell:
            indices = self._find_cell_indices(*cell)
            self._card.set_title(
                f"{matrix.rows[cell[0]]} as {matrix.rows[cell[1]]}: {len(indices):,}"
            )
            self._gallery.empty_text = "This cell has no images."
        elif trial.is_correct.all():
            indices = np.arange(len(trial.rows))
            self._card.set_title(f"All {len(indices):,} correct")
        else:
            indices = np.flatnonzero(~trial.is_correct)
            self._card.set_title(f"{len(indices):,} misclassified")
        self.show_images(indices, 1)

    def _find_cell_indices(self, row: int, column: int) -> Array:
        is_true = self.trial.true_labels == self._labels[row]
        return np.flatnonzero(is_true & (self.trial.predicted_labels == self._labels[column]))

    def _on_cell_activated(self, row: int, column: int) -> None:
        if self.is_current and (matrix := self._matrix_view.heat_map):
            self._cell = matrix.rows[row], matrix.columns[column]
            self.state.select_rows(self.trial.rows[self._find_cell_indices(row, column)].tolist())
            self.invalidate()

    def _show_all_errors(self) -> None:
        self._cell = None
        self.invalidate()
