"""The basis images of one or several trained models, in one kind at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QLayout, QWidget

from workbench.app.jobs import BackgroundValue
from workbench.app.state import AppState
from workbench.explanation.bases import VIEW_TITLES, ImageTable, create_image_table
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.controls import SegmentedControl, SpinBox, create_label, describe_widget
from workbench.gui.widgets.image_grid import ImageGrid
from workbench.gui.widgets.layout import STRETCH, create_column, create_field, create_row
from workbench.recognition.trial import Trial
from workbench.reporting.report import Montage

type _Request = tuple[dict[str, Trial], str, int]

_ASPECT_RATIO = 46 / 56


class BasisView(QWidget):
    """One row of images per trial.

    Its page passes `value` to `add_value`, and forwards `request_values` and `redraw`.
    """

    def __init__(
        self, state: AppState, job_key: str, views: Sequence[str] = ("patterns", "filters")
    ) -> None:
        super().__init__()
        self._state = state
        self.value = BackgroundValue[_Request, ImageTable](state.jobs, job_key, self._compute_table)
        titles = {view: VIEW_TITLES[view] for view in views}
        self._view = SegmentedControl("Kind of image", titles, lambda _: self.value.changed.emit())
        self._page_number = SpinBox("Page", 1, 1, lambda _: self.redraw(), "Show further images.")
        self._image_number = SpinBox(
            "Image", 1, 1, self._select_image, "The face to rebuild; other pages select it too."
        )
        self._image_field = create_field("Image", self._image_number)
        self._image_field.hide()
        self._caption = describe_widget(create_label(role="caption", wrap=True), "Basis caption")
        self.image_grid = ImageGrid("Basis images")
        self.image_grid.setMinimumHeight(64)
        controls = (self._view, self._page_number, self._image_field)
        rows: tuple[QLayout | QWidget, ...]
        if len(views) > 2:
            rows = create_row(*controls, STRETCH), self.image_grid, self._caption
        else:  # A strip has no height to spare for the caption.
            rows = create_row(*controls, self._caption, grow=self._caption), self.image_grid
        self._layout = create_column(*rows, grow=self.image_grid, spacing=2)
        self.setLayout(self._layout)

    def request_values(self, trials: Mapping[str, Trial]) -> None:
        """Request the images of `trials`, which share one split, under their row titles."""
        if not trials:
            self.value.clear()
            return
        trial, view, row = next(iter(trials.values())), self._view.value, 0
        if view == "reconstructions":
            row = int(trial.rows[0]) if len(trial.rows) else 0
            row = row if self._state.current_row is None else self._state.current_row
            self._image_number.set_value(row + 1, len(trial.dataset))
        self.value.request((dict(trials), view, row), waits=True)

    def redraw(self) -> None:
        table, argument = self.value.latest, self.value.latest_argument
        # Images of an earlier trial stay in view while computing, but never those of another kind.
        if argument is None or argument[1] != self._view.value:
            table = None
        self._image_field.setVisible(self._view.value == "reconstructions")
        self._caption.setText(table.caption if table else "Computing…" * self.value.is_running)
        self._page_number.setVisible(bool(table and table.rows) and self._image_field.isHidden())
        self._layout.activate()  # The number of images follows the size of the grid.
        self.image_grid.show_montage(self._create_montage(table) if table and table.rows else None)

    def get_figures(self) -> list[Montage]:
        """Return what is shown, for a report."""
        return [self.image_grid.montage] if self.image_grid.montage else []

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self.redraw()

    def _compute_table(self, request: _Request) -> ImageTable:
        return create_image_table(*request, self._state.cache)

    def _select_image(self, number: int) -> None:
        self._state.select_rows([number - 1])
        self.value.changed.emit()

    def _create_montage(self, table: ImageTable) -> Montage:
        """Return the current page: as many images as fill a row when the rows fill the height."""
        grid, row_count, count = self.image_grid, len(table.rows), len(table.column_titles)
        has_labels = row_count > 1 or self._view.value == "reconstructions" or grid.height() > 240
        if self._view.value != "reconstructions":
            height = min((grid.height() - self.fontMetrics().height()) / row_count, 200)
            label_width = max(map(self.fontMetrics().horizontalAdvance, table.rows)) + 16
            width = grid.width() - label_width * has_labels
            count = max(4, int(width // (_ASPECT_RATIO * height + 4)))
        page_count = -(-len(table.column_titles) // count)
        self._page_number.set_value(min(self._page_number.value(), page_count), page_count)
        self._page_number.setSuffix(f" of {page_count}")
        montage = table.create_montage((self._page_number.value() - 1) * count, count)
        return montage if has_labels else replace(montage, row_labels=())
