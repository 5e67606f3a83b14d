import json

import pytest

from testkit.footage import PORTRAITS, create_group, create_scene, write_video
from testkit.servers import send_response, serve_http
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


def test_the_url_of_a_clip_gives_the_events_of_the_file(model, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    video = write_video(tmp_path / "clip.mp4", SCENES[:1], 15)
    headers, outputs = {"Content-Length": video.stat().st_size}, []
    with serve_http(lambda r: send_response(r, 200, video.read_bytes(), headers)) as server:
        for source in (str(video), f"http://{server.address}/clip.mp4"):
            assert run_command_line(None, ["watch", model, source]) == 0
            lines = capsys.readouterr().out.splitlines()
            outputs.append([json.loads(line) | {"track": 0} for line in lines])
    assert outputs[0] == outputs[1]
    assert [(each["name"], each["is_live"]) for each in outputs[0]] == [("Ann", None)] * 2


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
