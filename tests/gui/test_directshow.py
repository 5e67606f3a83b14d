"""The main job on OpenCV's real DirectShow backend, with the device of scripts/check_wine."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from testkit.driver import wait_until
from testkit.live_driver import click_face, get_labels, type_name, wait_for_labels

pytestmark = pytest.mark.skipif(
    sys.platform != "win32" or "FAKECAM" not in os.environ, reason="scripts/check_wine runs it."
)


@pytest.fixture
def camera():
    """Overrides the simulated camera, so that OpenCV is not patched."""
    return SimpleNamespace(unblock=lambda: None, open_handle_count=0)


def test_a_face_is_named_and_known_after_unplugging_and_in_a_command(create_ui, shared):
    ui, device_path = create_ui(), Path(os.environ["FAKECAM"], "dev/video0")
    ui.show_page("live")
    ui.click_button("Start")
    wait_for_labels(ui, "Unknown")
    click_face(ui, "Unknown")
    type_name(ui, "Ann")
    wait_for_labels(ui, "Ann")
    device_path.unlink()
    wait_until(lambda: "Reconnecting" in ui.page.video.accessibleDescription())
    assert get_labels(ui) == []
    device_path.touch()
    wait_for_labels(ui, "Ann")
    ui.click_button("Stop")
    ui.close()
    clip_path = shared / "data/video/p1/student.mkv"
    command = [sys.executable, "-m", "workbench", "watch", ui.state.model_path, clip_path]
    events = map(json.loads, subprocess.check_output(command).splitlines())
    assert {event["name"] for event in events} - {None} == {"Ann"}
