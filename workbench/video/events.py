"""Enter and exit events, derived from the appearance log."""

from dataclasses import dataclass
from typing import Literal

from workbench.video.appearances import Appearance, AppearanceLog

UNKNOWN_DELAY = 1.0  # Most known faces are named within this time, and then enter only once.


@dataclass(frozen=True)
class PresenceEvent:
    """`name` is None for an unknown person. Each "enter" has one "exit" with its `track_id`."""

    kind: Literal["enter", "exit"]
    name: str | None
    time: float
    track_id: int
    score: float


class EventDetector:
    """Call `collect_events` after every frame, and once after the tracks have been finished."""

    def __init__(self, log: AppearanceLog) -> None:
        self._log = log
        self._open: dict[int, Appearance] = {}
        self._entered: dict[int, str | None] = {}

    def collect_events(self) -> list[PresenceEvent]:
        events: list[PresenceEvent] = []

        def add_event(kind: Literal["enter", "exit"], appearance: Appearance, time: float) -> None:
            track_id = appearance.track_id
            if kind == "enter":
                self._entered[track_id] = appearance.name
            name = appearance.name if kind == "enter" else self._entered.pop(track_id)
            events.append(PresenceEvent(kind, name, time, track_id, appearance.score))

        previous = self._open
        self._open = {each.track_id: each for each in self._log.get_open_appearances()}
        for track_id, appearance in previous.items():
            if track_id not in self._open:
                if track_id not in self._entered and self._log.get_appearance(track_id):
                    add_event("enter", appearance, appearance.start)
                if track_id in self._entered:
                    add_event("exit", appearance, appearance.end)
        for track_id, appearance in self._open.items():
            if track_id not in self._entered:
                if appearance.name or appearance.duration >= UNKNOWN_DELAY:
                    add_event("enter", appearance, appearance.start)
            elif self._entered[track_id] != appearance.name:
                add_event("exit", appearance, appearance.end)
                add_event("enter", appearance, appearance.end)
        return events
