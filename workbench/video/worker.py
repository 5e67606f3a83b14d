"""The live loop, on its own thread: the newest frame in, tracked and named faces out."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from workbench.detection.aligner import FaceAligner
from workbench.recognition.recognizer import Recognizer
from workbench.video.appearances import AppearanceLog
from workbench.video.enrollment import EnrollmentProgress, GuidedEnrollment
from workbench.video.frame_reader import FrameReader, SourceStatus
from workbench.video.pipeline import VideoPipeline
from workbench.video.sources import Frame, FrameSource
from workbench.video.tracking import FaceTracker, TrackedFace

_POLL_INTERVAL = 0.05
_MAX_STILL_FRAME_PASSES = 30


@dataclass(frozen=True, eq=False)
class FrameResult:
    """`recognizer` named the faces, and `progress` belongs to `enrollment`."""

    status: SourceStatus
    frame: Frame | None = None
    faces: tuple[TrackedFace, ...] = ()
    recognizer: Recognizer | None = None
    enrollment: GuidedEnrollment | None = None
    progress: EnrollmentProgress | None = None
    error: Exception | None = None


class RecognitionWorker:
    """Starts at once, and calls `on_result` from its threads, one call at a time.

    After a video file has ended it waits for a seek; only `stop` or a failure ends the thread.

    Attributes
    ----------
    tracker : FaceTracker or None
        Frames pass through without faces until there is one.
    aligner : FaceAligner or None
        Replaces the tracker's aligner.
    recognizer : Recognizer or None
    enrollment : GuidedEnrollment or None
    focus_id : int or None
        A track to sample at the highest rate. All five may be assigned from any thread.
    """

    def __init__(
        self,
        source: FrameSource,
        log: AppearanceLog,
        on_result: Callable[[FrameResult], object],
        tracker: FaceTracker | None = None,
        *,
        paused: bool = False,
    ) -> None:
        self.source, self.tracker = source, tracker
        self.aligner: FaceAligner | None = None
        self.recognizer = tracker.recognizer if tracker else None
        self.enrollment: GuidedEnrollment | None = None
        self.focus_id: int | None = None
        self._log, self._on_result = log, on_result
        self._pipeline: VideoPipeline | None = None
        self._seek_times: list[float] = []
        self._result = FrameResult(SourceStatus("opening"))
        self._still_frame_passes = 0
        self._stopped, self._restart_requested = threading.Event(), threading.Event()
        self._result_lock = threading.RLock()
        self._preview_frame: Frame | None = None  # The newest frame, while one is being processed.
        self.reader = FrameReader(source, paused=paused, on_frame=self._publish_preview)
        self._thread = threading.Thread(target=self._run, name="recognition", daemon=True)
        self._thread.start()

    def seek(self, seconds: float) -> None:
        """Move a video file to `seconds`. No track continues across the jump."""
        self._seek_times[:] = [seconds]

    def restart_tracks(self) -> None:
        """Make every face in view a new track from the next frame on."""
        self._restart_requested.set()

    def stop(self) -> None:
        self._stopped.set()
        self.reader.stop()

    def join(self, timeout: float) -> bool:
        """Return whether the threads have ended, and the device is released."""
        deadline = time.monotonic() + timeout
        self._thread.join(timeout)
        return self.reader.join(deadline - time.monotonic()) and not self._thread.is_alive()

    def _run(self) -> None:
        try:
            try:
                while not self._stopped.is_set() and self._result.status.state != "failed":
                    self._run_iteration()
            finally:
                self.reader.stop()
                self._finish_tracks()
        except Exception as error:  # The owner reports it.
            self._publish_result(FrameResult(SourceStatus("failed"), error=error))

    def _run_iteration(self) -> None:
        if self._restart_requested.is_set():
            self._restart_requested.clear()
            self._finish_tracks()
        if self._seek_times:
            self._finish_tracks()
            self.reader.seek(self._seek_times.pop())
            self._still_frame_passes = _MAX_STILL_FRAME_PASSES
        status = self.reader.status  # Read first: a video's last frame precedes its end.
        is_still = self.reader.is_paused or status.state == "ended"
        still_frame = self._result.frame if is_still and self._is_frame_unresolved() else None
        if frame := self.reader.get_frame(0 if still_frame else _POLL_INTERVAL):
            self._still_frame_passes = 0
            self._process_frame(frame)
        elif still_frame:
            self._still_frame_passes += self.tracker is not None
            self._process_frame(still_frame)
        elif status.state != "running" and status != self._result.status:
            self._finish_tracks()
            is_ended = status.state == "ended"
            self._publish_result(
                replace(self._result, status=status) if is_ended else FrameResult(status)
            )

    def _is_frame_unresolved(self) -> bool:
        """Return whether another pass over a paused or final frame would change its labels."""
        result = self._result
        if self.tracker is None or result.status.state != "running":
            return False
        return self._still_frame_passes < _MAX_STILL_FRAME_PASSES and (
            self._pipeline is None
            or result.recognizer is not self.recognizer
            or not all(face.is_confirmed for face in result.faces)
        )

    def _finish_tracks(self) -> None:
        if self._pipeline:
            self._pipeline.finish_tracks()

    def _process_frame(self, frame: Frame) -> None:
        tracker, recognizer, enrollment = self.tracker, self.recognizer, self.enrollment
        result, self._preview_frame = FrameResult(self.reader.running_status, frame), frame
        if tracker:
            if self._pipeline is None or self._pipeline.tracker is not tracker:
                self._finish_tracks()
                self._pipeline = VideoPipeline(tracker, self._log, self.source)
            tracker.aligner = self.aligner or tracker.aligner
            tracker.focus_id = enrollment.progress.track_id if enrollment else self.focus_id
            tracker.set_recognizer(recognizer)
            faces = tuple(self._pipeline.process_frame(frame))
            progress = None
            if enrollment:
                progress = enrollment.process_frame(faces, frame.time, tracker.similarity_model)
            result = FrameResult(result.status, frame, faces, recognizer, enrollment, progress)
        with self._result_lock:
            self._publish_result(replace(result, frame=self._preview_frame))

    def _publish_preview(self, frame: Frame) -> None:
        """Show `frame` with the latest boxes if recognition is busy. Runs on the reader thread."""
        with self._result_lock:
            if self._preview_frame and self._result.status.state == "running":
                self._preview_frame = frame
                self._on_result(replace(self._result, frame=frame))

    def _publish_result(self, result: FrameResult) -> None:
        with self._result_lock:
            self._result, self._preview_frame = result, None
            self._on_result(result)
