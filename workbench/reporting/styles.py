"""Colors, symbols and dash patterns, identical on screen and in print."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.methods.registry import METHODS

# Mid-tones, legible on white and on dark gray; the first four suit color vision deficiency.
PERSON_COLORS = (
    "#2f86d6", "#e8871a", "#12a67c", "#d6568f", "#8f6bdc", "#b5a012", "#22b3cf", "#d9482f",
    "#7fae2a", "#a9744f", "#6c7fe8", "#e06fd0", "#4f9a9a", "#c98b7c", "#3fb950", "#8b8f99",
    "#b04fb8", "#7d8f4e", "#f0687c",
)  # fmt: skip
# Deeper tones in another hue order, so that a method is not mistaken for a person.
METHOD_COLORS = (
    "#7a4fe0", "#00918e", "#d1365e", "#a87b00", "#3b73a8", "#6f7a86", "#4c8c1f", "#c2571a",
    "#b13fa6", "#8a6a55",
)  # fmt: skip
# From blue to red, for values that have an order.
ORDERED_COLORS = ("#4b5fd6", "#2f9fe0", "#14b09a", "#7fb52a", "#d9a514", "#e8701a", "#c2306b")
# (pyqtgraph name, Matplotlib name, character). The count is coprime with the people's and the
# methods' color counts, so 209 people get distinct pairs and adjacent indices differ in both.
SYMBOLS = (
    ("o", "o", "●"), ("s", "s", "■"), ("t1", "^", "▲"), ("d", "d", "◆"), ("+", "P", "✚"),
    ("t", "v", "▼"), ("star", "*", "★"), ("x", "X", "✖"), ("t2", ">", "►"), ("p", "p", "⬟"),
    ("t3", "<", "◄"),
)  # fmt: skip
STYLE_COUNT = len(PERSON_COLORS) * len(SYMBOLS)
# Alternating on and off lengths, in line widths; empty is solid.
DASH_PATTERNS = ((), (5, 2), (1, 1.5), (6, 2, 1, 2), (3, 3), (9, 2), (4, 1.5, 1, 1.5, 1, 1.5))
ERROR_COLOR = "#e5322d"


@dataclass(frozen=True)
class Style:
    """The appearance of one series. `index` selects the symbol and the dash pattern."""

    color: str
    index: int = 0

    @property
    def screen_symbol(self) -> str:
        return SYMBOLS[self.index % len(SYMBOLS)][0]

    @property
    def print_symbol(self) -> str:
        return SYMBOLS[self.index % len(SYMBOLS)][1]

    @property
    def text_symbol(self) -> str:
        return SYMBOLS[self.index % len(SYMBOLS)][2]

    @property
    def dash_pattern(self) -> tuple[float, ...]:
        return DASH_PATTERNS[self.index % len(DASH_PATTERNS)]


ERROR_STYLE = Style(ERROR_COLOR)
NEUTRAL_STYLE = Style("#8b8f99")


def get_person_style(index: int) -> Style:
    return Style(PERSON_COLORS[index % len(PERSON_COLORS)], int(index))


def get_curve_style(index: int) -> Style:
    """Return entry `index` of the method palette, which serves every series but people."""
    return Style(METHOD_COLORS[index % len(METHOD_COLORS)], int(index))


def get_method_styles(methods: Sequence[str]) -> list[Style]:
    """Return one distinct style per entry of `methods`.

    The first occurrence of a registered method has the same style in every figure. Further
    occurrences take the unused styles in order.
    """
    registered = {name: index for index, name in enumerate(METHODS)}
    reserved = {registered[name] for name in methods if name in registered}
    unused = (index for index in range(len(registered) + len(methods)) if index not in reserved)
    indices = [registered.pop(name) if name in registered else next(unused) for name in methods]
    return [get_curve_style(index) for index in indices]
