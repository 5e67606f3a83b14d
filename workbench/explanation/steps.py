"""The parts of a lesson: steps with a sentence and an equation, and the figures they compute."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from workbench.explanation.examples import LessonInput
from workbench.reporting.report import Figure, Report


@dataclass(frozen=True, eq=False)
class StepResult:
    """The figures of a step, a sentence on their measured values, and a caption on their data.

    An animated step has `frames`: the label and the figures of each iteration.
    """

    figures: Sequence[Figure]
    observation: str
    caption: str
    frames: Sequence[tuple[str, Sequence[Figure]]] = ()


@dataclass(frozen=True)
class Step:
    """One slide. `equation` is Matplotlib mathtext, and `reference` says where it is published.

    `controls` names the fields of `LessonInput`, and the settings of the recipe of `method`, that
    the step lets the user change.
    """

    title: str
    compute_result: Callable[[LessonInput], StepResult]
    method: str
    controls: tuple[str, ...]
    text: str
    equation: str
    reference: str


def create_report(title: str, results: Sequence[tuple[Step, StepResult]]) -> Report:
    """Return the text and the figures of steps. Equations are given as LaTeX source."""
    text, figures = [], []
    for step, result in results:
        text.append(f"{step.title}. {step.text} {result.observation}")
        text.append(f"${step.equation}$ ({step.reference})")
        figures += [replace(figure, caption=result.caption) for figure in result.figures]
    return Report(title, text, (), figures)
