"""Reading a source on its own thread, keeping only the newest frame and recovering from faults."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from workbench.utils.errors import USER_ERRORS, format_error
from workbench.video.sources import Capture, Frame, FrameSource

WARM_UP_TIMEOUT_SECONDS = 12.0
RETRY_DELAY_SECONDS = 1.0

_MAX_BLOCKED_THREADS = 4
_MAX_DARK_LEVEL = 24
_MAX_SKIPPED_SECONDS = 0.2  # Longer gaps lose people who are briefly in view.


@dataclass(frozen=True)
class SourceStatus:
    """While the source is running, `message` is a notice or ""."""

    state: Literal["opening", "running", "lost", "failed", "ended"]
    message: str = ""


class FrameReader:
    """Starts at once. A video file plays at its own speed, unless its frames are taken too slowly.

    `on_frame` gets every frame on the reading thread, and must return at once.

    A driver call cannot be interrupted. A thread that is blocked in one is abandoned, and
    releases its device if the call returns.
    """

    def __init__(
        self,
        source: FrameSource,
        paused: bool = False,
        on_frame: Callable[[Frame], object] = lambda _: None,
    ) -> None:
        self.source, self._on_frame = source, on_frame
        self.running_status = SourceStatus("running")
        self.status = SourceStatus("opening", f"Opening {source.name}…")
        self.duration = 0.0
        self.is_paused = paused
        self._condition = threading.Condition()
        self._newest_frame: Frame | None = None
        self._seek_time: float | None = None
        self._deadline = math.inf
        self._taken_time = 0.0
        self._threads: list[threading.Thread] = []
        self._cancelled = threading.Event()
        self._is_stopped = False
        self._start_thread()

    def get_frame(self, timeout: float) -> Frame | None:
        """Return the newest frame not yet taken. Calling this also detects a silent source."""
        with self._condition:
            if self._newest_frame is None:
                self._condition.wait(timeout)
            frame, self._newest_frame = self._newest_frame, None
            if frame:
                self._taken_time = frame.time
                self._condition.notify_all()
            elif time.monotonic() > self._deadline and not self._is_stopped:
                self._handle_timeout()
            return frame

    def set_paused(self, paused: bool) -> None:
        """Hold a video file at its position; a live source's frames are discarded meanwhile."""
        with self._condition:
            self.is_paused = paused
            self._condition.notify_all()

    def seek(self, seconds: float) -> None:
        """Move a video file to `seconds`, even after its end. If paused, one frame is delivered."""
        with self._condition:
            if self.source.is_live or self._is_stopped:
                return
            self._seek_time, self._newest_frame = seconds, None
            if self.status.state == "ended":
                self.status = self.running_status
                self._start_thread()
            self._condition.notify_all()

    def stop(self) -> None:
        with self._condition:
            self._is_stopped, self._newest_frame = True, None
            self._cancelled.set()
            self._condition.notify_all()

    def join(self, timeout: float) -> bool:
        """Wait for the device to be released; return False if a thread is still blocked."""
        deadline = time.monotonic() + timeout
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in self._threads)

    def _start_thread(self) -> None:
        self._cancelled.set()
        self._cancelled, self._deadline = threading.Event(), math.inf
        thread = threading.Thread(None, self._run, "frame-reader", [self._cancelled], daemon=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()

    def _handle_timeout(self) -> None:
        """Give up on a live source that has never delivered a frame, and reopen any other."""
        self._cancelled.set()
        if self.status.state == "opening":
            message = f"{self.source.name} delivers no frames; another program may be using it."
            self.status, self._deadline = SourceStatus("failed", message), math.inf
            return
        self._mark_lost(f"{self.source.name} stopped sending frames.")
        self._deadline = time.monotonic() + RETRY_DELAY_SECONDS
        if sum(thread.is_alive() for thread in self._threads) < _MAX_BLOCKED_THREADS:
            self._start_thread()

    def _mark_lost(self, cause: str) -> None:
        self.status = SourceStatus("lost", f"{cause} Reconnecting…")

    def _run(self, cancelled: threading.Event) -> None:
        while not cancelled.is_set():
            error_message = ""
            try:
                self._read_until_end(self.source.open(), cancelled)
            except USER_ERRORS as error:
                error_message = format_error(error)
            with self._condition:
                if cancelled.is_set():
                    return
                self._condition.notify_all()
                if self.status.state == "opening" or (error_message and not self.source.is_live):
                    message = error_message or f"{self.source.name} delivers no frames."
                    self.status = SourceStatus("failed", message)
                    return
                if self._seek_time is not None:  # Requested just as the file ended.
                    continue
                if not self.source.is_live:
                    self.status = SourceStatus("ended", f"{self.source.name} has ended.")
                    return
                self._mark_lost(error_message)
            cancelled.wait(RETRY_DELAY_SECONDS)

    def _read_until_end(self, capture: Capture, cancelled: threading.Event) -> None:
        try:
            self.duration = capture.duration
            self.running_status = SourceStatus("running", capture.notice)
            if self.source.is_live:
                self._read_live_source(capture, cancelled)
            else:
                self._play_video(capture, cancelled)
        finally:
            capture.release()

    def _publish_frame(self, frame: Frame) -> None:
        self._newest_frame, self.status = frame, self.running_status
        self._on_frame(frame)
        self._condition.notify_all()

    def _read_live_source(self, capture: Capture, cancelled: threading.Event) -> None:
        def extend_deadline(timeout: float, frame: Frame | None = None) -> None:
            with self._condition:
                if not cancelled.is_set():
                    self._deadline = time.monotonic() + timeout
                    if frame and not (self.is_paused and self.status.state == "running"):
                        self._publish_frame(frame)

        # DirectShow and AVFoundation reads fail, rather than block, until the first frame.
        extend_deadline(WARM_UP_TIMEOUT_SECONDS)
        previous_sample = None
        while not cancelled.is_set():
            if (frame := capture.read()) is None:
                cancelled.wait(0.01)
                continue
            if not self.source.can_repeat_frames:
                sample = frame.image[::8, ::8]
                is_first, is_dark = previous_sample is None, sample.max() <= _MAX_DARK_LEVEL
                is_repeat = not is_dark and np.array_equal(sample, previous_sample)  # type: ignore[arg-type]
                previous_sample = sample
                if is_first or is_repeat:  # A frozen camera delivers a first frame too.
                    cancelled.wait(0.01)
                    continue
            extend_deadline(self.source.frame_timeout, frame)

    def _play_video(self, capture: Capture, cancelled: threading.Event) -> None:
        clock_offset: float | None = None  # Monotonic time minus video time.
        while not cancelled.is_set():
            with self._condition:
                seek_time, self._seek_time = self._seek_time, None
            if seek_time is not None:
                capture.seek(seek_time)
                clock_offset = None
            if (frame := capture.read()) is None:
                return
            with self._condition:
                if clock_offset is None:  # Shown at once, even while paused.
                    clock_offset = time.monotonic() - frame.time
                else:
                    clock_offset = self._wait_until_due(frame, clock_offset, cancelled)
                if not cancelled.is_set() and self._seek_time is None:
                    self._publish_frame(frame)

    def _wait_until_due(
        self, frame: Frame, clock_offset: float, cancelled: threading.Event
    ) -> float:
        """Return the clock offset, which any delay moves. The caller holds the condition."""
        while not cancelled.is_set() and self._seek_time is None:
            is_ahead = self._newest_frame and frame.time - self._taken_time > _MAX_SKIPPED_SECONDS
            if self.is_paused or is_ahead:
                self._condition.wait()
                clock_offset = time.monotonic() - frame.time
            elif (delay := clock_offset + frame.time - time.monotonic()) > 0:
                self._condition.wait(delay)
            else:
                break
        return clock_offset
