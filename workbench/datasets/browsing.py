"""Searching, grouping and captioning a dataset's images. No pixels are read."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from workbench.datasets.dataset import Dataset
from workbench.datasets.images import BURST_FILE, get_stem


def _fold_text(text: str) -> str:
    """Ignore case and accents."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def search_rows(dataset: Dataset, rows: Iterable[int], query: str) -> list[int]:
    """Return the `rows` that match every word of `query`.

    A word matches part of a name, file name or metadata value; `field=a,b` matches whole values.
    """
    matches = list(rows)
    fields = {_fold_text(name): name for name in dataset.metadata_counts}
    faces, names = dataset.faces, dataset.names
    for word in _fold_text(query).split():
        key, _, text = word.partition("=")
        if text and key in fields:
            field, accepted = fields[key], text.split(",")
            values = {v for v in dataset.metadata_counts[field] if _fold_text(v) in accepted}
            matches = [row for row in matches if faces[row].metadata.get(field) in values]
        else:
            texts = (
                "\n".join((names[r], faces[r].source, *faces[r].metadata.values())) for r in matches
            )
            matches = [
                row for row, own in zip(matches, texts, strict=True) if word in _fold_text(own)
            ]
    return matches


def group_rows(dataset: Dataset, rows: Sequence[int], field: str) -> dict[str, list[int]]:
    """Return `rows` by their value of `field`, in natural order; "" holds those without one."""
    groups: dict[str, list[int]] = {value: [] for value in (*dataset.metadata_counts[field], "")}
    for row in rows:
        groups[dataset.faces[row].metadata.get(field, "")].append(row)
    return {value: own for value, own in groups.items() if own}


def get_short_name(dataset: Dataset, row: int) -> str:
    """Return what tells an image from its person's others: `subject01.happy` gives "happy"."""
    face = dataset.faces[row]
    file_name = face.source.rpartition("/")[2]
    if not file_name:
        return f"frame {row + 1}" if face.burst else f"face {row + 1}"
    stem = get_stem(file_name)
    if BURST_FILE.fullmatch(file_name):
        return f"frame {stem.rpartition('-')[2]}"
    stem = re.sub(r"_\w+\.rf\.\w+$", "", stem)  # Roboflow's hash.
    prefix = re.escape(dataset.names[row]).replace(r"\ ", "[ _-]")
    return re.sub(rf"(?i)^{prefix}[ _.-]+(P00(?=A))?", "", stem) or stem


def get_caption_lines(dataset: Dataset, row: int, line_length: int) -> list[str]:
    """Return two lines for an image. A long name takes both if the file has only a number."""
    name, short_name = dataset.names[row], get_short_name(dataset, row)
    words = re.split(r"[ _]+", name)
    if len(name) > line_length and len(words) > 1 and short_name.isdigit():
        cut = len(words) // 2
        return [" ".join(words[:cut]), " ".join(words[cut:])]
    return [name, short_name]
