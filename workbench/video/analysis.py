"""Processing a whole video file, as fast as it decodes and with no frame dropped."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace

from workbench.detection.aligner import FaceAligner
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.recognizer import Identification, Recognizer
from workbench.utils import progress
from workbench.utils.errors import WorkbenchError
from workbench.video.appearances import Appearance, AppearanceLog
from workbench.video.pipeline import VideoPipeline, create_tracker
from workbench.video.samples import (
    FaceSample,
    compute_descriptor,
    compute_link_margins,
    create_burst,
    identify_samples,
    select_samples,
)
from workbench.video.sources import Frame, FrameSource, VideoFile
from workbench.video.tracking import CONFIRMATION_SAMPLE_COUNT, TrackedFace


def read_frames(video: FrameSource) -> Generator[Frame]:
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
            f"{video.name} has fewer than {CONFIRMATION_SAMPLE_COUNT} readable frames."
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
    return [replace(appearance, samples=()) for appearance in appearances]


def _compute_prominence(box: tuple[int, ...], frame: Frame) -> float:
    """Return the area of `box`, weighted toward the frame's center."""
    left, _, width, height = box
    offset = abs((left + width / 2) / frame.image.shape[1] - 0.5)
    return width * height * (1 - 1.5 * offset)


def find_person_samples(
    video: VideoFile, aligner: FaceAligner | None, reference_faces: Sequence[Face] = ()
) -> tuple[FaceSample, ...]:
    """Return the best samples of the person who matches `reference_faces`.

    Without references, or if nobody matches them, it is the largest, most central and longest
    visible face.
    """
    tracker = create_tracker(aligner=aligner)
    pipeline = VideoPipeline(tracker, AppearanceLog(), video)
    prominences: defaultdict[int, float] = defaultdict(float)
    for frame in read_frames(video):
        for face in pipeline.process_frame(frame):
            prominences[face.track_id] += _compute_prominence(face.box, frame)
    groups = pipeline.log.get_unknown_groups()
    if not groups:
        raise WorkbenchError(f"No face was found in {video.path}.")
    groups.sort(key=lambda group: -sum(prominences[each.track_id] for each in group.appearances))
    candidates = [
        select_samples([sample for each in group.appearances for sample in each.samples])
        for group in groups
    ]
    if reference_faces:
        model = tracker.similarity_model
        reference = model.embed_faces(reference_faces).mean(axis=0)
        margins = compute_link_margins(model, list(map(compute_descriptor, candidates)), reference)
        if margins.max() > 0:
            return candidates[margins.argmax()]
    return candidates[0]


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


def rescore_appearances(
    recognizer: Recognizer, appearances: Sequence[Appearance], cache: FeatureCache | None = None
) -> dict[int, Identification]:
    """Return the result of `recognizer` for each appearance with samples, by track id."""
    results = {}
    for each in appearances:
        progress.check_cancelled()
        if each.samples:
            result = identify_samples(recognizer, each.samples, cache, each.recognized_name)
            results[each.track_id] = result
    return results
