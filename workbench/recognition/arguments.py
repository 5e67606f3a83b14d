"""Validation of the public API's arguments."""

import os
from pathlib import Path
from typing import Any

from workbench.utils.errors import WorkbenchError


def check_path(value: Any, parameter: str) -> Path:
    """Return `value` as a path, or raise a `WorkbenchError` that names `parameter`."""
    if isinstance(value, str | bytes | os.PathLike):
        text = os.fsdecode(value)
        if text and "\0" not in text:
            return Path(text)
    raise WorkbenchError(f"{parameter} must be a path; got {value!r:.60}.")


def check_name(value: Any, parameter: str) -> str:
    """Return `value`, or raise a `WorkbenchError` that names `parameter` if it is no string."""
    if not isinstance(value, str):
        raise WorkbenchError(f"{parameter} must be a string; got {value!r:.60}.")
    return value
