"""Label hypotheses from the columns of a list, an array file or an annotation file."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from workbench.datasets.images import has_image_suffix
from workbench.datasets.label_inference import vocabulary
from workbench.datasets.label_inference.hypotheses import (
    LabelHypothesis,
    Rank,
    are_unique,
    is_true_for_most,
)
from workbench.datasets.listing import ImportOptions, Listing
from workbench.utils.errors import WorkbenchError

_GIVEN_NAME = re.compile(r"(?i)(first|given|fore)[ _-]?(name)?|vorname|pr[ée]nom")
_FAMILY_NAME = re.compile(r"(?i)(last|family|sur)[ _-]?(name)?|nachname|apellidos?")
_NAME = re.compile(r"(?i)name|nom|nombre")


def is_path_column(values: Sequence[str]) -> bool:
    return is_true_for_most(values, has_image_suffix)


def _rank_column(heading: str, values: Sequence[str], is_only_column: bool) -> Rank:
    words = set(vocabulary.split_words(heading))
    is_person = bool(words & vocabulary.PERSON_WORDS)
    if words & (vocabulary.ATTRIBUTE_WORDS | vocabulary.MEASUREMENT_WORDS):
        return Rank.IMPLAUSIBLE
    if vocabulary.is_generic(heading) or is_true_for_most(values, vocabulary.is_attribute):
        return Rank.POSSIBLE
    is_constant = len(set(values) - {""}) == 1
    is_row_number = are_unique(values) and is_true_for_most(values, vocabulary.has_digit)
    if is_person and not is_row_number and not words & {"file", "image", "img", "photo"}:
        return Rank.CONVENTIONAL
    if is_constant or is_row_number:
        is_label = is_person or (is_only_column and not words & vocabulary.CLASS_WORDS)
        return Rank.PLAUSIBLE if is_label else Rank.POSSIBLE
    # An identifier can tell apart two people who share a name.
    return Rank.CONVENTIONAL if is_only_column or "id" in words else Rank.PLAUSIBLE


def _join_name_columns(
    columns: dict[str, list[str]], ranks: dict[str, Rank]
) -> Iterator[tuple[tuple[str, ...], Rank]]:
    """Yield the rank of each column, and of each pair that may hold given and family names."""
    given, family, name = (
        next(filter(pattern.fullmatch, columns), None)
        for pattern in (_GIVEN_NAME, _FAMILY_NAME, _NAME)
    )
    parts = tuple(filter(None, (given or name, family or name)))
    if len(set(parts)) == 2:
        yield parts, Rank.CONVENTIONAL
        ranks = ranks | dict.fromkeys(parts, Rank.IMPLAUSIBLE)
    yield from (((heading,), rank) for heading, rank in ranks.items())
    # With headings in another language, or none, two capitalized words side by side.
    for pair in pairwise(columns):
        low, high = sorted(ranks[heading] for heading in pair)
        values = [columns[heading] for heading in pair]
        are_words = all(
            is_true_for_most(own, lambda v: v.isalpha() and v[0].isupper()) for own in values
        )
        if low == Rank.PLAUSIBLE and are_words:
            yield pair, high


def _create_hypothesis(
    listing: Listing, columns: dict[str, list[str]], headings: Sequence[str], rank: Rank
) -> LabelHypothesis:
    rows = zip(*(columns[heading] for heading in headings), strict=True)
    labels = [" ".join(filter(None, cells)) for cells in rows]
    noun = "array" if listing.kind == "arrays" else "column"
    title = " and ".join(f"the {noun} {heading!r}" for heading in headings)
    options = ImportOptions(label_column="+".join(headings))
    return LabelHypothesis("column", title, options, labels, rank)


def create_column_hypotheses(listing: Listing) -> list[LabelHypothesis]:
    columns = {
        heading: values
        for heading, values in listing.get_columns().items()
        if not is_path_column(values) and not vocabulary.map_partitions(values)
    }
    ranks = {name: _rank_column(name, own, len(columns) == 1) for name, own in columns.items()}
    return [
        _create_hypothesis(listing, columns, *item) for item in _join_name_columns(columns, ranks)
    ]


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


def read_column(listing: Listing, label_column: str) -> LabelHypothesis:
    """Return the hypothesis that `--label-column` selects."""
    headings = find_headings(listing, label_column)
    return _create_hypothesis(listing, listing.get_columns(), headings, Rank.CONVENTIONAL)
