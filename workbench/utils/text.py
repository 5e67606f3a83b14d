"""Formatting counts, durations and long text."""

_PLURALS = {"person": "people"}


def format_count(number: int, noun: str) -> str:
    """'1 image', '2,000 images', '3 people'."""
    return f"{number:,} {noun if number == 1 else _PLURALS.get(noun, noun + 's')}"


def format_duration(seconds: float) -> str:
    return f"{max(seconds * 1000, 1):.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def truncate_text(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
