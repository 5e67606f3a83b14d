"""Taking the roll through real clicks, over several days and restarts."""

import csv
import datetime

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from testkit.driver import wait_until
from testkit.footage import PORTRAITS, create_group, create_scene, write_video
from testkit.live_driver import (
    click_face,
    get_labels,
    play_to_end,
    submit_meeting_title,
    type_name,
    wait_for_labels,
)
from workbench import Recognizer

FIRST_MEETING_COLUMN = 4


@pytest.fixture
def set_day(monkeypatch):
    """A function that sets today's date to that day of March 2027."""

    def set_day(day):
        today = datetime.date(2027, 3, day)
        monkeypatch.setattr("workbench.attendance.register.get_today", lambda: today)

    set_day(1)
    return set_day


@pytest.fixture
def open_live(create_ui, set_day):
    """A function that starts the window on a day, on the Live page."""

    def open_live(day, path=None):
        set_day(day)
        ui = create_ui(path)
        ui.show_page("live")
        return ui

    return open_live


@pytest.fixture
def model(tmp_path):
    Recognizer(create_group(["Ann", "Bob"], 3)).save(tmp_path / "class.fwm")
    return tmp_path / "class.fwm"


def export_rows(ui, entry, path):
    ui.show_page("register")
    ui.queue_answers(path, *["Yes"] * path.exists())  # Qt asks before it replaces a file.
    ui.trigger_menu("Export", entry)
    with path.open(encoding="utf-8-sig") as stream:
        return list(csv.reader(stream))


def get_columns(ui):
    ui.show_page("register")
    columns = range(FIRST_MEETING_COLUMN, ui.find_widget("Register grid").model().columnCount())
    return [ui.get_items("Register grid", column) for column in columns]


def test_three_days_with_restarts_a_print_and_a_correction(open_live, shared, tmp_path):
    nuaa = shared / "data" / "nuaa"
    ui = open_live(1)
    for person, name in (("0001", "Ann"), ("0004", "Bea"), ("0009", "=Cy")):
        play_to_end(ui, nuaa / "live" / person / "day1.mp4")
        click_face(ui)
        type_name(ui, name)
    play_to_end(ui, nuaa / "live" / "0002" / "day1.mp4")
    click_face(ui)
    type_name(ui, "Ann")  # A mistake, which is corrected on the spot.
    click_face(ui, "Ann")
    type_name(ui, "Dan")
    assert ui.get_key_figures()["Present"] == "4"
    ui.close()

    ui = open_live(2)
    assert ui.get_key_figures()["Present"] == "0"
    for clip in ("live/0001", "live/0009", "print/0004"):
        play_to_end(ui, nuaa / clip / "day2.mp4")
    assert "Bea, possible photo" in get_labels(ui)
    ui.show_page("register")
    ui.click_item("Register grid", 3, FIRST_MEETING_COLUMN + 1)
    ui.click_button("Excused")
    export_rows(ui, "Register…", tmp_path / "register.csv")
    ui.close()

    ui = open_live(3)
    for clip in ("print/0001", "live/0004"):
        play_to_end(ui, nuaa / clip / "day3.mp4")
    assert export_rows(ui, "Register…", tmp_path / "register.csv") == [
        ["Name", "Present", "Late", "Absent", "Excused", "2027-03-01", "2027-03-02", "2027-03-03"],
        ["'=Cy", "2", "0", "1", "0", "present", "present", "absent"],
        ["Ann", "2", "0", "1", "0", "present", "present", "absent"],
        ["Bea", "2", "0", "1", "0", "present", "absent", "present"],
        ["Dan", "1", "0", "1", "1", "present", "excused", "absent"],
    ]
    details = export_rows(ui, "Register details", tmp_path / "details.csv")
    assert [(row[4], row[6]) for row in details[5:9]] == [
        ("camera", "passed"),
        ("camera", "passed"),
        ("camera", "possible photo"),
        ("hand", ""),
    ]
    dataset = Recognizer.load(ui.state.model_path).dataset
    assert len({dataset.faces[row].burst for row in dataset.get_rows("Ann")}) == 1


def test_verdicts_on_a_print_affect_that_appearance_only_and_outlast_a_restart(open_live, shared):
    nuaa = shared / "data" / "nuaa"
    ui = open_live(1)
    play_to_end(ui, nuaa / "live" / "0004" / "day1.mp4")
    click_face(ui)
    type_name(ui, "Bea")
    submit_meeting_title(ui, "New…", "Evening")
    play_to_end(ui, nuaa / "print" / "0004" / "day1.mp4")
    click_face(ui, "Bea")
    assert ui.get_key_figures()["Present"] == "0"
    ui.click_button("Real person")
    assert ui.get_key_figures()["Present"] == "1"
    ui.close()

    for is_rejected in (False, True):
        ui = open_live(1)
        assert ui.get_key_figures()["Present"] == ("0" if is_rejected else "1")
        play_to_end(ui, nuaa / "print" / "0004" / "day1.mp4")
        assert ("Bea" in get_labels(ui)) != is_rejected
        if not is_rejected:
            click_face(ui, "Bea")
            ui.click_button("Not this person")
            ui.close()
    assert get_columns(ui) == [["Present"], ["Absent"]]
    ui.show_page("live")
    play_to_end(ui, nuaa / "live" / "0004" / "day2.mp4")
    assert get_columns(ui) == [["Present"], ["Present"]]


def test_a_mistake_corrected_on_the_next_day_gives_back_its_samples_and_attendance(
    open_live, model, tmp_path
):
    scene = create_scene(PORTRAITS[12, 0])
    for day, name in ((1, "Ann"), (2, "Dan")):
        ui = open_live(day, model)
        play_to_end(ui, write_video(tmp_path / f"{day}.mp4", [scene], 30, seed=day))
        click_face(ui)
        type_name(ui, name)
        columns = get_columns(ui)
        ui.close()
    assert columns == [["Absent", "Absent", "Present"]] * 2
    assert Recognizer.load(model).dataset.people["Ann"] == 3


def test_a_window_left_open_starts_the_next_days_meeting(open_live, set_day, model, camera):
    ui = open_live(1, model)
    camera.set_frames(create_scene(PORTRAITS[0, 0]))
    ui.click_button("Start")
    wait_for_labels(ui, "Ann")
    camera.set_frames(create_scene(PORTRAITS[1, 0]))
    wait_for_labels(ui, "Bob")
    set_day(2)
    wait_until(lambda: ui.find_widget("Meeting").currentText() == "2027-03-02")
    wait_until(lambda: ui.get_key_figures()["Present"] == "1")
    assert get_columns(ui) == [["Present", "Present"], ["Absent", "Present"]]


def test_cells_set_by_hand_outrank_the_camera_and_meetings_can_be_edited(
    open_live, model, tmp_path
):
    ui = open_live(1, model)
    submit_meeting_title(ui, "New…", "<b>Week 1</b>")
    ui.show_page("register")
    ui.click_item("Register grid", 0, FIRST_MEETING_COLUMN)
    ui.window.activateWindow()
    wait_until(ui.window.isActiveWindow)
    QTest.keyClick(ui.find_widget("Register grid"), Qt.Key.Key_L)
    ui.show_page("live")
    play_to_end(ui, write_video(tmp_path / "a.mp4", [create_scene(*PORTRAITS[:2, 0])], 30))
    assert get_columns(ui) == [["Late", "Present"]]
    ui.click_button("Reset")
    assert "set by camera" in ui.get_text("Selected cell")
    assert "liveness: not checked" in ui.get_text("Selected cell")
    submit_meeting_title(ui, "New meeting…", "<b>Week 1</b>")
    assert "already a meeting" in ui.get_message()
    submit_meeting_title(ui, "Edit meeting…", "<i>Week one</i>")
    ui.queue_answers(tmp_path / "register.html")
    ui.trigger_menu("Export", "Printable register")
    page = (tmp_path / "register.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;Week one" in page
    assert "present (not checked)" in page
    ui.click_item("Register grid", 0, FIRST_MEETING_COLUMN)
    ui.queue_answers("Delete")
    ui.click_button("Delete meeting…")
    assert get_columns(ui) == []
    ui.trigger_menu("Edit", "Undo")
    ui.close()
    assert get_columns(open_live(2, model)) == [["Present", "Present"]]
