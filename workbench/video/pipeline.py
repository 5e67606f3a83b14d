"""One source's frames to tracked faces and logged appearances."""

from workbench.detection.aligner import AlignmentConfig, FaceAligner
from workbench.detection.detectors import get_detector
from workbench.recognition.open_set.similarity import get_similarity_model
from workbench.recognition.recognizer import Recognizer
from workbench.utils.downloads import DownloadError
from workbench.video.appearances import AppearanceLog
from workbench.video.liveness import get_liveness_classifier
from workbench.video.sources import Frame, FrameSource
from workbench.video.tracking import FaceTracker, TrackedFace


def create_aligner() -> FaceAligner:
    """Return the aligner of a new group, with the best available detector."""
    return FaceAligner(AlignmentConfig(get_detector().name))


def create_tracker(
    recognizer: Recognizer | None = None, aligner: FaceAligner | None = None
) -> FaceTracker:
    """Return a tracker with the best available networks, which may have to be downloaded.

    `aligner` defaults to that of `recognizer`, or else to that of a new dataset.
    """
    if aligner is None:
        aligner = recognizer.aligner if recognizer else create_aligner()
    _ = aligner.detector  # Any download happens here, where it can be cancelled.
    tracker = FaceTracker(aligner, get_similarity_model(config=aligner.config), recognizer)
    try:
        tracker.liveness_classifier = get_liveness_classifier()
    except DownloadError as error:
        tracker.notices = (f"Photos held to the camera are not detected: {error}",)
    return tracker


class VideoPipeline:
    """Keeps `log` in step with the tracks of `tracker`. Use it from one thread."""

    def __init__(self, tracker: FaceTracker, log: AppearanceLog, source: FrameSource) -> None:
        self.tracker, self.log, self.source = tracker, log, source

    def process_frame(self, frame: Frame) -> list[TrackedFace]:
        previous_ids = self.tracker.track_ids
        faces = self.tracker.process_frame(frame)
        self.log.record_frame(faces, frame.time, self.source, self.tracker.similarity_model)
        self.log.finish_appearances(previous_ids - self.tracker.track_ids)
        return faces

    def finish_tracks(self) -> None:
        """End every track, because the source has ended or has been interrupted."""
        self.log.finish_appearances(self.tracker.track_ids)
        self.tracker.reset()
