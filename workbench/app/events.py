"""A minimal observer list, so that the application state needs no Qt."""

from collections.abc import Callable


class Event[*Arguments]:
    """Calls its handlers synchronously, in the order of connection, on the emitting thread."""

    def __init__(self) -> None:
        self._handlers: list[Callable[[*Arguments], object]] = []

    def connect(self, handler: Callable[[*Arguments], object]) -> None:
        self._handlers.append(handler)

    def emit(self, *arguments: *Arguments) -> None:
        for handler in tuple(self._handlers):
            handler(*arguments)
