"""Identifying the version of a plug-in's code."""

import hashlib
import inspect
from contextlib import suppress
from typing import Any


def compute_code_hash(plugin: Any) -> str:
    """Return the SHA-256 of the module that defines `plugin`, or "" if it has no source file."""
    # A function in a notebook has source text, although its module has none.
    for owner in (inspect.getmodule(plugin), plugin):
        with suppress(OSError, TypeError):
            return hashlib.sha256(inspect.getsource(owner).encode()).hexdigest()  # type: ignore[arg-type]
    return ""
