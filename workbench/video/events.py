"""Enter and exit events, derived from the appearance log."""

from dataclasses import dataclass
from typing import Literal

from workbench.video.appearances import Appearance, AppearanceLog

# An unknown face enters after a delay, so that one that is about to be named enters only once.
UNKNOWN_DELAY, POOR_VIEW_DELAY = 1.0, 10.0

_GOOD_QUALITY = 0.5


@dataclass(frozen=True)
class PresenceEvent:
    """`name` is None for an unknown person. Each "enter" has one "exit" with its `track_id`."""

    kind: Literal["enter", "exit"]
    name: str | None
    time: float
    track_id: int
    score: float
    is_live: bool | None
    suggestion: str | None


def _create_event(kind: Literal["enter", "exit"], time: float, each: Appearance) -> PresenceEvent:
    return PresenceEvent(
        kind, each.name, time, each.track_id, each.score, each.is_live, each.suggestion
    )


class EventDetector:
    """Call `collect_events` after every frame, and once after the tracks have been finished.

    A face exits and enters again when its name changes, or whether it is a possible photo.
    """

    def __init__(self, log: AppearanceLog) -> None:
        self._log = log
        self._open: dict[int, Appearance] = {}
        self._entered_ids: set[int] = set()
        self._due_times: dict[int, float] = {}

    def collect_events(self) -> list[PresenceEvent]:
        events, previous = [], self._open
        self._open = {each.track_id: each for each in self._log.get_open_appearances()}
        for track_id in sorted(previous.keys() - self._open.keys()):
            appearance, has_entered = previous[track_id], track_id in self._entered_ids
            if has_entered or self._log.get_appearance(track_id):
                if not has_entered:
                    events.append(_create_event("enter", appearance.start, appearance))
                events.append(_create_event("exit", appearance.end, appearance))
            self._entered_ids.discard(track_id)
            self._due_times.pop(track_id, None)
        for track_id, new in self._open.items():
            if track_id in self._entered_ids:
                old = previous[track_id]
                if (old.name, old.is_possible_photo) != (new.name, new.is_possible_photo):
                    events += (
                        _create_event("exit", new.end, old),
                        _create_event("enter", new.end, new),
                    )
            elif new.name or new.end >= self._update_due_time(new):
                self._entered_ids.add(track_id)
                events.append(_create_event("enter", new.start, new))
        return events

    def _update_due_time(self, appearance: Appearance) -> float:
        delay = POOR_VIEW_DELAY if appearance.samples[0].quality < _GOOD_QUALITY else UNKNOWN_DELAY
        due_time = appearance.end + delay
        due_time = min(due_time, self._due_times.get(appearance.track_id, due_time))
        self._due_times[appearance.track_id] = due_time
        return due_time
