"""The open document's register, and the meeting that the Live page records."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import replace

from workbench.app.events import Event
from workbench.app.state import AppState, Records
from workbench.attendance import register
from workbench.attendance.register import (
    MANUAL_MARKS,
    MEETINGS,
    SIGHTINGS,
    ManualMark,
    Meeting,
    Register,
    Sighting,
    Status,
)
from workbench.utils.errors import WorkbenchError


class RegisterController:
    """Use it through `state.get_shared(RegisterController)`. Every change is saved at once.

    Attributes
    ----------
    meeting : Meeting
        The meeting being recorded: today's latest, unless the user has chosen another one today.
        If today has none, it is stored with its first sighting.
    meeting_switched : Event
    """

    def __init__(self, state: AppState) -> None:
        self._state = state
        self.meeting_switched: Event[*tuple[()]] = Event()
        self._select_default_meeting()
        state.document_opened.connect(self._select_default_meeting)
        state.records_changed.connect(self._on_records_changed)

    def get_register(self) -> Register:
        dataset = self._state.dataset
        return Register(dataset.people if dataset else (), self._state.get_records)

    def select_meeting(self, meeting: Meeting) -> None:
        self.meeting, self._selection_date = meeting, register.get_today()
        self._is_stored = meeting in self._state.get_records(MEETINGS)
        self.meeting_switched.emit()

    def check_date(self) -> None:
        """Move on to today's meeting if the window has been open since an earlier day."""
        if self._selection_date != register.get_today():
            self._select_default_meeting()

    def _select_default_meeting(self) -> None:
        today = register.get_today()
        meetings, default = self._state.get_records(MEETINGS), Meeting(str(today))
        if all(each.id != str(today) for each in meetings):
            default = replace(default, id=str(today))  # Two windows then create the same one.
        self.select_meeting(next((m for m in reversed(meetings) if m.date == today), default))

    def _on_records_changed(self) -> None:
        meetings = {each.id: each for each in self._state.get_records(MEETINGS)}
        if self.meeting.id in meetings:
            self.meeting, self._is_stored = meetings[self.meeting.id], True
        elif self._state.document.is_sample:  # The start of the group was undone.
            self._is_stored = False
        elif self._is_stored:  # It was deleted. Its log must not fill another meeting.
            self._select_default_meeting()

    def save_sightings(self, sightings: Sequence[Sighting]) -> None:
        if set(sightings) != set(self._state.get_records(SIGHTINGS)):
            if not self._is_stored:
                self._state.set_records(MEETINGS, self._merge_meeting(self.meeting), save=True)
            self._state.set_records(SIGHTINGS, sightings, save=True)

    def _merge_meeting(self, meeting: Meeting) -> list[Meeting]:
        meetings = {each.id: each for each in (*self._state.get_records(MEETINGS), meeting)}
        return list(meetings.values())

    def save_meeting(self, meeting: Meeting, title: str, date: datetime.date) -> Meeting:
        """Add or change `meeting`. Titles are unique, because `watch --meeting` refers to them."""
        meeting = replace(meeting, title=register.normalize_title(title), date=date)
        meetings = self._merge_meeting(meeting)
        if [each.title for each in meetings].count(meeting.title) > 1:
            raise WorkbenchError(f"There is already a meeting called {meeting.title}.")
        # Undoing a new meeting would hide whatever the camera had since recorded in it.
        is_new = len(meetings) > len(self._state.get_records(MEETINGS))
        self._state.set_records(MEETINGS, meetings, "" if is_new else "Edit a meeting", save=True)
        return meeting

    def delete_meeting(self, meeting: Meeting) -> None:
        state = self._state
        assert state.dataset is not None
        records: Records = {
            MEETINGS: [each for each in state.get_records(MEETINGS) if each.id != meeting.id],
            SIGHTINGS: [s for s in state.get_records(SIGHTINGS) if s.meeting_id != meeting.id],
            MANUAL_MARKS: [m for m in state.get_records(MANUAL_MARKS) if m.id != meeting.id],
        }
        state.apply_edit(state.dataset, f"Delete {meeting.title}", save=True, records=records)

    def set_status(self, cells: Iterable[tuple[str, Meeting]], status: Status | None) -> None:
        """Set (person, meeting) `cells` by hand; None leaves them to the camera again."""
        keys = [(meeting.id, person) for person, meeting in cells]
        marks = {(each.id, each.person): each for each in self._state.get_records(MANUAL_MARKS)}
        for key in keys:
            marks.pop(key, None)
        added = [ManualMark(*key, status) for key in keys] if status else []
        description = f"Mark {status}" if status else "Reset attendance"
        self._state.set_records(MANUAL_MARKS, [*marks.values(), *added], description, save=True)
