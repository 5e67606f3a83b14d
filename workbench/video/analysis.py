"""Processing a whole video file, as fast as it decodes and with no frame dropped."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.detection.aligner import FaceAligner
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.recognizer import Identification, Recognizer
from workbench.utils import progress
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.video.appearances import Appearance, AppearanceLog
from workbench.video.pipeline import VideoPipeline, create_tracker
from workbench.video.samples import FaceSample, create_burst, select_samples
from workbench.video.sources import Frame, VideoFile
from workbench.video.tracking import (
    CONFIRMATION_SAMPLE_COUNT,
    FaceTracker,
    TrackedFace,
    identify_pooled_scores,
)

_SCORED_SAMPLE_COUNT = 3
_MAX_CANDIDATE_COUNT = 50


def read_frames(video: VideoFile) -> Generator[Frame]:
    """Yield every frame of `video`, with progress.

    Raises
    ------
    WorkbenchError
        If the file is no video, or is too short to confirm a track.
    """
    capture, frame_count = video.open(), 0
    try:
        frames = iter(capture.read, None)
        for frame in progress.iterate_with_progress(frames, video.name, capture.frame_count):
            frame_count += 1
            yield frame
    finally:
        capture.release()
    if frame_count < CONFIRMATION_SAMPLE_COUNT:
        raise WorkbenchError(
            f"{video.path} has fewer than {CONFIRMATION_SAMPLE_COUNT} readable frames."
        )


def find_appearances(
    recognizer: Recognizer,
    video: VideoFile,
    on_frame: Callable[[Frame, list[TrackedFace]], object] | None = None,
) -> list[Appearance]:
    """Return the appearances in `video`, in order of their start.

    `on_frame(frame, faces)` is called for every frame.
    """
    pipeline = VideoPipeline(create_tracker(recognizer), AppearanceLog(max_count=None), video)
    for frame in read_frames(video):
        faces = pipeline.process_frame(frame)
        if on_frame:
            on_frame(frame, faces)
    pipeline.finish_tracks()
    appearances = sorted(pipeline.log.get_appearances(), key=lambda each: each.start)
    return [replace(appearance, samples=(), descriptor=None) for appearance in appearances]


@dataclass(eq=False)
class _Candidate:
    """A person in a video. `prominence` sums their box area, weighted toward the center."""

    descriptor: Array
    samples: tuple[FaceSample, ...]
    prominence: float = 0


def _compute_prominence(box: tuple[int, ...], frame: Frame) -> float:
    left, _, width, height = box
    offset = abs((left + width / 2) / frame.image.shape[1] - 0.5)
    return width * height * (1 - 1.5 * offset)


def _find_candidates(video: VideoFile, tracker: FaceTracker) -> list[_Candidate]:
    candidates: list[_Candidate] = []
    latest_faces: dict[int, TrackedFace] = {}
    prominences: dict[int, float] = {}

    def finish_track(track_id: int) -> None:
        face, prominence = latest_faces.pop(track_id), prominences.pop(track_id)
        descriptor = face.descriptor
        if descriptor is None or not face.samples:
            return
        best = max(candidates, key=lambda each: each.descriptor @ descriptor, default=None)
        if best and best.descriptor @ descriptor >= tracker.thresholds.same_person:
            best.samples = select_samples((*best.samples, *face.samples))
            best.prominence += prominence
        else:
            candidates.append(_Candidate(descriptor, face.samples, prominence))
        candidates.sort(key=lambda each: -each.prominence)
        del candidates[_MAX_CANDIDATE_COUNT:]

    for frame in read_frames(video):
        for face in tracker.process_frame(frame):
            if face.is_confirmed:
                latest_faces[face.track_id] = face
                prominence = prominences.get(face.track_id, 0)
                prominences[face.track_id] = prominence + _compute_prominence(face.box, frame)
        for track_id in latest_faces.keys() - tracker.track_ids:
            finish_track(track_id)
    for track_id in list(latest_faces):
        finish_track(track_id)
    return candidates


def find_person_samples(
    video: VideoFile, aligner: FaceAligner | None, reference_faces: Sequence[Face] = ()
) -> tuple[FaceSample, ...]:
    """Return the best samples of the person who matches `reference_faces`.

    Without references, or if nobody matches them, it is the largest, most central and longest
    visible face.
    """
    tracker = create_tracker(aligner=aligner)
    candidates = _find_candidates(video, tracker)
    if not candidates:
        raise WorkbenchError(f"No face was found in {video.path}.")
    if reference_faces:
        reference = tracker.similarity_model.embed_faces(reference_faces).mean(axis=0)
        best = max(candidates, key=lambda each: each.descriptor @ reference)
        if best.descriptor @ reference >= tracker.thresholds.continuous:
            return best.samples
    return candidates[0].samples


def find_best_samples(
    video: VideoFile, aligner: FaceAligner, reference_faces: Sequence[Face] = ()
) -> list[Face]:
    """Return one burst of the person in `video` who matches `reference_faces`, else the main one.

    Raises
    ------
    WorkbenchError
        If the video cannot be read, or shows no face that is fit to enrol.
    """
    return create_burst(find_person_samples(video, aligner, reference_faces), video.name)


def identify_samples(
    recognizer: Recognizer,
    samples: Sequence[FaceSample],
    cache: FeatureCache | None = None,
    current_name: str | None = None,
) -> Identification:
    """Decide on the mean scores of the best `samples` of one person."""
    faces = [sample.face for sample in samples[:_SCORED_SAMPLE_COUNT]]
    all_scores = recognizer.score_faces(faces, cache)
    pooled = replace(
        all_scores[0],
        ranking=np.mean([scores.ranking for scores in all_scores], axis=0),
        scores=np.mean([scores.scores for scores in all_scores], axis=0),
    )
    return identify_pooled_scores(recognizer, pooled, faces[0], current_name)


def rescore_appearances(
    recognizer: Recognizer, appearances: Sequence[Appearance], cache: FeatureCache | None = None
) -> dict[int, tuple[str | None, float]]:
    """Return the (name, score) that `recognizer` gives each appearance, by track id."""
    results = {}
    for appearance in appearances:
        progress.check_cancelled()
        if appearance.samples and not appearance.is_archived:
            result = identify_samples(
                recognizer, appearance.samples, cache, appearance.recognized_name
            )
            results[appearance.track_id] = result.name, result.score
    return results
