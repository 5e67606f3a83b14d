"""Delimited text with one feature vector and its label on each line."""

import csv
import re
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

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MIN_FEATURES_BESIDE_PATHS = 16  # With fewer, it is a list of missing images and their boxes.
_HEADING_WORDS = (
    vocabulary.PERSON_WORDS
    | vocabulary.CLASS_WORDS
    | vocabulary.ATTRIBUTE_WORDS
    | vocabulary.MEASUREMENT_WORDS
)


def _split_rows(text: str) -> list[tuple[int, list[str]]]:
    """Return the line number and the cells of each line from the first with several cells."""
    lines = text.splitlines()
    middle = next((line for line in lines[len(lines) // 2 :] if line.strip(" \t;,")), "")
    delimiter = next((mark for mark in ";\t|," if mark in middle), " ")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [(number, cells) for number, cells in rows if sum(map(bool, cells)) > 2]


def _is_integer_column(values: Array) -> bool:
    return all(
        _NUMBER.fullmatch(value) and float(value.replace(",", ".")).is_integer() for value in values
    )


def read_feature_table(path: Path) -> dict[str, Array] | None:
    """Return the matrix "data" and the other columns, or None if `path` is no such table."""
    try:
        rows = _split_rows(decode_text(path.read_bytes()))
    except WorkbenchError, csv.Error:
        return None
    if len(rows) < 2:
        return None
    check_image_count(len(rows) - 1)
    first, last = rows[0][1], rows[-1][1]
    is_numeric = np.array([bool(_NUMBER.fullmatch(cell)) for cell in last])
    if is_numeric.sum() < 2:
        return None
    if ragged := [number for number, cells in rows if len(cells) != len(last)]:
        raise WorkbenchError(
            f"{path}: line {ragged[0]} does not have the last line's {len(last)} fields."
        )
    # pandas heads the columns of an unnamed matrix 0, 1, 2 and so on.
    has_heading = (
        "0 1 2" in " ".join(first)
        and "0 1 2" not in " ".join(last)
        and len(set(first)) == len(first)
    )
    has_heading |= sum(bool(_NUMBER.fullmatch(cell)) for cell in first) < is_numeric.sum() - 1
    rows = rows[1:] if has_heading else rows
    table = np.array([cells for _, cells in rows], object)
    names = [(first[i] if has_heading else "") or f"column{i + 1}" for i in range(len(last))]
    is_feature = np.array([any(map(_NUMBER.fullmatch, own[:9])) for own in table.T]) | is_numeric
    for index, heading in enumerate(first if has_heading else ()):
        is_named = not heading or not _HEADING_WORDS.isdisjoint(vocabulary.split_words(heading))
        is_feature[index] &= (
            not is_named or heading[-1:].isdigit() or not _is_integer_column(table[:, index])
        )
    # Without a heading that says so, whole numbers at either end are labels.
    ends = [index for index in (0, -1) if is_feature[index] and _is_integer_column(table[:, index])]
    if not _is_integer_column(table[0, is_feature]):
        is_feature[ends] = False
    elif is_feature.all():
        raise WorkbenchError(f"{path} holds whole numbers only; head the column of labels 'label'.")
    columns = {names[i]: table[:, i].astype(str) for i in np.flatnonzero(~is_feature)}
    has_paths = any(is_path_column(values.tolist()) for values in columns.values())
    if is_feature.sum() < (_MIN_FEATURES_BESIDE_PATHS if has_paths else 2):
        return None
    data = np.empty((len(rows), is_feature.sum()))
    for row, (number, _) in enumerate(rows):
        progress.check_cancelled()
        try:
            data[row] = [float(cell.replace(",", ".")) for cell in table[row, is_feature]]
        except ValueError as error:
            raise WorkbenchError(
                f"{path}: line {number} lacks a feature value ({error})."
            ) from None
    return columns | {"data" + "_" * ("data" in columns): data}
