"""The Live page's source, worker and appearance log, and the recording of attendance."""

import time
from functools import partial

from workbench.app.events import Event
from workbench.app.jobs import JobScope
from workbench.app.live_register import RegisterController
from workbench.app.state import AppState
from workbench.attendance.recording import SightingCollector
from workbench.attendance.register import REVIEWS, SIGHTINGS, Cell
from workbench.datasets.dataset import Dataset
from workbench.detection.aligner import FaceAligner
from workbench.recognition.recognizer import Identification, Recognizer
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.video import cameras
from workbench.video.analysis import rescore_appearances
from workbench.video.appearances import AppearanceLog
from workbench.video.enrollment import GuidedEnrollment
from workbench.video.frame_reader import SourceStatus
from workbench.video.pipeline import create_tracker
from workbench.video.sources import FrameSource
from workbench.video.tracking import FaceTracker
from workbench.video.worker import FrameResult, RecognitionWorker

_TRACKER_JOB, _RESCORE_JOB, _CAMERAS_JOB = "live-tracker", "live-rescore", "live-cameras"


class LiveController:
    """Use it on the main thread, through `state.get_shared(LiveController)`.

    Attributes
    ----------
    log : AppearanceLog
        The appearances of the meeting that is being recorded.
    cameras : list of Camera
    result : FrameResult or None
        The newest result of the open source.
    source_changed : Event
        The source, its status or the list of cameras changed.
    result_changed : Event
    names_changed : Event
        An edit changed the names in the log.
    """

    def __init__(self, state: AppState) -> None:
        self.state = state
        self.log = AppearanceLog()
        self.register = state.get_shared(RegisterController)
        self.collector = SightingCollector(self.log)
        self.cameras: list[cameras.Camera] = []
        self.result: FrameResult | None = None
        self.is_paused = False
        self.source_changed: Event[*tuple[()]] = Event()
        self.result_changed: Event[*tuple[()]] = Event()
        self.names_changed: Event[*tuple[()]] = Event()
        self._worker: RecognitionWorker | None = None
        self._stopping_workers: list[RecognitionWorker] = []
        self._posted_notices: set[str] = set()
        self._scored_dataset: Dataset | None = None
        self.log.set_dataset(self.group)
        self.register.meeting_switched.connect(self.clear_log)
        self.names_changed.connect(self._request_recording)
        state.records_changed.connect(self._request_recording)
        state.people_renamed.connect(self._on_people_renamed)
        state.dataset_changed.connect(self._on_dataset_changed)
        state.settings_changed.connect(self.request_recognizer)
        state.training_started.connect(self.request_recognizer)
        state.recognizer_changed.connect(self._on_recognizer_changed)
        state.jobs.changed.connect(self._on_jobs_changed)

    @property
    def group(self) -> Dataset | None:
        """The people to look for. Nobody at a camera is in the sample database."""
        dataset = self.state.dataset
        return None if dataset is None or dataset.is_sample else dataset

    @property
    def aligner(self) -> FaceAligner | None:
        return FaceAligner(self.group.alignment) if self.group else None

    @property
    def recognizer(self) -> Recognizer | None:
        recognizer = self.state.recognizer
        return (
            recognizer if self.group and recognizer and not recognizer.dataset.is_sample else None
        )

    @property
    def has_register(self) -> bool:
        return self.group is not None and not self.state.document.is_sample

    @property
    def source(self) -> FrameSource | None:
        return self._worker.source if self._worker else None

    @property
    def status(self) -> SourceStatus | None:
        if self.result:
            return self.result.status
        return self._worker.reader.status if self._worker else None

    @property
    def has_ended(self) -> bool:
        return self.status is not None and self.status.state == "ended"

    @property
    def is_preparing(self) -> bool:
        """Whether the networks are still being loaded."""
        return self._worker is not None and self._worker.tracker is None

    @property
    def duration(self) -> float:
        return self._worker.reader.duration if self._worker else 0

    def refresh_cameras(self) -> None:
        def on_listed(found: list[cameras.Camera]) -> None:
            self.cameras = found
            self.source_changed.emit()

        self.state.jobs.submit(
            _CAMERAS_JOB, cameras.list_cameras, on_listed, scope=JobScope.SESSION
        )

    def start(self, source: FrameSource) -> None:
        """Open `source`. A video file waits at its first frame until the networks are loaded."""
        self._stop_worker()
        self.register.check_date()
        pending_results: list[FrameResult] = []

        def deliver_result() -> None:
            if pending_results and self._worker is worker:
                self._on_result(pending_results.pop())

        def post_result(result: FrameResult) -> None:
            pending_results[:] = [result]  # It replaces one that has not been drawn yet.
            self.state.jobs.call_on_main_thread(deliver_result)

        worker = RecognitionWorker(source, self.log, post_result, paused=not source.is_live)
        self._load_tracker(worker)
        self._worker = worker
        self._update_worker()
        self.request_recognizer(retry=True)
        self.source_changed.emit()
        self.result_changed.emit()

    def _load_tracker(self, worker: RecognitionWorker) -> None:
        def on_loaded(tracker: FaceTracker) -> None:
            worker.tracker = tracker
            for notice in tracker.notices:
                self._post_notice_once(notice)
            self.set_paused(self.is_paused)

        work = partial(create_tracker, aligner=self.aligner)
        self.state.jobs.submit(_TRACKER_JOB, work, on_loaded, scope=JobScope.SESSION)

    def _post_notice_once(self, text: str) -> None:
        if text not in self._posted_notices:
            self._posted_notices.add(text)
            self.state.post_notice(text)

    def stop(self) -> None:
        if self._worker:
            self._stop_worker()
            self._record_attendance()
            self.source_changed.emit()
            self.result_changed.emit()

    def _stop_worker(self) -> None:
        worker, self._worker, self.result, self.is_paused = self._worker, None, None, False
        if worker:
            worker.stop()
            workers = (*self._stopping_workers, worker)
            self._stopping_workers = [each for each in workers if not each.join(0)]
            self.state.jobs.cancel(_TRACKER_JOB)

    def shut_down(self, timeout: float) -> bool:
        """Stop, and return whether every device was released within `timeout` seconds."""
        self.stop()
        deadline = time.monotonic() + timeout
        return all(
            each.join(max(0, deadline - time.monotonic())) for each in self._stopping_workers
        )

    def set_paused(self, paused: bool) -> None:
        if worker := self._worker:
            self.is_paused = paused
            is_waiting = self.is_preparing and not worker.source.is_live
            worker.reader.set_paused(paused or is_waiting)
            self.source_changed.emit()

    def toggle_playback(self) -> None:
        """Pause or resume; a video that has ended plays again from its start."""
        if self.has_ended and self._worker:
            self._worker.seek(0)
            self.set_paused(False)
        else:
            self.set_paused(not self.is_paused)

    def seek(self, seconds: float) -> None:
        if self.has_ended:
            self.set_paused(True)
        if self._worker:
            self._worker.seek(seconds)

    def set_enrollment(self, enrollment: GuidedEnrollment | None) -> None:
        if self._worker:
            self._worker.enrollment = enrollment

    def set_focus(self, track_id: int | None) -> None:
        """Sample the track `track_id` at the highest rate."""
        if self._worker:
            self._worker.focus_id = track_id

    def request_recognizer(self, retry: bool = False) -> None:
        if self.group and (self._worker or len(self.log)):
            self.state.request_recognizer(retry)

    def get_person_style(self, name: str | None) -> int | None:
        is_enrolled = name and self.group and name in self.group.people
        return self.state.get_person_style(name) if name and is_enrolled else None

    def get_portrait(self, name: str | None) -> Array | None:
        """Return the first enrolled portrait of `name`, if the group has that person."""
        group = self.group
        if group is None or name is None or name not in group.people:
            return None
        return group.faces[group.names.index(name)].portrait

    def get_cells(self) -> dict[str, Cell]:
        """Return each person's cell in the meeting that is being recorded."""
        register, meeting = self.register.get_register(), self.register.meeting
        people = register.people if self.has_register else ()
        return {name: register.get_cell(name, meeting) for name in people}

    def clear_log(self) -> None:
        """Forget every appearance and unknown face. The register keeps what it has."""
        if self._worker and self._worker.source.is_live:
            self._worker.restart_tracks()
        else:
            self._stop_worker()  # The rest of a video must not count for another meeting.
        self.log.clear()
        self.collector = SightingCollector(self.log)
        self.source_changed.emit()
        self.names_changed.emit()

    def _request_recording(self) -> None:
        """Defer it, because the state may be halfway through a change."""
        self.state.jobs.call_on_main_thread(self._record_attendance)

    def _record_attendance(self) -> None:
        if self.collector.apply_reviews(self.state.get_records(REVIEWS)):
            self.names_changed.emit()
        if self.has_register:
            stored, meeting = self.state.get_records(SIGHTINGS), self.register.meeting
            self.register.save_sightings(self.collector.update_sightings(stored, meeting.id))

    def _on_result(self, result: FrameResult) -> None:
        if result.status.state == "failed":
            self.stop()
            self.state.post_error(result.error or WorkbenchError(result.status.message))
            return
        previous, self.result = self.result, result
        if previous is None or previous.status != result.status:
            if result.status.state == "running" and result.status.message:
                self._post_notice_once(result.status.message)
            self.source_changed.emit()
        if self.source and self.source.is_live:
            self.register.check_date()
        if self.collector.poll_changes():
            self._record_attendance()
        self.result_changed.emit()
        if result.status.state == "ended" and result.recognizer is not self.recognizer:
            self._rescore_appearances()

    def _update_worker(self) -> None:
        if self._worker:
            self._worker.aligner = self.aligner
            self._worker.recognizer = self.recognizer

    def _on_jobs_changed(self) -> None:
        if self.is_preparing and not self.state.jobs.is_active(_TRACKER_JOB):
            self.stop()  # Loading the networks failed, or was cancelled.

    def _on_people_renamed(self, new_names: dict[str, str]) -> None:
        self.log.rename_people(new_names)
        self.names_changed.emit()

    def _on_dataset_changed(self) -> None:
        self.log.set_dataset(self.group)
        self._update_worker()
        self.request_recognizer()
        self.names_changed.emit()

    def _on_recognizer_changed(self) -> None:
        self._update_worker()
        worker, recognizer = self._worker, self.recognizer
        # Only new faces rename the past: trying another kernel must not alter the register.
        if recognizer and recognizer.dataset is not self._scored_dataset:
            self._rescore_appearances()
        if worker and worker.tracker and recognizer and recognizer.verifier.uses_embedding:
            models = (worker.tracker.similarity_model, recognizer.verifier.similarity)
            if len({model.extractor.cache_key for model in models}) > 1:
                self._load_tracker(worker)  # The network was chosen or downloaded meanwhile.

    def _rescore_appearances(self) -> None:
        recognizer, appearances = self.recognizer, self.log.get_appearances()
        if recognizer is None or recognizer is not self.state.current_recognizer:
            return
        self._scored_dataset = recognizer.dataset

        def on_scored(results: dict[int, Identification]) -> None:
            self.log.set_recognized_names(results)
            self.names_changed.emit()

        cache = self.state.cache
        self.state.jobs.submit(
            _RESCORE_JOB, lambda: rescore_appearances(recognizer, appearances, cache), on_scored
        )
