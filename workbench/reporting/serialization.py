"""Reports as JSON, for the run history. Decoding treats its input as untrusted."""

import base64
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import numpy as np
lazy from pydantic import ConfigDict, TypeAdapter

from workbench.reporting.report import Chart, Estimate, Figure, HeatMap, Montage, Report, Table
from workbench.utils.errors import WorkbenchError

_TYPE_KEY = "$type"
_DTYPES = {"f": "<f8", "i": "<i8", "u": "u1"}


def serialize_report(value: Any) -> Any:
    """Return a report, or a part of one, as strict JSON data: a non-finite number becomes None."""
    if isinstance(value, np.ndarray):
        kind = "u" if value.dtype == np.uint8 else "f" if value.dtype.kind == "f" else "i"
        content = base64.b64encode(value.astype(_DTYPES[kind]).tobytes()).decode()
        return {_TYPE_KEY: "array", "kind": kind, "shape": list(value.shape), "base64": content}
    if is_dataclass(value):
        members = {each.name: getattr(value, each.name) for each in fields(value)}
        value = {_TYPE_KEY: type(value).__name__} | members
    if isinstance(value, Mapping):
        return {str(key): serialize_report(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [serialize_report(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


@cache
def _get_adapter(value_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(list[value_type], config=ConfigDict(arbitrary_types_allowed=True))


def _decode_object(members: dict[str, Any]) -> Any:
    """Decode what the annotations cannot: arrays, and estimates among a table's untyped cells."""
    if members.get(_TYPE_KEY) == "array":
        content = base64.b64decode(members["base64"])
        return np.frombuffer(content, _DTYPES[members["kind"]]).reshape(members["shape"])
    if members.get(_TYPE_KEY) == "Estimate":
        return _get_adapter(Estimate).validate_python([members])[0]
    return members


def _check_constraints(item: Table | Figure) -> Iterator[bool]:
    """Yield whether each condition holds that the field types do not express."""
    match item:
        case Table():
            yield item.decimals in range(16)
            yield from (len(row) == len(item.heading) for row in item.rows)
            for row, column in item.best:
                yield row in range(len(item.rows)) and column in range(len(item.heading))
        case Chart():
            for series in item.series:
                yield bool(re.fullmatch("#[0-9a-fA-F]{6}", series.style.color))
                arrays = series.x, series.y, *(series.band or ())
                yield all(values.shape == (len(series.x),) for values in arrays)
        case HeatMap():
            yield item.values.shape == (len(item.rows), len(item.columns))
        case Montage():
            yield len(item.images) == len(item.captions) and item.columns > 0
            yield all(image.ndim in (2, 3) for image in item.images)
        case _:
            yield all(all(_check_constraints(chart)) for chart in item.charts)


def deserialize_report(data: Any) -> Report:
    """Invert `serialize_report`; raise `WorkbenchError` if `data` is malformed."""
    try:
        decoded = json.loads(json.dumps(data, allow_nan=False), object_hook=_decode_object)
        report: Report = _get_adapter(Report).validate_python([decoded])[0]
        items: list[Table | Figure] = [*report.tables, *report.figures]
        for item in items:
            if not all(_check_constraints(item)):
                raise ValueError(f"{item.title!r} has inconsistent sizes or an invalid color")
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise WorkbenchError(f"The stored report is malformed: {error!s:.120}") from error
    return report
