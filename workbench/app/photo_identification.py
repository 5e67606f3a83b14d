"""The photos on the Identify page, and the user's corrections of their names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from workbench.app.events import Event
from workbench.app.identification import FileResult, identify_files
from workbench.app.jobs import BackgroundValue
from workbench.app.state import AppState
from workbench.datasets.names import escape_undecodable, normalize_name
from workbench.detection.aligner import AlignmentConfig
from workbench.detection.detectors import get_detector
from workbench.features.cache import FeatureCache
from workbench.recognition.curation.editing import expand_paths
from workbench.recognition.recognizer import Identification, Recognizer
from workbench.storage.workspace import Section
from workbench.utils import progress
from workbench.utils.errors import WorkbenchError
from workbench.video.sources import is_video


@dataclass(frozen=True)
class Correction:
    """The user's verdict on whether the face with the digest `id` is `person`."""

    id: str
    person: str
    is_match: bool


CORRECTIONS = Section("photo_corrections", Correction)


@dataclass(frozen=True, eq=False)
class PhotoResults:
    """The `results` of the files in `paths`, from `recognizer`."""

    paths: tuple[Path, ...]
    results: tuple[FileResult, ...]
    recognizer: Recognizer

    @property
    def faces(self) -> list[tuple[Path, Identification]]:
        return [(result.path, found) for result in self.results for found in result.faces]

    def describe_problems(self) -> str:
        """Return sentences on the files that gave no face. The count is first, in case of cuts."""
        problems = [r.error or f"{r.path}: no face was found." for r in self.results if not r.faces]
        summary = [f"{len(problems):,} photos gave no face."] if len(problems) > 1 else []
        return " ".join([*summary, *problems[:3]])


@dataclass(frozen=True)
class _Request:
    """`previous` supplies the faces, if it has the same files and alignment."""

    paths: tuple[Path, ...]
    recognizer: Recognizer
    selection_count: int  # Choosing the same files again reads them again.
    previous: PhotoResults | None = field(compare=False)


def _identify_again(recognizer: Recognizer, result: FileResult, cache: FeatureCache) -> FileResult:
    faces, boxes = [each.face for each in result.faces], [each.box for each in result.faces]
    found = recognizer.identify_faces(recognizer.score_faces(faces, cache), faces, boxes)
    return replace(result, faces=tuple(found))


def _compute_results(cache: FeatureCache, request: _Request) -> PhotoResults:
    paths, recognizer, previous = request.paths, request.recognizer, request.previous
    if previous and previous.paths is paths and previous.recognizer.aligner == recognizer.aligner:
        old = progress.iterate_with_progress(previous.results, "Identifying", len(previous.results))
        results = [_identify_again(recognizer, result, cache) for result in old]
    elif files := [path for path in expand_paths(paths) if not is_video(path)]:
        results = list(identify_files(recognizer, files))
    else:
        raise WorkbenchError("There is no image among the chosen files; open videos under Live.")
    photos = PhotoResults(paths, tuple(results), recognizer)
    if not photos.faces:
        raise WorkbenchError(photos.describe_problems())
    return photos


class PhotoIdentification:
    """Keeps `current` up to date with the chosen photos, the people and the corrections."""

    def __init__(self, state: AppState) -> None:
        self.changed: Event[*tuple[()]] = Event()
        self.current: PhotoResults | None = None
        self.paths: tuple[Path, ...] = ()
        self.value: BackgroundValue[_Request, PhotoResults] = BackgroundValue(
            state.jobs, "identify", partial(_compute_results, state.cache), self._on_value_changed
        )
        self._state, self._selection_count = state, 0
        state.records_changed.connect(self._apply_corrections)

    def set_paths(self, paths: Sequence[Path]) -> None:
        self.paths, self._selection_count = (*paths,), self._selection_count + 1
        self._state.request_recognizer(retry=True)
        self.changed.emit()

    @property
    def is_outdated(self) -> bool:
        return bool(self.current and self.current.recognizer is not self._state.current_recognizer)

    def request_results(self) -> None:
        if self.paths:
            self._state.request_recognizer()
            if recognizer := self._state.current_recognizer:
                request = _Request(self.paths, recognizer, self._selection_count, self.current)
                self.value.request(request)

    def _on_value_changed(self) -> None:
        results = self.value.latest
        if self.value.error:
            self.paths = self.current.paths if self.current else ()  # The earlier result stays.
        elif results and not (self.current and self.current.paths is results.paths):
            for notice in (results.describe_problems(), *results.recognizer.aligner.get_notices()):
                if notice:
                    self._state.post_notice(notice)
        self._apply_corrections()

    def _apply_corrections(self) -> None:
        """A correction changes the name that a face is shown with, and never its scores."""
        records = self._state.get_records(CORRECTIONS)
        assigned = {each.id: each.person for each in records if each.is_match}
        rejected = {(each.id, each.person) for each in records if not each.is_match}

        def correct_face(found: Identification) -> Identification:
            digest = found.face.digest
            if digest in assigned or (digest, found.matches[0][0]) in rejected:
                return replace(found, name=assigned.get(digest), suggestion=None)
            return found

        if photos := self.value.latest:
            results = (replace(r, faces=tuple(map(correct_face, r.faces))) for r in photos.results)
            self.current = replace(photos, results=tuple(results))
        self.changed.emit()

    def _add_correction(self, correction: Correction) -> list[Correction]:
        """Return the records with `correction`, which replaces an earlier name for its face."""
        kept = [
            each
            for each in self._state.get_records(CORRECTIONS)
            if each.id != correction.id or not (each.is_match or each.person == correction.person)
        ]
        return [*kept, correction]

    def _find_enrolled_rows(self, found: Identification) -> list[int]:
        faces = self._state.dataset.faces if self._state.dataset else ()
        return [row for row, face in enumerate(faces) if face.digest == found.face.digest]

    def assign_name(self, path: Path, found: Identification, name: str) -> None:
        """Enrol the face `found` in `path` under `name`, as one undoable step."""
        state, dataset, name = self._state, self._state.dataset, normalize_name(name)
        assert dataset is not None
        face = replace(found.face, source=escape_undecodable(path.name))
        description = f"Name a face {name}"
        records = {CORRECTIONS: self._add_correction(Correction(face.digest, name, True))}
        if rows := self._find_enrolled_rows(found):
            state.apply_edit(dataset.relabel_rows(rows, name), description, True, records)
            return
        # On the sample, a photo of a new person starts the user's own group.
        is_new = name not in dataset.people and face.landmarks is not None
        alignment = AlignmentConfig(get_detector(download=False).name) if is_new else None
        state.add_faces([face], [name], description, alignment, records)

    def reject_name(self, found: Identification) -> None:
        """Record that `found` is not the person named or suggested, as one undoable step."""
        state, dataset, name = self._state, self._state.dataset, found.name or found.suggestion
        assert dataset is not None and name is not None
        records = {CORRECTIONS: self._add_correction(Correction(found.face.digest, name, False))}
        if Correction(found.face.digest, name, True) in state.get_records(CORRECTIONS):
            dataset = dataset.remove_rows(self._find_enrolled_rows(found))
        state.apply_edit(dataset, f"Reject the name {name}", True, records)
