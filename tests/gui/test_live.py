"""The Live page through real clicks. Synthetic footage needs no network, and so no ../shared."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit

from testkit.driver import wait_until
from testkit.footage import PORTRAITS, create_group, create_scene, write_video
from testkit.live_driver import click_face, get_labels, play_to_end, type_name, wait_for_labels
from workbench import Recognizer
from workbench.datasets.images import read_image
from workbench.gui.live.form_dialogs import join_credentials, split_credentials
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
    (card,) = live.get_items("Unknown list")
    assert "2 appearances" in card
    live.click_button("Appearances")
    live.click_item("Appearances list", 0)
    type_name(live, "Dana")
    assert get_logged_names(live) == ["Dana", "Dana"]
    live.click_item("Appearances list", 0)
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
    wait_until(lambda: live.get_key_figures()["Present"] == "0")
    live.trigger_menu("Edit", "Undo")
    wait_for_labels(live, "Bob")


def test_a_guided_enrollment_questions_a_known_face_and_asks_before_losing_samples(live, camera):
    camera.set_frames(*(create_scene(each) for each in PORTRAITS[1, :4]), frames_each=6)
    live.click_button("Start")
    wait_for_labels(live, "Bob")
    live.click_button("Guided enrolment")
    wait_until(lambda: len(live.get_items("Samples")) >= 3)
    live.click_button("Stop")
    sample_count = len(live.get_items("Samples"))
    live.click_item("Samples", 0)
    live.click_button("Remove samples")
    live.queue_answers("Cancel")
    assert not live.window.close()
    assert "not yet kept" in live.dialog_texts[-1]
    for answer in ("Cancel", "Enrol as Bob"):
        live.queue_answers(answer)
        live.type_text("Name", "Dana")
        live.wait_until_idle()
        assert "matches Bob" in live.dialog_texts[-1]
    assert Recognizer.load(live.state.model_path).dataset.people["Bob"] == 6 + sample_count - 1


def test_samples_saved_while_quitting_reach_the_file(live, tmp_path):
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
    assert len(live.get_items("Samples")) >= 3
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


def test_unknown_cards_can_be_split_merged_and_dismissed(live, tmp_path):
    for seed, portraits in enumerate([(STRANGER,), (STRANGER, PORTRAITS[20, 0])]):
        scenes = [create_scene(*portraits)]
        play_to_end(live, write_video(tmp_path / f"{seed}.mp4", scenes, 30, seed))
    live.click_button("Unknown")

    def click_card(text):
        cards = live.get_items("Unknown list")
        live.click_item("Unknown list", next(i for i, card in enumerate(cards) if text in card))

    click_card("2 appearances")
    merge_box = live.find_widget("Merge with")
    live.select_option("Merge with", merge_box.itemText(0))
    assert "in view together" in live.get_message()
    live.click_item("Samples", 0)
    live.click_button("Split off")
    assert len(live.get_items("Unknown list")) == 3
    click_card("0.mp4")
    groups = live.page.controller.log.get_unknown_groups()
    left = min((a for g in groups[:2] for a in g.appearances), key=lambda each: each.box[0])
    live.select_option("Merge with", left.title)
    click_card("2 appearances")
    live.click_button("Dismiss")
    assert len(live.get_items("Unknown list")) == 1
    live.trigger_menu("Edit", "Undo")
    assert len(live.get_items("Unknown list")) == 2


@pytest.mark.parametrize("widget_name", ["Video", "Attendance list"])
def test_a_suggestion_is_not_present_until_one_click_confirms_it(
    live, camera, monkeypatch, widget_name
):
    identify_face = Recognizer.identify_face

    def identify_as_suggestion(*arguments, **options):
        result = identify_face(*arguments, **options)
        return replace(result, name=None, suggestion=result.name)

    monkeypatch.setattr(Recognizer, "identify_face", identify_as_suggestion)
    start_camera(live, camera, BOB)
    wait_for_labels(live, "Is this Bob?")
    widget = live.find_widget(widget_name)
    (rect,) = wait_until(lambda: list(widget.confirm_rects.values()))
    assert live.get_key_figures()["Present"] == "0"
    live.move_pointer(widget, rect.center(), click=True)
    wait_for_labels(live, "Bob")
    wait_until(lambda: live.get_key_figures()["Present"] == "1")
    live.wait_until_idle()
    assert Recognizer.load(live.state.model_path).dataset.people["Bob"] > 6


def wait_for_answers(ui, name):
    titles = ("KDCV", "DCV", "KPCA+LDA", "ICA", "KICA")
    wait_until(lambda: {ui.get_text(f"{title} answer") for title in titles} == {name})


def test_five_methods_answer_at_once_and_follow_the_kernel_while_the_camera_runs(live, camera):
    start_camera(live, camera, BOB)
    live.click_button("Five methods")
    wait_for_answers(live, "Bob")
    assert live.get_text("KDCV reconstruction").startswith("Regression")
    live.click_button("KPCA+LDA")
    values = live.page.comparison.values
    before = [value.latest for value in values]
    live.select_option("Kernel", "Polynomial")
    changed = [value.latest for value in values if value.latest not in before]
    assert [each.recognizer.recipe.kernel for each in changed] == ["poly"]
    camera.set_frames(create_scene(ANN))
    wait_for_answers(live, "Ann")


def test_a_face_joins_the_sample_in_memory_and_a_group_can_still_be_started(orl, shared):
    orl.show_page("live")
    play_to_end(orl, shared / "data" / "video" / "p1" / "student.mkv")
    orl.click_button("Five methods")
    wait_for_answers(orl, "Unknown")
    click_face(orl)
    type_name(orl, "Ann")
    wait_for_answers(orl, "Ann")
    assert (len(orl.state.dataset.people), orl.state.model_path) == (41, None)
    orl.click_button("Roll call")
    click_face(orl)
    type_name(orl, "Ann")
    assert get_saved_people(orl) == ("Ann",)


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
from testkit.profile import isolate_profile
from workbench.gui import window as window_module
from workbench.gui.application import run_window
from workbench.utils.progress import check_cancelled

isolate_profile(sys.argv[2])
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
def test_closing_during_training_and_capture_exits_cleanly(request, tmp_path, fault, handle_count):
    command = [sys.executable, "-c", CLOSE_DURING_WORK, fault, tmp_path]
    process = subprocess.run(
        command, cwd=request.config.rootpath, capture_output=True, text=True, timeout=300
    )
    assert (process.returncode, process.stdout.strip()) == (0, handle_count), process.stderr
    assert "Traceback" not in process.stderr
