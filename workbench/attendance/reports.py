"""The register as tables, JSON and a printable report, and an appearance log as tables."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import batched
from typing import Any

from workbench.attendance.register import STATUSES, Cell, Meeting, Register
from workbench.reporting.report import Report, Table
from workbench.video.appearances import Appearance, format_time

_MEETINGS_PER_PRINTED_TABLE = 5  # As many as fit the width of an A4 page.


def create_register_table(register: Register, meetings: Sequence[Meeting] | None = None) -> Table:
    """Return each person's totals, and status at `meetings`; the default is all of them."""
    meetings = register.meetings if meetings is None else meetings
    heading = ["Name", *map(str.capitalize, STATUSES), *map(Meeting.describe, meetings)]
    rows = [
        [person, *register.count_statuses(person)]
        + [register.get_cell(person, meeting).status for meeting in meetings]
        for person in register.people
    ]
    return Table("Register", heading, rows)


def create_detail_table(register: Register) -> Table:
    """Return one row for each person at each meeting."""
    rows = []
    for meeting in register.meetings:
        for person in register.people:
            cell = register.get_cell(person, meeting)
            seen = (cell.sighting.time, cell.sighting.liveness) if cell.sighting else ("", "")
            rows.append([meeting.title, str(meeting.date), person, cell.status, cell.origin, *seen])
    heading = ["Meeting", "Date", "Name", "Status", "Set by", "First seen", "Liveness"]
    return Table("Register details", heading, rows)


def _format_printed_cell(cell: Cell) -> str:
    if cell.manual_status:
        return f"{cell.status} (set by hand)"
    has_note = cell.sighting and cell.sighting.liveness != "passed"
    return (
        f"{cell.status} ({cell.sighting.liveness})" if cell.sighting and has_note else cell.status
    )


def create_printable_report(register: Register, title: str) -> Report:
    tables = [create_register_table(register, ())]
    for meetings in batched(register.meetings, _MEETINGS_PER_PRINTED_TABLE, strict=False):
        rows = [
            [person, *(_format_printed_cell(register.get_cell(person, each)) for each in meetings)]
            for person in register.people
        ]
        rows.append(["Attended", *(str(register.count_attendees(each)) for each in meetings)])
        heading = ["Name", *map(Meeting.describe, meetings)]
        tables.append(Table(f"{meetings[0].date} to {meetings[-1].date}", heading, rows))
    note = (
        'A plain "present" was set by the camera, and passed the liveness check. "Not checked" '
        "means that the check could not be made."
    )
    return Report(f"Register of {title}", [note], tables)


def serialize_register(register: Register) -> dict[str, Any]:
    """Return what `attendance --json` prints."""

    def map_cells(meeting: Meeting, get_value: Callable[[Cell], Any]) -> dict[str, Any]:
        return {name: get_value(register.get_cell(name, meeting)) for name in register.people}

    meetings = [
        {
            "title": meeting.title,
            "date": str(meeting.date),
            "status": map_cells(meeting, lambda cell: cell.status),
            "set_by": map_cells(meeting, lambda cell: cell.origin or None),
            "liveness": map_cells(meeting, lambda cell: cell.sighting and cell.sighting.liveness),
        }
        for meeting in register.meetings
    ]
    return {"meetings": meetings}


def create_appearance_tables(appearances: Sequence[Appearance]) -> list[Table]:
    """Return each person's time in view of each source, and then every appearance."""
    groups, totals, rows = defaultdict(list), [], []
    for each in appearances:
        times = format_time(each.start, each.source), format_time(each.end, each.source)
        note = "possible photo" if each.is_possible_photo else ""
        rows.append([each.name or "Unknown", *times, round(each.score, 3), each.source.name, note])
        if each.is_present:
            groups[each.name, each.source].append((each.start, each.end))
    for (name, source), intervals in groups.items():
        seconds, last_end = 0.0, -math.inf
        for start, end in sorted(intervals):  # Their union, so that a replay counts once.
            seconds += max(0, end - max(start, last_end))
            last_end = max(last_end, end)
        times = format_time(min(intervals)[0], source), format_time(last_end, source)
        totals.append([name, *times, round(seconds, 1), source.name])
    return [
        Table(
            "Time in view", ["Name", "First seen", "Last seen", "Total seconds", "Source"], totals
        ),
        Table("Appearances", ["Name", "From", "To", "Score", "Source", "Note"], rows),
    ]
