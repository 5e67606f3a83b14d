"""Results as plain values, which the window draws and the exporters write."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from workbench.reporting.styles import Style
from workbench.utils.arrays import Array

# "probit" is the normal deviate scale of a DET plot; its values are percentages.
type Scale = Literal["linear", "log", "probit"]

MAX_MARKED_POINTS = 50
# Curves closer than this fraction of the y range, at most of their points, would hide each other.
_OVERLAP_TOLERANCE = 0.012


@dataclass(frozen=True)
class Estimate:
    """A table cell: a mean, and its standard deviation if there were several splits.

    `mark` is a suffix, such as "*", that the table's caption explains.
    """

    mean: float
    std: float | None = None
    mark: str = ""


@dataclass(frozen=True)
class Table:
    """A table whose cells are text, numbers, `Estimate` values or None.

    Attributes
    ----------
    decimals : int
        The number of decimal places of floats.
    caption : str
        The dataset, split, features and kernel behind the numbers.
    best : sequence of (row, column)
        The cells to print in bold.
    """

    title: str
    heading: Sequence[str]
    rows: Sequence[Sequence[Any]]
    decimals: int = 2
    caption: str = ""
    best: Sequence[tuple[int, int]] = ()

    def format_cell(self, cell: Any) -> str:
        if cell is None or cell != cell:
            return ""
        if isinstance(cell, Estimate):
            values = (cell.mean,) if cell.std is None else (cell.mean, cell.std)
            return " ± ".join(f"{value:.{self.decimals}f}" for value in values) + cell.mark
        return f"{cell:.{self.decimals}f}" if isinstance(cell, float | np.floating) else str(cell)

    def format_rows(self) -> list[list[str]]:
        return [list(map(self.format_cell, row)) for row in self.rows]


def find_best_cells(
    rows: Sequence[Sequence[Any]], columns: Mapping[int, bool], decimals: int = 2
) -> list[tuple[int, int]]:
    """Return the (row, column) of each column's best value, including ties as printed.

    `columns` maps a column index to True if higher is better. A single value is not marked.
    """
    best = []
    for column, is_higher_better in columns.items():
        values = {
            index: round(cell.mean if isinstance(cell, Estimate) else cell, decimals)
            for index, row in enumerate(rows)
            if isinstance(cell := row[column], Estimate | float)
        }
        if len(values) > 1:
            extreme = (max if is_higher_better else min)(values.values())
            best += [(index, column) for index, value in values.items() if value == extreme]
    return best


@dataclass(frozen=True, eq=False)
class Series:
    """One curve or point set. An empty `label` is omitted from the legend.

    "line" uses the style's dash pattern, with symbols if `has_symbols`; "dashed" is a thin
    reference curve with hollow symbols; "area" is a filled histogram outline; "training" is
    "points" with hollow symbols.
    """

    label: str
    x: Array
    y: Array
    style: Style
    kind: Literal["line", "dashed", "area", "points", "training", "prototypes", "rings"] = "line"
    band: tuple[Array, Array] | None = None
    is_continuous: bool = False

    @property
    def has_symbols(self) -> bool:
        return not self.is_continuous and len(self.x) <= MAX_MARKED_POINTS


@dataclass(frozen=True, eq=False)
class Chart:
    """Series on shared axes.

    Attributes
    ----------
    x_scale, y_scale : {"linear", "log", "probit"}
        Series and limits hold data values, whatever the scale.
    x_limits, y_limits : (low, high) or None
        A fixed range.
    x_categories : sequence of str
        Tick labels for x = 0, 1, 2 and so on, if the axis is not numeric.
    marker : (label, x) or None
        A labeled vertical line.
    """

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    x_scale: Scale = "linear"
    y_scale: Scale = "linear"
    x_limits: tuple[float, float] | None = None
    y_limits: tuple[float, float] | None = None
    x_categories: Sequence[str] = ()
    marker: tuple[str, float] | None = None
    caption: str = ""

    @property
    def is_scatter(self) -> bool:
        return any(series.kind == "prototypes" for series in self.series)

    @property
    def has_integer_x(self) -> bool:
        return {series.x.dtype.kind for series in self.series} == {"i"}

    def compute_width_factors(self) -> list[float]:
        """Return a line width and symbol size multiplier per series.

        A curve that later curves would cover is drawn wider, so that all remain visible.
        """
        lines = {i: s for i, s in enumerate(self.series) if s.kind == "line" and len(s.x)}
        factors = [1.0] * len(self.series)
        if len(lines) < 2:
            return factors
        tolerance = _OVERLAP_TOLERANCE * np.ptp(np.concatenate([s.y for s in lines.values()]))
        for index, series in lines.items():
            overlap_count = sum(
                _are_overlapping(series, other, tolerance)
                for other_index, other in lines.items()
                if other_index > index
            )
            factors[index] = 1 + 0.9 * math.sqrt(overlap_count)
        return factors


def _are_overlapping(first: Series, second: Series, tolerance: float) -> bool:
    first_y, second_y = first.y, second.y
    if not np.array_equal(first.x, second.x):
        first_y, second_y = (np.interp(first.x, each.x, each.y) for each in (first, second))
    return bool((np.abs(first_y - second_y) <= tolerance).mean() >= 0.8)


@dataclass(frozen=True, eq=False)
class HeatMap:
    """`values` has shape (len(rows), len(columns)); `unit` labels the color bar."""

    title: str
    values: Array
    columns: Sequence[str]
    rows: Sequence[str]
    x_label: str
    y_label: str
    unit: str
    caption: str = ""

    def format_value(self, value: float) -> str:
        if self.values.dtype.kind in "iu":
            return str(value)
        return "–" if math.isnan(value) else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2g}"

    def describe_cell(self, row: int, column: int) -> str:
        position = f"{self.y_label} {self.rows[row]}, {self.x_label} {self.columns[column]}"
        return f"{' '.join(position.split())}: {self.format_value(self.values[row, column])}"

    def to_table(self) -> Table:
        pairs = zip(self.rows, self.values.tolist(), strict=True)
        rows = [[label, *values] for label, values in pairs]
        return Table(self.title, [self.y_label, *self.columns], rows, 1, self.caption)


@dataclass(frozen=True, eq=False)
class Montage:
    """Gray or RGB uint8 images of one shape, `columns` per row.

    `captions` has one entry per image, and `row_labels` one per row or none.
    """

    title: str
    images: Sequence[Array] | Array
    captions: Sequence[str]
    columns: int = 10
    row_labels: Sequence[str] = ()
    caption: str = ""


@dataclass(frozen=True, eq=False)
class Panels:
    """Charts in a grid with one legend."""

    title: str
    charts: Sequence[Chart]
    caption: str = ""


type Figure = Chart | HeatMap | Montage | Panels


@dataclass(frozen=True, eq=False)
class Report:
    """The result of a page or an experiment.

    Attributes
    ----------
    text : sequence of str
        Plain-text paragraphs.
    recipes : sequence of dict
        `Recipe.as_dict()` of each recipe, so that a stored report opens without its plug-ins.
    data : dict
        What `--json` prints.
    bibtex : str
        The references of the methods that were used.
    """

    title: str
    text: Sequence[str] = ()
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()
    recipes: Sequence[Mapping[str, Any]] = ()
    data: dict[str, Any] = field(default_factory=dict)
    bibtex: str = ""
