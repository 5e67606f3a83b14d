"""The base class of pages that build a request, run it and show its report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from PySide6.QtWidgets import QLayout, QStackedWidget, QWidget

from workbench.app.experiments.recipe_set import VARIATIONS, RecipeSet
from workbench.app.experiments.runner import ExperimentRunner
from workbench.app.state import AppState
from workbench.datasets.splits import MAX_REPEATS, SplitProtocol
from workbench.evaluation.experiments.commands import format_request_command
from workbench.evaluation.experiments.execution import compute_report
from workbench.evaluation.experiments.request import SCORED_KINDS, Request
from workbench.features.registry import FEATURE_SETS
from workbench.gui.page import Export, Page, PageHost, PrimaryAction
from workbench.gui.plots.report_view import ReportView
from workbench.gui.widgets.controls import ComboBox, SegmentedControl, SpinBox
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_column, create_field, create_flow
from workbench.gui.widgets.placeholder import Preview
from workbench.reporting.report import Report
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count, truncate_text


@dataclass(frozen=True)
class Mode:
    """One of a page's experiments: the title of its segment, and of the button that runs it."""

    title: str
    preview: Preview
    action: str = "Run"
    panel_parts: tuple[str, ...] = ("split", "ticks", "form")


class ExperimentPage(Page):
    """Each of `modes` keeps its own report. Subclasses add controls, and create the request."""

    observed_events: tuple[str, ...] = ("dataset_changed", "settings_changed")
    modes: ClassVar[dict[str, Mode]]
    default_repeats = SplitProtocol.repeats

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self.recipe_set = state.get_shared(RecipeSet)
        self.recipe_set.changed.connect(self.invalidate)
        self._runners = {key: self.create_runner(key) for key in self.modes}
        for runner in self._runners.values():
            runner.value.changed.connect(self.invalidate)
        self.select_mode(next(iter(self.modes)))

    def create_runner(self, mode: str) -> ExperimentRunner:
        return ExperimentRunner(self.state, f"experiment {mode}")

    def create_controls(self) -> list[QWidget]:
        raise NotImplementedError

    def update_controls(self) -> None:
        """Bring the page's own controls up to date, and show only those of the mode."""
        raise NotImplementedError

    def create_request(self) -> Request:
        """Return the request that the controls describe; may raise `WorkbenchError`."""
        raise NotImplementedError

    @property
    def runner(self) -> ExperimentRunner:
        return self._runners[self.mode]

    def select_mode(self, mode: str) -> None:
        self.mode, self.panel_parts = mode, self.modes[mode].panel_parts
        self.invalidate()

    def get_placeholder_text(self) -> str:
        return self.check_dataset()

    def check_mode(self) -> str:
        """Return why the mode cannot run on the open dataset, or ""."""
        return self.check_people()

    def build(self) -> QLayout:
        titles = {key: mode.title for key, mode in self.modes.items()}
        self._mode_control = SegmentedControl("Experiment", titles, self.select_mode)
        self._variation_box = ComboBox(
            "Variants",
            VARIATIONS,
            self.recipe_set.set_variation,
            "Runs every recipe with and without (±) a step.",
        )
        self.repeats_box = SpinBox(
            "Repeats", 1, MAX_REPEATS, self.invalidate, "How many random splits to average."
        )
        self.repeats_box.set_value(self.default_repeats)
        self.repeats_box.setSuffix(" repeats")
        self.repeats_box.setFixedWidth(self.fontMetrics().horizontalAdvance("100 repeats") + 36)
        self._group_box = ComboBox(
            "Group by", {}, self._set_group_field, "Adds the results for each value of a field."
        )
        self._group_field = create_field("Group by", self._group_box)
        shared = self._mode_control, self._variation_box, self.repeats_box, self._group_field
        self._views = {key: ReportView(mode.preview) for key, mode in self.modes.items()}
        self.stack = QStackedWidget()
        for view in self._views.values():
            self.stack.addWidget(view)
        controls = create_flow(*shared, *self.create_controls())
        return create_column(controls, self.stack, grow=self.stack)

    def _set_group_field(self, field: str | None) -> None:
        state = self.state
        state.set_protocol(replace(state.protocol, group_by=field), state.fold_index)

    def redraw(self) -> None:
        protocol, compares_recipes = self.state.protocol, "ticks" in self.panel_parts
        self._mode_control.set_value(self.mode)
        self._variation_box.set_value(self.recipe_set.variation)
        self._variation_box.setVisible(compares_recipes)
        is_random = "split" in self.panel_parts and protocol.resolve_kind(self.dataset) == "random"
        self.repeats_box.setVisible(compares_recipes and is_random)
        fields = {name: truncate_text(name, 24) for name in self.dataset.metadata_counts}
        self._group_box.set_options({None: "None", **fields})
        self._group_box.set_value(protocol.group_by)
        # That split is defined by its field, which the side panel chooses.
        self._group_box.setEnabled(protocol.kind != "leave-one-value-out")
        self._group_field.setVisible(bool(fields) and self.mode in ("compare", "verify"))
        self.stack.setCurrentWidget(view := self._views[self.mode])
        self.update_controls()
        if self.stack.currentWidget() is view:
            view.show_report(self.get_report())
        if view.report is None:
            view.placeholder.set_status(self.check_mode() or self._describe_request())

    def _describe_request(self) -> str:
        try:
            recipe_count = len(self.create_request().recipes)
        except WorkbenchError as error:
            return str(error)
        detail = f" to evaluate {format_count(recipe_count, 'recipe')}"
        return f"Press {self.modes[self.mode].action}{detail * ('ticks' in self.panel_parts)}."

    def start_run(self) -> None:
        self.refresh()
        if text := self.check_mode():
            raise WorkbenchError(text)
        self.runner.start_run(self.create_request())

    def get_primary_action(self) -> PrimaryAction | None:
        title = self.modes[self.mode].action
        return PrimaryAction(title, self.start_run, enabled=not self.check_mode())

    def is_result_stale(self) -> bool:
        try:
            return self.runner.request is not None and self.runner.request != self.create_request()
        except WorkbenchError:
            return True

    def find_best_figure(
        self, key: str, label: str, is_higher_better: bool = True, scale: float = 1
    ) -> list[KeyFigure]:
        """Return the best value of `key` among the results as a percentage, if any has it."""
        results = self.runner.report.data.get("results", ()) if self.runner.report else ()
        entries = [entry for entry in results if isinstance(entry.get(key), float)]
        if not entries:
            return []
        best = (max if is_higher_better else min)(entries, key=lambda entry: entry[key])
        label = f"Best {label}" if len(entries) > 1 else label[0].upper() + label[1:]
        return [KeyFigure(label, f"{scale * best[key]:.2f}%", truncate_text(best["title"], 28))]

    def get_subtitle(self) -> str:
        if (report := self.runner.report) is None:
            return ""
        names = {each["features"] for each in report.recipes} & FEATURE_SETS.keys()
        features = " and ".join(sorted(FEATURE_SETS[name].title for name in names))
        dataset = self.get_report_dataset() or self.dataset
        text = f"{dataset.title}; {report.data['split']}; {features} features."
        return "Stopped early. " * self.runner.value.is_stopped + text

    def get_report(self) -> Report | None:
        return self.runner.report

    def get_exports(self) -> Sequence[Export]:
        request = self.runner.request
        if request is None or request.kind not in SCORED_KINDS:
            return ()
        write = partial(compute_report, request, self.dataset, self.state.cache)
        return [Export("All scores", {"csv": "CSV table"}, write)]

    def get_command(self) -> str:
        if not self.is_built:
            return super().get_command()
        request = self.runner.request or self.create_request()
        source = None if request.kind == "reproduce" else self.state.get_command_source()
        return format_request_command(request, self.dataset, source)
