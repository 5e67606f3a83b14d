"""Per-image metadata: whatever a source says besides the identity."""

import math
import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import islice

from workbench.datasets.images import get_stem
from workbench.datasets.label_inference import vocabulary
from workbench.datasets.label_inference.column_hypotheses import find_headings, is_path_column
from workbench.datasets.label_inference.hypotheses import LabelHypothesis, are_unique
from workbench.datasets.listing import Listing
from workbench.datasets.names import decode_directory_name, escape_undecodable

MAX_FIELDS = 64
MAX_VALUE_LENGTH = 255

_YALE_FILE = re.compile(r"subject\d+[._]([a-z]+)")
_YALE_B_FILE = re.compile(r"yaleB\d+_P(\d+)A([+-]\d{3})E([+-]\d\d)")
# The angles, in degrees between the light and the camera axis, that divide the five subsets.
_YALE_B_SUBSET_ANGLES = (12.5, 25.5, 52, 77.5)
_ABSOLUTE_PATH = re.compile(r"(/|\\\\|[A-Za-z]:[\\/]).*[\\/]")

type Fields = dict[str, Sequence[str]]


def _parse_database_name(stem: str) -> dict[str, str]:
    if match := _YALE_FILE.fullmatch(stem):
        return {"condition": match[1]}
    if match := _YALE_B_FILE.match(stem):
        azimuth, elevation = int(match[2]), int(match[3])
        cosine = math.cos(math.radians(azimuth)) * math.cos(math.radians(elevation))
        subset = 1 + bisect(_YALE_B_SUBSET_ANGLES, math.degrees(math.acos(cosine)))
        fields = {"azimuth": str(azimuth), "elevation": str(elevation), "subset": str(subset)}
        return fields | ({"pose": str(int(match[1]))} if int(match[1]) else {})
    return {}


def _name_field(values: Sequence[str], default: str) -> str:
    """Name a field after its values' common word: day1 and day2 give "day"."""
    matches = [re.fullmatch(r"([^\W\d_]{3,})[ _-]?\d+", value) for value in set(values) - {""}]
    words = {match[1].lower() if match else default for match in matches}
    return words.pop() if len(words) == 1 else default


def _split_tokens(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def _contains_labels(values: Sequence[str], labels: Sequence[str]) -> bool:
    """Return whether `values` spell out the identity, which a rename must not leave behind."""
    pairs = [(value, label) for value, label in zip(values, labels, strict=True) if value and label]
    count = sum(
        _split_tokens(label) <= _split_tokens(decode_directory_name(value))
        or _split_tokens(value) <= _split_tokens(label)
        for value, label in set(pairs)
    )
    return count > 0.8 * len(set(pairs))


def _read_file_name_fields(stems: Sequence[str], labels: Sequence[str]) -> Fields:
    """Return the recurring fields that follow or precede the label, if all names have as many."""
    rows = [
        re.findall(r"[^_.]+", stem.replace(label, "", 1).strip(" -")) if label else []
        for stem, label in zip(stems, labels, strict=True)
    ]
    widths = {len(row) for row, label in zip(rows, labels, strict=True) if label}
    if len(widths) != 1:
        return {}
    fields: Fields = {}
    for index in range(widths.pop()):
        values = [row[index] if row else "" for row in rows]
        is_counter = all(re.fullmatch(r"\(?\d{0,5}\)?", value) for value in set(values))
        if not is_counter and 1 < len(set(values) - {""}) <= len(values) / 2:
            fields[_name_field(values, f"field{index + 1}")] = values
    return fields


def _read_column_fields(listing: Listing, hypothesis: LabelHypothesis) -> Fields:
    """Return the columns other than the label's, and other than paths."""
    label_column = hypothesis.options.label_column
    label_headings = find_headings(listing, label_column) if label_column else []
    return {
        heading: values
        for heading, values in listing.get_columns().items()
        if heading not in label_headings
        if not is_path_column(values) and not any(map(_ABSOLUTE_PATH.match, values))
    }


def _read_level_fields(levels: Sequence[Sequence[str]], labels: Sequence[str]) -> Fields:
    """Return the directory levels that group the images differently from `labels`."""
    fields: Fields = {}
    for level, values in enumerate(levels, 1):
        pair_count = len(set(zip(values, labels, strict=True)))
        is_identity = pair_count == len(set(values)) == len(set(labels))
        if len(set(values) - {""}) > 1 and not are_unique(values) and not is_identity:
            name = _name_field(values, f"level{level}")
            fields[f"level{level}" if name in fields else name] = values
    return fields


def _find_partitions(columns: Iterable[Sequence[str]]) -> list[str]:
    """Return each entry's partition from the first column that holds several, else from any."""
    found = []
    for column in columns:
        partitions = vocabulary.map_partitions(column)
        if not partitions:  # Such as ann_train and bob_test.
            parsed = {value: vocabulary.parse_partition(value)[0] for value in set(column) - {""}}
            if all(parsed.values()) and len(set(parsed.values())) > 1:
                partitions = parsed
        if partitions:
            found = [partitions.get(value, "") for value in column]
            if len(set(partitions.values())) > 1:
                break
    return found


def _clean_text(text: str) -> str:
    return escape_undecodable(text)[:MAX_VALUE_LENGTH]


def create_metadata(listing: Listing, hypothesis: LabelHypothesis) -> list[dict[str, str]]:
    """Return the metadata of each entry of `listing`, whose labels `hypothesis` gives."""
    labels = hypothesis.labels
    stems = [get_stem(entry.source.rpartition("/")[2]) for entry in listing.entries]
    database_fields = list(map(_parse_database_name, stems))
    columns, levels = _read_column_fields(listing, hypothesis), listing.get_levels()
    has_free_names = listing.kind != "arrays" and not any(database_fields)
    name_fields = _read_file_name_fields(stems, labels) if has_free_names else {}
    partitions = _find_partitions([*columns.values(), *levels, *name_fields.values()])
    path_fields = _read_level_fields(levels, labels)
    if hypothesis.kind == "file":
        path_fields = name_fields | path_fields
    abbreviations = [partition[:3] for partition in partitions]
    fields = {
        name: values
        for name, values in path_fields.items()
        if [value[:3].lower() for value in values] != abbreviations  # Training repeats train.
    }
    fields = {
        name: values
        for name, values in (fields | columns).items()
        if not _contains_labels(values, labels)
    }
    fields = dict(islice(fields.items(), MAX_FIELDS))
    if partitions:
        fields["partition"] = partitions
    return [
        {_clean_text(name): _clean_text(own[row]) for name, own in fields.items() if own[row]}
        | database_fields[row]
        for row in range(len(stems))
    ]
