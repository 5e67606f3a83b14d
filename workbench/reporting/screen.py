"""A figure as pixels for the window, with the value under any position."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from workbench.reporting.figure_options import ScreenOptions
from workbench.reporting.report import Chart, Figure, HeatMap
from workbench.utils.arrays import Array
lazy from workbench.reporting.figures import create_figure

if TYPE_CHECKING:  # A dataclass resolves a lazy import in its annotations.
    from workbench.reporting.figures import StyledFigure

_HOVER_RADIUS = 0.15  # In inches.


@dataclass(frozen=True, eq=False)
class ScreenImage:
    """The RGBA `pixels` of `drawing`. Positions are (x, y) in them, from the top left."""

    drawing: StyledFigure
    pixels: Array

    def describe_position(self, position: Array) -> tuple[str, Array] | None:
        """Return the text and position of the cell or data point at `position`, if any."""
        flip, offset = np.array([1, -1]), np.array([0, len(self.pixels)])
        pointer = position * flip + offset  # Matplotlib's y axis points up.
        for axes, source in self.drawing.sources.items():
            if isinstance(source, HeatMap) and axes.bbox.fully_contains(*pointer):
                column, row = axes.transData.inverted().transform(pointer).round().astype(int)
                return source.describe_cell(row, column), position
            if isinstance(source, Chart) and source.series:
                values = np.vstack([np.c_[series.x, series.y] for series in source.series])
                points = axes.transData.transform(values).reshape(-1, 2)
                distances = np.nan_to_num(np.hypot(*(points - pointer).T), nan=np.inf)
                if distances.min(initial=np.inf) < _HOVER_RADIUS * self.drawing.dpi:
                    index = int(distances.argmin())
                    text = _describe_point(source, index, *values[index])
                    return text, points[index] * flip + offset
        return None


def _describe_point(chart: Chart, index: int, x: float, y: float) -> str:
    """`index` counts the points of all series."""
    ends = np.cumsum([len(series.x) for series in chart.series])
    label = chart.series[int(np.searchsorted(ends, index, "right"))].label
    x_text = chart.x_categories[int(x)] if chart.x_categories else f"{x:.4g}"
    return f"{label}: " * bool(label) + f"{y:.4g} at {x_text}"


def render_screen_image(figure: Figure, options: ScreenOptions) -> ScreenImage:
    """Draw `figure`. This imports Matplotlib and is slow, so call it from a worker thread."""
    drawing = create_figure(figure, options)
    return ScreenImage(drawing, drawing.render_pixels())
