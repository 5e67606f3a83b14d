"""A pool of objects that are expensive to create and not thread-safe."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class ObjectPool[T]:
    """Lends each concurrent caller its own object; unlike thread locals, these outlive threads."""

    def __init__(self, factory: Callable[[], T]) -> None:
        self._factory = factory
        self._idle: list[T] = []

    @contextmanager
    def acquire(self) -> Iterator[T]:
        """Yield an idle or new object. It is discarded if the block raises."""
        try:
            item = self._idle.pop()
        except IndexError:
            item = self._factory()
        yield item
        self._idle.append(item)
