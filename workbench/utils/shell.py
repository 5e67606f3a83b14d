"""Quoting and expansion for the user's shell: PowerShell on Windows, POSIX elsewhere."""

import glob
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

_POWERSHELL_SAFE = re.compile(r"--[a-z-]+|-[a-z]|[A-Za-z_][\w.:\\/-]*|0|[1-9]\d*", re.ASCII)
_POWERSHELL_QUOTES = re.compile("['\u2018-\u201b]")  # It also ends a string at a typographic quote.


def _quote_for_powershell(word: str) -> str:
    if _POWERSHELL_SAFE.fullmatch(word):
        return word
    return "'" + _POWERSHELL_QUOTES.sub(r"\g<0>\g<0>", word) + "'"


def format_command(words: Iterable[str]) -> str:
    quote = _quote_for_powershell if sys.platform == "win32" else shlex.quote
    return " ".join(map(quote, words))


def expand_wildcards(context: object, option: object, paths: tuple[Path, ...]) -> tuple[Path, ...]:
    """A Click callback for Windows, whose shells do not expand `*` and `?`. `[` is literal."""
    if sys.platform != "win32":
        return paths
    groups = (glob.glob(str(p).replace("[", "[[]"), recursive=True) or [str(p)] for p in paths)  # noqa: PTH207
    return tuple(Path(match) for group in groups for match in sorted(group))
