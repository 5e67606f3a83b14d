"""Naming the faces of the Live page: selection, corrections and enrolment."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from pathlib import Path

from workbench.app.events import Event
from workbench.app.jobs import JobScope
from workbench.app.live import LiveController
from workbench.app.state import AppState, Records
from workbench.attendance.register import REVIEWS, SIGHTINGS, Review, Verdict
from workbench.datasets.dataset import Dataset
from workbench.datasets.names import normalize_name
from workbench.detection.aligner import FaceAligner
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import Recipe
from workbench.recognition.recognizer import Recognizer
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count
from workbench.video.analysis import find_person_samples
from workbench.video.appearances import Appearance, Correction
from workbench.video.corrections import find_conflicting_name, find_mistaken_rows
from workbench.video.enrollment import GuidedEnrollment
from workbench.video.pipeline import create_aligner
from workbench.video.samples import FaceSample, create_burst, identify_samples, select_samples
from workbench.video.sources import VideoFile

_SCAN_JOB = "live-scan"


class NamingStage(Enum):
    IDLE = auto()
    SELECTED = auto()  # An appearance or an unknown group is selected.
    CAPTURING = auto()
    SCANNING = auto()  # A video file is being searched for samples.
    REVIEWING = auto()  # Captured samples wait to be kept or discarded.


@dataclass(frozen=True)
class Selection:
    """One track, or every appearance of the unknown group `group_id`."""

    track_id: int | None = None
    group_id: int | None = None


@dataclass(frozen=True)
class Question:
    """`choices` maps each answer to its action."""

    text: str
    choices: dict[str, Callable[[], object]]
    on_cancel: Callable[[], object]


@dataclass(frozen=True)
class _NameChange:
    """What to enrol as `name`; None only takes the current name off `appearances`.

    `mistaken_digests` are the faces that an earlier mistake enrolled, and `other_name` is somebody
    else whom `samples` match.
    """

    name: str | None
    appearances: Sequence[Appearance]
    samples: Sequence[FaceSample] = ()
    faces: Sequence[Face] = ()
    mistaken_digests: frozenset[str] = frozenset()
    other_name: str | None = None


def _find_conflicts(
    change: _NameChange,
    group: Dataset,
    recipe: Recipe,
    previous: Recognizer | None,
    cache: FeatureCache,
) -> _NameChange:
    def get_recognizer(dataset: Dataset) -> Recognizer:
        if previous and previous.dataset is dataset:
            return previous
        return Recognizer(dataset, recipe, cache=cache, previous=previous)

    # A mistake among many right samples may be too diluted to give this face the wrong name.
    nearest_name, other_name, samples = None, None, change.samples
    if samples:
        nearest_name = identify_samples(get_recognizer(group), samples, cache).matches[0][0]
    named = [replace(each, name=each.name or nearest_name) for each in change.appearances]
    rows = find_mistaken_rows(group, [each for each in named if each.name != change.name], cache)
    if change.name and samples and len(rows) < len(group):
        recognizer = get_recognizer(group.remove_rows(rows) if rows else group)
        other_name = find_conflicting_name(recognizer, samples, change.name, cache)
    digests = frozenset(group.faces[row].digest for row in rows)
    return replace(change, mistaken_digests=digests, other_name=other_name)


def get_suggestion(appearances: Sequence[Appearance]) -> str | None:
    """Return the latest suggestion for one person's `appearances`."""
    return next((each.suggestion for each in reversed(appearances) if each.suggestion), None)


class NamingController:
    """Use it on the main thread, through `state.get_shared(NamingController)`.

    Attributes
    ----------
    adds_to_sample : bool
        Whether a name adds to the sample database, if that is open, or starts a group.
    changed, question_asked : Event
    """

    def __init__(self, state: AppState) -> None:
        self.state, self.live = state, state.get_shared(LiveController)
        self.stage = NamingStage.IDLE
        self.selection = Selection()
        self.adds_to_sample = False
        self.changed: Event[*tuple[()]] = Event()
        self.question_asked: Event[Question] = Event()
        self._enrollment: GuidedEnrollment | None = None
        self._samples: tuple[FaceSample, ...] | None = None  # None: those of the selection.
        self._source_name = ""
        self.live.result_changed.connect(self._on_result_changed)
        self.live.names_changed.connect(self._on_names_changed)
        state.jobs.changed.connect(self._on_jobs_changed)

    @property
    def has_unkept_samples(self) -> bool:
        return self.is_enrolling and bool(self._samples)

    @property
    def is_enrolling(self) -> bool:
        return self.stage not in (NamingStage.IDLE, NamingStage.SELECTED)

    def get_appearances(self) -> list[Appearance]:
        """Return the selected appearances, oldest first."""
        log, selection = self.live.log, self.selection
        for group in log.get_unknown_groups() if selection.group_id else ():
            if group.group_id == selection.group_id:
                return list(group.appearances)
        appearance = log.get_appearance(selection.track_id) if selection.track_id else None
        return [appearance] if appearance else []

    def get_samples(self) -> tuple[FaceSample, ...]:
        """Return the samples that `assign_name` would enrol."""
        if self._samples is not None:
            return self._samples
        appearances = self.get_appearances()
        if len(appearances) == 1:
            return appearances[0].samples
        return select_samples([sample for each in appearances for sample in each.samples])

    def select(self, selection: Selection) -> None:
        """Select a track or an unknown group, and discard any enrolment in progress."""
        self._set_enrollment(None)
        self.selection, self._samples = selection, None
        self.stage = NamingStage.IDLE if selection == Selection() else NamingStage.SELECTED
        self.state.jobs.cancel(_SCAN_JOB)
        self.changed.emit()

    def discard(self) -> None:
        self.select(Selection())

    def set_samples(self, samples: Iterable[FaceSample]) -> None:
        """Fix the samples to enrol, which otherwise follow the selected track."""
        self._samples = tuple(samples)
        self.changed.emit()

    def start_capture(self) -> None:
        """Guide the selected face, or else the largest one, through a series of poses."""
        source, appearances = self.live.source, self.get_appearances()
        if source is None or not source.is_live:
            raise WorkbenchError("Start a camera before a guided enrolment.")
        last = appearances[-1] if appearances else None
        enrollment = (
            GuidedEnrollment(last.track_id, last.descriptor) if last else GuidedEnrollment()
        )
        self._set_enrollment(enrollment)
        self.stage, self._samples, self._source_name = NamingStage.CAPTURING, (), source.name
        self.live.set_paused(False)
        self.changed.emit()

    def finish_capture(self) -> None:
        if self._enrollment:
            self.selection = Selection(self._enrollment.progress.track_id)
        self._set_enrollment(None)
        if self._samples:
            self._review_samples(self._samples)
        else:
            self.discard()

    def scan_video(self, path: Path) -> None:
        """Find the best samples of the selected person, or else the main one, in a whole file."""
        video, references = VideoFile(path), [sample.face for sample in self.get_samples()]
        scan = partial(find_person_samples, video, self.live.aligner, references)
        self.state.jobs.submit(_SCAN_JOB, scan, self._review_samples, scope=JobScope.SESSION)
        self.stage, self._samples, self._source_name = NamingStage.SCANNING, (), video.name
        self.changed.emit()

    def assign_name(self, name: str) -> None:
        """Enrol the samples as `name`, in one undoable step that is saved at once.

        It is questioned first if the face may be a photo, or matches somebody else.
        """
        name, group = normalize_name(name), self._get_target_dataset()
        if group and name not in group.people:  # "ann" is Ann, not a second person.
            name = next((each for each in group.people if each.casefold() == name.casefold()), name)
        appearances, samples = self.get_appearances(), self.get_samples()
        if not samples and not any(each.is_assigned for each in appearances):
            raise WorkbenchError("There are no samples to keep; select a more recent appearance.")
        source_name = self._source_name if self.is_enrolling else appearances[-1].source.name
        faces = create_burst(samples, source_name) if samples else ()
        self._check_change(_NameChange(name, appearances, samples, faces))
        self.discard()

    def confirm_suggestion(self) -> None:
        if suggestion := get_suggestion(self.get_appearances()):
            self.assign_name(suggestion)

    def reject_name(self) -> None:
        """Take the name or the suggestion off the selected appearances, and off no others."""
        self._check_change(_NameChange(None, self.get_appearances()))

    def confirm_real_person(self) -> None:
        """Count the selected possible photo as present."""
        reviews = self._create_reviews(self.get_appearances(), "real person")
        all_reviews = (*self.state.get_records(REVIEWS), *reviews)
        self.state.set_records(REVIEWS, all_reviews, "Confirm a real person", save=True)

    def merge_group(self, other_id: int) -> None:
        group_ids = [self.get_appearances()[-1].group_id or other_id, other_id]
        self._push_correction("Merge unknown faces", self.live.log.merge_groups(group_ids))

    def split_group(self, samples: Sequence[FaceSample]) -> None:
        """Make a new unknown group of the selected appearances that have any of `samples`."""
        appearances = self.get_appearances()
        track_ids = [each.track_id for each in appearances if set(samples) & set(each.samples)]
        self._push_correction("Split unknown faces", self.live.log.split_group(track_ids))

    def dismiss_group(self) -> None:
        if group_id := self.get_appearances()[-1].group_id:
            self._push_correction("Dismiss an unknown face", self.live.log.dismiss_group(group_id))

    def _push_correction(self, description: str, correction: Correction) -> None:
        def run_action(action: Callable[[], object]) -> None:
            action()
            self.live.names_changed.emit()

        on_undo, on_redo = (
            partial(run_action, each) for each in (correction.undo, correction.redo)
        )
        self.state.push_undo_step(description, on_undo, on_redo)
        self.discard()

    def _get_target_dataset(self) -> Dataset | None:
        """Return the dataset that a name is added to; None if it starts a group."""
        return (
            None
            if self.state.document.is_sample and not self.adds_to_sample
            else self.state.dataset
        )

    def _create_reviews(self, appearances: Sequence[Appearance], verdict: Verdict) -> list[Review]:
        return [
            Review(person, self.live.collector.get_span(each), verdict)
            for each in appearances
            if (person := each.name or each.suggestion)
        ]

    def _check_change(self, change: _NameChange) -> None:
        group, state = self._get_target_dataset(), self.state
        if group is None or group.is_sample:
            self._question_change(change)
            return
        state.jobs.submit(
            f"live-name {id(change)}",
            partial(_find_conflicts, change, group, state.recipe, state.recognizer, state.cache),
            self._question_change,
            scope=JobScope.WRITE,  # Quitting must not drop a name that has been typed.
        )

    def _question_change(self, change: _NameChange) -> None:
        def restore_samples() -> None:
            if not self.is_enrolling:
                self.selection = Selection(next((a.track_id for a in change.appearances), None))
                self._source_name = change.faces[0].source
                self._review_samples(tuple(change.samples))

        doubts = [f"This face matches {change.other_name}."] if change.other_name else []
        if change.faces and any(each.is_possible_photo for each in change.appearances):
            doubts.append("This may be a photo or a screen.")
        if not doubts:
            self._apply_change(change)
            return
        choices: dict[str, Callable[[], object]] = {
            f"Enrol as {name}": partial(self._apply_change, replace(change, name=name))
            for name in filter(None, (change.other_name, change.name))
        }
        self.question_asked.emit(Question(" ".join(doubts), choices, restore_samples))

    def _apply_change(self, change: _NameChange) -> None:
        name, group = change.name, self._get_target_dataset() if change.name else self.live.group
        aligner = FaceAligner(group.alignment) if group else create_aligner()
        digests = [face.digest for face in group.faces] if group else []
        rows = [row for row, digest in enumerate(digests) if digest in change.mistaken_digests]
        # The samples of a mistake on this very appearance only move to the right name.
        is_move = rows and any(each.is_assigned for each in change.appearances)
        faces = [] if is_move else list(map(aligner.realign_face, change.faces))
        track_ids = [each.track_id for each in change.appearances]
        self.live.log.link_enrolled_faces(track_ids, [face.digest for face in faces])
        faces = [face for face in faces if face.digest not in digests]
        description = f"Enrol {format_count(len(faces) + len(rows), 'sample')} of {name}"
        if group is None:
            if name:
                self.state.add_faces(faces, [name] * len(faces), description, aligner.config)
            return
        if name:
            group = group.relabel_rows(rows, name).add_faces(faces, [name] * len(faces))
        elif len(rows) == len(group):
            raise WorkbenchError("That is the only person in the group; type the right name.")
        else:
            group, description = group.remove_rows(rows) if rows else group, "Not this person"
        records = self._correct_records(change, group)
        self.state.apply_edit(group, description, save=True, records=records)

    def _correct_records(self, change: _NameChange, group: Dataset) -> Records:
        """Keep the old name off these appearances, and move the attendance of a mistake."""
        name, spans = change.name, list(map(self.live.collector.get_span, change.appearances))
        kept_reviews = [
            review
            for review in self.state.get_records(REVIEWS)
            if (review.person, review.verdict) != (name, "wrong name")
            or not any(map(review.span.overlaps, spans))
        ]
        new_reviews = [
            review
            for review in self._create_reviews(change.appearances, "wrong name")
            if review.person != name and review.person in group.people
        ]
        sightings = []
        for sighting in self.state.get_records(SIGHTINGS):
            if sighting.enrolled_digest not in change.mistaken_digests:
                sightings.append(sighting)
            elif name:
                sightings.append(replace(sighting, person=name))
        return {REVIEWS: kept_reviews + new_reviews, SIGHTINGS: sightings}

    def _set_enrollment(self, enrollment: GuidedEnrollment | None) -> None:
        self._enrollment = enrollment
        self.live.set_enrollment(enrollment)

    def _review_samples(self, samples: tuple[FaceSample, ...]) -> None:
        self.stage, self._samples = NamingStage.REVIEWING, samples
        self.changed.emit()

    def _on_result_changed(self) -> None:
        result = self.live.result
        for face in result.faces if result else ():
            if self.selection.track_id in face.merged_ids:
                self.selection = replace(self.selection, track_id=face.track_id)
        if self._enrollment is None:
            return
        if result is None:  # The source was closed.
            self.finish_capture()
        elif result.progress and result.enrollment is self._enrollment:
            has_new_samples = result.progress.samples != self._samples
            self._samples = result.progress.samples
            if result.progress.is_finished:
                self.finish_capture()
            elif has_new_samples:
                self.changed.emit()

    def _on_names_changed(self) -> None:
        if self.stage is NamingStage.SELECTED and not self.get_appearances():
            self.discard()

    def _on_jobs_changed(self) -> None:
        if self.stage is NamingStage.SCANNING and not self.state.jobs.is_active(_SCAN_JOB):
            self.select(self.selection)  # The scan failed, or was cancelled.
