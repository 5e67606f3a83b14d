"""How probable it is, from the names alone, that a part of the file names is the identity."""

import re
from collections.abc import Sequence

from workbench.datasets.label_inference import vocabulary
from workbench.datasets.label_inference.hypotheses import (
    are_unique,
    compute_coverage,
    compute_share,
)

COUNTER_PATTERN = r"(?:[ _.-]+\d+| ?\(\d+\))"

_MAX_INSPECTED_FILES = 300
_MAJORITY = 0.6
_NUMBERED_PERSON = re.compile(r"(?i)(s|p|id|person|subject|user|student)[ _-]?\d+")
_HASH = re.compile(r"(?i)(?=.*\d)[0-9a-f-]{12,}")
_TOKEN = re.compile(r"\d+|[^\W\d_]+")


def _is_product(labels: Sequence[str]) -> bool:
    """Return whether the labels combine two independent fields, as ann_home and bob_lab do."""
    rows = {tuple(_TOKEN.findall(label)) for label in set(labels) if label}
    width = min(map(len, rows))
    for cut in (*range(1, width), *range(1 - width, 0)):
        counts = len({row[:cut] for row in rows}), len({row[cut:] for row in rows})
        if len(rows) >= 1.9 * max(counts):
            return True
    return False


def _has_generic_word(label: str) -> bool:
    is_generic = not vocabulary.GENERIC_WORDS.isdisjoint(vocabulary.split_words(label))
    return is_generic or bool(_HASH.search(label))


def _compute_preference(labels: Sequence[str], is_first: bool) -> float:
    """Prefer whole names from the start of the file name, without numbers or a constant ending."""
    tokens = [re.split(r"[ _.-]+", label) for label in labels]
    word_count = sum(token.isalpha() for own in tokens for token in own) / len(labels)
    number_count = sum(token.isdigit() for own in tokens for token in own) / len(labels)
    endings = {"".join(_TOKEN.findall(label)[1:][-1:]) for label in labels}
    ending = endings.pop()
    is_surname = len(ending) > 1 and ending.istitle()
    has_constant_ending = bool(ending) and not endings and not is_surname and len(set(labels)) > 1
    preference = (
        0.05 * word_count - 0.1 * number_count - 0.001 * sum(map(len, labels)) / len(labels)
    )
    return preference + 0.4 * is_first - 1.5 * has_constant_ending - 0.4


def score_file_labels(stems: Sequence[str], labels: Sequence[str]) -> tuple[float, float]:
    """Return the prior and the preference of a reading whose `labels` are parts of `stems`."""
    rows = [row for row, label in enumerate(labels) if label]
    rows = rows[:: len(rows) // _MAX_INSPECTED_FILES + 1]
    prefixes, sample, suffixes = zip(
        *(stems[row].partition(labels[row]) for row in rows), strict=True
    )

    def holds_for_most(texts: Sequence[str], pattern: str) -> bool:
        return sum(bool(re.fullmatch(pattern, text)) for text in texts) >= 0.8 * len(texts)

    is_numeric = compute_share(labels, vocabulary.split_words) < 1 - _MAJORITY
    has_digits = compute_share(labels, lambda label: re.search(r"\d", label)) > _MAJORITY
    is_last = sum(stems[row].endswith(labels[row]) for row in rows) > _MAJORITY * len(rows)
    is_unique = are_unique(labels)
    is_padded_id = not any(prefixes) and not is_last and holds_for_most(sample, r"\d{3,}")
    prior = 2 + 0.5 * (len(set(prefixes)) == 1) - 4 * (1 - compute_coverage(labels))
    prior -= is_numeric and not is_padded_id
    if holds_for_most(suffixes, COUNTER_PATTERN if has_digits else rf"{COUNTER_PATTERN}|\d+") or (
        not has_digits and is_last and holds_for_most(prefixes, r".*\d[ _.-]*")
    ):
        prior += 1
    if len(set(sample)) == 1 and (is_numeric or not holds_for_most(suffixes, r"\d*|[\W_].*")):
        prior -= 3.5  # The fixed part of subject01 or p1i2.
    elif is_numeric and is_last:
        prior -= 2.5  # A counter.
    elif (
        (has_digits and is_unique and compute_share(labels, _NUMBERED_PERSON.fullmatch) < 1)
        or compute_share(labels, vocabulary.is_attribute) > _MAJORITY
        or _is_product(labels)
    ):
        prior -= 3.5
    if compute_share(labels, _has_generic_word) > _MAJORITY:
        prior -= 1 if has_digits and not is_unique else 4.5
    return prior, _compute_preference(sample, not any(prefixes))
