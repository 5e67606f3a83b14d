"""Charts and tables that several experiments share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.evaluation import statistics
from workbench.evaluation.metrics import RocCurve
from workbench.evaluation.results import Evaluation, Rates
from workbench.reporting.report import Chart, Estimate, Series, Table, find_best_cells
from workbench.reporting.styles import Style, get_curve_style
from workbench.utils.arrays import Array

_MAX_CURVE_POINTS = 400
_MAX_TABLE_COLUMNS = 8
_HISTOGRAM_BIN_COUNT = 40

type LabeledCurve = tuple[str, Style, RocCurve]


def create_estimate(rates: Rates) -> Estimate:
    values, counts = rates
    return Estimate(float(np.average(values, weights=counts)), statistics.compute_std(values))


def create_band_series(label: str, style: Style, points: Mapping[Any, Rates]) -> Series:
    """Return the mean at each x in `points`, with its 95% confidence band."""
    intervals = [statistics.compute_confidence_interval(*rates) for rates in points.values()]
    mean, low, high = np.array(intervals).T
    return Series(label, np.array(list(points)), mean, style, band=(low, high))


def create_grid_table(
    title: str,
    axis_label: str,
    cells: Mapping[str, Mapping[Any, Estimate | float | None]],
    caption: str,
    is_higher_better: bool = True,
) -> Table:
    """Tabulate `cells[recipe][key]` with the best recipe per key marked.

    Keys are columns if they fit a page, and otherwise rows.
    """
    keys = list(dict.fromkeys(key for row in cells.values() for key in row))
    rows = [[name, *(row.get(key) for key in keys)] for name, row in cells.items()]
    best = find_best_cells(rows, dict.fromkeys(range(1, len(keys) + 1), is_higher_better))
    if len(keys) <= _MAX_TABLE_COLUMNS:
        caption = f"{caption} Columns: {axis_label[:1].lower()}{axis_label[1:]}."
        return Table(title, ["Recipe", *map(str, keys)], rows, caption=caption, best=best)
    rows = [[key, *(row.get(key) for row in cells.values())] for key in keys]
    best = [(column - 1, row + 1) for row, column in best]
    return Table(title, [axis_label, *cells], rows, caption=caption, best=best)


def _create_rate_series(label: str, style: Style, far: Array, rates: Array) -> Series:
    """Thin a long curve evenly in the logarithm of the distance from either end."""
    if len(far) > _MAX_CURVE_POINTS:
        offsets = np.geomspace(1, len(far) / 2 + 1, _MAX_CURVE_POINTS // 2).astype(int) - 1
        indices = np.unique(np.r_[offsets, len(far) - 1 - offsets])
        far, rates = far[indices], rates[indices]
    return Series(label, far, rates, style, is_continuous=True)


def _get_axis_minimum(count: int) -> float:
    """Return the power of ten, in per cent, at or below the rate of one error in `count`."""
    return float(10 ** np.clip(np.floor(np.log10(100 / max(count, 1))), -3, 0))


def create_det_chart(
    curves: Sequence[LabeledCurve], genuine_count: int, impostor_count: int, caption: str = ""
) -> Chart:
    """Return FRR against FAR on normal deviate axes. A rate of zero lies on the lower limit."""
    # The factor puts the limits below the lowest tick.
    min_far = 0.7 * max(_get_axis_minimum(impostor_count), 0.01)
    min_frr = 0.7 * _get_axis_minimum(genuine_count)
    highest = 60 if max(roc.eer for _, _, roc in curves) < 30 else 95
    series = [
        _create_rate_series(
            f"{title} (EER {roc.eer:.2f}%)",
            style,
            roc.far.clip(min_far, 99.9),
            roc.frr.clip(min_frr, 99.9),
        )
        for title, style, roc in curves
    ]
    return Chart(
        "DET curve",
        "False accept rate (%)",
        "False reject rate (%)",
        series,
        x_scale="probit",
        y_scale="probit",
        x_limits=(min_far, highest),
        y_limits=(min_frr, highest),
        caption=caption,
    )


def create_log_far_chart(
    title: str, y_label: str, curves: Sequence[LabeledCurve], impostor_count: int, caption: str
) -> Chart:
    """Return a true accept rate against a logarithmic FAR of `impostor_count` scores."""
    min_far, series = _get_axis_minimum(impostor_count), []
    for label, style, roc in curves:
        is_shown = roc.far > min_far
        far, tar = np.r_[min_far, roc.far[is_shown]], np.r_[roc.get_tar(min_far), roc.tar[is_shown]]
        series.append(_create_rate_series(label, style, far, tar))
    x_label, limits = "False accept rate (%)", (min_far, 100)
    return Chart(title, x_label, y_label, series, "log", x_limits=limits, caption=caption)


def create_verification_charts(
    evaluations: Mapping[str, Evaluation], styles: Mapping[str, Style], caption: str
) -> list[Chart]:
    """Return the DET and ROC overlays, or nothing without scores of both kinds."""
    rocs = {title: each.scores.roc for title, each in evaluations.items()}
    if not (curves := [(title, styles[title], roc) for title, roc in rocs.items() if roc]):
        return []
    scores = evaluations[curves[0][0]].scores
    labeled = [(f"{title} (AUC {100 * roc.auc:.2f}%)", style, roc) for title, style, roc in curves]
    count = scores.impostor_total
    return [
        create_det_chart(curves, len(scores.genuine), count, caption),
        create_log_far_chart("ROC curve", "True accept rate (%)", labeled, count, caption),
    ]


def create_score_histograms(
    genuine: Array,
    impostor: Array,
    marker: tuple[str, float] | None = None,
    impostor_counts: Array | None = None,
) -> Chart:
    """Return both score distributions, each normalized to 100%."""
    values = np.r_[genuine, impostor, [marker[1]] if marker else []]
    edges = np.histogram_bin_edges(values[np.isfinite(values)], _HISTOGRAM_BIN_COUNT)
    series = []
    for label, scores, weights, style in (
        ("Genuine", genuine, None, replace(get_curve_style(4), index=0)),
        ("Impostor", impostor, impostor_counts, replace(get_curve_style(7), index=1)),
    ):
        if len(scores):
            counts = np.histogram(scores.clip(edges[0], edges[-1]), edges, weights=weights)[0]
            heights = np.r_[0, (100 * counts / counts.sum()).repeat(2), 0]
            series.append(Series(label, edges.repeat(2), heights, style, "area"))
    return Chart("Score histograms", "Score", "Scores (%)", series, marker=marker)
