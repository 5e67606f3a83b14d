import json
import signal
import subprocess
import sys

import pytest

from testkit.footage import PORTRAITS, create_group, create_scene, write_video
from workbench import Recognizer
from workbench.cli.main import run_command_line

SCENES = [create_scene(PORTRAITS[person, 0]) for person in (0, 12, 1)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("watch") / "group.fwm"
    Recognizer(create_group(["Ann", "Bob"])).save(path)
    return str(path)


def parse_events(text):
    return [(each["event"], each["name"]) for each in map(json.loads, text.splitlines())]


def test_a_video_gives_an_enter_and_an_exit_for_each_appearance(model, tmp_path, capsys):
    video = str(write_video(tmp_path / "clip.mp4", SCENES, 45))
    assert run_command_line(None, ["watch", model, video]) == 0
    events = sorted(map(json.loads, capsys.readouterr().out.splitlines()), key=lambda e: e["time"])
    assert [event["name"] for event in events] == ["Ann", "Ann", None, None, "Bob", "Bob"]
    assert [event["event"] for event in events] == ["enter", "exit"] * 3
    assert [event["time"] for event in events] == pytest.approx([0, 1.5, 1.5, 3, 3, 4.5], abs=0.2)
    assert run_command_line(None, ["watch", model, video, "--duration", "1"]) == 0
    assert parse_events(capsys.readouterr().out) == [("enter", "Ann"), ("exit", "Ann")]


def test_duration_ends_a_camera_and_releases_it(model, camera, monkeypatch):
    monkeypatch.setattr("workbench.cli.watch._RELEASE_TIMEOUT", 100)
    assert run_command_line(None, ["watch", model, "0", "--duration", "0.2"]) == 0
    assert (camera.opened_indices, camera.open_handle_count) == ([0], 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["7"], "No camera has index 7"),
        (["0"], "cannot be opened"),
        (["missing.mp4"], "not a camera index"),
        (["0", "--duration", "nan"], "--duration must be"),
    ],
)
def test_a_bad_source_gives_one_sentence(model, camera, capsys, arguments, message):
    camera.fault = "busy"
    assert run_command_line(None, ["watch", model, *arguments]) == 1
    output = capsys.readouterr()
    assert message in output.err
    assert output.out == ""


WATCH_SIMULATED_CAMERA = """
import sys, pytest
from testkit.cameras import SimulatedCamera
from testkit.footage import PORTRAITS, create_scene
from workbench.cli.main import run_command_line

SimulatedCamera(pytest.MonkeyPatch()).set_frames(create_scene(PORTRAITS[0, 0]))
sys.exit(run_command_line(None, ["watch", sys.argv[1], "0"]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="SIGINT cannot be sent to one process")
def test_ctrl_c_prints_the_exit_and_ends_with_status_zero(model, request):
    with subprocess.Popen(
        [sys.executable, "-c", WATCH_SIMULATED_CAMERA, model],
        cwd=request.config.rootpath,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        first_line = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=120)
    assert parse_events(first_line + output) == [("enter", "Ann"), ("exit", "Ann")]
    assert process.returncode == 0
    assert "Traceback" not in errors
