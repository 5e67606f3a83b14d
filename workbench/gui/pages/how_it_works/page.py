"""The page of a lesson: the controls of the current step, above its slide."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QLayout

from workbench.app.experiments.recipe_set import RecipeSet
from workbench.app.jobs import BackgroundValue
from workbench.app.state import AppState
from workbench.explanation.examples import LessonInput
from workbench.explanation.lessons import COMPONENT_STEPS, DISCRIMINANT_STEPS
from workbench.explanation.steps import Step, StepResult, create_report
from workbench.gui.page import Export, Page, PageHost, PrimaryAction
from workbench.gui.pages.how_it_works.step_view import StepView, render_equation
from workbench.gui.panels.setting_editors import create_editor
from workbench.gui.widgets.controls import ComboBox, SpinBox
from workbench.gui.widgets.layout import create_column, create_field, create_flow
from workbench.recognition.recipe import SETTINGS
from workbench.reporting.report import Report
from workbench.utils.errors import WorkbenchError, format_error
lazy from workbench.reporting.export import write_html

_MAX_PEOPLE, _MAX_COMPONENTS = 20, 40
_RECIPE_SETTINGS = "features", "kernel", "gamma_scale", "degree"


def _compute_step(request: tuple[Step, LessonInput]) -> StepResult:
    step, inputs = request
    render_equation(step.equation)  # Fills the cache for the main thread.
    return step.compute_result(inputs)


class LessonPage(Page):
    """Computes only the step that is shown. Its recipe controls edit the window's recipe list."""

    needs_images = True
    observed_events = ("dataset_changed",)
    panel_parts = ()
    steps: Sequence[Step]
    default_person_count: int

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self.step = self.steps[0]
        self._settings: dict[str, Any] = {"person_count": self.default_person_count}
        self._recipe_set = state.get_shared(RecipeSet)
        self._recipe_set.changed.connect(self.invalidate)
        value = BackgroundValue[Any, StepResult](state.jobs, type(self).__name__, _compute_step)
        self._value = self.add_value(value)

    def get_placeholder_text(self) -> str:
        return self.check_people()

    def build(self) -> QLayout:
        titles = {step: f"{number}. {step.title}" for number, step in enumerate(self.steps, 1)}
        self._step_box = ComboBox("Step", titles, self._select_step)
        set_setting = self._set_setting
        self._person_count = SpinBox("People", 2, _MAX_PEOPLE, partial(set_setting, "person_count"))
        self._person = ComboBox("Person", {}, partial(set_setting, "person")).make_shrinkable()
        box = SpinBox("Components", 2, _MAX_COMPONENTS, partial(set_setting, "component_count"))
        box.set_value(LessonInput.component_count)
        self._editors = {
            name: create_editor(SETTINGS[name], partial(self._on_recipe_edited, name))
            for name in _RECIPE_SETTINGS
        }
        self._fields = {
            "person_count": create_field("People", self._person_count),
            "person": create_field("Person", self._person),
            "component_count": create_field("Components", box),
        } | {name: create_field(SETTINGS[name].label, each) for name, each in self._editors.items()}
        self._editors["gamma_scale"].setMaximumWidth(140)
        self.step_view = StepView()
        controls = create_flow(self._step_box, *self._fields.values())
        return create_column(controls, self.step_view, grow=self.step_view)

    def _set_setting(self, name: str, value: Any) -> None:
        self._settings[name] = value
        self.invalidate()

    def _on_recipe_edited(self, name: str, get_value: Callable[[], Any]) -> None:
        edit_method, method = self._recipe_set.edit_method, self.step.method
        self.host.run_action(lambda: edit_method(method, name, get_value()))
        self.invalidate()  # Restores a control whose value was refused.

    def _create_input(self) -> LessonInput:
        recipes = {recipe.method: recipe for recipe in self._recipe_set.get_method_recipes()}
        styles = dict(zip(self.dataset.people, self.state.person_styles.tolist(), strict=True))
        return LessonInput(self.dataset, recipes, styles, self.state.cache, **self._settings)

    def request_values(self) -> None:
        self._value.request((self.step, self._create_input()))

    def redraw(self) -> None:
        step, value = self.step, self._value
        recipe = self._recipe_set.get_recipe(step.method)
        self._step_box.set_value(step)
        maximum = min(_MAX_PEOPLE, len(self.dataset.people))
        self._person_count.set_value(min(self._settings["person_count"], maximum), maximum)
        for name, field in self._fields.items():
            is_used = name in step.controls and (name not in SETTINGS or recipe.uses_setting(name))
            field.setVisible(is_used)
            if is_used and name in self._editors:
                self._editors[name].set_value(recipe.as_dict()[name])
        # While another setting is computed, the step's previous figures stay in view.
        shown_step, inputs = value.latest_argument or (None, None)
        result = value.latest if shown_step is step and not value.is_stopped else None
        if result and inputs and "person" in step.controls:
            self._person.set_options({name: name for name in inputs.examples.people})
            self._person.setCurrentIndex(inputs.person_label)
        status = "Computing…" if value.is_running else ""
        self.step_view.show_step(step, result, format_error(value.error) if value.error else status)

    def _select_step(self, step: Step) -> None:
        self.step = step
        self.invalidate()

    def move_step(self, offset: int) -> bool:
        index = self.steps.index(self.step) + offset
        if has_step := not self.check_people() and index in range(len(self.steps)):
            self._select_step(self.steps[index])
        return has_step

    def get_primary_action(self) -> PrimaryAction:
        is_enabled = self.is_current and self.step is not self.steps[-1]
        return PrimaryAction("Next step", lambda: self.move_step(1), "mdi6.arrow-right", is_enabled)

    def get_subtitle(self) -> str:
        return self.step_view.result.caption if self.step_view.result else ""

    def get_report(self) -> Report | None:
        result = self._value.current
        return create_report(self.step.title, [(self.step, result)]) if result else None

    def get_exports(self) -> Sequence[Export]:
        inputs = self._create_input()

        def write_lesson(path: Path) -> None:
            results = [(step, step.compute_result(inputs)) for step in self.steps]
            write_html(path, create_report("How it works", results), inputs.dataset)

        return [Export("Whole lesson", {"html": "Web page"}, write_lesson)]

    def get_command(self) -> str:
        raise WorkbenchError("No command gives this lesson; export its figures instead.")


class DiscriminantLessonPage(LessonPage):
    steps, default_person_count = DISCRIMINANT_STEPS, 6


class ComponentLessonPage(LessonPage):
    steps, default_person_count = COMPONENT_STEPS, 10
