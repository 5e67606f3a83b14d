"""The first screen: the scatter plot, the basis images and the selected face."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import QEasingCurve, Qt, QVariantAnimation
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QLayout, QSlider

from workbench.app.experiments.feature_space import (
    FeatureSpaceController,
    FeatureSpaceView,
    ViewRequest,
    select_region_people,
)
from workbench.app.state import AppState
from workbench.feature_space.decision_regions import REGION_PERSON_COUNTS
from workbench.feature_space.projection import estimate_features
from workbench.gui import theme
from workbench.gui.basis_view import BasisView
from workbench.gui.overrides import guard_override
from workbench.gui.page import PageHost
from workbench.gui.pages.face_inspector import FaceInspector
from workbench.gui.pages.trial_page import TrialPage
from workbench.gui.plots.scatter_controls import MARKER_LEGEND, ScatterControls
from workbench.gui.plots.scatter_plot import ScatterPlot
from workbench.gui.widgets.controls import (
    create_button,
    create_checkbox,
    create_label,
    describe_widget,
)
from workbench.gui.widgets.layout import (
    create_column,
    create_flow,
    create_panel,
    create_row,
    create_splitter,
)
from workbench.gui.widgets.placeholder import Preview
from workbench.methods.registry import METHODS
from workbench.reporting.report import Report
from workbench.utils.arrays import Array
from workbench.utils.text import truncate_text
lazy from workbench.evaluation.experiments.captions import create_caption
lazy from workbench.evaluation.summaries import (
    create_convergence_chart,
    create_probe_table,
    format_headline,
)
lazy from workbench.gui.plots.figure_view import FigureView

SLIDER_STEPS = 200
_MAX_COLLAPSED_SPREAD = 0.01
_ANIMATION_MS = 3600
_ANIMATION_HOLD = 0.2  # The share of the animation that rests on the input space.


class ScatterPage(TrialPage):
    observed_events = ("trial_changed", "visible_people_changed")
    shows_people_list = True
    builds_during_training = True
    preview = Preview(
        "scatter",
        "Where the method puts each face",
        "Images of one person gather around their prototype. Play the transition from the input "
        "space to watch the classes collapse and separate.",
    )

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self._controller = self.add_value(FeatureSpaceController(state))
        self._hovered_row: int | None = None
        self._default_row: int | None = None
        self._clicked_position: Array | None = None
        self._includes_input = self._is_play_pending = self._is_dark = False
        self._shown_view: FeatureSpaceView | None = None
        self._animation = QVariantAnimation(self, duration=_ANIMATION_MS)
        for step, value in ((0, 0), (_ANIMATION_HOLD, 0), (1, SLIDER_STEPS)):
            self._animation.setKeyValueAt(step, value)
        self._animation.setEasingCurve(QEasingCurve.Type.InOutSine)
        state.selection_changed.connect(self._on_selection_changed)

    def build(self) -> QLayout:
        self.plot = ScatterPlot()
        self.plot.row_hovered.connect(self._on_row_hovered)
        self.plot.rows_selected.connect(self._on_rows_selected)
        self.plot.position_clicked.connect(self._on_position_clicked)
        self._inspector = FaceInspector(self.state, self.host)
        self._basis_view = BasisView(self.state, "first screen basis")
        for value in (self._inspector.regressor, self._inspector.scores, self._basis_view.value):
            self.add_value(value)
        self._convergence_view: FigureView | None = None
        self._controls = ScatterControls(self.invalidate, lambda: [self.plot])
        self._regions_box = create_checkbox(
            "Decision regions",
            self._on_regions_toggled,
            tooltip="Shows two or three people, and shades each position by whom the model "
            "prefers there. In the input space the boundary bends with the kernel. Images lie off "
            "this plane, so one can be correct in another person's region.",
        )
        self._play_button = create_button(
            "Play", self._toggle_animation, "Move every point from the input space.", "mdi6.play"
        )
        self._play_button.setAccessibleName("Play")
        self._slider = QSlider(Qt.Orientation.Horizontal)
        self._slider.setMaximum(SLIDER_STEPS)
        self._slider.setValue(SLIDER_STEPS)
        describe_widget(self._slider, "Transition", "From the input space to the method's space.")
        self._slider.setSingleStep(SLIDER_STEPS // 20)
        self._slider.setPageStep(SLIDER_STEPS // 4)
        self._slider.valueChanged.connect(self._on_slider_moved)
        self._slider.sliderPressed.connect(self._stop_animation)
        self._slider.actionTriggered.connect(self._stop_animation)
        self._animation.valueChanged.connect(self._slider.setValue)
        self._animation.stateChanged.connect(self._update_play_button)
        self._end_label = create_label(role="strong")
        self._end_label.setAccessibleName("Transition end")
        transition = create_row(
            *(self._play_button, create_label("Input space", "strong"), self._slider),
            self._end_label,
            grow=self._slider,
        )
        controls = create_flow(*self._controls.widgets, self._regions_box)
        toolbar = create_row(controls, *self._controls.view_buttons, grow=controls, spacing=0)
        legend = self._controls.legend
        scatter = create_column(self.plot, legend, transition, grow=self.plot, spacing=2)
        upper = create_row(scatter, self._inspector, grow=scatter)
        self._lower = create_row(self._basis_view, grow=self._basis_view)
        splitter = create_splitter(
            (create_panel(upper), 4), (create_panel(self._lower), 1), vertical=True
        )
        return create_column(toolbar, splitter, grow=splitter, spacing=4)

    def request_values(self) -> None:
        trial, people = self.trial, tuple(self.state.visible_labels)
        self._controls.set_feature_count(trial.model.prototypes.shape[1])
        settings = self._controls.settings
        if len(people) not in REGION_PERSON_COUNTS:
            self._regions_box.setChecked(False)
        flags = self._includes_input, self._regions_box.isChecked()
        self._controller.request_view(ViewRequest(trial, people, settings, *flags))
        if self.is_settled and trial.dataset.has_images:
            self._inspector.regressor.request(trial)
        if self.is_settled:
            self._basis_view.request_values({trial.recipe.title: trial})
        super().request_values()

    def redraw(self) -> None:
        trial, settings = self.trial, self._controls.settings
        has_space = trial.model.has_feature_space
        self._controls.set_dataset(trial.dataset)
        self._regions_box.setEnabled(settings.kind != "tsne")
        title = trial.recipe.title
        self._end_label.setText(
            f"{truncate_text(title, 12)} space" if has_space else "(no other space)"
        )
        for widget in (self._slider, self._play_button):
            widget.setEnabled(has_space)
        if self.is_settled or self._basis_view.value.latest is None:
            self._basis_view.redraw()
        self._show_convergence()
        view = self._controller.latest
        if view is not self._shown_view or view is None or self._is_dark != theme.is_dark():
            self._shown_view, self._clicked_position, self._hovered_row = view, None, None
            self._is_dark = theme.is_dark()
            self._show_frame()
        if self.is_settled or self._inspector.scores.latest is None:
            self._show_selection()
        if self.is_stopped:
            self._stop_animation()
        elif self._is_play_pending and view and view.start and view.request.settings == settings:
            self._is_play_pending = False
            self._animation.start()

    def _show_convergence(self) -> None:
        model = self.trial.model
        chart = None if model.convergence is None else create_convergence_chart(model)
        if chart and self._convergence_view is None:
            self._convergence_view = FigureView("Convergence")
            self._convergence_view.setFixedWidth(self._inspector.sizeHint().width())
            self._convergence_view.setMinimumHeight(64)
            self._lower.addWidget(self._convergence_view)
        if view := self._convergence_view:
            view.setVisible(chart is not None)
            view.show_figure(chart and replace(chart, title=chart.y_label, y_label="", x_label=""))

    def _show_frame(self) -> None:
        view = self._shown_view
        if view is None or view.end.dataset is not self.state.dataset:
            is_computing = self._controller.is_running
            self.plot.show_message("Projecting…" if is_computing else "Stopped.")
        elif not view.request.people:
            self.plot.show_message("Tick at least one person in the list.")
        else:
            fraction = self._slider.value() / SLIDER_STEPS
            projection = view.get_projection(fraction)
            self.plot.show_projection(projection, self.state.person_styles, view.covered_points)
            self.plot.show_regions(*view.get_regions(fraction))

    def _get_default_row(self) -> int | None:
        """Return the image that the inspector shows until the user selects one."""
        if (projection := self.plot.projection) is None:
            return None
        is_test = ~projection.is_training
        rows = projection.rows[is_test] if is_test.any() else projection.example_rows
        if self._default_row not in rows.tolist():
            # The outermost image is the least likely to be hidden by others.
            positions = projection.points[is_test] if is_test.any() else projection.prototypes
            self._default_row = int(rows[np.hypot(*positions.T).argmax()]) if len(rows) else None
        return self._default_row

    def _show_selection(self) -> None:
        rows, projection = self.state.selected_rows, self.plot.projection
        position = self._clicked_position
        if not rows and position is None and (row := self._get_default_row()) is not None:
            rows = (row,)
        self.plot.set_selected_rows(rows)
        is_view_current = self._shown_view and self._shown_view.request.trial is self.trial
        if self._hovered_row is not None:
            self._inspector.show_point(self.trial, self._hovered_row)
        elif position is not None and projection and len(projection.people) and is_view_current:
            features = estimate_features(self.trial, projection, position)
            self._inspector.show_point(self.trial, None, features)
        elif len(rows) == 1:
            self._inspector.show_point(self.trial, rows[0])
        else:
            self._inspector.show_rows(self.trial, rows)

    def _on_row_hovered(self, row: int | None) -> None:
        self._hovered_row = row
        if self.is_current:
            self._show_selection()

    def _on_rows_selected(self, rows: list[int]) -> None:
        self._clicked_position = self._hovered_row = None
        if self.plot.projection and self.plot.projection.dataset is self.state.dataset:
            self.state.select_rows(rows)
        if self.is_current:
            self._show_selection()

    def _on_selection_changed(self) -> None:
        self._clicked_position = None
        if self.is_current and self.isVisible():
            self._show_selection()
        else:
            self.invalidate()

    def _on_position_clicked(self, position: Array) -> None:
        self._clicked_position = position
        if self.is_current:
            self._show_selection()

    def _on_regions_toggled(self, is_checked: bool) -> None:
        state = self.state
        if is_checked and state.trial and len(state.visible_labels) not in REGION_PERSON_COUNTS:
            row = self._get_default_row() if state.current_row is None else state.current_row
            labels = select_region_people(state.trial, row, state.visible_labels)
            names = list(self.dataset.people)
            state.set_visible_people([names[label] for label in labels])
        self.invalidate()

    def _include_input_space(self) -> None:
        """The collapse happens to the training images, so the first transition adds them."""
        if not self._includes_input:
            self._includes_input = True
            self._controls.show_training_images()
            self.invalidate()

    def _on_slider_moved(self) -> None:
        self._include_input_space()
        self._clicked_position = None
        self._show_frame()

    @property
    def is_playing(self) -> bool:
        return self._is_play_pending or self._animation.state() == QVariantAnimation.State.Running

    def _toggle_animation(self) -> None:
        if self.is_playing:
            self._stop_animation()
        else:
            self._is_play_pending = True
            self._include_input_space()
            self.resume_values()
            self.invalidate()
            self._update_play_button()

    def _stop_animation(self) -> None:
        self._is_play_pending = False
        self._animation.stop()
        if self.is_built:
            self._update_play_button()

    def _update_play_button(self) -> None:
        self._play_button.setIcon(theme.get_icon("mdi6.pause" if self.is_playing else "mdi6.play"))

    @guard_override
    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        self._stop_animation()

    def get_subtitle(self) -> str:
        """Say first why the plot differs from what the method leads one to expect."""
        view, note = self._shown_view, ""
        if view and view.request.trial is self.state.trial:
            recipe = view.request.trial.recipe
            if view.end.space == "input":
                note = f"{recipe.title} has no feature space, so the plot shows its input. "
            elif (
                METHODS[recipe.method].has_common_vectors
                and recipe.parameters.get("ridge") != 0
                and view.request.settings.kind == "plane"
                and view.end.compute_training_spread() > _MAX_COLLAPSED_SPREAD
            ):
                note = "Set Ridge to 0 for an exact collapse. "
        return note + super().get_subtitle()

    def get_report(self) -> Report | None:
        view, projection = self._shown_view, self.plot.projection
        if view is None or projection is None:
            return None
        trial = view.request.trial
        split_text = self.split_text
        caption = f"{create_caption(trial.dataset, split_text, [trial.recipe])} {MARKER_LEGEND}"
        styles, coloring = self.state.person_styles, self._controls.coloring
        charts = [projection.create_chart("Feature space", styles, caption, coloring)]
        charts += filter(None, [create_convergence_chart(trial.model)])
        tables = [create_probe_table(trial, split_text)]
        text = [format_headline(trial), caption]
        return Report(
            "Feature space",
            text,
            tables,
            [*charts, *self._basis_view.get_figures()],
            [trial.recipe.as_dict()],
        )
