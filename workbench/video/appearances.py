"""The log of appearances: who was seen when, and which unknown faces are one group."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.utils.arrays import Array
from workbench.video.samples import FaceSample, select_samples
from workbench.video.sources import FrameSource
from workbench.video.tracking import TrackedFace

MAX_APPEARANCE_COUNT = 20_000
MAX_APPEARANCES_WITH_SAMPLES = 80
MIN_UNKNOWN_DURATION = 0.25

_MAX_APPEARANCES_WITH_ALL_SAMPLES = 12
_REDUCED_SAMPLE_COUNT = 3
_MAX_REJECTION_COUNT = 1000


@dataclass(frozen=True, eq=False, slots=True)
class Appearance:
    """One track, from its first frame to its last.

    Attributes
    ----------
    track_id : int
    source : FrameSource
    start, end : float
        Seconds into a video, or since the epoch for a live source.
    score : float
    box : tuple of int
        `score` and `box` are from the frame with the best score.
    name : str or None
        The assigned name, else the recognized one unless it was rejected; None if unknown.
    recognized_name : str or None
    enrolled_digests : tuple of str
        The faces that were enrolled from this appearance. Their person is its assigned name.
    is_assigned : bool
    samples : tuple of FaceSample
        Empty once they have been evicted.
    descriptor : ndarray or None
    group_id : int or None
        Shared by the unknown appearances of one person.
    is_archived : bool
        The name came from a document that has been closed, and is never scored again.
    """

    track_id: int
    source: FrameSource
    start: float
    end: float
    score: float
    box: tuple[int, ...]
    name: str | None = None
    recognized_name: str | None = None
    enrolled_digests: tuple[str, ...] = ()
    is_assigned: bool = False
    samples: tuple[FaceSample, ...] = ()
    descriptor: Array | None = None
    group_id: int | None = None
    is_archived: bool = False

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def title(self) -> str:
        return self.name or (f"Unknown {self.group_id}" if self.group_id else "Unknown")


@dataclass(frozen=True, eq=False)
class UnknownGroup:
    """The unknown appearances of one person, oldest first."""

    group_id: int
    appearances: tuple[Appearance, ...]

    @property
    def best_sample(self) -> FaceSample:
        samples = (appearance.samples[0] for appearance in self.appearances if appearance.samples)
        return max(samples, key=lambda sample: sample.quality)


@dataclass(frozen=True, eq=False)
class Rejection:
    """The user's statement that a track, and any later one with that face, is not `name`."""

    track_id: int
    descriptor: Array | None
    name: str


def format_clock(seconds: float) -> str:
    """Return 'M:SS', or 'H:MM:SS' from one hour on."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def format_time(time: float, source: FrameSource, *, is_short: bool = False) -> str:
    """Return the local time for a live `source`, and the position for a video."""
    if source.is_live:
        moment = datetime.fromtimestamp(time)
        return f"{moment:%H:%M:%S}" if is_short else moment.isoformat(" ", "seconds")
    if is_short:
        return format_clock(time)
    minutes, seconds = divmod(round(time, 1), 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:04.1f}"


class AppearanceLog:
    """Thread-safe and bounded. Faces stay in memory, and only for recent appearances.

    Attributes
    ----------
    revision : int
        Increases with every change.
    """

    def __init__(self, max_count: int | None = MAX_APPEARANCE_COUNT) -> None:
        self.revision = 0
        self._max_count = max_count
        self._lock = threading.RLock()
        self._appearances: dict[int, Appearance] = {}
        self._open_ids: set[int] = set()
        self._ids_with_samples: dict[int, None] = {}  # An ordered set of finished appearances.
        self._group_ids = itertools.count(1)
        self._rejections: dict[Rejection, str] = {}  # The values follow renames.
        self._names_by_digest: Mapping[str, str] = {}
        self._people: Collection[str] | None = None
        self._threshold = 1.0

    def __len__(self) -> int:
        return len(self._appearances)

    def get_appearance(self, track_id: int) -> Appearance | None:
        return self._appearances.get(track_id)

    def get_appearances(self) -> list[Appearance]:
        """Return every appearance, in the order in which they were confirmed."""
        with self._lock:
            return list(self._appearances.values())

    def get_open_appearances(self) -> list[Appearance]:
        """Return the appearances whose tracks may continue."""
        with self._lock:
            return [self._appearances[track_id] for track_id in sorted(self._open_ids)]

    def get_unknown_groups(self) -> list[UnknownGroup]:
        """Return the unknown people whose faces are still in memory, the most recent first."""
        members = defaultdict(list)
        for appearance in self.get_appearances():
            if appearance.group_id and not appearance.name:
                members[appearance.group_id].append(appearance)
        groups = [
            UnknownGroup(group_id, tuple(appearances))
            for group_id, appearances in members.items()
            if any(appearance.samples for appearance in appearances)
        ]
        return sorted(groups, key=lambda group: -group.appearances[-1].track_id)

    def clear(self) -> None:
        with self._lock:
            self._appearances, self._open_ids, self._ids_with_samples = {}, set(), {}
            self._rejections = {}
            self._group_ids = itertools.count(1)
            self.revision += 1

    def record_frame(
        self,
        faces: Sequence[TrackedFace],
        time: float,
        source: FrameSource,
        same_person_threshold: float,
    ) -> None:
        """Extend the appearance of each confirmed face to `time`."""
        with self._lock:
            self._threshold = same_person_threshold
            for face in faces:
                if face.is_confirmed:
                    self._record_face(face, time, source)

    def _record_face(self, face: TrackedFace, time: float, source: FrameSource) -> None:
        previous = self._appearances.get(face.track_id) or Appearance(
            face.track_id, source, face.start, time, face.score, face.box
        )
        for merged_id in face.merged_ids:
            if merged := self._remove_appearance(merged_id):
                digests = previous.enrolled_digests + merged.enrolled_digests
                previous = replace(previous, enrolled_digests=digests)
        appearance = replace(previous, end=time, samples=face.samples, descriptor=face.descriptor)
        # A frame that was in progress during an edit can carry a name that no longer exists.
        is_enrolled = face.name and (self._people is None or face.name in self._people)
        has_new_name = is_enrolled and face.name != previous.recognized_name
        if has_new_name or (face.score > previous.score and face.name == previous.recognized_name):
            appearance = replace(
                appearance, recognized_name=face.name, score=face.score, box=face.box
            )
        self._open_ids.add(face.track_id)
        self._ids_with_samples.pop(face.track_id, None)
        self._store_appearance(appearance, is_new_sample=face.descriptor is not previous.descriptor)

    def finish_appearances(self, track_ids: Iterable[int]) -> None:
        """Close the appearances of tracks that have ended."""
        with self._lock:
            for track_id in sorted(self._open_ids.intersection(track_ids)):
                self._open_ids.remove(track_id)
                appearance = self._appearances[track_id]
                if appearance.name or appearance.duration >= MIN_UNKNOWN_DURATION:
                    self._ids_with_samples[track_id] = None
                else:
                    self._remove_appearance(track_id)
                self._evict_old_entries()
                self.revision += 1

    def _remove_appearance(self, track_id: int) -> Appearance | None:
        self._open_ids.discard(track_id)
        self._ids_with_samples.pop(track_id, None)
        return self._appearances.pop(track_id, None)

    def _evict_old_entries(self) -> None:
        finished = [self._appearances[track_id] for track_id in self._ids_with_samples]
        for appearance in finished[:-_MAX_APPEARANCES_WITH_ALL_SAMPLES]:
            if len(appearance.samples) > _REDUCED_SAMPLE_COUNT:
                samples = select_samples(appearance.samples, _REDUCED_SAMPLE_COUNT)
                self._appearances[appearance.track_id] = replace(appearance, samples=samples)
        if len(finished) > MAX_APPEARANCES_WITH_SAMPLES:
            # A group's only face is the last to go: without it nobody could name them.
            group_ids = [appearance.group_id for appearance in finished]
            evicted = min(
                finished[:-_MAX_APPEARANCES_WITH_ALL_SAMPLES],
                key=lambda each: not each.name and group_ids.count(each.group_id) == 1,
            )
            del self._ids_with_samples[evicted.track_id]
            self._appearances[evicted.track_id] = replace(evicted, samples=(), descriptor=None)
        while self._max_count and len(self._appearances) > self._max_count:
            self._remove_appearance(next(iter(self._appearances)))

    def _store_appearance(self, appearance: Appearance, *, is_new_sample: bool = True) -> None:
        name, is_assigned = self._resolve_name(appearance)
        group_id = appearance.group_id
        if name is None and (is_new_sample or group_id is None):
            group_id = self._find_group(appearance)
        self._appearances[appearance.track_id] = replace(
            appearance, name=name, is_assigned=is_assigned, group_id=group_id
        )
        self.revision += 1

    def _resolve_name(self, appearance: Appearance) -> tuple[str | None, bool]:
        for digest in appearance.enrolled_digests:
            if digest in self._names_by_digest:
                return self._names_by_digest[digest], True
        name = appearance.recognized_name
        is_removed = self._people is not None and name not in self._people
        if name is None or (is_removed and not appearance.is_archived):
            return None, False
        return (None if self.is_rejected(appearance, name) else name), False

    def _compute_similarity(self, first: Array | None, second: Array | None) -> float:
        # The shapes differ after the embedding network has changed.
        if first is None or second is None or first.shape != second.shape:
            return -np.inf
        return float(first @ second)

    def is_rejected(self, appearance: Appearance, name: str) -> bool:
        """Return whether the user said that this face is not `name`."""
        with self._lock:
            return any(
                rejection.track_id == appearance.track_id
                or self._compute_similarity(rejection.descriptor, appearance.descriptor)
                >= self._threshold
                for rejection, rejected_name in self._rejections.items()
                if rejected_name == name
            )

    def _find_group(self, appearance: Appearance) -> int | None:
        """Return the group with the highest mean similarity (average linkage), or a new one."""
        if not appearance.samples:
            return appearance.group_id
        similarities = defaultdict(list)
        for track_id in (*self._ids_with_samples, *self._open_ids):
            other = self._appearances.get(track_id)
            if other and other.group_id and not other.name and track_id != appearance.track_id:
                similarity = self._compute_similarity(other.descriptor, appearance.descriptor)
                similarities[other.group_id].append(similarity)
        means = {key: sum(values) / len(values) for key, values in similarities.items()}
        best_id = max(means, key=means.__getitem__, default=None)
        if best_id and means[best_id] >= self._threshold:
            return best_id
        if appearance.group_id and appearance.group_id not in means:
            return appearance.group_id
        return next(self._group_ids)

    def _resolve_all_names(self) -> None:
        for appearance in list(self._appearances.values()):
            if self._resolve_name(appearance) != (appearance.name, appearance.is_assigned):
                self._store_appearance(appearance)

    def set_dataset(self, dataset: Dataset | None) -> None:
        """Follow an edit: assigned names come from `dataset`, and removed people become unknown."""
        faces = zip(dataset.faces, dataset.names, strict=True) if dataset else ()
        names_by_digest = {face.digest: name for face, name in faces}
        with self._lock:
            self._names_by_digest, self._people = names_by_digest, set(names_by_digest.values())
            self._resolve_all_names()

    def rename_people(self, new_names: Mapping[str, str]) -> None:
        with self._lock:
            self._rejections = {
                rejection: new_names.get(name, name) for rejection, name in self._rejections.items()
            }
            for track_id, appearance in self._appearances.items():
                if new_name := new_names.get(appearance.recognized_name or ""):
                    self._appearances[track_id] = replace(appearance, recognized_name=new_name)
            self._resolve_all_names()

    def archive_names(self) -> None:
        """Keep the names given so far, although another document is being opened."""
        with self._lock:
            for track_id, appearance in self._appearances.items():
                if appearance.name:
                    self._appearances[track_id] = replace(
                        appearance, recognized_name=appearance.name, is_archived=True
                    )

    def link_enrolled_faces(self, track_ids: Iterable[int], digests: Sequence[str]) -> None:
        """Name these appearances after whoever has the faces `digests`, which follows undo."""
        with self._lock:
            for track_id in track_ids:
                if appearance := self._appearances.get(track_id):
                    all_digests = tuple(dict.fromkeys((*digests, *appearance.enrolled_digests)))
                    self._store_appearance(replace(appearance, enrolled_digests=all_digests))

    def add_rejection(self, rejection: Rejection) -> None:
        with self._lock:
            self._rejections[rejection] = rejection.name
            if len(self._rejections) > _MAX_REJECTION_COUNT:
                del self._rejections[next(iter(self._rejections))]
            self._resolve_all_names()

    def remove_rejection(self, rejection: Rejection) -> None:
        with self._lock:
            self._rejections.pop(rejection, None)
            self._resolve_all_names()

    def set_recognized_names(self, results: Mapping[int, tuple[str | None, float]]) -> None:
        """Store the new (name, score) of each track id that was scored again.

        An appearance without samples takes the result on which its group's other ones agree.
        """
        with self._lock:
            names_by_group = defaultdict(set)
            for track_id, (name, score) in results.items():
                if appearance := self._appearances.get(track_id):
                    names_by_group[appearance.group_id].add(name)
                    self._store_appearance(replace(appearance, recognized_name=name, score=score))
            for appearance in list(self._appearances.values()):
                names = names_by_group[appearance.group_id]
                is_fixed = appearance.samples or appearance.is_archived
                if appearance.group_id and len(names) == 1 and not is_fixed:
                    self._store_appearance(replace(appearance, recognized_name=next(iter(names))))
