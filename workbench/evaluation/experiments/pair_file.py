"""Reading the pair lists of Labeled Faces in the Wild."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from workbench.datasets.importers.list_files import decode_text
from workbench.utils.errors import WorkbenchError

MAX_FILE_BYTES = 2**24
MAX_PAIRS = 200_000
MAX_FOLDS = 100
DEFAULT_FOLD_COUNT = 10

_NUMBER = re.compile(r"[0-9]{1,9}")
_EXAMPLE = "'Ann_Lee 1 2' (one person) or 'Ann_Lee 1 Bob_Ray 3' (two people)"


class Pair(NamedTuple):
    """Two images, each a person and an image number, and the line that lists them."""

    first_name: str
    first_number: int
    second_name: str
    second_number: int
    line_number: int

    @property
    def is_genuine(self) -> bool:
        return self.first_name == self.second_name


@dataclass(frozen=True)
class PairList:
    """Folds of pairs. `path` is not serialized, because a model file holds no paths."""

    file_name: str
    folds: tuple[tuple[Pair, ...], ...] = field(repr=False)
    path: Annotated[Path | None, Field(exclude=True)] = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not 2 <= len(self.folds) <= MAX_FOLDS or not all(self.folds):
            raise WorkbenchError(f"A pair list needs 2 to {MAX_FOLDS} folds that are not empty.")


def _split_fields(line: str) -> list[str]:
    """Names can contain spaces if a tab, comma or semicolon separates the fields."""
    separator = next((each for each in "\t;," if each in line), None)
    return [text for each in line.split(separator) if (text := each.strip().strip('"'))]


def _parse_pair(fields: list[str], line_number: int) -> Pair:
    if len(fields) == 3:  # Two images of one person.
        fields = [*fields[:2], fields[0], fields[2]]
    if len(fields) != 4 or not all(map(_NUMBER.fullmatch, fields[1::2])):
        raise WorkbenchError(f"line {line_number} must have the form {_EXAMPLE}.")
    pair = Pair(fields[0], int(fields[1]), fields[2], int(fields[3]), line_number)
    if pair[:2] == pair[2:4]:
        raise WorkbenchError(f"line {line_number} pairs an image with itself.")
    return pair


def _divide_into_folds(pairs: list[Pair], header: list[int]) -> list[list[Pair]]:
    if header and (expected := 2 * header[0] * (header[1] if header[1:] else 1)) != len(pairs):
        raise WorkbenchError(
            f"its first line announces {expected:,} pairs, but it lists {len(pairs):,}."
        )
    if len(header) == 2 and header[0] > 1:
        size = 2 * header[1]
        return [pairs[start : start + size] for start in range(0, len(pairs), size)]
    # A list without folds, such as pairsDevTest.txt, is cut into consecutive, balanced folds.
    kinds = [[pair for pair in pairs if pair.is_genuine == kind] for kind in (True, False)]
    count = min(DEFAULT_FOLD_COUNT, *map(len, kinds))
    return [
        [pair for own in kinds for pair in own[len(own) * i // count : len(own) * (i + 1) // count]]
        for i in range(count)
    ]


def parse_pairs(text: str, file_name: str = "pairs.txt") -> PairList:
    """Parse an optional header of "FOLDS PAIRS" or "PAIRS", and one pair per line."""
    lines = enumerate(unicodedata.normalize("NFC", text).splitlines(), 1)
    header: list[int] = []
    pairs: list[Pair] = []
    for line_number, line in lines:
        if not (fields := _split_fields(line)):
            continue
        if not (pairs or header) and len(fields) <= 2 and all(map(_NUMBER.fullmatch, fields)):
            header = list(map(int, fields))
        elif len(pairs) == MAX_PAIRS:
            raise WorkbenchError(f"it lists more than {MAX_PAIRS:,} pairs.")
        else:
            pairs.append(_parse_pair(fields, line_number))
    genuine_count = sum(pair.is_genuine for pair in pairs)
    folds = _divide_into_folds(pairs, header) if pairs else []
    if min(genuine_count, len(pairs) - genuine_count) < 2:
        raise WorkbenchError(f"it needs at least two pairs of each kind: {_EXAMPLE}.")
    return PairList(file_name, tuple(map(tuple, folds)))


def read_pair_file(path: Path) -> PairList:
    """Read a file in the format of LFW's `pairs.txt`; raise `WorkbenchError` if it is not one."""
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise WorkbenchError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB.")
        pair_list = parse_pairs(decode_text(content), path.name)
    except OSError as error:
        raise WorkbenchError(f"Cannot read the pair list {path}: {error.strerror}.") from error
    except WorkbenchError as error:
        raise WorkbenchError(f"{path} is not a usable pair list: {error}") from error
    return PairList(pair_list.file_name, pair_list.folds, path.absolute())
