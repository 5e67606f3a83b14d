"""The log of appearances: who was seen when, the groups of unknown faces, and corrections."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.detection.detectors import MIN_FACE_SIZE
from workbench.recognition.open_set.similarity import SimilarityModel
from workbench.recognition.recognizer import Identification
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.video.samples import FaceSample, compute_descriptor, compute_link_margins
from workbench.video.sources import FrameSource
from workbench.video.tracking import TrackedFace

MAX_APPEARANCE_COUNT = 20_000
MAX_APPEARANCES_WITH_SAMPLES = 80
MIN_UNKNOWN_DURATION = 0.25


@dataclass(frozen=True, eq=False, slots=True)
class Appearance:
    """One track, from its first frame to its last.

    Attributes
    ----------
    track_id : int
    source : FrameSource
    start, end : float
        Seconds into a video, or since the epoch for a live source.
    box : tuple of int
        From the frame of the best sample.
    samples : tuple of FaceSample
        Empty once they have been evicted.
    is_live : bool or None
        The liveness network's verdict; None if it could not judge.
    score : float
    recognized_name, suggested_name : str or None
        The recognizer's answer.
    name, suggestion : str or None
        The same after corrections, and after a better match in view has taken the name.
    group_id : int or None
        Shared by the unknown appearances of one person.
    enrolled_digests : tuple of str
        The faces that were enrolled from this appearance. Their person is its `name`.
    is_assigned : bool
        Whether `name` comes from `enrolled_digests`.
    merged_ids : frozenset of int
        Earlier values of `track_id`.
    rejected_names : frozenset of str
    is_confirmed_live, is_dismissed, is_group_fixed : bool
        The user's corrections.
    """

    track_id: int
    source: FrameSource
    start: float
    end: float
    box: tuple[int, ...] = ()
    samples: tuple[FaceSample, ...] = ()
    is_live: bool | None = None
    score: float = 0
    recognized_name: str | None = None
    suggested_name: str | None = None
    name: str | None = None
    suggestion: str | None = None
    group_id: int | None = None
    enrolled_digests: tuple[str, ...] = ()
    is_assigned: bool = False
    merged_ids: frozenset[int] = frozenset()
    rejected_names: frozenset[str] = frozenset()
    is_confirmed_live: bool = False
    is_dismissed: bool = False
    is_group_fixed: bool = False

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def title(self) -> str:
        return self.name or (f"Unknown {self.group_id}" if self.group_id else "Unknown")

    @property
    def descriptor(self) -> Array | None:
        return compute_descriptor(self.samples) if self.samples else None

    @property
    def is_possible_photo(self) -> bool:
        return self.is_live is False and not self.is_confirmed_live

    @property
    def is_present(self) -> bool:
        """Whether this appearance counts for attendance."""
        return self.name is not None and not self.is_possible_photo


@dataclass(frozen=True, eq=False)
class UnknownGroup:
    """The unknown appearances of one person, oldest first."""

    group_id: int
    appearances: tuple[Appearance, ...]


class Correction(NamedTuple):
    """A user's change to the log, which has been applied."""

    undo: Callable[[], None]
    redo: Callable[[], None]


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
        self._names_by_digest: Mapping[str, str] = {}
        self._people: Collection[str] | None = None
        self._model: SimilarityModel | None = None
        self.clear()

    def clear(self) -> None:
        with self._lock:
            self._appearances: dict[int, Appearance] = {}
            self._open_faces: dict[int, TrackedFace] = {}
            self._ids_with_samples: dict[int, None] = {}  # An ordered set of finished appearances.
            self._concurrent_ids: defaultdict[int, set[int]] = defaultdict(set)
            self._group_ids = itertools.count(1)
            self.revision += 1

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
            return [self._appearances[track_id] for track_id in sorted(self._open_faces)]

    def get_unknown_groups(self) -> list[UnknownGroup]:
        """Return the unknown people whose faces are still in memory, the most recent first."""
        members = defaultdict(list)
        for appearance in self.get_appearances():
            if appearance.group_id and not appearance.name:
                members[appearance.group_id].append(appearance)
        groups = [
            UnknownGroup(group_id, tuple(appearances))
            for group_id, appearances in members.items()
            if any(each.samples for each in appearances)
            and not any(each.is_dismissed for each in appearances)
        ]
        return sorted(groups, key=lambda group: -group.appearances[-1].track_id)

    def record_frame(
        self, faces: Sequence[TrackedFace], time: float, source: FrameSource, model: SimilarityModel
    ) -> None:
        """Extend the appearance of each confirmed face to `time`. `model` embedded the faces."""
        with self._lock:
            self._model = model
            for face in faces:
                if face.is_confirmed:
                    self._record_face(face, time, source)

    def _record_face(self, face: TrackedFace, time: float, source: FrameSource) -> None:
        track_id, previous = face.track_id, self._open_faces.get(face.track_id)
        appearance = self._appearances.get(track_id) or Appearance(track_id, source, time, time)
        self._appearances[track_id] = appearance = replace(appearance, start=face.start, end=time)
        self._open_faces[track_id] = face
        self.revision += 1
        get_state = attrgetter("sample", "identification", "concurrent_ids")
        if previous and get_state(previous) == get_state(face):
            return
        for merged_id in face.merged_ids - appearance.merged_ids:
            if merged := self._remove_appearance(merged_id):
                appearance = replace(
                    appearance,
                    enrolled_digests=appearance.enrolled_digests + merged.enrolled_digests,
                    rejected_names=appearance.rejected_names | merged.rejected_names,
                    is_confirmed_live=appearance.is_confirmed_live or merged.is_confirmed_live,
                )
        for other_id in self._appearances.keys() & face.concurrent_ids:
            self._concurrent_ids[track_id].add(other_id)
            self._concurrent_ids[other_id].add(track_id)
        appearance = replace(
            appearance,
            box=face.samples[0].box,
            samples=face.samples,
            is_live=face.is_live,
            merged_ids=face.merged_ids,
        )
        # A frame that was in progress during an edit can carry a name that no longer exists.
        if face.identification and (not face.name or self._is_enrolled(face.name)):
            appearance = _apply_identification(appearance, face.identification)
        self._store_appearance(appearance)

    def finish_appearances(self, track_ids: Iterable[int]) -> None:
        """Close the appearances of tracks that have ended."""
        with self._lock:
            for track_id in sorted(self._open_faces.keys() & track_ids):
                del self._open_faces[track_id]
                appearance = self._appearances[track_id]
                if appearance.name or appearance.duration >= MIN_UNKNOWN_DURATION:
                    self._ids_with_samples[track_id] = None
                else:
                    self._remove_appearance(track_id)
                self._evict_old_entries()
                self.revision += 1

    def _remove_appearance(self, track_id: int) -> Appearance | None:
        self._open_faces.pop(track_id, None)
        self._ids_with_samples.pop(track_id, None)
        for other_id in self._concurrent_ids.pop(track_id, ()):
            self._concurrent_ids[other_id].remove(track_id)
        return self._appearances.pop(track_id, None)

    def _evict_old_entries(self) -> None:
        finished = [self._appearances[track_id] for track_id in self._ids_with_samples]
        if len(finished) > MAX_APPEARANCES_WITH_SAMPLES:
            # A group's only face is evicted last: without it nobody could name the group.
            group_ids = [appearance.group_id for appearance in finished]
            older = finished[: len(finished) // 2]
            evicted = min(older, key=lambda a: not a.name and group_ids.count(a.group_id) == 1)
            del self._ids_with_samples[evicted.track_id]
            self._appearances[evicted.track_id] = replace(evicted, samples=())
        while self._max_count and len(self._appearances) > self._max_count:
            self._remove_appearance(next(iter(self._appearances)))

    def _get_concurrent(self, appearance: Appearance) -> list[Appearance]:
        return [self._appearances[i] for i in self._concurrent_ids.get(appearance.track_id, ())]

    def _store_appearance(self, appearance: Appearance) -> None:
        """Store `appearance`, and update the concurrent ones that compete with it for a name."""
        names = {appearance.name, self._get_claimed_name(appearance)} - {None}
        self._resolve_appearance(appearance)
        for other in self._get_concurrent(appearance):
            if other.recognized_name in names:
                self._resolve_appearance(other)

    def _resolve_appearance(self, appearance: Appearance) -> None:
        """Derive the name, the suggestion and the group of `appearance`, and store it."""
        name = self._get_claimed_name(appearance)
        suggestion = None if name else self._filter_name(appearance, appearance.suggested_name)
        is_assigned = self._get_assigned_name(appearance) is not None
        rivals = [a for a in self._get_concurrent(appearance) if self._get_claimed_name(a) == name]
        if (
            name
            and not is_assigned
            and max([appearance, *rivals], key=self._get_priority) in rivals
        ):
            name, suggestion = None, name
        group_id = appearance.group_id if name else self._find_group(appearance)
        self._appearances[appearance.track_id] = replace(
            appearance, name=name, suggestion=suggestion, is_assigned=is_assigned, group_id=group_id
        )
        self.revision += 1

    def _get_priority(self, appearance: Appearance) -> tuple[bool, bool, float, int]:
        """Of concurrent faces that match one person, the highest priority gets the name."""
        is_assigned = self._get_assigned_name(appearance) is not None
        return is_assigned, not appearance.is_possible_photo, appearance.score, -appearance.track_id

    def _get_assigned_name(self, appearance: Appearance) -> str | None:
        return next(filter(None, map(self._names_by_digest.get, appearance.enrolled_digests)), None)

    def _get_claimed_name(self, appearance: Appearance) -> str | None:
        assigned_name = self._get_assigned_name(appearance)
        return assigned_name or self._filter_name(appearance, appearance.recognized_name)

    def _is_enrolled(self, name: str | None) -> bool:
        return self._people is None or name in self._people

    def _filter_name(self, appearance: Appearance, name: str | None) -> str | None:
        """Return `name`, unless it was rejected or its person has been removed."""
        return name if self._is_enrolled(name) and name not in appearance.rejected_names else None

    def _find_group(self, appearance: Appearance) -> int:
        """Return the group with the highest mean score (average linkage), or a new one."""
        excluded_ids = {each.group_id for each in self._get_concurrent(appearance) if not each.name}
        current_id = None if appearance.group_id in excluded_ids else appearance.group_id
        descriptor = appearance.descriptor
        if descriptor is None or not self._model or (current_id and appearance.is_group_fixed):
            return current_id or next(self._group_ids)
        members = [
            other
            for other in map(
                self._appearances.__getitem__, (*self._ids_with_samples, *self._open_faces)
            )
            if other.group_id not in (None, *excluded_ids)
            and other.track_id != appearance.track_id
            and not other.name
            and _is_comparable(appearance.samples[0], other.samples[0])
        ]
        if members:
            descriptors = [compute_descriptor(other.samples) for other in members]
            margins = compute_link_margins(self._model, descriptors, descriptor)
            group_ids, indices = np.unique([m.group_id or 0 for m in members], return_inverse=True)
            means = np.bincount(indices, margins) / np.bincount(indices)
            if means.max() > 0:
                return int(group_ids[means.argmax()])
            if current_id in group_ids:
                return next(self._group_ids)
        return current_id or next(self._group_ids)

    def _update_appearances(self, update: Callable[[Appearance], Appearance]) -> None:
        """Apply `update` to each appearance, and then derive the names that may have changed."""
        with self._lock:
            self._appearances = {key: update(each) for key, each in self._appearances.items()}
            for track_id in list(self._appearances):
                each = self._appearances[track_id]
                if (
                    each.name
                    or each.recognized_name
                    or each.suggested_name
                    or each.enrolled_digests
                ):
                    self._store_appearance(each)

    def set_dataset(self, dataset: Dataset | None) -> None:
        """Follow an edit: assigned names come from `dataset`, and removed people become unknown."""
        faces = zip(dataset.faces, dataset.names, strict=True) if dataset else ()
        names_by_digest = {face.digest: name for face, name in faces}
        with self._lock:
            self._names_by_digest, self._people = names_by_digest, set(names_by_digest.values())
            self._update_appearances(lambda appearance: appearance)

    def rename_people(self, new_names: Mapping[str, str]) -> None:
        def rename_person(name: Any) -> Any:
            return new_names.get(name, name)

        self._update_appearances(
            lambda each: replace(
                each,
                recognized_name=rename_person(each.recognized_name),
                suggested_name=rename_person(each.suggested_name),
                rejected_names=frozenset(map(rename_person, each.rejected_names)),
            )
        )

    def set_recognized_names(self, results: Mapping[int, Identification]) -> None:
        """Store the new result of each track id that was scored again.

        An appearance without samples takes the result on which the rest of its group agrees.
        """
        with self._lock:
            group_results: dict[int | None, dict[str | None, Identification]] = defaultdict(dict)
            for track_id in self._appearances.keys() & results.keys():
                result = results[track_id]
                group_results[self._appearances[track_id].group_id][result.name] = result
            for track_id in list(self._appearances):
                appearance, own_result = self._appearances[track_id], results.get(track_id)
                agreed = list(group_results[appearance.group_id].values())
                is_evicted = appearance.group_id and not appearance.samples
                if own_result or (is_evicted and len(agreed) == 1):
                    self._store_appearance(
                        _apply_identification(appearance, own_result or agreed[0])
                    )

    def link_enrolled_faces(self, track_ids: Iterable[int], digests: Sequence[str]) -> None:
        """Name these appearances after whoever has the faces `digests`, which follows undo."""
        self._correct_appearances(
            track_ids,
            lambda each: {
                "enrolled_digests": tuple(dict.fromkeys((*digests, *each.enrolled_digests)))
            },
        )

    def reject_name(self, track_ids: Iterable[int], name: str) -> Correction:
        """Neither give nor suggest `name` to these appearances. No other one is affected."""
        return self._correct_appearances(
            track_ids, lambda each: {"rejected_names": each.rejected_names | {name}}
        )

    def confirm_live(self, track_ids: Iterable[int]) -> Correction:
        """Count these appearances as people, whatever the liveness network says."""
        return self._correct_appearances(track_ids, lambda _: {"is_confirmed_live": True})

    def merge_groups(self, group_ids: Iterable[int]) -> Correction:
        """Make the groups one, or raise `WorkbenchError` if two were in view together."""
        with self._lock:
            group_ids = set(group_ids)
            track_ids = self._get_member_ids(group_ids)
            if any(track_ids & self._concurrent_ids.get(each, set()) for each in track_ids):
                raise WorkbenchError(
                    "These faces were in view together, so they are not one person."
                )
            changes = {"group_id": min(group_ids), "is_group_fixed": True}
            return self._correct_appearances(track_ids, lambda _: changes)

    def split_group(self, track_ids: Iterable[int]) -> Correction:
        """Move these appearances of one group into a new group."""
        with self._lock:
            moved_ids, new_id = self._appearances.keys() & track_ids, next(self._group_ids)
            return self._correct_appearances(
                self._get_member_ids({self._appearances[each].group_id for each in moved_ids}),
                lambda each: {
                    "group_id": new_id if each.track_id in moved_ids else each.group_id,
                    "is_group_fixed": True,
                },
            )

    def dismiss_group(self, group_id: int) -> Correction:
        """Hide the group from `get_unknown_groups`, also when its face returns."""
        changes = {"is_dismissed": True, "is_group_fixed": True}
        return self._correct_appearances(self._get_member_ids({group_id}), lambda _: changes)

    def _get_member_ids(self, group_ids: Collection[int | None]) -> set[int]:
        return {
            a.track_id for a in self.get_appearances() if a.group_id in group_ids and not a.name
        }

    def _correct_appearances(
        self, track_ids: Iterable[int], get_changes: Callable[[Appearance], dict[str, Any]]
    ) -> Correction:
        """Set the fields that `get_changes` returns for each of the appearances `track_ids`."""

        def set_fields(fields_by_id: Mapping[int, dict[str, Any]]) -> None:
            with self._lock:
                for appearance in self.get_appearances():
                    for key in fields_by_id.keys() & {appearance.track_id, *appearance.merged_ids}:
                        current = self._appearances[appearance.track_id]
                        self._store_appearance(replace(current, **fields_by_id[key]))

        with self._lock:
            old_fields, new_fields = {}, {}
            for track_id in self._appearances.keys() & track_ids:
                appearance = self._appearances[track_id]
                new_fields[track_id] = changes = get_changes(appearance)
                old_fields[track_id] = {name: getattr(appearance, name) for name in changes}
            set_fields(new_fields)
        return Correction(lambda: set_fields(old_fields), lambda: set_fields(new_fields))


def _apply_identification(appearance: Appearance, result: Identification) -> Appearance:
    return replace(
        appearance,
        recognized_name=result.name,
        suggested_name=result.suggestion,
        score=result.score,
    )


def _is_comparable(first: FaceSample, second: FaceSample) -> bool:
    """Tiny faces resemble one another, and the shapes differ after a change of network."""
    is_tiny = min(first.box[2], second.box[2]) < MIN_FACE_SIZE
    return not is_tiny and first.descriptor.shape == second.descriptor.shape
