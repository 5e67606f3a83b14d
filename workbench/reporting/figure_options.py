"""Settings for figures in print and on screen. This module does not import Matplotlib."""

from dataclasses import dataclass

from workbench.utils.errors import WorkbenchError

# Title and width in inches.
WIDTHS = {
    "page": ("Thesis page (160 mm)", 6.3),
    "single-column": ("Single column (89 mm)", 3.5),
    "double-column": ("Double column (182 mm)", 7.16),
    "slide": ("Slide (254 mm)", 10.0),
}


@dataclass(frozen=True)
class FigureOptions:
    """The width preset of a figure, its text, and whether it must print without color."""

    width: str = "page"
    has_title: bool = True
    has_caption: bool = True
    is_grayscale: bool = False

    def __post_init__(self) -> None:
        if self.width not in WIDTHS:
            raise WorkbenchError(f"width must be one of {', '.join(WIDTHS)}; got {self.width!r}.")

    @property
    def width_inches(self) -> float:
        return WIDTHS[self.width][1]

    @property
    def font_size(self) -> float:
        return {"single-column": 7.5, "slide": 13}.get(self.width, 9)


DEFAULT_FIGURE_OPTIONS = FigureOptions()


@dataclass(frozen=True)
class ScreenOptions:
    """The fixed size of a figure in a widget, and the theme's colors. `font_size` is in points."""

    width_inches: float
    height_inches: float
    dpi: float
    font_size: float
    has_title: bool
    text_color: str
    background_color: str
    accent_color: str
    has_caption: bool = False
    is_grayscale: bool = False
