"""The photos on the Identify page, and the user's corrections of their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from workbench.app.events import Event
from workbench.app.identification import FileResult, identify_files
from workbench.app.state import AppState
from workbench.datasets.names import escape_undecodable, normalize_name
from workbench.detection.aligner import AlignmentConfig
from workbench.detection.detectors import get_detector
from workbench.features.cache import FeatureCache
from workbench.recognition.curation.editing import expand_paths
from workbench.recognition.recognizer import Identification, MatchScores, Recognizer
from workbench.utils import progress
from workbench.utils.errors import WorkbenchError
from workbench.video.sources import is_video

IDENTIFY_JOB = "identify"
_BATCH_SIZE = 64


@dataclass(frozen=True)
class Corrections:
    """By face digest: the faces that the user has enrolled, and the names they have rejected."""

    assigned: frozenset[str] = frozenset()
    rejected: Mapping[str, frozenset[str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class PhotoResults:
    """`results` of the files in `paths`, from `recognizer` with `corrections` applied."""

    paths: tuple[Path, ...]
    results: tuple[FileResult, ...]
    recognizer: Recognizer
    corrections: Corrections

    @property
    def faces(self) -> list[tuple[Path, Identification]]:
        return [(result.path, found) for result in self.results for found in result.faces]

    @property
    def problems(self) -> list[str]:
        """A sentence on each file that gave no face."""
        return [r.error or f"{r.path}: no face was found." for r in self.results if not r.faces]


def _override_scores(scores: MatchScores, values: Mapping[int, float]) -> MatchScores:
    ranking, verifier_scores = np.array(scores.ranking, float), scores.scores.copy()
    for person, value in values.items():
        ranking[person], verifier_scores[person] = value * np.inf, value
    return replace(scores, ranking=ranking, scores=verifier_scores)


def rescore_results(
    recognizer: Recognizer,
    results: Sequence[FileResult],
    corrections: Corrections,
    cache: FeatureCache,
) -> tuple[FileResult, ...]:
    """Name the faces of `results` again. An assigned name scores 1, and a rejected one -1."""
    dataset, indices = recognizer.dataset, {n: i for i, n in enumerate(recognizer.people)}
    labels = {
        face.digest: int(label) for face, label in zip(dataset.faces, dataset.labels, strict=True)
    }
    old_faces = [found for result in results for found in result.faces]
    new_faces = []
    for start in range(0, len(old_faces), _BATCH_SIZE):
        progress.report_progress("Identifying", start, len(old_faces))
        batch = old_faces[start : start + _BATCH_SIZE]
        all_scores = recognizer.score_faces([found.face for found in batch], cache)
        for scores, found in zip(all_scores, batch, strict=True):
            digest = found.face.digest
            rejected = corrections.rejected.get(digest, frozenset()) & indices.keys()
            values = {indices[name]: -1.0 for name in rejected}
            if digest in corrections.assigned and digest in labels:
                values[labels[digest]] = 1.0
            corrected = _override_scores(scores, values)
            new_faces.append(recognizer.identify_face(corrected, found.face, found.box))
    remaining = iter(new_faces)
    return tuple(replace(r, faces=tuple(next(remaining) for _ in r.faces)) for r in results)


def _compute_results(
    paths: tuple[Path, ...],
    recognizer: Recognizer,
    corrections: Corrections,
    previous: PhotoResults | None,
    cache: FeatureCache,
) -> PhotoResults:
    """Detect only if the files or the alignment differ from those of `previous`."""
    if previous and previous.paths is paths and previous.recognizer.aligner == recognizer.aligner:
        results = rescore_results(recognizer, previous.results, corrections, cache)
        return PhotoResults(paths, results, recognizer, corrections)
    files = [path for path in expand_paths(paths) if not is_video(path)]
    if not files:
        raise WorkbenchError("There is no image among the chosen files; open videos under Live.")
    results = tuple(identify_files(recognizer, files))
    if corrections != Corrections():
        results = rescore_results(recognizer, results, corrections, cache)
    return PhotoResults(paths, results, recognizer, corrections)


class PhotoIdentification:
    """Keeps `current` up to date with the chosen photos, the people and the corrections."""

    def __init__(self, state: AppState) -> None:
        self.changed: Event[*tuple[()]] = Event()
        self.current: PhotoResults | None = None
        self.paths: tuple[Path, ...] = ()
        self._state = state
        self._corrections = Corrections()
        self._request: tuple[object, ...] = ()
        state.people_renamed.connect(self._on_people_renamed)
        state.document_opened.connect(lambda: self._set_corrections(Corrections()))

    def set_paths(self, paths: Sequence[Path]) -> None:
        self.paths, self._request = tuple(paths), ()
        self._state.request_recognizer(retry=True)
        self.changed.emit()

    @property
    def is_outdated(self) -> bool:
        current, recognizer = self.current, self._state.current_recognizer
        return current is not None and (
            current.recognizer is not recognizer or current.corrections != self._corrections
        )

    def update_results(self) -> None:
        """Start whatever work the results need. A request that failed is not repeated."""
        if not self.paths:
            return
        state = self._state
        state.request_recognizer()
        recognizer = state.current_recognizer
        request = self.paths, recognizer, self._corrections
        if recognizer and request != self._request:
            self._request = request
            work = partial(
                _compute_results,
                self.paths,
                recognizer,
                self._corrections,
                self.current,
                state.cache,
            )
            state.jobs.submit(IDENTIFY_JOB, work, self._on_results, on_error=self._on_error)

    def _on_results(self, results: PhotoResults) -> None:
        if not (self.current and self.current.paths is results.paths):
            problems = results.problems
            # The count comes first, because a long message is truncated.
            summary = [f"{len(problems):,} photos gave no face."] * (len(problems) > 1)
            text = " ".join([*summary, *problems[:3]])
            if not results.faces:
                self._on_error(WorkbenchError(text))
                return
            for notice in filter(None, (text, *results.recognizer.aligner.get_notices())):
                self._state.post_notice(notice)
        self.current = results
        self.changed.emit()

    def _on_error(self, error: Exception) -> None:
        self._state.post_error(error)
        self.paths = self.current.paths if self.current else ()  # The earlier result stays.
        self.changed.emit()

    def _set_corrections(self, corrections: Corrections) -> None:
        self._corrections = corrections
        self.changed.emit()

    def _on_people_renamed(self, renames: dict[str, str]) -> None:
        rejected = {
            digest: frozenset(renames.get(name, name) for name in names)
            for digest, names in self._corrections.rejected.items()
        }
        self._set_corrections(replace(self._corrections, rejected=rejected))

    def _find_enrolled_rows(self, found: Identification) -> list[int]:
        faces = self._state.dataset.faces if self._state.dataset else ()
        return [row for row, face in enumerate(faces) if face.digest == found.face.digest]

    def assign_name(self, path: Path, found: Identification, name: str) -> None:
        """Enrol the face `found` in `path` under `name`, as one undoable step."""
        state, dataset, name = self._state, self._state.dataset, normalize_name(name)
        assert dataset is not None
        face = replace(found.face, source=escape_undecodable(path.name))
        description = f"Name a face {name}"
        if rows := self._find_enrolled_rows(found):
            state.apply_edit(dataset.relabel_rows(rows, name), description, bool(state.model_path))
        elif dataset.is_sample and (name in dataset.people or face.landmarks is None):
            state.apply_edit(dataset.add_faces([face], [name]), description)
        else:
            alignment = AlignmentConfig(get_detector(download=False).name)
            state.add_faces([face], [name], description, alignment)
        assigned = self._corrections.assigned | {face.digest}
        self._set_corrections(replace(self._corrections, assigned=assigned))

    def reject_name(self, found: Identification) -> None:
        """Record that the face `found` is not the person named, as one undoable step."""
        state, dataset, name, digest = (
            self._state,
            self._state.dataset,
            found.name,
            found.face.digest,
        )
        assert dataset is not None
        assert name is not None
        description = f"Reject the name {name}"
        if digest in self._corrections.assigned and (rows := self._find_enrolled_rows(found)):
            state.apply_edit(dataset.remove_rows(rows), description, bool(state.model_path))
            return
        previous_names = self._corrections.rejected.get(digest, frozenset())

        def set_names(names: frozenset[str]) -> None:
            rejected = {**self._corrections.rejected, digest: names}
            self._set_corrections(replace(self._corrections, rejected=rejected))

        redo = partial(set_names, previous_names | {name})
        redo()
        state.push_undo_step(description, partial(set_names, previous_names), redo)
