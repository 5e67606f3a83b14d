"""The base classes of pages that run an experiment and show its report."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QLayout, QWidget

from workbench.app.experiments.plan import CROSS_VALIDATIONS, ExperimentPlan
from workbench.app.experiments.recipe_set import VARIATIONS
from workbench.app.experiments.runner import ExperimentRunner
from workbench.app.state import AppState
from workbench.datasets.splits import MAX_REPEATS
from workbench.evaluation.experiments.commands import format_experiment_command
from workbench.evaluation.experiments.experiment import Experiment, RecipeExperiment
from workbench.evaluation.experiments.score_export import ScoredExperiment, export_scores
from workbench.features.registry import FEATURE_SETS
from workbench.gui import dialogs
from workbench.gui.page import Export, Page, PageHost, PrimaryAction
from workbench.gui.plots.report_view import ReportView
from workbench.gui.widgets.controls import ComboBox, SpinBox
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_column, create_flow, create_row
from workbench.reporting.report import Report
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count, truncate_text

_OPEN_PAIRS, _CHOOSE_PAIRS = "open pairs", "choose pairs"


def find_best_figure(
    report: Report | None, key: str, label: str, is_higher_better: bool = True, scale: float = 1
) -> list[KeyFigure]:
    """Return the best value of `key` among the report's results as a percentage, if any has it."""
    results = report.data.get("results", ()) if report else ()
    entries = [entry for entry in results if isinstance(entry.get(key), float)]
    if not entries:
        return []
    best = (max if is_higher_better else min)(entries, key=lambda entry: entry[key])
    label = f"Best {label}" if len(entries) > 1 else label[0].upper() + label[1:]
    return [KeyFigure(label, f"{scale * best[key]:.2f}%", truncate_text(best["title"], 28))]


class ExperimentPage(Page):
    """Runs the shared recipe set on the current split. Subclasses add their own settings."""

    observed_events = ("dataset_changed", "settings_changed")
    panel_parts = ("split", "ticks", "form")
    job_key: str
    accepts_pairs = True

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self.plan = self.create_plan()
        self.runner = ExperimentRunner(state, self.job_key)
        self.plan.changed.connect(self.invalidate)
        self.runner.changed.connect(self.invalidate)

    def create_plan(self) -> ExperimentPlan:
        return self.state.get_shared(ExperimentPlan)

    def create_controls(self) -> list[QWidget]:
        raise NotImplementedError

    def update_controls(self) -> None:
        """Bring the page's own controls up to date."""

    def create_experiment(self) -> Experiment:
        """Return the experiment that the controls describe; may raise `WorkbenchError`."""
        raise NotImplementedError

    @property
    def uses_pairs(self) -> bool:
        return self.accepts_pairs and self.plan.pair_list is not None

    def get_placeholder_text(self) -> str:
        return self.check_people()

    def build(self) -> QLayout:
        plan = self.plan
        self._variation_box = ComboBox(
            "Variants",
            VARIATIONS,
            plan.recipe_set.set_variation,
            "Runs every recipe with and without (±) a step.",
        )
        self._protocol_box = ComboBox(
            "Protocol",
            {},
            self._on_protocol_chosen,
            "The split of the side panel, a cross-validation, or a list like LFW's pairs.txt.",
        )
        self._repeats_box = SpinBox(
            "Repeats", 1, MAX_REPEATS, plan.set_repeats, "How many random splits to average."
        )
        self._folds_box = SpinBox("Folds", 2, MAX_REPEATS, plan.set_folds)
        self._repeats_box.setSuffix(" repeats")
        self._folds_box.setSuffix(" folds")
        for box in (self._repeats_box, self._folds_box):
            box.setFixedWidth(box.fontMetrics().horizontalAdvance("100 repeats") + 36)
        controls = create_flow(
            self._variation_box,
            create_row(self._protocol_box, self._repeats_box, self._folds_box, spacing=4),
            *self.create_controls(),
        )
        self._view = ReportView(self.preview)
        return create_column(controls, self._view, grow=self._view)

    def _update_protocol_controls(self) -> None:
        plan = self.plan
        options: dict[str | None, str] = {None: "Current split"}
        options.update(CROSS_VALIDATIONS.items())
        if self.accepts_pairs:
            if plan.pair_list:
                options[_OPEN_PAIRS] = truncate_text(plan.pair_list.file_name, 24)
            options[_CHOOSE_PAIRS] = "Pairs file…"
        self._protocol_box.set_options(options)
        self._protocol_box.set_value(_OPEN_PAIRS if self.uses_pairs else plan.cross_validation)
        kind = None if self.uses_pairs else plan.protocol.resolve_kind(self.dataset)
        self._repeats_box.set_value(plan.repeats)
        self._repeats_box.setVisible(kind == "random")
        self._folds_box.set_value(plan.folds)
        self._folds_box.setVisible(kind == "k-fold")

    def redraw(self) -> None:
        self._variation_box.set_value(self.plan.recipe_set.variation)
        self._update_protocol_controls()
        self.update_controls()
        self._view.show_report(self.runner.report)
        if self.runner.report is None:
            self._view.placeholder.set_status(self._describe_plan())

    def _describe_plan(self) -> str:
        try:
            experiment = self.create_experiment()
        except WorkbenchError as error:
            return str(error)
        assert isinstance(experiment, RecipeExperiment)
        return f"Press Run to evaluate {format_count(len(experiment.recipes), 'recipe')}."

    def _on_protocol_chosen(self, key: str | None) -> None:
        self.invalidate()
        if key == _CHOOSE_PAIRS:
            name_filter = dialogs.format_name_filter("Pair lists", (".txt", ".csv"))
            for path in dialogs.choose_files(self, "Open a pairs file", name_filter):
                self.plan.open_pair_file(path)
        elif key != _OPEN_PAIRS:
            self.plan.set_cross_validation(key)

    def start_run(self) -> None:
        self.refresh()
        if self.is_current:
            self.runner.start_run(self.create_experiment(), self.dataset)

    def get_primary_action(self) -> PrimaryAction:
        return PrimaryAction("Run", self.start_run, enabled=not self.check_people())

    def is_result_stale(self) -> bool:
        try:
            return (
                self.runner.experiment not in (None, self.create_experiment())
                if self.is_built
                else False
            )
        except WorkbenchError:
            return self.runner.experiment is not None

    def get_key_figures(self) -> Sequence[KeyFigure]:
        return find_best_figure(self.runner.report, "accuracy", "accuracy")

    def get_subtitle(self) -> str:
        report = self.runner.report
        if report is None:
            return ""
        texts = [self.dataset.title, report.data.get("split")]
        features = {
            FEATURE_SETS[each["features"]].title
            for each in report.recipes
            if each["features"] in FEATURE_SETS
        }
        texts.append(f"{' and '.join(sorted(features))} features")
        is_cancelled = not self.runner.is_complete and not self.runner.is_running
        return "Stopped early. " * is_cancelled + "; ".join(filter(None, texts)) + "."

    def get_report(self) -> Report | None:
        return self.runner.report

    def get_exports(self) -> Sequence[Export]:
        experiment = self.runner.experiment
        if not isinstance(experiment, ScoredExperiment):
            return ()
        write = partial(export_scores, experiment, dataset=self.dataset, cache=self.state.cache)
        return [Export("All scores", {"csv": "CSV table"}, write)]

    def get_command(self) -> str:
        if not self.is_built:
            return super().get_command()
        experiment = self.runner.experiment or self.create_experiment()
        return format_experiment_command(experiment, self.dataset, self.state.get_command_source())
