"""Naming the faces of the Live page: selection, corrections and enrolment."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from workbench.app.events import Event
from workbench.app.jobs import JobScope
from workbench.app.live import LiveController
from workbench.app.state import AppState
from workbench.datasets.names import normalize_name
from workbench.recognition.recognizer import Recognizer
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count
from workbench.video.analysis import find_person_samples
from workbench.video.appearances import Appearance
from workbench.video.enrollment import GuidedEnrollment
from workbench.video.pipeline import create_aligner
from workbench.video.samples import FaceSample, create_burst, identify_samples, select_samples
from workbench.video.sources import VideoFile

_SCAN_JOB, _CHECK_JOB = "live-scan", "live-check"


class NamingStage(Enum):
    IDLE = auto()
    SELECTED = auto()  # A face, appearance or visitor is selected.
    CAPTURING = auto()
    SCANNING = auto()  # A video file is being searched for shots.
    REVIEWING = auto()  # Captured shots wait to be kept or discarded.


@dataclass(frozen=True)
class Selection:
    """One track, or every appearance of the visitor `group_id`."""

    track_id: int | None = None
    group_id: int | None = None


class NamingController:
    """Use it on the main thread, through `state.get_shared(NamingController)`.

    Attributes
    ----------
    known_name : str or None
        The enrolled person whom the shots under review already match.
    changed : Event
    """

    def __init__(self, state: AppState) -> None:
        self.state, self.live = state, state.get_shared(LiveController)
        self.stage = NamingStage.IDLE
        self.selection = Selection()
        self.known_name: str | None = None
        self.changed: Event[*tuple[()]] = Event()
        self._enrollment: GuidedEnrollment | None = None
        self._shots: tuple[FaceSample, ...] | None = None  # None: those of the selection.
        self._source_name = ""
        self.live.result_changed.connect(self._on_result_changed)
        state.jobs.changed.connect(self._on_jobs_changed)

    @property
    def has_unkept_shots(self) -> bool:
        return self.stage in (NamingStage.CAPTURING, NamingStage.REVIEWING) and bool(self._shots)

    @property
    def is_enrolling(self) -> bool:
        return self.stage not in (NamingStage.IDLE, NamingStage.SELECTED)

    def get_appearances(self) -> list[Appearance]:
        """Return the selected appearances, oldest first."""
        log, selection = self.live.log, self.selection
        for visitor in log.get_unknown_groups() if selection.group_id else ():
            if visitor.group_id == selection.group_id:
                return list(visitor.appearances)
        appearance = log.get_appearance(selection.track_id) if selection.track_id else None
        return [appearance] if appearance else []

    def get_shots(self) -> tuple[FaceSample, ...]:
        """Return the shots that `keep_shots` would enrol."""
        if self._shots is not None:
            return self._shots
        appearances = self.get_appearances()
        if len(appearances) == 1:
            return appearances[0].samples
        return select_samples([shot for each in appearances for shot in each.samples])

    def get_current_name(self) -> str | None:
        appearances = self.get_appearances()
        return appearances[-1].name if appearances else None

    def select(self, selection: Selection) -> None:
        """Select a track or a visitor, and discard any enrolment in progress."""
        self._set_enrollment(None)
        self.selection, self._shots, self.known_name = selection, None, None
        self.stage = NamingStage.IDLE if selection == Selection() else NamingStage.SELECTED
        self.state.jobs.cancel(_SCAN_JOB, _CHECK_JOB)
        self.changed.emit()

    def discard(self) -> None:
        self.select(Selection())

    def set_shots(self, shots: Iterable[FaceSample]) -> None:
        """Fix the shots to enrol, which otherwise follow the selected track."""
        self._shots = tuple(shots)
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
        self.stage, self._shots, self._source_name = NamingStage.CAPTURING, (), source.name
        self.live.set_paused(False)
        self.changed.emit()

    def finish_capture(self) -> None:
        if self._enrollment:
            self.selection = Selection(self._enrollment.progress.track_id)
        self._set_enrollment(None)
        if self._shots:
            self._review_shots(self._shots)
        else:
            self.discard()

    def scan_video(self, path: Path) -> None:
        """Find the best shots of the selected person, or else the main one, in a whole file."""
        video, aligner = VideoFile(path), self.live.aligner
        references = [shot.face for shot in self.get_shots()]
        self.state.jobs.submit(
            _SCAN_JOB,
            lambda: find_person_samples(video, aligner, references),
            self._review_shots,
            scope=JobScope.SESSION,
        )
        self.stage, self._shots, self._source_name = NamingStage.SCANNING, (), video.name
        self.changed.emit()

    def keep_shots(self, name: str) -> None:
        """Enrol the shots as `name`, as one undoable step that is saved at once."""
        name, group = normalize_name(name), self.live.group
        if group and name not in group.people:  # "ann" is Ann, not a second person.
            name = next((each for each in group.people if each.casefold() == name.casefold()), name)
        appearances, shots = self.get_appearances(), self.get_shots()
        enrolled_rows = self._find_enrolled_rows(appearances)
        if group and enrolled_rows and name != self.get_current_name():
            # The same shots must not stay under the name that is being corrected.
            description = f"Rename {format_count(len(enrolled_rows), 'shot')} to {name}"
            self.state.apply_edit(group.relabel_rows(enrolled_rows, name), description, save=True)
            if self.stage is NamingStage.SELECTED:
                self.discard()
                return
        if not shots:
            raise WorkbenchError("There are no shots to keep; select a more recent appearance.")
        source_name = self._source_name if self.is_enrolling else appearances[-1].source.name
        aligner = self.live.aligner or create_aligner()
        # Another document, with another template, may have been opened since the capture.
        faces = [aligner.realign_face(face) for face in create_burst(shots, source_name)]
        track_ids = [appearance.track_id for appearance in appearances]
        self.live.log.link_enrolled_faces(track_ids, [face.digest for face in faces])
        stored_digests = {face.digest for face in group.faces} if group else set()
        if new_faces := [face for face in faces if face.digest not in stored_digests]:
            description = f"Enrol {format_count(len(new_faces), 'shot')} of {name}"
            self.state.add_faces(new_faces, [name] * len(new_faces), description, aligner.config)
        self.discard()

    def reject_name(self) -> None:
        """Record, as an undoable step, that the selection is not the person it is labelled as."""
        appearances, name, group = self.get_appearances(), self.get_current_name(), self.live.group
        if name is None:
            return
        if group and (enrolled_rows := self._find_enrolled_rows(appearances)):
            if len(enrolled_rows) == len(group):
                raise WorkbenchError(
                    f"{name} is the only person in the group; type the right name, or undo."
                )
            description = f"Remove {format_count(len(enrolled_rows), 'shot')} of {name}"
            self.state.apply_edit(group.remove_rows(enrolled_rows), description, save=True)
        if self.get_current_name() == name:
            correction = self.live.log.reject_name([each.track_id for each in appearances], name)
            self.live.names_changed.emit()
            self.state.push_undo_step(
                f"Not {name}",
                lambda: (correction.undo(), self.live.names_changed.emit()),
                lambda: (correction.redo(), self.live.names_changed.emit()),
            )
        self.changed.emit()

    def _find_enrolled_rows(self, appearances: list[Appearance]) -> list[int]:
        digests = {digest for each in appearances for digest in each.enrolled_digests}
        faces = self.live.group.faces if digests and self.live.group else ()
        return [row for row, face in enumerate(faces) if face.digest in digests]

    def _set_enrollment(self, enrollment: GuidedEnrollment | None) -> None:
        self._enrollment = enrollment
        self.live.set_enrollment(enrollment)

    def _review_shots(self, shots: tuple[FaceSample, ...]) -> None:
        self.stage, self._shots = NamingStage.REVIEWING, shots
        group, recognizer, cache = self.live.group, self.live.recognizer, self.state.cache

        def on_identified(name: str | None) -> None:
            self.known_name = name
            self.changed.emit()

        if group:
            recipe = self.state.recipe
            self.state.jobs.submit(
                _CHECK_JOB,
                lambda: (
                    identify_samples(
                        recognizer or Recognizer(group, recipe, cache=cache), shots, cache
                    ).name
                ),
                on_identified,
            )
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
            has_new_shots = result.progress.samples != self._shots
            self._shots = result.progress.samples
            if result.progress.is_finished:
                self.finish_capture()
            elif has_new_shots:
                self.changed.emit()

    def _on_jobs_changed(self) -> None:
        if self.stage is NamingStage.SCANNING and not self.state.jobs.is_active(_SCAN_JOB):
            self.select(self.selection)  # The scan failed, or was cancelled.
