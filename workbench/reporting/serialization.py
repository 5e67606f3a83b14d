"""Reports as JSON, for the run history. Decoding treats its input as untrusted."""

import base64
import math
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, get_args

import numpy as np

from workbench.reporting.report import (
    Chart,
    Estimate,
    Figure,
    HeatMap,
    Montage,
    Panels,
    Report,
    Series,
    Table,
)
from workbench.reporting.styles import Style
from workbench.utils.errors import WorkbenchError

_TYPE_KEY = "$type"
_VALUE_TYPES = {
    value_type.__name__: value_type
    for value_type in (Report, Table, Estimate, Chart, Series, Style, HeatMap, Montage, Panels)
}
_VALUE_TYPES["Gallery"] = Montage
_COLOR = re.compile("#[0-9a-fA-F]{6}")
_DTYPES = {"f": "<f8", "i": "<i8", "u": "u1"}


def convert_to_json(value: Any) -> Any:
    """Return `value` as strict JSON data: a non-finite number becomes None."""
    if isinstance(value, np.ndarray):
        kind = "u" if value.dtype == np.uint8 else "f" if value.dtype.kind == "f" else "i"
        content = base64.b64encode(value.astype(_DTYPES[kind]).tobytes()).decode()
        return {_TYPE_KEY: "array", "kind": kind, "shape": list(value.shape), "base64": content}
    if is_dataclass(value):
        members = {each.name: convert_to_json(getattr(value, each.name)) for each in fields(value)}
        return {_TYPE_KEY: type(value).__name__} | members
    if isinstance(value, Mapping):
        return {str(key): convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [convert_to_json(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _convert_from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_convert_from_json(item) for item in value]
    if not isinstance(value, dict) or not isinstance(value.get(_TYPE_KEY), str):
        return value
    if value[_TYPE_KEY] == "array":
        content = base64.b64decode(value["base64"])
        return np.frombuffer(content, _DTYPES[value["kind"]]).reshape(value["shape"])
    members = {key: _convert_from_json(item) for key, item in value.items() if key != _TYPE_KEY}
    return _VALUE_TYPES[value[_TYPE_KEY]](**members)


def _require(condition: bool, description: str) -> None:
    if not condition:
        raise ValueError(f"invalid {description}")


def _check_text(*values: Any) -> None:
    _require(all(isinstance(value, str) for value in values), "text")


def _check_array(value: Any, *shape: int) -> None:
    _require(isinstance(value, np.ndarray) and value.shape == shape, "array shape")


def _check_chart(chart: Chart) -> None:
    _check_text(chart.x_label, chart.y_label, *chart.x_categories)
    _require({chart.x_scale, chart.y_scale} <= {"linear", "log", "probit"}, "scale")
    for limits in filter(None, (chart.x_limits, chart.y_limits)):
        _require(len(limits) == 2 and all(map(math.isfinite, limits)), "axis limits")
    if chart.marker:
        label, position = chart.marker
        _require(isinstance(label, str) and math.isfinite(position), "marker")
    for series in chart.series:
        _check_text(series.label)
        _require(series.kind in get_args(Series.__annotations__["kind"]), "series kind")
        _require(bool(_COLOR.fullmatch(series.style.color)), "color")
        _require(isinstance(series.style.index, int), "style index")
        _require(series.band is None or len(series.band) == 2, "band")
        for values in (series.x, series.y, *(series.band or ())):
            _check_array(values, len(series.x))


def _check_figure(figure: Figure) -> None:
    _check_text(figure.title, figure.caption)
    match figure:
        case Chart():
            _check_chart(figure)
        case Panels():
            for chart in figure.charts:
                _require(isinstance(chart, Chart), "panel")
                _check_figure(chart)
        case HeatMap():
            _check_text(figure.x_label, figure.y_label, figure.unit, *figure.rows, *figure.columns)
            _check_array(figure.values, len(figure.rows), len(figure.columns))
        case Montage():
            _check_text(*figure.captions, *figure.row_labels)
            _require(len(figure.images) == len(figure.captions), "caption count")
            _require(isinstance(figure.columns, int) and figure.columns > 0, "column count")
            _require(all(image.ndim in (2, 3) for image in figure.images), "image")
        case _:
            _require(False, "figure")


def _check_report(report: Report) -> None:
    _check_text(report.title, *report.text)
    _require(all(isinstance(each, dict) for each in (report.data, *report.recipes)), "data")
    for table in report.tables:
        _check_text(table.title, table.caption, *table.heading)
        _require(table.decimals in range(16), "decimals")
        _require(all(len(row) == len(table.heading) for row in table.rows), "row length")
        cells = table.format_rows()
        _check_text(*(cells[row][column] for row, column in table.best))
    for figure in report.figures:
        _check_figure(figure)


def serialize_report(report: Report) -> dict[str, Any]:
    return convert_to_json(report)


def deserialize_report(data: Any) -> Report:
    """Invert `serialize_report`; raise `WorkbenchError` if `data` is malformed."""
    try:
        report = _convert_from_json(data)
        _check_report(report)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise WorkbenchError(f"The stored report is malformed: {error!s:.120}") from error
    return report
