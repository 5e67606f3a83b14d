"""Running independent work on several threads."""

import contextvars
import ctypes
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

lazy import joblib
lazy import threadpoolctl

from workbench.utils import progress

MAX_WORKERS = 8
RELEASE_DELAY_SECONDS = 30.0
_MAX_PENDING_ITEMS = 256

_lock = threading.Lock()
_counts_to_restore: list[list[int]] = []


@cache
def _get_blas_libraries() -> list[Any]:
    # threadpoolctl 3.8 lacks the name of NumPy's DLL on Windows.
    threadpoolctl.OpenBLASController.filename_prefixes += ("scipy_openblas",)
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_get_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)
        # OpenBLAS's controller would otherwise silently ignore other threads' changes.
        getattr(library, "clear_controlling_thread", lambda: None)()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, so that it does not compete with the worker threads.

    The limit is process-wide, so overlapping jobs undo it as one stack, whichever ends first.
    """
    with _lock:
        _counts_to_restore.append([library.get_num_threads() for library in _get_blas_libraries()])
        _set_blas_threads([1] * len(_get_blas_libraries()))
    try:
        yield
    finally:
        with _lock:
            _set_blas_threads(_counts_to_restore.pop())


def get_worker_count() -> int:
    return min(joblib.cpu_count(), MAX_WORKERS)


def map_parallel[T, R](
    function: Callable[[T], R], items: Sequence[T], activity: str, workers: int = MAX_WORKERS
) -> Iterator[R]:
    """Yield `function(item)` in order, with progress. No work outlives the iteration.

    Threads, not processes: NumPy and OpenCV release the GIL, and the caches stay shared.
    """
    workers = min(workers, get_worker_count(), len(items))
    if workers <= 1:
        yield from progress.iterate_with_progress(map(function, items), activity, len(items))
        return
    context = contextvars.copy_context()

    def run_item(item: T) -> R:
        with progress.track_progress(None):
            progress.check_cancelled()
            return function(item)

    def run_in_context(item: T) -> R:
        return context.copy().run(run_item, item)

    with limit_blas_threads(), ThreadPoolExecutor(workers) as executor:
        try:
            results = executor.map(run_in_context, items, buffersize=_MAX_PENDING_ITEMS)
            yield from progress.iterate_with_progress(results, activity, len(items))
        finally:
            executor.shutdown(cancel_futures=True)


class ObjectPool[T]:
    """Lends each thread its own expensive object. All but one idle object are freed on a timer."""

    def __init__(self, factory: Callable[[], T]) -> None:
        self._factory = factory
        self._idle: list[T] = []
        self._timer: threading.Timer | None = None

    @contextmanager
    def acquire(self) -> Iterator[T]:
        """Yield an idle or new object. It is discarded if the block raises."""
        try:
            item = self._idle.pop()
        except IndexError:
            item = self._factory()
        yield item
        self._idle.append(item)
        if len(self._idle) > 1 and not self._timer:
            self._timer = timer = threading.Timer(RELEASE_DELAY_SECONDS, self._release_surplus)
            timer.daemon = True
            timer.start()

    def _release_surplus(self) -> None:
        self._timer = None
        del self._idle[:-1]
        if sys.platform == "linux":  # glibc would keep most of the freed memory.
            ctypes.CDLL(None).malloc_trim(0)
