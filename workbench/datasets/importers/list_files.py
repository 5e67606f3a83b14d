"""Lists of image paths with further columns, as OpenCV, scripts and spreadsheets write them."""

import csv
import locale
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

lazy from charset_normalizer import from_bytes

from workbench.datasets.images import create_opener, has_image_suffix, read_bytes
from workbench.datasets.label_inference.vocabulary import (
    ATTRIBUTE_WORDS,
    GENERIC_WORDS,
    PERSON_WORDS,
    split_words,
)
from workbench.datasets.listing import Entry, Listing, Skipped, check_image_count
from workbench.datasets.names import escape_undecodable
from workbench.utils import progress
from workbench.utils.errors import WorkbenchError
from workbench.utils.file_kinds import IMAGE_SUFFIXES

MAX_LIST_BYTES = 16 * 2**20
MAX_COLUMNS = 6000  # One-hot lists have a column per person.
EXAMPLE = "a valid line is faces/ann/1.jpg;Ann"

# What Excel and Notepad write. Short lists cannot tell one Latin code page from another.
_ENCODINGS = ("utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030")
_DELIMITERS = (";", "\t", ",", "|", " ")
_HEADING_WORDS = PERSON_WORDS | GENERIC_WORDS | {"path", "filename", "filepath", "id", "class"}
_SPACED_PATH = re.compile(
    rf"(.+?(?:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))}))\s+(.*)", re.IGNORECASE
)
_NAME_AND_PATH = re.compile(r'([^\d/\\"]*[^\d/\\" ]) +(\S+\.\w+)')
_MULTILINE_ROW = re.compile(
    r'^(?:[^"\n]*+"[^"\n]*+")*+[^"\n]*+(?<![^;,\t\n])"[^"\n]*+(?:\n[^"\n]*+){1,8}"(?![^;,\t\n]).*',
    re.MULTILINE,
)
_SAMPLED_LINES = 200
_MAX_PROBLEMS = 100
_MAX_SUBDIRECTORIES = 4

type Line = tuple[int, str]
type Row = tuple[int, list[str]]


@dataclass
class ImageTable[T]:
    """The usable rows of a list as (image, columns), and a reason for each other line.

    `encoding_note` is empty, or a warning that is worded to follow the list's name.
    """

    rows: list[tuple[T, dict[str, str]]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    column_numbers: dict[str, int] = field(default_factory=dict)
    encoding_note: str = ""

    def get_notes(self, file_name: str) -> list[str]:
        note = f"{escape_undecodable(file_name)} {self.encoding_note}."
        return [note] if self.encoding_note else []


def _decode_content(content: bytes) -> tuple[str, str]:
    """Return the text of a file and the name of its encoding."""
    preferred = ["utf_8", locale.getencoding()]
    matches = from_bytes(content, cp_isolation=[*_ENCODINGS, *preferred], threshold=1)
    if not matches:
        raise WorkbenchError("it is not text")
    # Bytes are almost never valid UTF-8 by accident, however unusual the names in them.
    match = max(matches, key=lambda m: [name in m.could_be_from_charset for name in preferred])
    return str(match), match.encoding


def decode_text(content: bytes) -> str:
    """Decode a text file. The message of a `WorkbenchError` is worded to follow its name."""
    return _decode_content(content)[0]


def _create_encoding_note(text: str, encoding: str) -> str:
    """Return a warning if `text` depends on a legacy code page, which a file does not declare."""
    if encoding.startswith("utf") or text.isascii():
        return ""
    example = next(cell for cell in re.split(r"[;,|\t\r\n]", text) if not cell.isascii())
    return (
        f"is not Unicode and was decoded as {encoding}, which gives {example[:40]!r}. If that is "
        "wrong, save the list as CSV UTF-8"
    )


def _split_lines(text: str) -> list[Line]:
    """Return the non-blank lines, with those of a quoted cell joined."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # The line breaks move behind the row, which keeps the numbers of the following lines.
    text = _MULTILINE_ROW.sub(
        lambda row: row[0].replace("\n", " ") + "\n" * row[0].count("\n"), text
    )
    lines = enumerate(text.split("\n"), 1)
    return [(number, line) for number, line in lines if line.strip(" \t;,\x1a")]


def _split_line(line: str, delimiter: str) -> list[str]:
    """Split one line, so that a stray quotation mark cannot consume the following lines."""
    if delimiter == " ":
        line = line.strip().replace("\t", " ")
        if '"' not in line and (match := _SPACED_PATH.fullmatch(line)):
            return [match[1], *match[2].split()]
        if match := _NAME_AND_PATH.fullmatch(line):
            return [match[1], match[2]]
    try:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        fields = [line]
    # Spreadsheets and pandas write the label 12 as 12.0.
    cells = [re.sub(r"^(\d+)\.0$", r"\1", cell.strip()) for cell in fields]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_path_column(lines: list[Line], resolve: Callable[[str], object]) -> tuple[str, int]:
    """Return the delimiter and the column with which the most lines name an existing file."""
    sample = lines[:: len(lines) // _SAMPLED_LINES + 1]
    hits: dict[tuple[str, int], float] = defaultdict(float)
    for delimiter in _DELIMITERS:
        for _, line in sample:
            progress.check_cancelled()
            cells = _split_line(line, delimiter)
            for index, cell in enumerate(cells[:64]):
                if cell and resolve(cell) is not None:
                    hits[delimiter, index] += 1 + (len(cells) > 1)
                elif has_image_suffix(cell):  # A long list may have only a few of its images.
                    hits[delimiter, index] += (len(cells) > 1) / (2 * _SAMPLED_LINES)
    return max(hits, key=hits.__getitem__, default=(";", 0))


def _is_heading(cells: list[str], path_column: int, rows: list[Row]) -> bool:
    """Return whether `cells`, which precede the first usable row, name the columns."""
    if len(cells) <= path_column or "/" in cells[path_column] or "\\" in cells[path_column]:
        return False
    if has_image_suffix(cells[path_column]):
        return False
    words = {word for cell in cells for word in split_words(cell)}
    has_known_word = not words.isdisjoint(_HEADING_WORDS | ATTRIBUTE_WORDS)
    width = Counter(len(row) for _, row in rows).most_common(1)[0][0]
    return len(cells) >= width and (has_known_word or len(cells) == width)


def _join_name_words(rows: list[Row], path_column: int, width: int | None) -> list[Row]:
    """Rejoin a name that a space delimiter split, such as `1.png Mary Ann`."""
    if width is None:
        tails = [cells[path_column + 1 :] for _, cells in rows]
        if path_column or any(word[0].isdigit() for tail in tails for word in tail[1:] if word):
            return rows
        if len({len(tail) for tail in tails}) == 1 and any(
            tail[0][:1].isdigit() for tail in tails if tail
        ):
            return rows
        width = 2
    if path_column >= width - 1:
        return rows
    return [
        (number, [*cells[: width - 1], " ".join(cells[width - 1 :])] if cells[width:] else cells)
        for number, cells in rows
    ]


def _name_columns(heading: list[str], width: int) -> list[str]:
    names: dict[str, None] = {}
    for index in range(width):
        name = heading[index].lstrip("# ") if index < len(heading) else ""
        names[name if name and name not in names else f"column{index + 1}"] = None
        if len(names) <= index:
            names[f"column{index + 1}_{len(names)}"] = None
    return list(names)


def _collapse_one_hot[T](table: ImageTable[T]) -> None:
    """Replace one 0/1 column per person, as in Roboflow's `_classes.csv`, with a `class` column."""
    names = list(table.column_numbers)
    binary = [name for name in names if all(row.get(name) in ("0", "1") for _, row in table.rows)]
    marked = [[name for name in binary if row[name] == "1"] for _, row in table.rows]
    is_one_hot = len(binary) > 1 and sum(len(own) == 1 for own in marked) >= 0.8 * len(marked)
    has_label = any(PERSON_WORDS.issuperset(split_words(name)) for name in names if name.isalpha())
    if not is_one_hot or has_label or "class" in names or re.fullmatch(r"column\d+", binary[0]):
        return
    for (_, row), own in zip(table.rows, marked, strict=True):
        for name in binary:
            del row[name]
        if len(own) == 1 and own[0].lower() != "unlabeled":
            row["class"] = own[0]
    table.column_numbers = {n: i for n, i in table.column_numbers.items() if n not in binary}


def parse_table[T](content: bytes, resolve: Callable[[str], T | None]) -> ImageTable[T]:
    """Parse a list; `resolve` returns the image that a cell names, or None.

    The message of a `WorkbenchError` is worded to follow the list's name.
    """
    text, encoding = _decode_content(content)
    lines, encoding_note = _split_lines(text), _create_encoding_note(text, encoding)
    lines = [line for line in lines if not line[1].lstrip('"').startswith("sep=")]
    if not lines:
        raise WorkbenchError(f"it is empty; {EXAMPLE}")
    delimiter, path_column = _find_path_column(lines, resolve)
    rows = [(number, _split_line(line, delimiter)) for number, line in lines]

    def resolve_row(cells: list[str]) -> T | None:
        progress.check_cancelled()
        return resolve(cells[path_column]) if "".join(cells[path_column:][:1]) else None

    first = next((i for i, (_, cells) in enumerate(rows) if resolve_row(cells) is not None), None)
    if first is None:
        number, line = lines[min(1, len(lines) - 1)]
        raise WorkbenchError(
            f"line {number} ({line[:80]!r}) names no file that exists; paths are relative to the "
            f"list's directory, and {EXAMPLE}" + (encoding_note and f". It {encoding_note}.")
        )
    heading: list[str] = []
    for index in reversed(range(min(first, 20))):
        if _is_heading(rows[index][1], path_column, rows[first:]):
            heading, rows = rows[index][1], rows[index + 1 :]  # Titles above it are dropped.
            break
    rows = [
        (number, cells)
        for number, cells in rows
        if cells and cells != heading
        if not cells[0].startswith("#") or resolve_row(cells) is not None
    ]
    if delimiter == " ":
        rows = _join_name_words(rows, path_column, len(heading) or None)
    # Without a heading, a line with more cells than most has an unquoted delimiter in it.
    widths = Counter(len(cells) for _, cells in rows if len(cells) > path_column)
    width = len(heading) or max(widths, key=lambda width: (width > 1, widths[width], width))
    if width > MAX_COLUMNS:
        raise WorkbenchError(f"it has more than {MAX_COLUMNS:,} columns, the limit")
    names = _name_columns(heading, width)
    table: ImageTable[T] = ImageTable(encoding_note=encoding_note)
    table.column_numbers = {name: i + 1 for i, name in enumerate(names) if i != path_column}
    for number, cells in rows:
        progress.check_cancelled()
        columns = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
        path_text = columns.pop(names[path_column], "")
        if len(cells) > width:
            problem = f"line {number} has {len(cells)} fields where the others have {width}"
        elif not path_text or (width > 1 and not columns):
            problem = f"line {number} is not a path and a name"
        elif (image := resolve(path_text)) is None:
            problem = f"line {number}: there is no file {path_text}"
        else:
            table.rows.append((image, columns))
            check_image_count(len(table.rows))
            continue
        table.problems.append(f"{problem}; {EXAMPLE}")
    if not table.rows:
        raise WorkbenchError(table.problems[0] if table.problems else f"it is empty; {EXAMPLE}")
    if (excess := len(table.problems) - _MAX_PROBLEMS) > 1:
        table.problems[_MAX_PROBLEMS:] = [f"{excess:,} more lines cannot be used"]
    _collapse_one_hot(table)
    return table


def get_path_variants(text: str) -> list[str]:
    """Return the spellings under which a listed path may exist on this system."""
    text = text.replace("\\", "/")
    forms = (unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
    return list(dict.fromkeys((text, *forms)))


def _get_relative_sources(files: Iterable[Path], directory: Path) -> list[str]:
    """Return paths relative to `directory`, or to the images' own root if they lie outside it."""
    paths = [Path(os.path.normpath(file.absolute())) for file in files]
    root = Path(os.path.normpath(directory.absolute()))
    if not all(path.is_relative_to(root) for path in paths):
        root = paths[0].parent.parent
        while root != root.parent and not all(path.is_relative_to(root) for path in paths):
            root = root.parent
    return [
        (path.relative_to(root if path.is_relative_to(root) else path.anchor)).as_posix()
        for path in paths
    ]


def _create_resolver(directory: Path) -> Callable[[str], Path | None]:
    """Return a function that finds a listed file, for a list in `directory`."""
    subdirectories = list(islice(directory.glob("*/"), _MAX_SUBDIRECTORIES + 1))

    @cache
    def resolve(text: str) -> Path | None:
        for variant in get_path_variants(text):
            if (file := directory / variant).is_file():
                return file
            parts = variant.split("/")
            if re.match("/|[A-Za-z]:/", variant):  # The list and its images were moved together.
                files = [directory.joinpath(*parts[start:]) for start in range(1, len(parts) - 1)]
            elif len(subdirectories) <= _MAX_SUBDIRECTORIES and has_image_suffix(variant):
                files = [subdirectory / variant for subdirectory in subdirectories]
            else:
                continue
            if len(existing := [file for file in files[-16:] if file.is_file()]) == 1:
                return existing[0]
        return None

    return resolve


def read_list(path: Path) -> Listing:
    """List the images of a list file. A line that cannot be used is skipped with its number."""
    try:
        content = read_bytes(create_opener(path), MAX_LIST_BYTES)
        table = parse_table(content, _create_resolver(path.parent))
    except WorkbenchError as error:
        raise WorkbenchError(f"{path} lists no images: {error}") from error
    sources = _get_relative_sources((file for file, _ in table.rows), path.parent)
    entries = [
        Entry(str(file), source, create_opener(file), columns)
        for (file, columns), source in zip(table.rows, sources, strict=True)
    ]
    skipped = [Skipped(str(path), problem) for problem in table.problems]
    return Listing(
        path.stem, "list", entries, skipped, table.column_numbers, table.get_notes(path.name)
    )
