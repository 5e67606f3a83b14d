"""An explanation as plain values: steps with a sentence, an equation and figures."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.recognition.recipe import Recipe
from workbench.reporting.report import Figure, Report

KDCV_PAPER = "He, Zhao and Zou (2006)"
KICA_PAPER = "Yin et al. (2005)"


@dataclass(frozen=True, eq=False)
class Frame:
    """The figures of a step; a step has one frame per iteration if it is animated."""

    figures: Sequence[Figure]
    label: str = ""


@dataclass(frozen=True, eq=False)
class Step:
    """One step of a method.

    Attributes
    ----------
    text : str
        What the step does.
    equation : str
        In Matplotlib's mathtext, without the dollar signs.
    reference : str
        Where the equation is published.
    observation : str
        What the figures show on this data, with measured values.
    """

    title: str
    text: str
    equation: str
    reference: str
    frames: Sequence[Frame]
    observation: str


@dataclass(frozen=True, eq=False)
class Explanation:
    """The steps of one method. `accuracy` is in per cent, or None with no held-out images."""

    recipe: Recipe
    steps: Sequence[Step]
    caption: str
    training_count: int
    test_count: int
    feature_count: int
    accuracy: float | None
    notes: Sequence[str] = ()

    def create_report(self) -> Report:
        """Return all steps, each at its last frame. Equations are given as LaTeX source."""
        text = [self.caption, *self.notes]
        for number, step in enumerate(self.steps, 1):
            text.append(f"{number}. {step.title}. {step.text} {step.observation}")
            text.append(f"${step.equation}$ ({step.reference})")
        figures = [figure for step in self.steps for figure in step.frames[-1].figures]
        title = f"How {self.recipe.title} works"
        return Report(title, text, (), figures, [self.recipe.as_dict()])
