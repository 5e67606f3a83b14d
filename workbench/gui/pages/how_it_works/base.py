"""The page that all five explanations share."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from PySide6.QtWidgets import QLayout, QWidget

from workbench.app.jobs import BackgroundValue
from workbench.app.state import AppState
from workbench.datasets.dataset import Dataset
from workbench.explanation.equations import render_equation
from workbench.explanation.examples import MAX_PERSON_COUNT, Examples, select_examples
from workbench.explanation.steps import Explanation
from workbench.gui.page import Page, PageHost, PrimaryAction
from workbench.gui.pages.how_it_works.step_view import StepView
from workbench.gui.widgets.controls import SegmentedControl, SpinBox
from workbench.gui.widgets.key_figures import KeyFigure
from workbench.gui.widgets.layout import create_column, create_field, create_flow
from workbench.reporting.report import Report
from workbench.utils.errors import WorkbenchError

type Request = tuple[Dataset, Mapping[str, int], Mapping[str, Any]]


class ExplanationPage(Page):
    """Explains a method as its paper defines it, with the page's own `settings`.

    Subclasses supply `explain_method`, and controls for their `default_settings`.
    """

    needs_images = True
    observed_events = ("dataset_changed",)
    panel_parts = ()
    default_settings: ClassVar[Mapping[str, Any]]

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        self.settings = dict(self.default_settings)
        self._result = self.add_value(
            BackgroundValue[Request, tuple[Examples, Explanation]](
                state.jobs, type(self).__name__, self._compute_explanation
            )
        )

    @property
    def examples(self) -> Examples | None:
        return self._result.latest[0] if self._result.latest else None

    @property
    def explanation(self) -> Explanation | None:
        """The last explanation, which stays in view while the next is computed."""
        return self._result.latest[1] if self._result.latest else None

    def explain_method(self, examples: Examples, **settings: Any) -> Explanation:
        """Compute the explanation. This runs in a worker thread."""
        raise NotImplementedError

    def create_controls(self) -> Sequence[QWidget]:
        raise NotImplementedError

    def update_controls(self) -> None:
        """Show `settings` in the controls."""
        raise NotImplementedError

    def bind_setting(self, name: str) -> Callable[[Any], None]:
        return partial(self.set_setting, name)

    def set_setting(self, name: str, value: Any) -> None:
        self.settings[name] = value
        self.invalidate()

    def _compute_explanation(self, request: Request) -> tuple[Examples, Explanation]:
        dataset, styles, settings = request
        method_settings = dict(settings)
        examples = select_examples(dataset, method_settings.pop("person_count"), styles)
        explanation = self.explain_method(examples, **method_settings)
        for step in explanation.steps:
            render_equation(step.equation)
        return examples, explanation

    def _request_explanation(self) -> None:
        if self._result.error:
            # The message bar has the cause. Settings that fail must not hide their own controls.
            shown_request = self._result.latest_argument
            self.settings = dict(shown_request[2] if shown_request else self.default_settings)
        styles = dict(zip(self.dataset.people, self.state.person_styles.tolist(), strict=True))
        self._result.request((self.dataset, styles, dict(self.settings)))

    def get_placeholder_text(self) -> str:
        if text := self.check_people():
            return text
        self._request_explanation()
        status = self._result.error or ("Stopped." if self.is_stopped else "Computing…")
        return "" if self.explanation else str(status)

    def build(self) -> QLayout:
        assert self.explanation is not None
        titles = {i: f"{i + 1}  {step.title}" for i, step in enumerate(self.explanation.steps)}
        self._step_selector = SegmentedControl("Step", titles, self.invalidate)
        self._person_count = SpinBox(
            "People",
            2,
            MAX_PERSON_COUNT,
            self.bind_setting("person_count"),
            "How many people to explain the method on: those with the most images.",
        )
        self.step_view = StepView()
        controls = create_flow(
            self._step_selector, create_field("People", self._person_count), *self.create_controls()
        )
        return create_column(controls, self.step_view, grow=self.step_view)

    def redraw(self) -> None:
        assert self.explanation is not None
        maximum = min(MAX_PERSON_COUNT, len(self.dataset.people))
        self._person_count.set_value(min(self.settings["person_count"], maximum), maximum)
        self.update_controls()
        self.step_view.show_step(self.explanation.steps[self._step_selector.value])

    def move_step(self, offset: int) -> bool:
        if self.explanation is None or not self.is_built:
            return False
        index = self._step_selector.value + offset
        if is_step := index in range(len(self.explanation.steps)):
            self._step_selector.set_value(index)
            self.invalidate()
        return is_step

    def _show_next_step(self) -> None:
        if self.explanation:
            index = (self._step_selector.value + 1) % len(self.explanation.steps)
            self._step_selector.set_value(index)
            self.invalidate()

    def get_primary_action(self) -> PrimaryAction:
        steps = self.explanation.steps if self.explanation and self.is_built else ()
        if steps and self._step_selector.value == len(steps) - 1:
            return PrimaryAction("First step", self._show_next_step, "mdi6.restart")
        return PrimaryAction("Next step", self._show_next_step, "mdi6.arrow-right", bool(steps))

    def get_key_figures(self) -> Sequence[KeyFigure]:
        if (explanation := self.explanation) is None:
            return ()
        figures = [
            KeyFigure("Training images", str(explanation.training_count)),
            KeyFigure("Dimensions", str(explanation.feature_count)),
        ]
        if explanation.accuracy is not None:
            figures.append(
                KeyFigure(
                    "Accuracy",
                    f"{explanation.accuracy:.0f}%",
                    f"{explanation.test_count} held out",
                    "On this page's few examples. Results has the accuracy on the whole split.",
                )
            )
        return figures

    def is_result_stale(self) -> bool:
        return self.is_stopped

    def get_subtitle(self) -> str:
        explanation = self.explanation
        return " ".join([explanation.caption, *explanation.notes]) if explanation else ""

    def get_report(self) -> Report | None:
        return self.explanation.create_report() if self.explanation else None

    def get_command(self) -> str:
        raise WorkbenchError("No command gives this explanation; export its figures instead.")
