"""The Live page through real clicks. Synthetic footage needs no network, and so no ../shared."""

import csv
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit

from testkit.driver import wait_until
from testkit.footage import PORTRAITS, create_group, create_scene, write_video
from workbench import Recognizer
from workbench.datasets.images import read_image
from workbench.gui.live.stream_dialog import join_credentials, split_credentials
from workbench.gui.settings import get_settings
from workbench.video.cameras import Camera
from workbench.video.sources import NetworkStream

ANN, BOB, STRANGER = PORTRAITS[[0, 1, 12], 0]


@pytest.fixture(autouse=True)
def _log_every_appearance(monkeypatch):
    """On a loaded machine, playback can drop all but the last frames of a short clip."""
    monkeypatch.setattr("workbench.video.appearances.MIN_UNKNOWN_DURATION", 0)


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer(create_group(["Ann", "Bob", "Cy"]))


@pytest.fixture
def live(create_ui, recognizer, camera, tmp_path):
    """A window on the Live page, with a saved group of Ann, Bob and Cy."""
    camera.frame_interval = 1 / 15
    recognizer.save(tmp_path / "group.fwm")
    ui = create_ui(tmp_path / "group.fwm")
    ui.show_page("live")
    return ui


def get_labels(ui):
    video = ui.page.video
    return [face.label for face in sorted(video.faces, key=lambda f: video.map_box(f.box).left())]


def wait_for_labels(ui, *labels):
    wait_until(lambda: [label.rstrip(" 0123456789") for label in get_labels(ui)] == list(labels))


def click_face(ui, label):
    video = ui.page.video
    face = next(face for face in video.faces if face.label.startswith(label))
    ui.move_pointer(video, video.map_box(face.box).center(), click=True)


def type_name(ui, name):
    """Type into whatever has the focus, which a click on a face gives to the name field."""
    QTest.keyClicks(ui.window.focusWidget(), name)
    QTest.keyClick(ui.find_widget("Name"), Qt.Key.Key_Return)
    ui.wait_until_idle()


def play_to_end(ui, path):
    ui.queue_answers(path)
    ui.click_button("Open video…")
    wait_until(lambda: ui.page.controller.has_ended)
    ui.wait_until_idle()


def start_camera(ui, camera, *portraits):
    camera.set_frames(create_scene(*portraits))
    ui.click_button("Start")


def get_logged_names(ui):
    return [appearance.name for appearance in ui.page.controller.log.get_appearances()]


def get_saved_people(ui):
    return Recognizer.load(ui.state.model_path).people


def test_three_people_named_by_one_click_each_are_known_after_a_restart(create_ui, shared):
    ui, clips = create_ui(), shared / "data" / "video"
    ui.show_page("live")
    for clip, name in (("p1/student", "Ann"), ("p3/learn", "Bob"), ("p4/eat", "Cy")):
        play_to_end(ui, clips / f"{clip}.mkv")
        click_face(ui, "Unknown")
        type_name(ui, name)
        assert get_labels(ui) == [name]
    ui.close()
    ui = create_ui()
    ui.show_page("live")
    assert list(ui.state.dataset.people) == ["Ann", "Bob", "Cy"]
    expected = {
        "p1/help": "Ann",
        "p2/milk": None,
        "p3/school": "Bob",
        "p4/night": "Cy",
        "p5/want": None,
    }
    for clip, name in expected.items():
        play_to_end(ui, clips / f"{clip}.mkv")
        wait_for_labels(ui, name or "Unknown")
    assert ui.get_key_figures()["Present"] == "3"


def test_naming_from_a_first_start_begins_a_group_and_undo_removes_it(orl, camera):
    orl.show_page("live")
    start_camera(orl, camera, ANN)
    wait_for_labels(orl, "Unknown")
    assert orl.state.recognizer is None
    click_face(orl, "Unknown")
    type_name(orl, "<b>Ann</b>")
    path = orl.state.model_path
    assert get_saved_people(orl) == ("<b>Ann</b>",)
    wait_for_labels(orl, "<b>Ann</b>")
    orl.trigger_menu("Edit", "Undo")
    wait_for_labels(orl, "Unknown")
    assert orl.state.dataset.is_sample
    assert not path.exists()


def test_the_camera_opens_only_when_asked_and_follows_its_settings(live, camera):
    assert camera.opened_indices == []
    start_camera(live, camera, BOB, STRANGER)
    wait_for_labels(live, "Unknown", "Bob")
    assert live.find_widgets("Camera on")
    live.click_button("Mirror")
    assert get_labels(live)[0] == "Bob"
    live.click_button("Features")
    wait_until(
        lambda: any("Bob, in view; Rebuilt" in text for text in live.get_items("Live faces"))
    )
    live.select_option("Live method", "ICA")
    wait_until(lambda: live.page.controller.result.recognizer.recipe.method == "ica")
    assert get_labels(live)[0] == "Bob"
    live.select_option("Resolution", "1280×720")
    wait_until(lambda: camera.properties[cv2.CAP_PROP_FRAME_WIDTH] == 1280)
    live.click_button("Stop")
    wait_until(lambda: camera.open_handle_count == 0)
    assert not live.find_widgets("Camera on")
    assert live.page.video.image is None


def test_a_slow_camera_can_be_cancelled_and_a_busy_one_says_so(live, camera):
    camera.fault = "slow"
    live.click_button("Start")
    assert "Opening" in live.page.video.accessibleDescription()
    live.click_button("Stop")
    camera.fault = "busy"
    camera.unblock()
    live.click_button("Start")
    wait_until(lambda: "cannot be opened" in live.get_message())
    wait_until(lambda: live.find_widgets("Start"))


@pytest.mark.parametrize("fault", ["fail", "block", "repeat"])
def test_unplugging_says_so_clears_the_names_and_reconnects(live, camera, monkeypatch, fault):
    monkeypatch.setattr(Camera, "frame_timeout", 0.5)
    start_camera(live, camera, BOB)
    wait_for_labels(live, "Bob")
    camera.fault = fault
    wait_until(lambda: "Reconnecting" in live.page.video.accessibleDescription())
    assert get_labels(live) == []
    camera.fault = None
    camera.unblock()
    wait_for_labels(live, "Bob")


def test_naming_rescores_earlier_appearances_and_a_wrong_name_can_be_replaced(live, tmp_path):
    for seed in range(2):
        play_to_end(live, write_video(tmp_path / f"{seed}.mp4", [create_scene(STRANGER)], 30, seed))
    live.click_button("Unknown")
    (visitor,) = live.get_items("Unknown list")
    assert "2 appearances" in visitor
    live.click_button("Appearances")
    live.click_item("Appearance list", 0)
    type_name(live, "Dana")
    assert get_logged_names(live) == ["Dana", "Dana"]
    live.click_item("Appearance list", 0)
    type_name(live, "Dora")
    assert get_logged_names(live) == ["Dora", "Dora"]
    assert get_saved_people(live) == ("Ann", "Bob", "Cy", "Dora")
    for _ in range(2):
        live.trigger_menu("Edit", "Undo")
    assert get_logged_names(live) == [None, None]
    assert get_saved_people(live) == ("Ann", "Bob", "Cy")


def test_not_this_person_removes_the_name_until_undone(live, camera):
    start_camera(live, camera, BOB)
    wait_for_labels(live, "Bob")
    click_face(live, "Bob")
    live.click_button("Not this person")
    wait_for_labels(live, "Unknown")
    assert not live.page.controller.has_unexported_attendance
    live.trigger_menu("Edit", "Undo")
    wait_for_labels(live, "Bob")


def test_a_guided_enrollment_warns_of_a_known_face_and_asks_before_losing_shots(live, camera):
    camera.set_frames(*(create_scene(each) for each in PORTRAITS[1, :4]), frames_each=6)
    live.click_button("Start")
    wait_for_labels(live, "Bob")
    live.click_button("Guided enrolment")
    wait_until(lambda: len(live.get_items("Shots")) >= 3)
    live.click_button("Stop")
    assert "already belongs to Bob" in live.get_text("Enrolment")
    shot_count = len(live.get_items("Shots"))
    live.click_item("Shots", 0)
    live.click_button("Remove shots")
    live.queue_answers("Cancel")
    assert not live.window.close()
    assert "not yet kept" in live.dialog_texts[-1]
    live.type_text("Name", "bob")
    live.wait_until_idle()
    assert Recognizer.load(live.state.model_path).dataset.people["Bob"] == 6 + shot_count - 1


def test_shots_saved_while_quitting_reach_the_file(live, tmp_path):
    live.queue_answers(write_video(tmp_path / "dana.mp4", [create_scene(STRANGER)], 10))
    live.click_button("Enrol from video…")
    live.queue_answers("Save", "Dana")
    live.window.close()
    wait_until(lambda: not live.window.isVisible())
    assert "Dana" in get_saved_people(live)


def test_enrolling_from_a_file_plays_nothing_and_prompts_for_no_pose(live, tmp_path):
    live.queue_answers(write_video(tmp_path / "dana.mp4", [create_scene(STRANGER)], 20))
    live.click_button("Enrol from video…")
    assert live.page.controller.source is None
    assert len(live.get_items("Shots")) >= 3
    type_name(live, "Dana")
    assert "Dana" in get_saved_people(live)
    (tmp_path / "empty.mp4").touch()
    live.queue_answers(tmp_path / "empty.mp4")
    live.click_button("Enrol from video…")
    assert "not a readable video" in live.get_message()
    assert live.find_widgets("Enrol from video…")


def test_a_video_keeps_its_last_frame_and_can_be_sought_saved_and_named_by_keys(live, tmp_path):
    scenes = [create_scene(ANN, STRANGER), create_scene(BOB)]
    play_to_end(live, write_video(tmp_path / "clip.mp4", scenes, 30))
    assert get_labels(live) == ["Bob"]
    assert "watch" in live.copy_command()
    slider, video = live.find_widget("Position"), live.page.video
    live.move_pointer(slider, QPointF(slider.width() / 4, slider.height() / 2), click=True)
    wait_for_labels(live, "Ann", "Unknown")
    assert live.page.controller.is_paused
    live.queue_answers(tmp_path / "frame")
    live.click_button("Snapshot")
    assert (read_image(tmp_path / "frame.png") == video.image).all()
    video.setFocus()
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Right, Qt.Key.Key_Return):
        QTest.keyClick(video, key)
    type_name(live, "Dana")
    wait_for_labels(live, "Ann", "Dana")
    QTest.keyClick(video, Qt.Key.Key_Space)
    wait_until(lambda: live.page.controller.has_ended)


def test_attendance_follows_renames_and_quitting_offers_to_export_it(live, camera, tmp_path):
    start_camera(live, camera, BOB)
    wait_for_labels(live, "Bob")
    live.click_button("Stop")
    dataset = live.state.dataset
    live.state.apply_edit(dataset.relabel_rows(dataset.get_rows("Bob"), "=Rob"), save=True)
    live.wait_until_idle()
    rows = live.get_items("Attendance list")
    assert (rows[0][:4], rows[1:]) == ("=Rob", ["Ann, Absent", "Cy, Absent"])
    live.queue_answers("Cancel")
    assert not live.window.close()
    live.queue_answers("Save", tmp_path / "roll")
    live.window.close()
    wait_until(lambda: not live.window.isVisible())
    with (tmp_path / "roll.csv").open(encoding="utf-8-sig") as stream:
        statuses = [(row["Name"], row["Status"]) for row in csv.DictReader(stream)]
    assert statuses == [("'=Rob", "present"), ("Ann", "absent"), ("Cy", "absent")]


def test_a_streams_password_is_used_but_never_shown_or_stored(live, camera, monkeypatch):
    opened_urls, (device,) = [], live.page.controller.cameras

    def open_stream(stream):
        opened_urls.append(stream.url)
        return device.open()

    def paste_url(dialog):
        QApplication.clipboard().setText("rtsp://me:s3cret%40@camera.invalid/live")
        QTest.keySequence(dialog.findChild(QLineEdit), "Ctrl+V")
        assert not any("s3cret" in edit.displayText() for edit in dialog.findChildren(QLineEdit))
        dialog.accept()

    monkeypatch.setattr(NetworkStream, "open", open_stream)
    camera.set_frames(create_scene(STRANGER))
    live.queue_answers(paste_url)
    live.click_button("Open stream…")
    wait_for_labels(live, "Unknown")
    click_face(live, "Unknown")
    type_name(live, "Dana")
    assert opened_urls[0] == "rtsp://me:s3cret%40@camera.invalid/live"
    get_settings().sync()
    settings_path = Path(get_settings().fileName())
    assert b"s3cret" not in live.state.model_path.read_bytes() + settings_path.read_bytes()
    texts = live.copy_command(), live.find_widget("Source").currentText(), live.page.get_report()
    assert "s3cret" not in repr(texts)


@pytest.mark.parametrize("password", ["plain", "p@ss/w:rd#?", "12/34"])
def test_credentials_survive_a_round_trip(password):
    url = join_credentials("rtsp://host:554/live", "me", password)
    assert split_credentials(url) == ("rtsp://host:554/live", "me", password)


CLOSE_DURING_WORK = """
import sys, threading, time, pytest
from PySide6.QtCore import QTimer
from testkit.cameras import SimulatedCamera
from testkit.driver import Driver, wait_until
from workbench.gui import window as window_module
from workbench.gui.application import run_window
from workbench.utils.progress import check_cancelled

camera, fault = SimulatedCamera(pytest.MonkeyPatch()), sys.argv[1]
is_working, is_blocked = threading.Event(), threading.Event()
start, wait_until_unblocked = window_module.MainWindow.start, camera.wait_until_unblocked
camera.wait_until_unblocked = lambda: (is_blocked.set(), wait_until_unblocked())
window_module._SHUTDOWN_TIMEOUT = 0.5 if fault == "block" else 100

def work_until_cancelled():
    is_working.set()
    while True:
        check_cancelled()
        time.sleep(0.01)

def use_window(window):
    ui = Driver(window)
    wait_until(lambda: ui.find_widgets("Live section"))
    ui.show_page("live")
    ui.click_button("Start")
    wait_until(lambda: ui.page.video.faces)
    camera.fault = fault
    ui.state.jobs.submit("train", work_until_cancelled, print)
    wait_until(lambda: is_working.is_set() and (fault != "block" or is_blocked.is_set()))
    window.close()
    wait_until(lambda: not window.isVisible())
    print(camera.open_handle_count, flush=True)

window_module.MainWindow.start = lambda window, path: (
    start(window, path), QTimer.singleShot(0, lambda: use_window(window))
)
sys.exit(run_window(None))
"""


@pytest.mark.parametrize(("fault", "handle_count"), [("none", "0"), ("block", "1")])
def test_closing_during_training_and_capture_exits_cleanly(
    request, tmp_path, monkeypatch, fault, handle_count
):
    for variable in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    command = [sys.executable, "-c", CLOSE_DURING_WORK, fault]
    process = subprocess.run(
        command, cwd=request.config.rootpath, capture_output=True, text=True, timeout=300
    )
    assert (process.returncode, process.stdout.strip()) == (0, handle_count), process.stderr
    assert "Traceback" not in process.stderr
