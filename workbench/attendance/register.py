"""The register's records in a model file, and the grid of cells that follows from them."""

import datetime
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from workbench.datasets.names import MAX_NAME_LENGTH, normalize_name
from workbench.detection.detectors import Box, compute_iou
from workbench.storage.workspace import Section, create_record_id
from workbench.utils.errors import WorkbenchError

Status = Literal["present", "late", "absent", "excused"]
Liveness = Literal["passed", "confirmed by hand", "not checked", "possible photo"]  # Best first.
Verdict = Literal["wrong name", "real person"]
STATUSES: tuple[Status, ...] = get_args(Status)


@dataclass(frozen=True)
class Meeting:
    title: str
    date: datetime.date = field(default_factory=lambda: get_today())
    id: str = field(default_factory=create_record_id)

    def describe(self) -> str:
        """Return the title, and the date unless the title contains it."""
        return self.title if str(self.date) in self.title else f"{self.title} ({self.date})"


@dataclass(frozen=True)
class Span:
    """When and where a face was in view. It identifies an appearance when a video is replayed."""

    source_id: str
    start: float
    end: float
    box: Box

    def overlaps(self, other: Span) -> bool:
        return (
            self.start <= other.end
            and other.start <= self.end
            and self.source_id == other.source_id
            and compute_iou(self.box, other.box) > 0
        )


@dataclass(frozen=True)
class Review:
    """The user's verdict on the appearance at `span`, which was labelled `person`."""

    person: str
    span: Span
    verdict: Verdict
    id: str = field(default_factory=create_record_id)


@dataclass(frozen=True)
class Sighting:
    """A person's best appearance in one source.

    `time` is a local time, or a position in a video. If the user named the appearance,
    `enrolled_digest` identifies a face that was enrolled from it.
    """

    id: str
    person: str
    meeting_id: str
    span: Span
    time: str
    liveness: Liveness
    enrolled_digest: str = ""

    @property
    def rank(self) -> int:
        """Lower for better evidence of presence."""
        return get_args(Liveness).index(self.liveness)


@dataclass(frozen=True)
class ManualMark:
    """A status that the user set for the meeting `id`. It takes precedence over any sighting."""

    id: str
    person: str
    status: Status


MEETINGS = Section("meetings", Meeting)
SIGHTINGS = Section("sightings", Sighting)
MANUAL_MARKS = Section("manual_marks", ManualMark)
REVIEWS = Section("appearance_reviews", Review)


@dataclass(frozen=True)
class Cell:
    """One person at one meeting."""

    manual_status: Status | None = None
    sighting: Sighting | None = None

    @property
    def status(self) -> Status:
        is_seen = self.sighting and self.sighting.liveness != "possible photo"
        return self.manual_status or ("present" if is_seen else "absent")

    @property
    def has_attended(self) -> bool:
        return self.status in ("present", "late")

    @property
    def origin(self) -> str:
        """Who set the status: "hand", "camera", or "" for an absence by default."""
        return "hand" if self.manual_status else "camera" if self.sighting else ""

    def describe(self) -> str:
        """Return a text such as 'Present, set by camera. Seen at 0:00:02.0; liveness: passed.'"""
        text = self.status.capitalize() + (f", set by {self.origin}." if self.origin else ".")
        if self.sighting is None:
            return f"{text} Not seen by the camera."
        return f"{text} Seen at {self.sighting.time}; liveness: {self.sighting.liveness}."


class Register:
    """A read-only grid of `people` by `meetings`, the latter in order of date."""

    def __init__(
        self, people: Iterable[str], get_records: Callable[[Section[Any]], Sequence[Any]]
    ) -> None:
        self.people = tuple(people)
        self.meetings: list[Meeting] = sorted(get_records(MEETINGS), key=lambda each: each.date)
        self._statuses = {(mark.id, mark.person): mark.status for mark in get_records(MANUAL_MARKS)}
        self._sightings: dict[tuple[str, str], Sighting] = {}
        rejected_spans = defaultdict(list)
        for review in get_records(REVIEWS):
            if review.verdict == "wrong name":
                rejected_spans[review.person].append(review.span)
        for sighting in sorted(get_records(SIGHTINGS), key=lambda each: each.rank):
            if not any(map(sighting.span.overlaps, rejected_spans[sighting.person])):
                self._sightings.setdefault((sighting.meeting_id, sighting.person), sighting)

    def get_cell(self, person: str, meeting: Meeting) -> Cell:
        key = meeting.id, person
        return Cell(self._statuses.get(key), self._sightings.get(key))

    def count_statuses(self, person: str) -> list[int]:
        """Return the number of meetings at which `person` has each of `STATUSES`."""
        statuses = [self.get_cell(person, meeting).status for meeting in self.meetings]
        return [statuses.count(status) for status in STATUSES]

    def count_attendees(self, meeting: Meeting) -> int:
        return sum(self.get_cell(person, meeting).has_attended for person in self.people)


def get_today() -> datetime.date:
    return datetime.date.today()


def normalize_title(title: str) -> str:
    """Return the one spelling of a meeting's `title`, by the rules for a person's name."""
    try:
        return normalize_name(title)
    except WorkbenchError:
        raise WorkbenchError(f"A title needs 1 to {MAX_NAME_LENGTH} characters.") from None
