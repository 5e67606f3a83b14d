"""Behaviour that differs between operating systems, through the real process and file system."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from workbench import Recognizer, load_dataset
from workbench.cli.main import run_command_line
from workbench.gui.settings import get_settings
from workbench.utils import directories
from workbench.utils.errors import WorkbenchError

windows_only = pytest.mark.skipif(sys.platform != "win32", reason="It is specific to Windows.")


@pytest.fixture
def model_path(no_network, dataset_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Recognizer(dataset_directory).save(tmp_path / "team.fwm")
    return tmp_path / "team.fwm"


@pytest.fixture
def run_command(monkeypatch, capsys):
    """A function that passes its arguments through `sys.argv`, as the launcher does."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["face-workbench", *arguments])
        assert run_command_line(None) == 0
        return capsys.readouterr().out

    return run


def test_the_tests_do_not_use_the_real_profile():
    paths = directories.get_data_directory(), directories.get_cache_directory()
    for path in (*paths, Path(get_settings().fileName())):
        assert path.is_relative_to(tempfile.gettempdir())


def test_paths_and_names_are_taken_as_typed(model_path, run_command, monkeypatch):
    shutil.copy("faces/Ann/0.png", "photo[1].png")
    shutil.copy("faces/Bob/0.png", "photo1.png")
    (result,) = json.loads(run_command("identify", "team.fwm", "photo[1].png", "--json"))
    assert result["faces"][0]["name"] == "Ann"
    monkeypatch.setenv("PERSON", "Dana")
    for old_name, new_name in (("Ann", "photo?.png"), ("Bob", "%PERSON%"), ("Cy", "~")):
        run_command("people", "rename", "team.fwm", old_name, new_name)
    assert set(Recognizer.load(model_path).people) == {"photo?.png", "%PERSON%", "~"}


@windows_only
def test_a_path_can_start_at_the_home_directory(model_path, run_command, monkeypatch):
    monkeypatch.setenv("USERPROFILE", str(model_path.parent))
    assert "Ann" in run_command("identify", r"~\team.fwm", "~/faces/Ann/0.png")


@windows_only
def test_wildcards_select_photos(model_path, run_command):
    results = json.loads(run_command("identify", "team.fwm", r"faces\*\0.png", "--json"))
    assert [result["faces"][0]["name"] for result in results] == ["Ann", "Bob", "Cy"]


def test_a_model_that_this_process_has_open_can_be_replaced(model_path):
    dataset, recognizer = load_dataset(model_path), Recognizer.load(model_path)
    recognizer.without("Ann").save(model_path)
    assert Recognizer.load(model_path).people == ("Bob", "Cy")
    assert dataset.faces[0].crop.any()


@windows_only
def test_saving_onto_a_file_that_another_program_holds_says_to_close_it(model_path):
    recognizer = Recognizer.load(model_path).without("Ann")
    code = "stream = open('team.fwm', 'rb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        with pytest.raises(WorkbenchError, match="Close it"):
            recognizer.save(model_path)
        process.communicate(b"\n")
    assert len(Recognizer.load(model_path).people) == 3
    recognizer.save(model_path)
    assert len(Recognizer.load(model_path).people) == 2
