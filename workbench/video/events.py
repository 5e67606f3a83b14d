"""Enter and exit events, derived from the appearance log."""

import math
from typing import Literal, NamedTuple

from workbench.video.appearances import Appearance, AppearanceLog
from workbench.video.samples import GOOD_QUALITY

# An unknown face enters after a delay, so that one that is about to be named enters only once.
UNKNOWN_DELAY, POOR_VIEW_DELAY = 1.0, 10.0


class PresenceEvent(NamedTuple):
    """Each "enter" has one "exit" with the same `appearance.track_id`."""

    kind: Literal["enter", "exit"]
    time: float
    appearance: Appearance


class EventDetector:
    """Call `collect_events` after every frame, and once after the tracks have been finished.

    A face exits and enters again when its name changes, or whether it is a possible photo.
    """

    def __init__(self, log: AppearanceLog) -> None:
        self._log = log
        self._open: dict[int, Appearance] = {}
        self._due_times: dict[int, float] = {}  # Of the open appearances that have not entered.

    def collect_events(self) -> list[PresenceEvent]:
        events, previous, due_times = [], self._open, self._due_times
        self._open = {each.track_id: each for each in self._log.get_open_appearances()}
        self._due_times = {}
        for track_id, old in previous.items():
            if track_id not in self._open:
                if track_id in due_times:
                    if not self._log.get_appearance(track_id):
                        continue  # It was merged into another, or was too brief.
                    events.append(PresenceEvent("enter", old.start, old))
                events.append(PresenceEvent("exit", old.end, old))
        for track_id, new in self._open.items():
            if track_id in previous and track_id not in due_times:
                old = previous[track_id]
                if (old.name, old.is_possible_photo) != (new.name, new.is_possible_photo):
                    events += (
                        PresenceEvent("exit", new.end, old),
                        PresenceEvent("enter", new.end, new),
                    )
                continue
            delay = UNKNOWN_DELAY if new.samples[0].quality >= GOOD_QUALITY else POOR_VIEW_DELAY
            due_time = min(due_times.get(track_id, math.inf), new.end + delay)
            if new.name or new.end >= due_time:
                events.append(PresenceEvent("enter", new.start, new))
            else:
                self._due_times[track_id] = due_time
        return events
