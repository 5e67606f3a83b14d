"""Deciding which hypothesis gives the people, or refusing to guess.

The names rank the hypotheses. The faces can only eliminate those of the top rank, never promote
another, so a network turns questions into answers and never one answer into another.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy from natsort import natsorted

from workbench.datasets.label_inference import vocabulary
from workbench.datasets.label_inference.column_hypotheses import (
    create_column_hypotheses,
    read_column,
)
from workbench.datasets.label_inference.evidence import LabelEvidence
from workbench.datasets.label_inference.hypotheses import (
    LabelHypothesis,
    Rank,
    are_unique,
    get_spelling_key,
    is_true_for_most,
)
from workbench.datasets.label_inference.path_hypotheses import PathReader
from workbench.datasets.listing import ImportOptions, Listing
from workbench.datasets.names import decode_directory_name, escape_undecodable
from workbench.detection.face import Face
from workbench.utils.errors import WorkbenchError
from workbench.utils.shell import format_command
from workbench.utils.text import format_count

PREVIEW_PERSON_COUNT, PREVIEW_FACE_COUNT = 8, 5

_MAX_HYPOTHESES = 8
_CAMERA_FILE = re.compile(r"(^|/)(IMG|DSC[NF]?|PXL|GOPR)[_-]?\d[^/]*$")
_TIE = "the names can be read in two ways"
_NO_NAMES = "no name in it looks like a person's"
_MIXED_FACES = "the faces under one name do not look like one person"
_SPLIT_FACES = "faces under different names look like one person"


@dataclass(frozen=True)
class LabelCandidate:
    """A hypothesis for the preview: each label's image count, and `faces` of the first labels."""

    title: str
    options: ImportOptions
    people: dict[str, int]
    faces: dict[str, list[Face]]


class AmbiguousLabelsError(WorkbenchError):
    """The source does not settle who the people are; `candidates` are the possible answers."""

    def __init__(
        self, message: str, candidates: Sequence[LabelCandidate] = (), reason: str = ""
    ) -> None:
        super().__init__(message)
        self.candidates = tuple(candidates)
        self.reason = reason


def _has_digits(hypothesis: LabelHypothesis) -> bool:
    return is_true_for_most(hypothesis.labels, vocabulary.has_digit)


def _has_full_names(hypothesis: LabelHypothesis) -> bool:
    return hypothesis.kind == "file" and is_true_for_most(
        hypothesis.labels, vocabulary.is_full_name
    )


def _limit_rank(other: LabelHypothesis, directory: LabelHypothesis, listing: Listing) -> Rank:
    """Return the highest rank that a file or column hypothesis has beside person directories."""
    is_unique = are_unique(other.labels)
    if other.kind == "file":
        pairs = zip(directory.labels, listing.entries, strict=True)
        repeat_count = sum(
            len(label) > 1 and label.casefold() in entry.source.rpartition("/")[2].casefold()
            for label, entry in pairs
        )
        is_number = _has_digits(other) and _has_digits(directory)
        is_title = is_unique and other.rank < Rank.CONVENTIONAL
        if is_number or is_title or repeat_count > len(other.labels) / 2:
            return Rank.POSSIBLE
    if not is_unique and not _has_full_names(other) and other.is_similar(directory):
        return Rank.IMPLAUSIBLE  # The directories are the labels, and some files are misfiled.
    return Rank.PLAUSIBLE


def _remove_equivalent(hypotheses: Sequence[LabelHypothesis]) -> list[LabelHypothesis]:
    """Keep one of the hypotheses that group the images equally, and sort them by rank."""
    kept: dict[tuple[bytes, bool], LabelHypothesis] = {}
    has_full_names = any(_has_full_names(each) and each.rank > Rank.POSSIBLE for each in hypotheses)
    for each in sorted(hypotheses, key=lambda each: -each.rank):
        # Sales/Ann Lee.jpg leaves the name open, even where the groups agree.
        is_distinct = has_full_names and each.kind == "directory" and not _has_digits(each)
        best = kept.setdefault(key := (each.codes.tobytes(), is_distinct), each)
        are_columns = best.kind == each.kind == "column" and each.rank >= Rank.PLAUSIBLE
        if are_columns and _has_digits(best) and not _has_digits(each):
            kept[key] = replace(each, rank=best.rank)  # Names are better labels than numbers.
    return [each for each in kept.values() if each.person_count][:_MAX_HYPOTHESES]


def create_hypotheses(
    listing: Listing, options: ImportOptions | None = None
) -> list[LabelHypothesis]:
    """Return the hypotheses of `listing`, best rank first, or the one that `options` select."""
    if options and options.label_column:
        return [read_column(listing, options.label_column)]
    if options and options.label_pattern:
        return [PathReader(listing).read_pattern(options.label_pattern)]
    columns = create_column_hypotheses(listing)
    if listing.kind == "arrays" and not columns:
        raise WorkbenchError(f"{listing.name} holds no array of labels.")
    label_columns = [each for each in columns if each.rank >= Rank.PLAUSIBLE]
    if listing.kind == "arrays" or (listing.kind == "list" and label_columns):
        return _remove_equivalent(columns)
    reader = PathReader(listing)
    directories = list(reader.create_directory_hypotheses())
    plausible = [each for each in directories if each.rank >= Rank.PLAUSIBLE]
    others = [*columns, *(() if label_columns else reader.create_file_hypotheses())]
    best_rank = max((each.rank for each in others), default=Rank.POSSIBLE)
    for index, each in enumerate(others):
        limits = [_limit_rank(each, own, listing) for own in plausible]
        rank = each.rank if each.rank == best_rank else min(each.rank, Rank.POSSIBLE)
        others[index] = replace(each, rank=min([rank, *limits]))
    if not plausible:
        others.append(reader.create_single_hypothesis())
        others.sort(key=lambda each: each.rank == Rank.POSSIBLE and each.kind != "single")
    return _remove_equivalent([*directories, *others])


def _find_ambiguity(
    best: LabelHypothesis,
    others: Sequence[LabelHypothesis],
    listing: Listing,
    evidence: LabelEvidence,
) -> str:
    """Return why the only remaining hypothesis is still not credible, or ""."""
    if best.kind == "column" and best.rank >= Rank.PLAUSIBLE:
        is_mixed = best.rank < Rank.CONVENTIONAL and evidence.verify_pairs(best) is False
        return _MIXED_FACES if is_mixed else ""
    if best.kind == "directory" and best.rank >= Rank.PLAUSIBLE:
        # Noisy directories are left to the health check, unless they are albums or sessions.
        sources = [entry.source for entry in listing.entries]
        are_photos = not evidence.comparator.alignment.is_precropped
        if are_photos and is_true_for_most(sources, _CAMERA_FILE.search):
            return _MIXED_FACES if evidence.verify_pairs(best) is False else ""
        if is_true_for_most(best.labels, vocabulary.is_numbered_person):
            return ""
    elif (is_one_person := evidence.verify_pairs(best)) is False:
        return _MIXED_FACES
    elif best.rank <= Rank.POSSIBLE and not is_one_person:
        return _NO_NAMES
    elif evidence.has_repeated_people(best):
        return _SPLIT_FACES
    alternatives = (each for each in others if each.rank and each.kind != "single")
    alternative = next((each for each in alternatives if not are_unique(each.labels)), None)
    return _SPLIT_FACES if alternative and evidence.supports_alternative(best, alternative) else ""


def choose_hypothesis(
    source: str, listing: Listing, hypotheses: Sequence[LabelHypothesis], evidence: LabelEvidence
) -> LabelHypothesis:
    """Return the one credible hypothesis of the top rank, or raise `AmbiguousLabelsError`."""
    top_ranked = [each for each in hypotheses if each.rank == hypotheses[0].rank]
    remaining = list(top_ranked)
    for joining in top_ranked:
        for splitting in top_ranked:
            if joining is not splitting and {joining, splitting} & {*remaining}:
                is_one_person = evidence.verify_pairs(joining, splitting)
                refuted = {True: splitting, False: joining, None: None}[is_one_person]
                remaining = [each for each in remaining if each is not refuted]
    others = [each for each in hypotheses if each not in remaining]
    if len(remaining) == 1:
        if not (reason := _find_ambiguity(remaining[0], others, listing, evidence)):
            return remaining[0]
    elif hypotheses[0].rank >= Rank.PLAUSIBLE:
        reason = _TIE
    else:
        reason = _NO_NAMES
    raise create_ambiguity_error(source, reason, [*remaining, *others], evidence)


def create_candidate(
    hypothesis: LabelHypothesis, get_face: Callable[[int], Face | None]
) -> LabelCandidate:
    """Summarize `hypothesis`, with faces spread over each previewed label's images."""
    rows_by_label: dict[str, list[int]] = defaultdict(list)
    for row in np.flatnonzero(hypothesis.codes >= 0).tolist():
        rows_by_label[escape_undecodable(hypothesis.labels[row])].append(row)
    people = {label: len(rows_by_label[label]) for label in natsorted(rows_by_label)}
    faces = {}
    for label in list(people)[:PREVIEW_PERSON_COUNT]:
        rows = rows_by_label[label][:: max(1, people[label] // PREVIEW_FACE_COUNT)]
        faces[label] = list(filter(None, map(get_face, rows[:PREVIEW_FACE_COUNT])))
    return LabelCandidate(escape_undecodable(hypothesis.title), hypothesis.options, people, faces)


def create_ambiguity_error(
    source: str, reason: str, hypotheses: Sequence[LabelHypothesis], evidence: LabelEvidence
) -> AmbiguousLabelsError:
    """Return the error that names the first two `hypotheses` and the flags that select them."""
    candidates = [create_candidate(each, evidence.get_face) for each in hypotheses]
    choices = "; or ".join(
        f"{format_command(each.options.as_arguments())} for "
        f"{format_count(len(each.people), 'person')} from {each.title} "
        f"({', '.join(list(each.people)[:3])}{', …' * (len(each.people) > 3)})"
        for each in candidates[:2]
    )
    message = f"Cannot tell who the people in {source} are: {reason}. Add {choices}."
    if reason != _TIE:
        message += " If the photos are unlabelled, sort them with `face-workbench cluster`."
    return AmbiguousLabelsError(escape_undecodable(message), candidates, reason)


def merge_spellings(labels: Sequence[str], sources: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the labels with `Ann` and `ann` merged, except sibling directories, and notes."""
    counts = Counter(filter(None, labels))
    parents: dict[str, set[str]] = defaultdict(set)
    for label, source in zip(labels, sources, strict=True):
        *directories, _ = source.split("/")
        if directories and decode_directory_name(directories[-1]) == label:
            parents[label].add("/".join(directories[:-1]))
    spellings: dict[str, str] = {}
    replacements, notes = {}, []
    for label in sorted(counts, key=lambda label: (-counts[label], label.islower())):
        first = spellings.setdefault(get_spelling_key(label), label)
        if unicodedata.normalize("NFC", label) == unicodedata.normalize("NFC", first):
            continue  # `normalize_name` makes them equal.
        if parents[first] & parents[label]:
            notes.append(f"{label!r} and {first!r} are separate directories, so two people.")
        else:
            replacements[label] = first
            notes.append(f"{label!r} and {first!r} are read as one person, {first!r}.")
    if len(notes) > 3:
        notes[3:] = [f"{len(notes) - 3:,} more names have two spellings."]
    return [replacements.get(label, label) for label in labels], notes
