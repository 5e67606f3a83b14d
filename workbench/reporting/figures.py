"""The one renderer of figures: on white for print, and in the theme's colors for the window."""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
lazy from scipy.special import ndtr, ndtri

from workbench.reporting.figure_options import DEFAULT_FIGURE_OPTIONS, FigureOptions, ScreenOptions
from workbench.reporting.fonts import select_font_families
from workbench.reporting.report import Chart, Figure, HeatMap, Montage, Panels, Scale, Series
from workbench.utils.arrays import Array
from workbench.utils.progress import report_progress
from workbench.utils.text import truncate_text

type Options = FigureOptions | ScreenOptions

_DPI = 300
_PROBIT_TICKS = (1e-4, 1e-3, 0.01, 0.1, 1, 5, 20, 50, 80, 95, 99, 99.9)
_MIN_PERCENT = 1e-7
_HOVER_RADIUS = 0.15  # In inches.
_MAX_LEGEND_ENTRIES = 48
_MAX_LEGEND_LENGTH = 120
_MAX_LEGEND_SHARE = 0.4  # Of a fixed height.
_MAX_TICK_LENGTH = 18
_MAX_ANNOTATED_CELLS = 400
_GRAY_LEVELS = ("0", "0.55", "0.3")
_CHARACTER_WIDTH = 0.64  # Of the font size, on average.

_settings_lock = threading.RLock()  # Matplotlib's settings are process-wide.


class StyledFigure(matplotlib.figure.Figure):
    """A Matplotlib figure that applies its `settings` whenever it is drawn."""

    settings: dict[Any, Any]
    sources: dict[Any, Chart | HeatMap]  # What each of the axes shows.
    pixels: Array  # RGBA; only `render_screen_image` sets it.

    def describe_position(self, left: float, top: float) -> str:
        """Return the value of the cell or data point at a position in `pixels`, or ""."""
        pointer = left, len(self.pixels) - top  # Matplotlib's y axis points up.
        for axes, source in self.sources.items():
            if isinstance(source, HeatMap) and axes.bbox.fully_contains(*pointer):
                column, row = axes.transData.inverted().transform(pointer).round().astype(int)
                return source.describe_cell(row, column)
            if isinstance(source, Chart) and source.series:
                values = np.vstack([np.c_[series.x, series.y] for series in source.series])
                points = axes.transData.transform(values).reshape(-1, 2)
                distances = np.nan_to_num(np.hypot(*(points - pointer).T), nan=np.inf)
                if distances.min(initial=np.inf) < _HOVER_RADIUS * self.dpi:
                    labels = [series.label for series in source.series for _ in series.x]
                    label, (x, y) = labels[distances.argmin()], values[distances.argmin()]
                    x_text = source.x_categories[int(x)] if source.x_categories else f"{x:.4g}"
                    return f"{label}: " * bool(label) + f"{y:.4g} at {x_text}"
        return ""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with _apply_settings(self.settings):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png", dpi=120)
        return stream.getvalue()


@contextmanager
def _apply_settings(settings: dict[Any, Any]) -> Iterator[None]:
    with _settings_lock, matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.filterwarnings("ignore", "constrained_layout not applied")  # A tiny widget.
        yield


def _collect_text(figure: Figure) -> list[str]:
    match figure:
        case Chart():
            texts = [*(series.label for series in figure.series), *figure.x_categories]
            texts += [figure.x_label, figure.y_label]
        case Panels():
            texts = [text for chart in figure.charts for text in _collect_text(chart)]
        case HeatMap():
            texts = [*figure.rows, *figure.columns, figure.x_label, figure.y_label]
        case Montage():
            texts = [*figure.captions, *figure.row_labels]
    return [figure.title, figure.caption, *texts]


def create_figure(figure: Figure, options: Options = DEFAULT_FIGURE_OPTIONS) -> StyledFigure:
    """Draw `figure` at the width of `options`. In print, legend and caption add height."""
    settings = {
        "font.family": select_font_families("".join(_collect_text(figure))),
        "font.size": options.font_size,
        "axes.titlesize": "medium",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,  # A name with dollar signs is not a formula.
        "text.usetex": False,
        "pdf.fonttype": 42,  # TrueType: publishers reject the default Type 3 fonts.
        "ps.fonttype": 42,
        "savefig.dpi": _DPI,
        "savefig.facecolor": "white",
    }
    if isinstance(options, ScreenOptions):
        foreground = "text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"
        settings |= dict.fromkeys(foreground, options.text_color)
        settings |= dict.fromkeys(("figure.facecolor", "axes.facecolor"), options.background_color)
        settings |= {"figure.dpi": options.dpi, "grid.linewidth": 0.4}
    with _apply_settings(settings):
        canvas = StyledFigure((options.width_inches, 1), layout="constrained")
        canvas.settings, canvas.sources = settings, {}
        FigureCanvasAgg(canvas)
        _FigureDrawer(canvas, options).draw_figure(figure)
    return canvas


def render_screen_image(figure: Figure, options: ScreenOptions) -> StyledFigure:
    """Return the drawing with its `pixels`. This is slow, so call it from a worker thread."""
    drawing = create_figure(figure, options)
    canvas = FigureCanvasAgg(drawing)
    with _apply_settings(drawing.settings):
        canvas.draw()
    drawing.pixels = np.asarray(canvas.buffer_rgba())
    return drawing


def render_figure(
    figure: Figure, file_format: str, options: FigureOptions = DEFAULT_FIGURE_OPTIONS
) -> bytes:
    """Return the content of a "png", "svg" or "pdf" file."""
    report_progress("Drawing")
    stream = io.BytesIO()
    create_figure(figure, options).savefig(stream, format=file_format)
    return stream.getvalue()


def _compute_probit(percentages: Array) -> Array:
    return ndtri(np.clip(percentages, _MIN_PERCENT, 100 - _MIN_PERCENT) / 100)


def _set_scale(axes: Any, name: str, scale: Scale, limits: tuple[float, float] | None) -> None:
    axis = getattr(axes, f"{name}axis")
    if scale == "log":
        axes.set(**{f"{name}scale": "log"})
    elif scale == "probit":
        functions = _compute_probit, lambda deviates: 100 * ndtr(deviates)
        getattr(axes, f"set_{name}scale")("function", functions=functions)
        limits = limits or (0.01, 50)
        axis.set_ticks([tick for tick in _PROBIT_TICKS if limits[0] <= tick <= limits[1]])
    if limits:
        axes.set(**{f"{name}lim": limits})
    if scale == "log":
        low, high = axis.get_view_interval()
        if high < 100 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    if scale != "linear":
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


class _FigureDrawer:
    """Draws one figure value. Each `_draw_*` method for a figure returns its height in inches."""

    def __init__(self, canvas: StyledFigure, options: Options) -> None:
        self._canvas, self._options = canvas, options
        self._width = options.width_inches
        self._screen = options if isinstance(options, ScreenOptions) else None
        self._text_color = matplotlib.rcParams["text.color"]
        self._size_factor = options.font_size / (6.5 if self._screen else 9)  # Screens are coarse.
        self._legend_entries: dict[str, Any] = {}
        self._band_count = 0

    def draw_figure(self, figure: Figure) -> None:
        match figure:
            case Chart():
                self._draw_chart(self._canvas.subplots(), figure)
                height = self._width * (0.78 if self._width < 5 or figure.is_scatter else 0.56)
            case Panels():
                height = self._draw_panels(figure)
            case HeatMap():
                height = self._draw_heat_map(figure)
            case Montage():
                height = self._draw_montage(figure)
        if self._options.has_title and figure.title:
            size = (1 if self._screen else 1.15) * self._options.font_size
            title = self._canvas.suptitle(self._wrap(figure.title, self._width, size), size=size)
            height += self._measure(title)[1]
        self._add_footer(height, figure.caption if self._options.has_caption else "")

    def _wrap(self, text: str, inches: float, font_size: float | None = None) -> str:
        """Wrap `text` to `inches`, measuring it because glyph widths differ between scripts."""
        font_size = font_size or self._options.font_size
        length = max(4, int(72 * inches / (0.5 * font_size)))
        probe = self._canvas.text(0, 0, "", size=font_size)
        while True:
            probe.set_text(wrapped := textwrap.fill(text, length))
            if (width := self._measure(probe)[0]) <= 0.97 * inches or length <= 4:
                probe.remove()
                return wrapped
            longest = max(map(len, wrapped.splitlines()))
            length = max(4, min(longest - 1, int(longest * 0.97 * inches / width)))

    def _measure(self, artist: Any) -> tuple[float, float]:
        box = artist.get_window_extent()
        return box.width / self._canvas.dpi, box.height / self._canvas.dpi

    def _add_footer(self, plot_height: float, caption: str) -> None:
        """Stack the legend and the caption below a plot; in print, it keeps `plot_height`."""
        canvas, gap = self._canvas, 0.06
        footer_height = 0.0
        if caption:
            size = 0.85 * self._options.font_size
            text = self._wrap(caption, self._width - 2 * gap, size)
            artist = canvas.text(gap, gap, text, size=size, color="0.25", va="bottom")
            artist.set_transform(canvas.dpi_scale_trans)
            footer_height = self._measure(artist)[1] + 2 * gap
        if 0 < len(self._legend_entries) <= _MAX_LEGEND_ENTRIES:
            legend = self._add_legend(footer_height)
            legend_height = self._measure(legend)[1] + gap
            if self._screen and legend_height > _MAX_LEGEND_SHARE * self._screen.height_inches:
                legend.remove()
            else:
                footer_height += legend_height
        if self._screen:
            plot_height = self._screen.height_inches - footer_height
        height = plot_height + footer_height
        canvas.set_figheight(height)
        engine: Any = canvas.get_layout_engine()
        engine.set(rect=(0, footer_height / height, 1, plot_height / height))

    def _add_legend(self, bottom: float) -> Any:
        """Add the legend with as many columns as fit the width."""
        labels = [
            self._wrap(truncate_text(label, _MAX_LEGEND_LENGTH), self._width - 0.8)
            for label in self._legend_entries
        ]
        is_scatter = all(line.get_linestyle() == "None" for line in self._legend_entries.values())
        for column_count in range(min(len(labels), 8), 0, -1):
            legend = self._canvas.legend(
                list(self._legend_entries.values()),
                labels,
                loc="lower center",
                bbox_to_anchor=(self._width / 2, bottom),
                bbox_transform=self._canvas.dpi_scale_trans,
                ncols=column_count,
                borderaxespad=0,
                columnspacing=1.2,
                handlelength=1 if is_scatter else 3,
                handletextpad=0.5,
                markerscale=0.8 if is_scatter else 1,
            )
            legend.set_in_layout(False)
            if column_count == 1 or self._measure(legend)[0] <= self._width:
                break
            legend.remove()
        return legend

    def _draw_series(self, axes: Any, series: Series, position: int, width_factor: float) -> None:
        style, size = series.style, self._size_factor
        color = style.color
        if self._options.is_grayscale:
            color = _GRAY_LEVELS[(position if series.kind == "line" else style.index) % 3]
        if series.band:
            opacity = (0.1 if self._options.is_grayscale else 0.2) / math.sqrt(self._band_count)
            axes.fill_between(series.x, *series.band, color=color, alpha=opacity, linewidth=0)
        if series.kind in ("points", "training"):  # Dense clouds need smaller symbols.
            size *= float(np.clip(10 / math.sqrt(len(series.x) or 1), 0.25, 1))
        dashes = (0, style.dash_pattern) if style.dash_pattern else "-"
        symbol = {"marker": style.print_symbol, "markersize": 4 * size * width_factor}
        point = {"linestyle": "", "marker": style.print_symbol}
        line_symbol = symbol if series.has_symbols else {}
        hollow, outline = {"fillstyle": "none"}, {"mec": self._text_color, "mew": 0.8}
        properties_by_kind: dict[str, dict[str, Any]] = {
            "line": {"linestyle": dashes, "linewidth": 1.3 * size * width_factor, **line_symbol},
            "dashed": {"linestyle": "--", "linewidth": 0.7 * size, **hollow, **line_symbol},
            "area": {"linestyle": dashes, "linewidth": size},
            "points": {**point, "markersize": 5 * size, "mew": 0, "alpha": 0.85},
            "training": {**point, "markersize": 4.5 * size, "mew": 0.6, **hollow},
            "prototypes": {**point, "markersize": 9 * size, **outline},
            "rings": {**point, "marker": "o", "markersize": 10 * size, "mew": 1, **hollow},
        }
        if series.kind == "area":
            axes.fill_between(series.x, series.y, color=color, alpha=0.25, linewidth=0)
        (line,) = axes.plot(series.x, series.y, color=color, **properties_by_kind[series.kind])
        if series.label:
            self._legend_entries.setdefault(series.label, line)

    def _draw_chart(self, axes: Any, chart: Chart) -> None:
        self._canvas.sources[axes] = chart
        width_factors = chart.compute_width_factors()
        self._band_count = sum(series.band is not None for series in chart.series)
        for position, series in enumerate(chart.series):
            self._draw_series(axes, series, position, width_factors[position])
        if chart.marker:
            label, x = chart.marker
            self._legend_entries[label] = axes.axvline(
                x, color=self._text_color, linestyle=":", lw=1
            )
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
        _set_scale(axes, "x", chart.x_scale, chart.x_limits)
        _set_scale(axes, "y", chart.y_scale, chart.y_limits)
        if chart.x_categories:
            self._set_category_ticks(axes.xaxis, list(chart.x_categories), 0.8 * self._width)
        elif chart.has_integer_x and chart.x_scale == "linear":
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=(1, 2, 5, 10)))
        if not chart.is_scatter:
            axes.grid(alpha=0.25)

    def _set_category_ticks(self, axis: Any, names: list[str], inches: float) -> None:
        """Label as many categories as fit in `inches`, rotating x labels that would collide.

        A run of equal names gets one label.
        """
        runs = [(name, len(list(group))) for name, group in groupby(names)]
        lengths = np.array([length for _, length in runs])
        names, centers = [name for name, _ in runs], lengths.cumsum() - (lengths + 1) / 2
        font_size = float(np.clip(72 * inches / len(names) / 1.25, 5, self._options.font_size))
        step = math.ceil(len(names) * 1.2 * font_size / (72 * inches))
        labels = [truncate_text(name, _MAX_TICK_LENGTH) for name in names[::step]]
        axis.set_ticks(centers[::step], labels, fontsize=font_size)
        label_width = (max(map(len, labels)) + 1) * _CHARACTER_WIDTH * font_size / 72
        if axis.axis_name == "x" and label_width * len(labels) > inches:
            axis.set_tick_params(labelrotation=90)

    def _draw_panels(self, panels: Panels) -> float:
        count = len(panels.charts)
        columns = max(count, 1) if count <= 3 else math.ceil(count**0.5)
        columns = min(columns, max(1, int(self._width / (0.22 * self._options.font_size))))
        max_height = self._screen.height_inches if self._screen else math.inf
        if self._screen:  # The arrangement in which the panels' shorter side is longest.
            columns = max(
                range(1, count + 1),
                key=lambda n: min(self._width / n, max_height / math.ceil(count / n)),
                default=1,
            )
        rows = math.ceil(count / columns)
        panel_width = self._width / columns
        for index, chart in enumerate(panels.charts, 1):
            axes = self._canvas.add_subplot(rows, columns, index)
            self._draw_chart(axes, chart)
            axes.set_title(self._wrap(truncate_text(chart.title, 80), 0.85 * panel_width))
            axes.set_xlabel(self._wrap(chart.x_label, 0.65 * panel_width))
            axes.set_ylabel(self._wrap(chart.y_label, 0.7 * min(panel_width, max_height / rows)))
        return rows * panel_width * (0.8 if panel_width > 3 else 1)

    def _draw_heat_map(self, heat_map: HeatMap) -> float:
        axes, values = self._canvas.subplots(), heat_map.values
        self._canvas.sources[axes] = heat_map
        color_map: Any = "Greys" if self._options.is_grayscale else "Blues"
        width = height = 0.62 * self._width
        if screen := self._screen:
            colors = [screen.background_color, screen.accent_color]
            color_map = LinearSegmentedColormap.from_list("theme", colors)
            height = 0.7 * screen.height_inches
        image = axes.imshow(values, color_map, aspect="auto", interpolation="nearest")
        is_integer = values.dtype.kind in "iu"
        self._canvas.colorbar(image, label=heat_map.unit, ticks=MaxNLocator(integer=is_integer))
        self._set_category_ticks(axes.xaxis, list(heat_map.columns), width)
        self._set_category_ticks(axes.yaxis, list(heat_map.rows), height)
        axes.set(xlabel=heat_map.x_label, ylabel=heat_map.y_label)
        cell_points = 72 * min(
            width / values.shape[1] / (1.6 if is_integer else 3), height / len(values)
        )
        if values.size <= _MAX_ANNOTATED_CELLS and cell_points >= (7.5 if screen else 4.5):
            threshold = np.interp(0.6, (0, 1), image.get_clim())
            size = min(cell_points, self._options.font_size)
            for (row, column), value in np.ndenumerate(values):
                if np.isfinite(value) and (value or not is_integer):
                    text = heat_map.format_value(value)
                    color = axes.get_facecolor() if value > threshold else self._text_color
                    axes.text(column, row, text, ha="center", va="center", color=color, size=size)
        return 0.85 * self._width

    def _draw_montage(self, montage: Montage) -> float:
        axes, columns = self._canvas.subplots(), montage.columns
        axes.set_axis_off()
        if not len(montage.images):
            return 0.5
        label_width = 0.9 * self._size_factor if montage.row_labels else 0
        cell = min((self._width - 0.1 - label_width) / columns, 1.5 * self._size_factor)  # Inches.
        font_size = float(np.clip(72 * cell / 7, 4.5, 0.85 * self._options.font_size))
        caption_length = max(4, int(72 * cell / (_CHARACTER_WIDTH * font_size)))
        wrapper = textwrap.TextWrapper(caption_length, max_lines=3, placeholder="…")
        captions = [wrapper.fill(truncate_text(c, 2 * caption_length)) for c in montage.captions]
        line_count = max(len(caption.splitlines()) for caption in captions)
        image_height = 0.94 * cell * montage.images[0].shape[0] / montage.images[0].shape[1]
        pitch = image_height + 0.06 + 1.25 * line_count * font_size / 72
        for index, (image, caption) in enumerate(zip(montage.images, captions, strict=True)):
            top, left = pitch * (index // columns), cell * (index % columns)
            if self._options.is_grayscale and image.ndim == 3:
                image = image @ (0.299, 0.587, 0.114)
            extent = left + 0.03 * cell, left + 0.97 * cell, top + image_height, top
            axes.imshow(image, "gray", vmin=0, vmax=255, extent=extent, interpolation="none")
            position = left + cell / 2, top + image_height + 0.02
            axes.text(*position, caption, ha="center", va="top", size=font_size, in_layout=False)
        for row, label in enumerate(montage.row_labels):
            text = self._wrap(truncate_text(label, 48), label_width - 0.05)
            position = -0.05, pitch * row + image_height / 2
            axes.text(*position, text, ha="right", va="center", in_layout=False)
        height = pitch * math.ceil(len(montage.images) / columns)
        axes.set(xlim=(-label_width, cell * columns), ylim=(height, 0))
        return height + 0.15
