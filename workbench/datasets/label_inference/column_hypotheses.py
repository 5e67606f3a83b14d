"""Readings from the columns of a list, an array file or an annotation file."""

import re
from collections.abc import Sequence

from workbench.datasets.images import has_image_suffix
from workbench.datasets.label_inference import vocabulary
from workbench.datasets.label_inference.hypotheses import (
    Reading,
    are_unique,
    compute_coverage,
    compute_share,
)
from workbench.datasets.listing import ImportOptions, Listing
from workbench.utils.errors import WorkbenchError

_CLASS_WORDS = {"class", "classes", "id", "ids", "category", "y"}
_MEASUREMENT_WORDS = {
    *("width", "height", "xmin", "ymin", "xmax", "ymax", "size", "score", "weight", "index", "idx"),
    *("row", "unnamed", "partition", "usage", "note", "notes", "comment", "url", "path"),
}
_GIVEN_NAME = re.compile(r"(?i)(first|given|fore)[ _-]?name|first|vorname|prénom")
_FAMILY_NAME = re.compile(r"(?i)(last|family|sur)[ _-]?name|last|nachname")


def holds_file_names(values: Sequence[str]) -> bool:
    return compute_share(values, has_image_suffix) > 0.5


def _compute_prior(heading: str, values: Sequence[str], is_only_column: bool) -> float:
    words = set(vocabulary.split_words(heading))
    names_attribute = not words.isdisjoint(vocabulary.ATTRIBUTE_WORDS | _MEASUREMENT_WORDS)
    if names_attribute or (words and words <= vocabulary.GENERIC_WORDS):
        return 0
    if compute_share(values, vocabulary.is_attribute) > 0.6:
        return 0.5
    names_person = not words.isdisjoint(vocabulary.PERSON_WORDS)
    is_constant = len(set(values) - {""}) == 1
    is_doubtful = bool(words & _CLASS_WORDS) and (is_constant or are_unique(values))
    if is_only_column and not is_doubtful:
        return 5
    prior = 5 if names_person else 4 if words & _CLASS_WORDS else 3.5
    if names_person and words & {"file", "image", "img", "photo"}:
        prior = 1
    has_digits = compute_share(values, lambda value: re.search(r"\d", value)) > 0.5
    if are_unique(values) and has_digits:
        prior -= 2 if names_person else 5  # A row number.
    if is_constant and not names_person:
        prior -= 4
    return prior


def _join_columns(columns: dict[str, list[str]], headings: Sequence[str]) -> list[str]:
    rows = zip(*(columns[heading] for heading in headings), strict=True)
    return [" ".join(filter(None, cells)) for cells in rows]


def _create_reading(
    listing: Listing, columns: dict[str, list[str]], headings: Sequence[str], prior: float
) -> Reading:
    labels = _join_columns(columns, headings)
    noun = "array" if listing.kind == "arrays" else "column"
    title = " and ".join(f"the {noun} {heading!r}" for heading in headings)
    options = ImportOptions(label_column="+".join(headings))
    letter_share = compute_share(labels, lambda label: not re.search(r"\d", label))
    prior -= 3 * (1 - compute_coverage(labels))
    # Of equivalent columns, names are better labels than numbers, whatever their headings.
    return Reading("column", title, options, labels, prior, 1.6 * letter_share - 0.2)


def create_column_readings(listing: Listing) -> list[Reading]:
    columns = {
        heading: values
        for heading, values in listing.get_columns().items()
        if not holds_file_names(values)
        if not vocabulary.map_partitions(values)
    }
    priors = {
        (heading,): _compute_prior(heading, values, len(columns) == 1)
        for heading, values in columns.items()
    }
    given = next(filter(_GIVEN_NAME.fullmatch, columns), None)
    family = next(filter(_FAMILY_NAME.fullmatch, columns), None)
    combined: dict[tuple[str, ...], float] = dict(priors.items())
    if given and family:
        combined |= {(given,): -3, (family,): -3, (given, family): 5.1}
    return [_create_reading(listing, columns, *item) for item in combined.items()]


def find_headings(listing: Listing, label_column: str) -> list[str]:
    """Return the columns that `label_column` selects: headings or numbers, joined by "+"."""
    columns = listing.get_columns()
    lookup = {str(n): name for name, n in listing.column_numbers.items() if name in columns}
    lookup |= {name.casefold(): name for name in columns} | {name: name for name in columns}
    for names in ([label_column], label_column.split("+")):
        headings = [lookup.get(name.strip(), lookup.get(name.strip().casefold())) for name in names]
        if all(headings):
            return [heading for heading in headings if heading]
    detail = f"the columns are {', '.join(list(columns)[:20])}"
    if not columns:
        detail = "this source has no columns, so use --label-pattern"
    raise WorkbenchError(f"--label-column {label_column!r} matches no column; {detail}.")


def read_column(listing: Listing, label_column: str) -> Reading:
    """Return the reading that `--label-column` selects."""
    return _create_reading(listing, listing.get_columns(), find_headings(listing, label_column), 5)
