"""The commands `watch --meeting` and `attendance`."""

import csv
import json
import subprocess
import sys

import pytest

from testkit.footage import PORTRAITS, create_group, create_scene, write_video
from workbench import Recognizer
from workbench.cli.main import run_command_line

SCENES = [create_scene(portrait) for portrait in PORTRAITS[:2, 0]]


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer(create_group(["Ann", "=Bob", "Cy"], 3))


@pytest.fixture
def model(recognizer, tmp_path):
    recognizer.save(tmp_path / "class.fwm")
    return tmp_path / "class.fwm"


@pytest.fixture
def run(capsys):
    """A function that runs a command, checks its status and returns its output."""

    def run_command(*arguments, status=0):
        capsys.readouterr()
        assert run_command_line(None, list(map(str, arguments))) == status
        return capsys.readouterr().out

    return run_command


def get_statuses(run, model):
    meetings = json.loads(run("attendance", model, "--json"))["meetings"]
    return {meeting["title"]: meeting["status"] for meeting in meetings}


def test_meetings_accumulate_follow_renames_and_forget_a_removed_person(run, model, tmp_path):
    ann, bob = (write_video(tmp_path / f"{i}.mp4", [SCENES[i]], 15) for i in range(2))
    for clip, title in ((ann, "Week 1"), (bob, " Week 1"), (bob, "Week 2")):
        run("watch", model, clip, "--meeting", title)
        run("attendance", model, "--csv", tmp_path / "register.csv")
    with (tmp_path / "register.csv").open(encoding="utf-8-sig") as stream:
        _, first_row, *_ = csv.reader(stream)
    assert first_row == ["'=Bob", "2", "0", "0", "0", "present", "present"]
    run("people", "rename", model, "Ann", "Zoë")
    run("people", "remove", model, "=Bob")
    assert get_statuses(run, model) == {
        "Week 1": {"Cy": "absent", "Zoë": "present"},
        "Week 2": {"Cy": "absent", "Zoë": "absent"},
    }


def test_no_meeting_is_stored_without_a_title_or_a_frame(run, model, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", SCENES[:1], 15)
    (tmp_path / "empty.mp4").touch()
    run("watch", model, clip)
    run("watch", model, clip, "--meeting", " ", status=1)
    run("watch", model, tmp_path / "empty.mp4", "--meeting", "Week 1", status=1)
    assert get_statuses(run, model) == {}


def test_a_person_stays_present_after_the_log_has_evicted_them(run, model, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.cli.watch._MAX_LOGGED_APPEARANCES", 1)
    scenes = [SCENES[0], create_scene(), SCENES[1], create_scene()]
    run("watch", model, write_video(tmp_path / "clip.mp4", scenes, 20), "--meeting", "A")
    assert get_statuses(run, model)["A"] == {"=Bob": "present", "Ann": "present", "Cy": "absent"}


WATCH_SIMULATED_CAMERA = """
import sys, pytest
from testkit.cameras import SimulatedCamera
from testkit.footage import PORTRAITS, create_scene
from workbench.cli.main import run_command_line

SimulatedCamera(pytest.MonkeyPatch()).set_frames(create_scene(PORTRAITS[0, 0]))
run_command_line(None, ["watch", sys.argv[1], "0", "--meeting", "A"])
"""


def test_an_arrival_that_was_printed_survives_a_kill(run, model, request):
    command = [sys.executable, "-c", WATCH_SIMULATED_CAMERA, model]
    with subprocess.Popen(command, cwd=request.config.rootpath, stdout=subprocess.PIPE) as process:
        first_line = process.stdout.readline()
        process.kill()
    assert json.loads(first_line)["name"] == "Ann"
    assert get_statuses(run, model)["A"]["Ann"] == "present"
