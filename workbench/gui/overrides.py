"""Exception handling for Python overrides of Qt's virtual methods."""

import functools
import sys
from collections.abc import Callable
from typing import Any, cast


def guard_override[F: Callable[..., Any]](override: F) -> F:
    """Send exceptions to `sys.excepthook`: PySide6 6.12 can crash if one escapes an override."""

    @functools.wraps(override)
    def call_override(*arguments: Any) -> Any:
        try:
            return override(*arguments)
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
            return None

    return cast(F, call_override)
