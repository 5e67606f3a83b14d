"""Several recipes on one split, as linked scatter plots or as basis images."""

import math
from collections.abc import Sequence

import numpy as np
from PySide6.QtGui import QColor, QPixmap
from PySide6.QtWidgets import QFrame, QGridLayout, QLabel, QLayout, QStackedWidget

from workbench.app.experiments.recipe_set import RecipeSet
from workbench.app.experiments.side_by_side import (
    PanelResult,
    SideBySideController,
    describe_differences,
    find_disagreements,
    select_disputed_people,
)
from workbench.app.state import AppState
from workbench.evaluation.experiments.captions import create_caption, create_titles, describe_recipe
from workbench.evaluation.experiments.commands import format_compare_command
from workbench.explanation.bases import VIEW_TITLES
from workbench.gui.basis_view import BasisView
from workbench.gui.page import Page, PageHost
from workbench.gui.plots.scatter_controls import MARKER_LEGEND, ScatterControls
from workbench.gui.plots.scatter_plot import ScatterPlot
from workbench.gui.widgets.controls import (
    ElidedLabel,
    SegmentedControl,
    create_checkbox,
    format_tooltip,
)
from workbench.gui.widgets.gallery import FaceGallery, GalleryItem, Tile
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import Card, create_column, create_flow, create_panel, create_row
from workbench.gui.widgets.placeholder import Preview
from workbench.recognition.recipe import Recipe
from workbench.recognition.trial import Trial
from workbench.reporting.report import Panels, Report, Table
from workbench.reporting.styles import get_method_styles
from workbench.utils.text import format_count, format_duration

_MAX_PANELS = 11
_VIEWS = {"scatters": "Scatters", "bases": "Basis images"}
_SEPARATION_HELP = (
    "Separation is the median ratio of a test image's distances to the nearest other prototype "
    "and to its own."
)


def _format_figures(result: PanelResult) -> str:
    assert result.trial is not None
    parts = [format_duration(result.trial.model.seconds)]
    if len(result.trial.rows):
        parts.insert(0, f"{result.trial.accuracy:.1f}%")
    if result.separation is not None:
        parts.append(f"separation {result.separation:.2f}")
    return "Iterating… " * (not result.is_final) + " · ".join(parts)


class _Panel(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.plot = ScatterPlot(compact=True)
        self.plot.setMinimumSize(100, 50)
        self.title, self.figures = ElidedLabel(role="strong"), ElidedLabel(role="caption")
        self.title.setAccessibleName("Panel title")
        self.figures.setAccessibleName("Panel figures")
        self._swatch = QLabel()
        heading = create_row(self._swatch, self.title, grow=self.title, spacing=6)
        layout = create_column(heading, self.figures, self.plot, grow=self.plot, spacing=1)
        layout.setContentsMargins(8, 6, 8, 6)
        self.setLayout(layout)

    def set_title(self, title: str, color: str) -> None:
        self.title.setText(title)
        swatch = QPixmap(4, 14)
        swatch.fill(QColor(color))
        self._swatch.setPixmap(swatch)


class SideBySidePage(Page):
    observed_events = (
        "dataset_changed",
        "settings_changed",
        "visible_people_changed",
        "selection_changed",
    )
    panel_parts = ("split", "ticks", "form")
    shows_people_list = True
    preview = Preview(
        "panels",
        "Several recipes on the same split",
        "One linked scatter plot each, and the images on which they disagree.",
    )

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self._recipe_set = state.get_shared(RecipeSet)
        self._controller = SideBySideController(state)
        self.add_value(self._controller.trial_value)
        self.add_value(self._controller.projection_value)
        self._titles: dict[Recipe, str] = {}
        self._disagreements: dict[int, set[int]] = {}
        self._listed_rows: list[int] = []
        self._focused_row: int | None = None
        self._recipe_set.changed.connect(self.invalidate)

    def get_placeholder_text(self) -> str:
        return self.check_people()

    def build(self) -> QLayout:
        self._grid, self._panels = QGridLayout(), list[_Panel]()
        self._panel_count = 0
        self._controls = ScatterControls(self.invalidate, lambda: [p.plot for p in self._panels])
        self._gallery = FaceGallery("Disagreements", image_height=62)
        self._gallery.setMinimumSize(100, 40)
        self._gallery.connect_current(self._on_gallery_item_chosen)
        self._gallery_card = Card("Disagreements", self._gallery)
        self._grid.addWidget(self._gallery_card)
        self._note = ElidedLabel(allows_second_line=True)
        self._note.setAccessibleName("Panel note")
        self._focus_box = create_checkbox(
            "Only where they differ",
            self.invalidate,
            True,
            "Shows the few people on whose images the recipes disagree most. Click an image under "
            "Disagreements to see its people.",
        )
        legend = self._controls.legend
        footer = create_row(legend, *self._controls.view_buttons, grow=legend, spacing=0)
        controls = create_flow(self._focus_box, *self._controls.widgets)
        self._view = SegmentedControl("View", _VIEWS, self.invalidate)
        self._basis_view = BasisView(self.state, "side by side bases", tuple(VIEW_TITLES))
        self.add_value(self._basis_view.value)
        self._stack = QStackedWidget()
        scatters = create_column(controls, self._grid, footer, grow=self._grid, spacing=4)
        self._stack.addWidget(create_panel(scatters))
        self._stack.addWidget(self._basis_view)
        header = create_row(self._view, self._note, grow=self._note)
        return create_column(header, self._stack, grow=self._stack, spacing=4)

    @property
    def _shows_bases(self) -> bool:
        return self._view.value == "bases" and self.dataset.has_images

    def _get_recipes(self) -> dict[Recipe, str]:
        return dict(list(self._recipe_set.get_recipes(False).items())[-_MAX_PANELS:])

    def request_values(self) -> None:
        recipes, state = self._get_recipes(), self.state
        # Titles must not distinguish "auto" features from what they resolve to.
        features = state.resolved_recipe.features if state.recipe.features == "auto" else "auto"
        resolved = [r.changed(features=features) if r.features == "auto" else r for r in recipes]
        titles = create_titles(resolved, list(recipes.values()))
        self._titles = dict(zip(recipes, titles, strict=True))
        self._controller.request_trials(recipes)
        trials, people = self._controller.get_trials(), state.visible_labels
        if self._shows_bases:
            self._controller.projection_value.suspend()
            self._basis_view.request_values({self._titles[r]: each for r, each in trials.items()})
            return
        self._basis_view.value.suspend()
        self._disagreements = find_disagreements(list(trials.values()), people)
        if self._disagreements and self._focus_box.isChecked():
            people = select_disputed_people(self._disagreements, self._focused_row)
        self._controller.request_projections(people, self._controls.settings)

    def redraw(self) -> None:
        trials = self._controller.get_trials()
        notes = describe_differences(list(trials.values()), self.state.visible_labels)
        if self._disagreements and self._focus_box.isChecked() and not self._shows_bases:
            notes.insert(1, "The plots show the people most involved.")
        self._note.setText(" ".join(notes))
        self._view.setVisible(self.dataset.has_images)
        self._stack.setCurrentIndex(self._shows_bases)
        if self._shows_bases:
            self._basis_view.redraw()
            return
        self._controls.set_dataset(self.dataset)
        if len(self._panels) < len(self._titles):  # One per event loop iteration; each is slow.
            self._add_panel()
            self.invalidate()
            return
        if len(self._titles) != self._panel_count:
            self._arrange_panels(len(self._titles))
        self._draw_panels()
        self._draw_gallery(trials)
        self._focus_box.setEnabled(bool(self._disagreements))

    def _add_panel(self) -> None:
        self._panels.append(panel := _Panel())
        panel.plot.row_hovered.connect(self._on_row_hovered)
        panel.plot.rows_selected.connect(self._on_rows_selected)
        self._controls.configure_plot(panel.plot)

    def _arrange_panels(self, count: int) -> None:
        """The gallery spans the unused cells of the last row."""
        self._panel_count = count
        column_count = 2 if count <= 3 else math.ceil((count + 1) ** 0.5)
        for index, panel in enumerate(self._panels):
            self._grid.addWidget(panel, *divmod(min(index, count - 1), column_count))
            panel.setVisible(index < count)
        last_row, column = divmod(count, column_count)
        self._grid.addWidget(self._gallery_card, last_row, column, 1, column_count - column)
        for index in range(_MAX_PANELS):
            self._grid.setColumnStretch(index, int(index < column_count))
            is_gallery_row = index == last_row and not column
            self._grid.setRowStretch(index, 1 if is_gallery_row else 2 * (index <= last_row))

    def _draw_panels(self) -> None:
        styles = get_method_styles([recipe.method for recipe in self._titles])
        results = self._controller.results
        for panel, (recipe, title), style in zip(
            self._panels, self._titles.items(), styles, strict=False
        ):
            panel.set_title(title, style.color)
            result, shown = results.get(recipe), panel.plot.projection
            if result is None or (self.is_stopped and not result.is_final):
                panel.figures.setText("Stopped" if self.is_stopped else "Training…")
                if self.is_stopped or (shown and shown.dataset is not self.dataset):
                    panel.plot.show_message()
            elif result.trial is None:
                panel.figures.setText("Failed")
                panel.plot.show_message(result.error)
            else:
                panel.figures.setText(_format_figures(result))
                details = f"{describe_recipe(result.trial.recipe)}. {_SEPARATION_HELP}"
                panel.figures.setToolTip(format_tooltip(details))
                self._draw_plot(panel.plot, result.trial)

    def _draw_plot(self, plot: ScatterPlot, trial: Trial) -> None:
        projection = self._controller.get_projection(trial)
        if not trial.model.has_feature_space:
            plot.show_message("This method has no feature space to plot.")
        elif projection is None and self.is_stopped:
            plot.show_message()
        elif projection and projection is not plot.projection:
            plot.show_projection(projection, self.state.person_styles)
        # Until the user selects an image, a disputed one shows each recipe's answer.
        rows = plot.projection.rows.tolist() if plot.projection else []
        disputed_rows = [row for row in rows if row in self._disagreements]
        plot.set_selected_rows(self.state.selected_rows or disputed_rows[:1])

    def _draw_gallery(self, trials: dict[Recipe, Trial]) -> None:
        """List the lasso's images, or else those on which the recipes disagree."""
        state, dataset, titles = self.state, self.dataset, self._titles
        styles = state.person_styles
        names = list(dataset.people)
        if len(state.selected_rows) > 1:
            rows = list(state.selected_rows)
            self._gallery_card.set_title(f"{format_count(len(rows), 'image')} selected")
        else:
            rows = list(self._disagreements)
            self._gallery_card.set_title(f"Disagreements: {len(rows):,}")
        self._gallery.empty_text = "The images to which the recipes give different names."

        def get_item(position: int) -> GalleryItem:
            row = rows[position]
            lines = [dataset.names[row]]
            for recipe, trial in trials.items():
                for index in np.flatnonzero(trial.rows == row):
                    predicted_name = names[trial.predicted_labels[index]]
                    outcome = "✓" if trial.is_correct[index] else f"✗ {predicted_name} by"
                    lines.append(f"{outcome} {titles[recipe]}")
            style = int(styles[dataset.labels[row]])
            return [Tile(dataset.faces[row].portrait, lines, style)]

        is_same, self._listed_rows = rows == self._listed_rows, rows
        self._gallery.set_text_beside(1 + len(titles))
        self._gallery.set_items(len(rows), get_item, keep_position=is_same)

    def _on_gallery_item_chosen(self, index: int) -> None:
        if len(self.state.selected_rows) > 1:
            self._on_row_hovered(self._listed_rows[index])
        else:
            self._focused_row = self._listed_rows[index]
            self._on_rows_selected([self._focused_row])

    def _on_rows_selected(self, rows: list[int]) -> None:
        projections = (panel.plot.projection for panel in self._panels[: self._panel_count])
        if all(each.dataset is self.state.dataset for each in projections if each):
            self.state.select_rows(rows)

    def _on_row_hovered(self, row: int | None) -> None:
        for panel in self._panels:
            panel.plot.set_hovered_row(row)

    def _get_results(self) -> dict[str, PanelResult]:
        """Return the finished results with test images, by title."""
        return {
            self._titles[recipe]: self._controller.results[recipe]
            for recipe, trial in self._controller.get_trials().items()
            if recipe in self._titles and len(trial.rows)
        }

    def get_key_figures(self) -> Sequence[KeyFigure]:
        return [
            KeyFigure(
                title.partition(", ")[2] or title, f"{result.trial.accuracy:.1f}%", tooltip=title
            )
            for title, result in self._get_results().items()
            if result.trial
        ]

    def get_subtitle(self) -> str:
        result = self.state.training_result
        if result is None or result.trial is None:
            return ""
        is_limited = len(self._recipe_set.get_recipes(False)) > _MAX_PANELS
        return f"The {f'last {_MAX_PANELS} ' * is_limited}checked recipes; {result.split_text}."

    def _create_caption(self) -> str:
        trials = self._controller.get_trials()
        if not trials:
            return ""
        split_text = self.state.training_result.split_text if self.state.training_result else ""
        recipes = [trial.recipe for trial in trials.values()]
        titles = [self._titles.get(recipe, recipe.title) for recipe in trials]
        return create_caption(self.dataset, split_text, recipes, titles)

    def get_report(self) -> Report | None:
        rows, charts, recipes = [], [], []
        for title, result in self._get_results().items():
            trial = result.trial
            assert trial is not None
            recipes.append(trial.recipe.as_dict())
            rows.append([title, trial.accuracy, 1000 * trial.model.seconds, result.separation])
            if projection := self._controller.get_projection(trial):
                chart_title = f"{title}: {trial.accuracy:.1f}%"
                styles, coloring = self.state.person_styles, self._controls.coloring
                charts.append(projection.create_chart(chart_title, styles, coloring=coloring))
        if not rows:
            return None
        caption = self._create_caption()
        heading = ["Recipe", "Accuracy (%)", "Training (ms)", "Separation"]
        table = Table("Side by side", heading, rows, caption=f"{caption} {_SEPARATION_HELP}")
        notes = [caption, MARKER_LEGEND, *(f"{chart.title}. {chart.caption}" for chart in charts)]
        figures = [Panels("Feature spaces", charts, " ".join(notes))] if charts else []
        shown = self._basis_view.get_figures() if self._shows_bases else figures
        return Report("Side by side", [caption, self._note.text()], [table], shown, recipes)

    def get_command(self) -> str:
        recipes, source = tuple(self._get_recipes()), self.state.get_command_source()
        return format_compare_command(self.dataset, recipes, self.state.protocol, source)
