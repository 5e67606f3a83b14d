"""Choosing installed fonts for the characters that Matplotlib's default font lacks."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager

DEFAULT_FAMILY = "DejaVu Sans"

_REGULAR_WEIGHTS = ("normal", 400, 500)  # Several CJK families have only a medium weight.


@cache
def _get_code_points(family: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError, ValueError):  # A font file may be damaged or deleted.
        properties = font_manager.FontProperties(family=[family])
        path = font_manager.findfont(properties, fallback_to_default=False)
        return frozenset(font_manager.get_font(path).get_charmap())
    return frozenset()


@cache
def _list_families() -> list[str]:
    """Return the installed families that have a regular face, sans-serif first.

    "Last Resort" maps every character to a placeholder box.
    """
    names = {
        font.name
        for font in font_manager.fontManager.ttflist
        if font.style == "normal"
        and font.weight in _REGULAR_WEIGHTS
        and "lastresort" not in font.name.lower().replace(" ", "")
    }
    return sorted(names, key=lambda name: ("Sans" not in name, "Mono" in name, name))


def select_font_families(text: str) -> list[str]:
    """Return the default family, followed by installed families that cover the rest of `text`."""
    families = [DEFAULT_FAMILY]
    missing = {ord(each) for each in text if each.isprintable()} - _get_code_points(DEFAULT_FAMILY)
    for family in _list_families() if missing else ():
        if covered := missing & _get_code_points(family):
            families.append(family)
            if not (missing := missing - covered):
                break
    return families
