"""Progress and cancellation for long loops, without passing a callback through every layer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Cancelled(Exception):
    """Unwinds a job whose result is no longer needed."""


type ProgressCallback = Callable[[str, int, int], None]

_progress_callback: ContextVar[ProgressCallback | None] = ContextVar("report", default=None)
_stop_predicate: ContextVar[Callable[[], bool] | None] = ContextVar("stop", default=None)


@contextmanager
def track_progress(
    on_progress: ProgressCallback | None, stop: Callable[[], bool] | None = None
) -> Iterator[None]:
    """Send this thread's progress to `on_progress`, and cancel its work once `stop()` is true."""
    with _progress_callback.set(on_progress), _stop_predicate.set(stop or _stop_predicate.get()):
        yield


def check_cancelled() -> None:
    """Raise `Cancelled` if the job has been told to stop."""
    if (stop := _stop_predicate.get()) and stop():
        raise Cancelled


def report_progress(activity: str, completed: int = 0, total: int = 0) -> None:
    """Report the current `activity`; a `total` of zero means that its length is unknown."""
    check_cancelled()
    if on_progress := _progress_callback.get():
        on_progress(activity, completed, total)


def iterate_with_progress[T](items: Iterable[T], activity: str, total: int) -> Iterator[T]:
    """Yield `items`, reporting after each."""
    report_progress(activity, 0, total)
    for completed, item in enumerate(items, 1):
        yield item
        report_progress(activity, completed, total)


def get_final_result[T](partial_results: Iterable[T]) -> T:
    """Return the last of `partial_results`, without keeping the earlier ones."""
    return deque(partial_results, maxlen=1)[0]
