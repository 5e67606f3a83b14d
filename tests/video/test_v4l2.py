"""`watch` on OpenCV's real V4L2 backend, with a device that is preloaded in place of a driver."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from testkit.footage import PORTRAITS, create_group, create_scene, write_video
from workbench import Recognizer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="V4L2 is specific to Linux")

RUN_WITH_SHORT_TIMEOUT = """
import sys
from workbench.cli.main import run_command_line
from workbench.video import frame_reader

frame_reader.WARM_UP_TIMEOUT_SECONDS = float(sys.argv[1])
sys.exit(run_command_line(None, sys.argv[2:]))
"""


@pytest.fixture(scope="module")
def device_files(shared, tmp_path_factory):
    if not (shutil.which("gcc") and shutil.which("ffmpeg")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("gcc or ffmpeg is not installed")
    directory = tmp_path_factory.mktemp("v4l2")
    clip = write_video(directory / "clip.mp4", [create_scene(PORTRAITS[0, 0])], 30)
    subprocess.run([shared / "tools" / "create-camera", clip, directory], check=True)
    Recognizer(create_group(["Ann"], 3)).save(directory / "group.fwm")
    yield directory
    shutil.rmtree(directory)  # The raw frames take 480 MB.


class Device:
    """One webcam. A file in `directory` with the name of a fault injects that fault."""

    def __init__(self, directory, device_files):
        self.directory = directory
        for path in device_files.glob("[0-9fg]*"):
            (directory / path.name).symlink_to(path)
        (directory / "dev/v4l/by-path").mkdir(parents=True)
        self.connect(index=0, port=1)

    def connect(self, index, port):
        name_path = self.directory / f"sys/class/video4linux/video{index}/name"
        name_path.parent.mkdir(parents=True, exist_ok=True)
        name_path.write_text("Webcam")
        (self.directory / f"dev/v4l/by-path/usb-{port}").symlink_to(f"/dev/video{index}")
        (self.directory / f"dev/video{index}").touch()

    def disconnect(self):
        for path in (*self.directory.glob("dev/video*"), *self.directory.glob("dev/v4l/*/*")):
            path.unlink()

    @contextmanager
    def run_watch(self, *arguments, warm_up_timeout=60):
        directory = self.directory
        command = [sys.executable, "-c", RUN_WITH_SHORT_TIMEOUT, str(warm_up_timeout)]
        command += ["watch", directory / "group.fwm", "0", *arguments]
        variables = {"FAKECAM": str(directory), "LD_PRELOAD": str(directory / "fakecam.so")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | variables, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture
def device(device_files, tmp_path):
    return Device(tmp_path, device_files)


def read_event(process):
    event = json.loads(process.stdout.readline())
    return event["event"], event["name"]


def wait_for_notice(process, text):
    assert any(text in line for line in process.stderr)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("busy", "cannot be opened: close any other program that is using it."),
        ("denied", '/dev/video0: Permission denied; add your user to the group "video"'),
        ("stall", "Webcam delivers no frames"),
    ],
)
def test_a_fault_ends_the_command_with_its_cause(device, fault, cause):
    (device.directory / fault).touch()
    with device.run_watch("--duration", "1", warm_up_timeout=0.5) as process:
        output, errors = process.communicate()
    assert (process.returncode, output) == (1, "")
    assert cause in errors


@pytest.mark.parametrize("fault", ["none", "nomjpg", "only640"])
def test_a_missing_frame_size_is_reported(device, fault):
    (device.directory / fault).touch()
    with device.run_watch("--resolution", "1280x720", "--duration", "0.2") as process:
        _, errors = process.communicate()
    assert process.returncode == 0
    assert errors.count("no 1280×720 mode; its frames are 640×480") == (fault == "only640")


def test_a_camera_is_followed_by_its_port_and_ctrl_c_prints_the_exit(device):
    with device.run_watch() as process:
        assert read_event(process) == ("enter", "Ann")
        device.disconnect()
        assert read_event(process) == ("exit", "Ann")
        device.connect(index=0, port=2)
        wait_for_notice(process, "another USB port")
        device.connect(index=2, port=1)
        assert read_event(process) == ("enter", "Ann")
        process.send_signal(signal.SIGINT)
        assert read_event(process) == ("exit", "Ann")
        assert process.wait() == 0
