"""Background jobs whose results are delivered on the main thread."""

import importlib
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, partial
from typing import Any, NamedTuple

from workbench.app.events import Event
from workbench.utils import progress
from workbench.utils.parallel import limit_blas_threads

type Publish[T] = Callable[[Callable[[], T]], None]

_MIN_PUBLISH_INTERVAL = 0.04
_MAX_PAUSE = 0.1
_import_lock = threading.Lock()
_thread_state = threading.local()
_main_thread_idle = threading.Event()
_main_thread_idle.set()


class JobScope(Enum):
    DATASET = auto()  # Cancelled when the dataset changes.
    SESSION = auto()  # Cancelled only on request.
    WRITE = auto()  # Never cancelled, and quitting waits for it.


class Progress(NamedTuple):
    """A `total` of zero means that the length is unknown."""

    activity: str
    done: int = 0
    total: int = 0


@cache
def _import_libraries() -> None:
    """Two threads that import one of these at once can each see a partially initialized module."""
    importlib.import_module("cv2")
    importlib.import_module("workbench.methods.base")


@contextmanager
def pause_jobs() -> Iterator[None]:
    """While drawing, hold jobs at their next cancellation check and use one BLAS thread."""
    _main_thread_idle.clear()
    try:
        with limit_blas_threads():
            yield
    finally:
        _main_thread_idle.set()


@contextmanager
def allow_interruption() -> Iterator[None]:
    """Within a `WRITE` job, let `JobRunner.interrupt_writes` end this block alone."""
    job = _thread_state.job
    job.is_interruptible = True
    try:
        with suppress(progress.Cancelled):
            yield
    finally:
        job.is_interruptible = False


def _lower_thread_priority() -> None:
    """Linux does not favor the foreground thread by itself, as other systems do."""
    if sys.platform == "linux":
        os.nice(5)  # On Linux this affects only the calling thread and those that it starts.


@dataclass(eq=False)
class Job[T]:
    key: str
    scope: JobScope
    work: Callable[..., T]
    on_result: Callable[[T], object]
    on_partial: Callable[[T], object] | None
    on_error: Callable[[Exception], object]
    progress: Progress = field(default_factory=lambda: Progress("Working"))
    cancelled: threading.Event = field(default_factory=threading.Event)
    next_publish_time: float = 0.0
    is_interruptible: bool = False
    is_interrupted: bool = False


class JobRunner:
    """Runs one job per key: a new job cancels the old one, and starts when that has unwound.

    Callbacks wait in a queue until the main thread calls `process_callbacks`. An event loop sets
    `wake_main_thread` to a thread-safe function that schedules that call.
    """

    def __init__(self) -> None:
        self.changed: Event[*tuple[()]] = Event()
        self.failed: Event[Exception] = Event()
        self.wake_main_thread: Callable[[], object] = lambda: None
        self._is_shut_down = False
        self._active_jobs: dict[str, Job[Any]] = {}
        self._threads: dict[str, threading.Thread] = {}
        self._callbacks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()

    def submit[T](
        self,
        key: str,
        work: Callable[..., T],
        on_result: Callable[[T], object],
        *,
        scope: JobScope = JobScope.DATASET,
        on_partial: Callable[[Any], object] | None = None,
        on_error: Callable[[Exception], object] | None = None,
    ) -> None:
        """Run `work()` in a thread. Without `on_error`, an exception is emitted as `failed`.

        With `on_partial`, the call is `work(publish)`, and `publish(build)` calls `build` only if
        `on_partial` keeps up.
        """
        if self._is_shut_down:  # A deferred redraw can still ask for work.
            return
        self._cancel_job(key)
        job = Job(key, scope, work, on_result, on_partial, on_error or self.failed.emit)
        self._active_jobs[key] = job
        if key not in self._threads:
            self._start_job(job)
        self.changed.emit()

    def _cancel_job(self, key: str) -> None:
        if job := self._active_jobs.pop(key, None):
            job.cancelled.set()

    def cancel(self, *keys: str) -> None:
        if active_keys := [key for key in keys if key in self._active_jobs]:
            for key in active_keys:
                self._cancel_job(key)
            self.changed.emit()

    def cancel_scopes(self, *scopes: JobScope) -> None:
        self.cancel(*(key for key, job in self._active_jobs.items() if job.scope in scopes))

    def interrupt_writes(self) -> None:
        """Skip the `allow_interruption` blocks of the running jobs."""
        for job in self._active_jobs.values():
            job.is_interrupted = True

    def is_active(self, key: str) -> bool:
        return key in self._active_jobs

    @property
    def active_keys(self) -> list[str]:
        return list(self._active_jobs)

    @property
    def is_idle(self) -> bool:
        return not self._threads and self._callbacks.empty()

    @property
    def is_writing(self) -> bool:
        return any(job.scope is JobScope.WRITE for job in self._active_jobs.values())

    @property
    def can_cancel(self) -> bool:
        jobs = self._active_jobs.values()
        return any(job.scope is not JobScope.WRITE or job.is_interruptible for job in jobs)

    def get_progress(self) -> Progress | None:
        """Return the progress of the oldest job of known length, else of the oldest job."""
        reports = [job.progress for job in self._active_jobs.values()]
        return min(reports, key=lambda report: not report.total, default=None)

    def call_on_main_thread(self, callback: Callable[[], object]) -> None:
        """Queue `callback`; any thread may call this."""
        self._callbacks.put(callback)
        self.wake_main_thread()

    def process_callbacks(self) -> None:
        for _ in range(self._callbacks.qsize()):
            try:
                callback = self._callbacks.get_nowait()
            except queue.Empty:  # A callback ran a nested event loop, which drained the queue.
                return
            callback()

    def wait_until_idle(self, timeout: float = 240) -> None:
        """Run callbacks until no job is left, for callers without an event loop."""
        deadline = time.monotonic() + timeout
        while not self.is_idle:
            if time.monotonic() > deadline:
                raise TimeoutError(f"Jobs {list(self._threads)} exceeded timeout={timeout}.")
            callback = None
            with suppress(queue.Empty):
                callback = self._callbacks.get(timeout=0.1)
            if callback:
                callback()

    def shut_down(self, timeout: float) -> bool:
        """Cancel all jobs and wait. Return False if one is still inside a long library call."""
        self._is_shut_down = True
        self.cancel(*self._active_jobs)
        deadline = time.monotonic() + timeout
        for thread in self._threads.values():
            thread.join(max(0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in self._threads.values())

    def _start_job(self, job: Job[Any]) -> None:
        thread = threading.Thread(target=self._run_job, name=job.key, args=[job], daemon=True)
        self._threads[job.key] = thread
        thread.start()

    def _run_job(self, job: Job[Any]) -> None:
        def on_progress(activity: str, done: int, total: int) -> None:
            job.progress = Progress(activity, done, total)

        def is_cancelled() -> bool:
            _main_thread_idle.wait(_MAX_PAUSE)
            return job.cancelled.is_set() or (job.is_interruptible and job.is_interrupted)

        def publish(build: Callable[[], Any]) -> None:
            if (start_time := time.monotonic()) >= job.next_publish_time:
                job.next_publish_time = float("inf")  # Until the main thread has handled this one.
                self.call_on_main_thread(partial(self._deliver_partial, job, build(), start_time))

        deliver: Callable[[], object] | None = None
        try:
            _thread_state.job = job
            _lower_thread_priority()
            with _import_lock:
                _import_libraries()
            with progress.track_progress(on_progress, is_cancelled):
                progress.check_cancelled()
                result = job.work(publish) if job.on_partial else job.work()
                deliver = partial(job.on_result, result)
        except progress.Cancelled:
            pass
        except Exception as error:
            deliver = partial(job.on_error, error)
        finally:
            self.call_on_main_thread(partial(self._finish_job, job, deliver))

    def _deliver_partial(self, job: Job[Any], value: Any, start_time: float) -> None:
        if job is self._active_jobs.get(job.key) and job.on_partial:
            job.on_partial(value)
            now = time.monotonic()
            job.next_publish_time = now + max(_MIN_PUBLISH_INTERVAL, 2 * (now - start_time))

    def _finish_job(self, job: Job[Any], deliver: Callable[[], object] | None) -> None:
        self._threads.pop(job.key).join()
        active_job = self._active_jobs.get(job.key)
        if job is not active_job:
            if active_job:
                self._start_job(active_job)
            return
        del self._active_jobs[job.key]
        try:
            if deliver:
                deliver()
        finally:
            self.changed.emit()


class BackgroundValue[A, T]:
    """The result of `compute(argument)` for the argument that was last requested.

    With `is_incremental`, the call is `compute(argument, publish)`, and each published result
    becomes `latest`. A job that was cancelled or failed runs again only after `resume`.

    Attributes
    ----------
    latest, latest_argument
        The last result and its argument, which can be those of an earlier request.
    changed : Event
        Emitted when a job has delivered a result or failed.
    """

    def __init__(
        self,
        jobs: JobRunner,
        key: str,
        compute: Callable[..., T],
        on_ready: Callable[[], object] | None = None,
        *,
        is_incremental: bool = False,
    ) -> None:
        self._jobs, self._key = jobs, key
        self._compute = compute if is_incremental else lambda argument, _: compute(argument)
        self.changed: Event[*tuple[()]] = Event()
        if on_ready:
            self.changed.connect(on_ready)
        self.latest: T | None = None
        self.latest_argument: A | None = None
        self.error: Exception | None = None
        # These hold an argument, or nothing, because None is a valid argument.
        self._requested: tuple[A, ...] = ()
        self._completed: tuple[A, ...] = ()

    @property
    def current(self) -> T | None:
        """The complete result for the last request, or None."""
        return self.latest if self._requested and self._completed == self._requested else None

    @property
    def is_running(self) -> bool:
        return self._jobs.is_active(self._key)

    @property
    def is_stopped(self) -> bool:
        """Whether the job for the last request was cancelled or failed."""
        return self._requested not in ((), self._completed) and not self.is_running

    def request(self, argument: A, is_quick: bool = False, waits: bool = False) -> None:
        """Compute the result for `argument`, unless that was also the last request.

        With `is_quick`, it is computed at once on this thread. With `waits`, a running job
        finishes first: while a slider is dragged, replacing each job would show no result.
        """
        if (argument,) == self._requested:
            return
        self._requested, self.error = (argument,), None
        if self._completed == self._requested:
            self._jobs.cancel(self._key)
        elif is_quick:
            self._jobs.cancel(self._key)
            self.latest = self._compute(argument, lambda _: None)
            self.latest_argument, self._completed = argument, (argument,)
        elif not (waits and self.is_running):
            self._submit_job()

    def suspend(self) -> None:
        """Cancel a running job, which the next request starts again."""
        if self.is_running:
            self._requested = ()
            self._jobs.cancel(self._key)

    def resume(self) -> None:
        """Let the next request repeat a job that was cancelled or failed."""
        if self.is_stopped:
            self._requested, self.error = (), None

    def clear(self) -> None:
        """Drop the result and the request."""
        self._requested = self._completed = ()
        self.latest = self.latest_argument = self.error = None
        self._jobs.cancel(self._key)

    def _submit_job(self) -> None:
        (argument,) = submitted = self._requested

        def on_result(result: T, is_complete: bool = True) -> None:
            self.latest, self.latest_argument = result, argument
            self._completed = submitted if is_complete else ()
            if is_complete and self._requested != submitted:
                self._submit_job()
            self.changed.emit()

        def on_error(error: Exception) -> None:
            if self._requested != submitted:
                self._submit_job()
                return
            self.error = error
            self._jobs.failed.emit(error)
            self.changed.emit()

        work, on_partial = partial(self._compute, argument), partial(on_result, is_complete=False)
        self._jobs.submit(self._key, work, on_result, on_partial=on_partial, on_error=on_error)
