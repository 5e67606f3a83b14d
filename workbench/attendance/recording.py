"""Keeping a meeting's sightings in step with an appearance log."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from workbench.attendance.register import (
    MEETINGS,
    REVIEWS,
    SIGHTINGS,
    Liveness,
    Meeting,
    Review,
    Sighting,
    Span,
    normalize_title,
)
from workbench.datasets.dataset import Dataset
from workbench.storage.model_file import read_model
from workbench.storage.transaction import update_workspace
from workbench.storage.workspace import Workspace, create_record_id
from workbench.video.appearances import Appearance, AppearanceLog, Correction, format_time
from workbench.video.sources import FrameSource, VideoFile

_HASHED_BYTE_COUNT = 2**18


def _compute_source_id(source: FrameSource) -> str:
    """Identify a file by its content, because files are renamed and their names are reused."""
    if not (isinstance(source, VideoFile) and source.path.is_file()):
        return "live" if source.is_live else create_record_id()
    with source.path.open("rb") as stream:
        return hashlib.sha256(stream.read(_HASHED_BYTE_COUNT)).hexdigest()[:16]


def _get_liveness(appearance: Appearance) -> Liveness:
    if appearance.is_possible_photo:
        return "possible photo"
    if appearance.is_live is None:
        return "not checked"
    return "passed" if appearance.is_live else "confirmed by hand"


class SightingCollector:
    """Derives one meeting's sightings from `log`, so that a correction there retracts them.

    It never changes the sightings of another collector, such as those from before a restart.
    """

    def __init__(self, log: AppearanceLog) -> None:
        self._log, self._id = log, create_record_id()
        self._get_source_id = cache(_compute_source_id)
        self._corrections: dict[tuple[str, int], Correction] = {}  # By review id and track id.
        self._labels: list[object] = []

    def poll_changes(self) -> bool:
        """Return whether a face in view has changed since the last call. Cheap for each frame."""
        # The length shows an appearance that began and ended between two calls.
        previous, self._labels = self._labels, [len(self._log)]
        self._labels += [
            (each.track_id, each.name, each.suggestion, _get_liveness(each), each.box)
            for each in self._log.get_open_appearances()
        ]
        return self._labels != previous

    def get_span(self, appearance: Appearance) -> Span:
        source_id = self._get_source_id(appearance.source)
        left, top, width, height = appearance.box
        return Span(source_id, appearance.start, appearance.end, (left, top, width, height))

    def apply_reviews(self, reviews: Sequence[Review]) -> bool:
        """Make the log's corrections those of `reviews`, and return whether any changed."""
        previous_keys, review_ids = set(self._corrections), {review.id for review in reviews}
        for key in [key for key in reversed(self._corrections) if key[0] not in review_ids]:
            self._corrections.pop(key).undo()
        spans = {each.track_id: self.get_span(each) for each in self._log.get_appearances()}
        for review in reviews:
            for track_id, span in spans.items():
                if review.span.overlaps(span) and (review.id, track_id) not in self._corrections:
                    self._corrections[review.id, track_id] = (
                        self._log.reject_name([track_id], review.person)
                        if review.verdict == "wrong name"
                        else self._log.confirm_live([track_id])
                    )
        return self._corrections.keys() != previous_keys

    def update_sightings(self, stored: Sequence[Sighting], meeting_id: str) -> tuple[Sighting, ...]:
        """Return `stored`, with this collector's sightings replaced by those of the log."""
        open_ids = {each.track_id for each in self._log.get_open_appearances()}
        own = {(each.id, each.person): each for each in stored if each.id.startswith(self._id)}
        candidates, first_starts = [], dict[str, float]()
        for appearance in sorted(self._log.get_appearances(), key=lambda each: each.start):
            span, name = self.get_span(appearance), appearance.name
            first_starts.setdefault(span.source_id, span.start)
            if name:
                digest = appearance.enrolled_digests[0] if appearance.is_assigned else ""
                key = f"{self._id}-{span.source_id}-{digest}", name
                evidence = format_time(span.start, appearance.source), _get_liveness(appearance)
                previous = own.get(key)
                is_unchanged = previous and (previous.time, previous.liveness) == evidence
                if previous and is_unchanged and appearance.track_id in open_ids:
                    span = previous.span  # Its growth is not worth rewriting the file.
                candidates.append(Sighting(*key, meeting_id, span, *evidence, digest))
        evicted = [s for s in own.values() if s.span.end < first_starts.get(s.span.source_id, 0)]
        best: dict[tuple[str, str], Sighting] = {}
        for sighting in sorted([*evicted, *candidates], key=lambda each: each.rank):
            best.setdefault((sighting.id, sighting.person), sighting)
        return (*(each for each in stored if not each.id.startswith(self._id)), *best.values())


class MeetingRecorder:
    """Writes the sightings of `log` to the model at `path`, under the meeting called `title`.

    The log's names are those of `dataset`, although another program may since have changed them.
    """

    def __init__(self, path: Path, title: str, dataset: Dataset, log: AppearanceLog) -> None:
        self._path, self._dataset, self._collector = path, dataset, SightingCollector(log)
        workspace = read_model(path).workspace
        self._reviews = REVIEWS.read(workspace)
        self.meeting = self._find_meeting(workspace, Meeting(normalize_title(title)))
        self._sightings: tuple[Sighting, ...] = ()

    @staticmethod
    def _find_meeting(workspace: Workspace, meeting: Meeting) -> Meeting:
        meetings = MEETINGS.read(workspace)
        matches = [
            each for each in meetings if each.id == meeting.id or each.title == meeting.title
        ]
        return matches[0] if matches else meeting

    def update(self) -> None:
        """Save if the sightings have changed. Call it after each frame, and at the end."""
        if self._collector.poll_changes():
            self._collector.apply_reviews(self._reviews)
            sightings = self._collector.update_sightings(self._sightings, self.meeting.id)
            if sightings != self._sightings:
                self.save()
                self._sightings = sightings

    def save(self) -> None:
        """Write the meeting, even if nobody has been seen."""
        update_workspace(self._path, self._add_records, self._dataset)

    def _add_records(self, workspace: Workspace) -> Workspace:
        self.meeting = self._find_meeting(workspace, self.meeting)
        sightings = self._collector.update_sightings(SIGHTINGS.read(workspace), self.meeting.id)
        return SIGHTINGS.write(MEETINGS.add(workspace, [self.meeting]), sightings)
