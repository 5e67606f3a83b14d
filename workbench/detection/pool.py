"""A pool of objects that are expensive to create and not thread-safe."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

RELEASE_DELAY_SECONDS = 30.0


class ObjectPool[T]:
    """Lends each concurrent caller its own object. Idle ones, but one, are freed after a delay."""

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
