"""The behaviour and faults of DirectShow and AVFoundation cameras, on a simulated one."""

import threading

import cv2
import numpy as np
import pytest

from testkit.cameras import CAMERA_NAME
from testkit.readers import wait_for_state
from workbench import WorkbenchError
from workbench.video import cameras, frame_reader
from workbench.video.cameras import Camera, list_cameras, parse_source
from workbench.video.frame_reader import FrameReader


@pytest.fixture
def start_reader(camera, monkeypatch):
    monkeypatch.setattr(frame_reader, "RETRY_DELAY_SECONDS", 0.05)
    readers = []

    def start(source=None):
        readers.append(FrameReader(source or list_cameras()[0]))
        return readers[-1]

    yield start
    camera.unblock()
    for reader in readers:
        reader.stop()
        assert reader.join(20)
    assert camera.open_handle_count == 0


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(Camera, "frame_timeout", 0.4)
    monkeypatch.setattr(frame_reader, "WARM_UP_TIMEOUT_SECONDS", 1.5)


def test_cameras_are_listed_in_index_order_and_not_opened(camera):
    camera.devices = [("Twin", 4, "usb-3"), (CAMERA_NAME, 0, "usb-1"), ("Twin", 2, "usb-2")]
    assert [each.name for each in list_cameras()] == [CAMERA_NAME, "Twin (1)", "Twin (2)"]
    assert camera.opened_indices == []


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_a_camera_opens_on_the_backend_that_the_wheel_has(camera, start_reader, platform):
    camera.set_platform(platform)
    wait_for_state(start_reader(), "running")


def test_the_installed_wheel_has_a_camera_backend():
    assert cv2.videoio_registry.hasBackend(cameras.get_camera_backend())


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_warm_up_may_exceed_the_frame_timeout(camera, start_reader, monkeypatch, platform):
    monkeypatch.setattr(Camera, "frame_timeout", 0.1)
    camera.set_platform(platform)
    camera.warm_up_reads = 15
    wait_for_state(start_reader(), "running")


def test_denied_macos_permission_names_the_setting(camera, start_reader):
    camera.set_platform("darwin")
    camera.grants_permission = False
    assert "Privacy & Security" in wait_for_state(start_reader(), "failed")
    assert camera.opened_indices == []


def test_a_late_release_does_not_stop_a_newer_capture(camera, start_reader):
    camera.set_platform("win32")
    first_capture = list_cameras()[0].open()
    reader = start_reader()
    assert reader.get_frame(0.2) is None
    assert camera.opened_indices == [0]
    first_capture.release()
    wait_for_state(reader, "running")
    assert camera.running_indices == {0}


def test_opening_can_be_cancelled_and_the_camera_is_released_later(camera, start_reader):
    camera.fault = "slow"
    reader = start_reader()
    while not cameras._device_locks:
        assert reader.get_frame(0.02) is None
    assert "Opening" in reader.status.message
    reader.stop()
    assert not reader.join(0.05)


@pytest.mark.parametrize(
    ("fault", "advice"),
    [("busy", "privacy settings"), ("fail", "delivers no frames"), ("block", "delivers no frames")],
)
def test_a_busy_or_denied_camera_is_reported(camera, start_reader, short_timeouts, fault, advice):
    camera.fault = fault
    assert advice in wait_for_state(start_reader(), "failed")


@pytest.mark.parametrize("fault", ["fail", "block", "repeat"])
def test_an_unplugged_camera_is_detected_and_reconnected(camera, start_reader, monkeypatch, fault):
    monkeypatch.setattr(Camera, "frame_timeout", 0.4)
    wait_for_state(reader := start_reader(), "running")
    camera.fault = fault
    assert "Reconnecting" in wait_for_state(reader, "lost")
    camera.fault = None
    camera.unblock()
    wait_for_state(reader, "running")


def test_a_frozen_camera_does_not_count_as_reconnected(camera, start_reader, short_timeouts):
    wait_for_state(reader := start_reader(), "running")
    camera.fault = "repeat"
    wait_for_state(reader, "lost")
    expected_count = len(camera.opened_indices) + 2
    while len(camera.opened_indices) < expected_count:
        assert reader.get_frame(0.02) is None


@pytest.mark.parametrize("other_name", ["Bedroom", CAMERA_NAME])
def test_another_camera_never_replaces_an_unplugged_one(
    camera, start_reader, short_timeouts, other_name
):
    wait_for_state(reader := start_reader(), "running")
    camera.fault, camera.devices = "fail", [(other_name, 0, "usb-2")]
    wait_for_state(reader, "lost")
    camera.opened_indices.clear()
    camera.fault, camera.devices = None, [*camera.devices, (CAMERA_NAME, 2, "usb-1")]
    wait_for_state(reader, "running")
    assert set(camera.opened_indices) == {2}


def test_a_covered_lens_is_not_a_fault(camera, start_reader):
    camera.create_frame = lambda: np.zeros((480, 640, 3), np.uint8)
    reader = start_reader()
    assert all(reader.get_frame(20) is not None for _ in range(10))


def test_a_slow_consumer_gets_the_newest_frame(camera, start_reader):
    camera.set_frames(*(np.full((32, 32, 3), level, np.uint8) for level in range(30, 256)))
    reader = start_reader()
    while camera.frame_index < 12:
        threading.Event().wait(0.01)
    assert reader.get_frame(20).image[-1, -1, 0] >= 40


def test_a_source_is_parsed_from_an_index(camera):
    assert parse_source("0").name == CAMERA_NAME
    with pytest.raises(WorkbenchError, match=f"No camera has index 3.*0 \\({CAMERA_NAME}"):
        parse_source("3")


def test_a_hundred_starts_and_stops_leave_no_thread_or_handle(camera, start_reader):
    threads_before = set(threading.enumerate())
    for index in range(100):
        reader = start_reader()
        reader.get_frame(5 if index % 10 == 0 else 0)
        reader.stop()
        assert reader.join(20)
    assert set(threading.enumerate()) <= threads_before
    assert camera.open_handle_count == 0
