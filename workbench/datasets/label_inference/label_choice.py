"""Deciding which reading of a source gives the people, or refusing to guess."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy from natsort import natsorted

from workbench.datasets.label_inference.column_hypotheses import create_column_readings, read_column
from workbench.datasets.label_inference.evidence import LabelEvidence
from workbench.datasets.label_inference.hypotheses import (
    TRUSTED_PRIOR,
    Reading,
    are_similar,
    get_spelling_key,
    remove_equivalent,
)
from workbench.datasets.label_inference.path_hypotheses import PathReader
from workbench.datasets.listing import ImportOptions, Listing
from workbench.datasets.names import escape_undecodable
from workbench.detection.face import Face
from workbench.utils.errors import WorkbenchError
from workbench.utils.shell import format_command
from workbench.utils.text import format_count

# In log odds: the lead that settles a comparison, and the lead that no faces can overturn.
_DECISIVE_LEAD, _UNBEATABLE_LEAD = 1.5, 7.0
_MIN_PRIOR = 1.0  # Of a reading that gives every image its own name.
_CONVENTIONAL_PRIOR = 2.5
_CONVINCING_ODDS = 2.5
_MAX_READINGS = 10
_MAX_CANDIDATES = 6
PREVIEW_PERSON_COUNT, PREVIEW_FACE_COUNT = 8, 5

_MIXED_FACES = "the faces under one name do not look like one person"
CLUSTER_ADVICE = "If the photos are unlabelled, sort them with `face-workbench cluster`."


@dataclass(frozen=True)
class LabelCandidate:
    """A reading as it is offered to the user.

    Attributes
    ----------
    title : str
        Where the labels come from.
    options : ImportOptions
        The options that select it.
    people : dict of str to int
        The image count of each label.
    faces : dict of str to list of Face
        A few faces of the first few labels.
    """

    title: str
    options: ImportOptions
    people: dict[str, int]
    faces: dict[str, list[Face]]


class AmbiguousLabelsError(WorkbenchError):
    """The source does not settle who the people are; `candidates` are the possible readings."""

    def __init__(
        self, message: str, candidates: Sequence[LabelCandidate] = (), reason: str = ""
    ) -> None:
        super().__init__(message)
        self.candidates = tuple(candidates)
        self.reason = reason


def create_readings(listing: Listing) -> list[Reading]:
    """Return the distinct readings of `listing`, most probable first. No image is read."""
    columns = create_column_readings(listing)
    has_label_column = any(reading.is_trusted for reading in columns)
    if listing.kind == "arrays" or (listing.kind == "list" and has_label_column):
        if not columns:
            raise WorkbenchError(f"{listing.name} holds images but no array of labels.")
        return remove_equivalent(columns)[:_MAX_READINGS]
    reader = PathReader(listing)
    readings = reader.create_directory_readings()
    trusted = [reading for reading in readings if reading.is_trusted]
    if not has_label_column:
        readings += reader.create_file_readings(readings)
        if not trusted:
            single = reader.create_single_reading()
            has_rival = any(r.prior >= _CONVENTIONAL_PRIOR and r.person_count > 1 for r in readings)
            readings.append(replace(single, prior=single.prior - 1.5 * has_rival))
    # The user opened the directory, so a list in it that nearly agrees only adds metadata.
    if not any(are_similar(column, other) for column in columns for other in trusted):
        readings += columns
    return remove_equivalent(readings)[:_MAX_READINGS]


def read_options(listing: Listing, options: ImportOptions) -> Reading:
    """Return the reading that non-empty `options` select."""
    if options.label_column:
        return read_column(listing, options.label_column)
    return PathReader(listing).read_pattern(options.label_pattern or "")


def _compute_lead(first: Reading, second: Reading, evidence: LabelEvidence) -> float:
    """Return the log odds of `first` against `second`, from the priors and the faces."""
    lead = first.prior - second.prior
    if abs(lead) >= _UNBEATABLE_LEAD:
        return lead
    odds = evidence.compare_labels(first.codes, second.codes, evidence.fast_comparator)
    if odds is None:  # They differ only in which images they cover.
        return _UNBEATABLE_LEAD if lead >= 0 else -_UNBEATABLE_LEAD
    # The network is not loaded to confirm what the names and Gabor features both say.
    if abs(lead) >= 3 and odds * np.sign(lead) >= 1:
        return lead + odds
    comparator = evidence.best_comparator
    odds = evidence.compare_labels(first.codes, second.codes, comparator) or 0
    if comparator.is_reliable or evidence.alignment.is_precropped or odds * lead >= 0:
        return lead + odds
    # On everyday photos, Gabor features can put the names in doubt but not overrule them.
    return float(np.sign(lead)) * max(abs(lead) - abs(odds) / 2, 0)


def _find_doubt(reading: Reading, evidence: LabelEvidence) -> str:
    """Return why the best reading is still not credible, or ""."""
    if reading.is_trusted and reading.may_be_albums and not evidence.alignment.is_precropped:
        comparator = evidence.best_comparator
        odds = evidence.check_labels(reading.codes, comparator) if comparator.is_reliable else None
        return _MIXED_FACES if odds is not None and odds < -_CONVINCING_ODDS else ""
    if reading.is_trusted or reading.prior > TRUSTED_PRIOR + _DECISIVE_LEAD:
        return ""
    odds = evidence.check_labels(reading.codes, evidence.fast_comparator)
    if odds is None:
        if reading.prior < _MIN_PRIOR and len(reading.labels) > 1:
            return "no name in it looks like a person's"
        is_repeated = reading.person_count > 1 and evidence.has_repeated_people(reading.codes)
        return "faces under different names look like one person" if is_repeated else ""
    is_conventional = reading.prior >= _CONVENTIONAL_PRIOR
    if is_conventional and (odds > _CONVINCING_ODDS or not evidence.best_comparator.is_reliable):
        return ""
    odds = evidence.check_labels(reading.codes, evidence.best_comparator) or 0
    is_credible = odds > (-_DECISIVE_LEAD if is_conventional else _CONVINCING_ODDS)
    return "" if is_credible else _MIXED_FACES


def create_candidate(reading: Reading, evidence: LabelEvidence) -> LabelCandidate:
    """Summarize `reading`, with faces spread over each previewed label's images."""
    rows_by_label: dict[str, list[int]] = defaultdict(list)
    for row, label in enumerate(reading.labels):
        if label:
            rows_by_label[escape_undecodable(label)].append(row)
    labels = natsorted(rows_by_label)
    faces = {}
    for label in labels[:PREVIEW_PERSON_COUNT]:
        rows = rows_by_label[label]
        indices = np.linspace(0, len(rows) - 1, min(len(rows), PREVIEW_FACE_COUNT)).round()
        faces[label] = [face for i in indices if (face := evidence.get_face(rows[int(i)]))]
    people = {label: len(rows_by_label[label]) for label in labels}
    return LabelCandidate(escape_undecodable(reading.title), reading.options, people, faces)


def create_ambiguity_error(
    source: str, reason: str, readings: Sequence[Reading], evidence: LabelEvidence
) -> AmbiguousLabelsError:
    """Return the error that names the first two `readings` and the flags that select them."""
    choices = "; or ".join(
        f"{format_command(reading.options.as_arguments())} for "
        f"{format_count(reading.person_count, 'person')} from {reading.describe()}"
        for reading in readings[:2]
    )
    message = f"Cannot tell who the people in {source} are: {reason}. Add {choices}."
    if not reason.startswith("two"):
        message += f" {CLUSTER_ADVICE}"
    candidates = [create_candidate(reading, evidence) for reading in readings[:_MAX_CANDIDATES]]
    return AmbiguousLabelsError(escape_undecodable(message), candidates, reason)


def choose_reading(source: str, readings: Sequence[Reading], evidence: LabelEvidence) -> Reading:
    """Return the reading that beats all others. Raises `AmbiguousLabelsError` if none does."""
    best, leads = readings[0], {}
    for reading in readings[1:]:
        leads[best, reading] = _compute_lead(best, reading, evidence)
        if leads[best, reading] < 0:
            leads[reading, best] = -leads[best, reading]
            best = reading
    others = [reading for reading in readings if reading is not best]
    for reading in others:
        if (best, reading) not in leads:
            leads[best, reading] = _compute_lead(best, reading, evidence)
    others.sort(key=lambda reading: leads[best, reading])
    reason = _find_doubt(best, evidence)
    if reason and readings[0].is_trusted and not best.is_trusted:
        # Noisy labels lose to any finer reading, which is no reason to question them.
        return choose_reading(source, [each for each in readings if each is not best], evidence)
    if not reason and others and leads[best, others[0]] < _DECISIVE_LEAD:
        reason = "two readings are plausible"
    if reason:
        raise create_ambiguity_error(source, reason, [best, *others], evidence)
    return best


def merge_spellings(
    reading: Reading, sources: Sequence[str], evidence: LabelEvidence
) -> tuple[list[str], list[str]]:
    """Return the labels with `Ann` and `ann` merged where they are one person, and notes."""
    counts = Counter(label for label in reading.labels if label)
    spellings: dict[str, list[str]] = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label.islower())):
        spellings[get_spelling_key(label)].append(label)
    replacements, notes = {}, []
    for first, *variants in spellings.values():
        for variant in variants:
            if unicodedata.normalize("NFC", variant) == unicodedata.normalize("NFC", first):
                continue  # `normalize_name` makes them equal.
            split = np.array([{first: 0, variant: 1}.get(label, -1) for label in reading.labels])
            odds = evidence.compare_labels(split.clip(max=0), split, evidence.best_comparator)
            # Two spellings side by side are more likely deliberate than in train/ and test/.
            parents = [
                {
                    tuple(sources[row].split("/")[:-2])
                    for row in np.flatnonzero(split == code).tolist()
                }
                for code in (0, 1)
            ]
            prior = 0.5 if parents[0] & parents[1] and reading.kind == "directory" else 4.1
            if prior + (odds or 0) > 0:
                replacements[variant] = first
                notes.append(f"{variant!r} and {first!r} are read as one person, {first!r}.")
            else:
                notes.append(f"{variant!r} and {first!r} look like two people, and are kept apart.")
    if len(notes) > 3:
        notes[3:] = [f"{len(notes) - 3:,} more names have two spellings."]
    return [replacements.get(label, label) for label in reading.labels], notes
