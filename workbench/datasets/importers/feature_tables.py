"""Delimited text with one feature vector and its label on each line."""

import csv
import re
from itertools import filterfalse
from pathlib import Path

import numpy as np

from workbench.datasets.importers.list_files import decode_text
from workbench.datasets.label_inference import vocabulary
from workbench.datasets.label_inference.column_hypotheses import is_path_column
from workbench.datasets.listing import check_image_count
from workbench.utils import progress
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

MAX_TABLE_BYTES = 256 * 2**20

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_MIN_FEATURES_BESIDE_PATHS = 16  # With fewer, it is a list of missing images and their boxes.
_HEADING_WORDS = (
    vocabulary.PERSON_WORDS
    | vocabulary.CLASS_WORDS
    | vocabulary.ATTRIBUTE_WORDS
    | vocabulary.MEASUREMENT_WORDS
)


def _split_rows(text: str) -> list[tuple[int, list[str]]]:
    """Return the number and the cells of each line, except blank lines, titles and notes."""
    lines = text.splitlines(keepends=True)
    middle = next((line for line in lines[len(lines) // 2 :] if line.strip(" \t;,\r\n")), "")
    delimiter = next((mark for mark in ";\t|," if mark in middle), " ")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [
        (number, cells)
        for number, cells in rows
        if sum(map(bool, cells)) > 2 or any(map(_NUMBER.fullmatch, cells))
    ]


def _is_integer_column(values: Array) -> bool:
    return all(
        _NUMBER.fullmatch(value) and float(value.replace(",", ".")).is_integer() for value in values
    )


def _is_heading(first: list[str], last: list[str]) -> bool:
    """Return whether the `first` line names the columns, given the `last` line."""
    first_count, last_count = (
        sum(bool(_NUMBER.fullmatch(c)) for c in own) for own in (first, last)
    )
    # pandas heads the columns of an unnamed matrix 0, 1, 2 and so on.
    is_numbered = {"0", "1", "2"} <= set(first) and len(set(first)) == len(first)
    return is_numbered or first_count < last_count - 1


def _find_feature_columns(table: Array, headings: list[str]) -> Array:
    """Return the mask of the numeric columns, without those of labels and metadata."""
    is_feature = np.array([any(map(_NUMBER.fullmatch, own[:9])) for own in table.T])
    for index, heading in enumerate(headings):
        is_known = not heading or not _HEADING_WORDS.isdisjoint(vocabulary.split_words(heading))
        if is_known and not heading[-1:].isdigit() and _is_integer_column(table[:, index]):
            is_feature[index] = False
    # Among fractions, whole numbers at either end are labels even without a heading.
    if not _is_integer_column(table[0, is_feature]):
        for index in (0, -1):
            is_feature[index] &= not _is_integer_column(table[:, index])
    return is_feature


def read_feature_table(path: Path) -> dict[str, Array] | None:
    """Return the matrix "data" and the other columns, or None if `path` is no such table."""
    try:
        rows = _split_rows(decode_text(path.read_bytes()))
    except WorkbenchError, csv.Error:
        return None
    if len(rows) < 2 or sum(bool(_NUMBER.fullmatch(cell)) for cell in rows[-1][1]) < 2:
        return None
    width = len(rows[-1][1])
    if ragged := [number for number, cells in rows if len(cells) != width]:
        raise WorkbenchError(f"{path}: line {ragged[0]} lacks the last line's {width} fields.")
    headings = rows.pop(0)[1] if _is_heading(rows[0][1], rows[-1][1]) else []
    check_image_count(len(rows))
    table = np.array([cells for _, cells in rows], object)
    is_feature = _find_feature_columns(table, headings)
    if is_feature.all():
        raise WorkbenchError(f"{path} has no column of labels; give it the heading 'label'.")
    columns = {
        (headings and headings[index]) or f"column{index + 1}": table[:, index].astype(str)
        for index in np.flatnonzero(~is_feature)
    }
    has_paths = any(is_path_column(values.tolist()) for values in columns.values())
    if is_feature.sum() < (_MIN_FEATURES_BESIDE_PATHS if has_paths else 2):
        return None
    data = []
    for (number, _), cells in zip(rows, table[:, is_feature], strict=True):
        progress.check_cancelled()
        if (invalid := next(filterfalse(_NUMBER.fullmatch, cells), None)) is not None:
            raise WorkbenchError(
                f"{path}: line {number} has {invalid[:40]!r} in place of a number."
            )
        data.append(np.array([cell.replace(",", ".") for cell in cells], float))
    return columns | {"data" + "_" * ("data" in columns): np.array(data)}
