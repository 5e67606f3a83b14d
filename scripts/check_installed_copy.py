"""Check an installed copy: its commands, sample database, decoders, resources and window."""

import json
import os
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from PIL import Image
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

import workbench
from workbench.gui import runtime_setup
from workbench.gui.window import MainWindow
from workbench.recognition.open_set.background import load_sface_background

SCRIPTS_DIRECTORY = Path(sysconfig.get_path("scripts"))


def run_command(*arguments):
    command = [SCRIPTS_DIRECTORY / "face-workbench", *arguments, "--json"]
    return json.loads(subprocess.check_output(command))


def check_commands(directory):
    assert list(SCRIPTS_DIRECTORY.glob("face-workbench-gui*")), "The GUI launcher is missing."
    assert (result := run_command("evaluate"))["accuracy"] > 95, result
    sample = workbench.load_dataset()
    for row in range(30):
        (person_directory := directory / "faces" / sample.names[row]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(sample.faces[row].portrait).save(person_directory / f"{row}.png")
    probe_path = (directory / "faces/s2/19.png").rename(directory / "probe.png")
    run_command("train", directory / "faces", "-o", directory / "team.fwm")
    (result,) = run_command("identify", directory / "team.fwm", probe_path)
    assert [face["name"] for face in result["faces"]] == ["s2"], result
    run_command("compare", directory / "faces", "--variant", "dcv", "--out", directory / "report")
    assert (directory / "report/report.html").is_file()


def check_window():
    application = QApplication([])
    runtime_setup.configure_application(application)
    assert not application.windowIcon().pixmap(64).isNull(), "The icon is missing."
    window = MainWindow()
    window.show()
    window.start(None)
    window.state.trial_changed.connect(lambda: window.state.trial and application.exit())
    QTimer.singleShot(120_000, application.exit)
    application.exec()
    assert window.state.trial, "The window did not train on the sample database."
    window.close()


if __name__ == "__main__":
    assert "site-packages" in workbench.__file__, "This is the checkout, not an installed copy."
    with tempfile.TemporaryDirectory() as scratch_directory:
        os.environ |= {"QT_QPA_PLATFORM": "offscreen", "HF_HUB_OFFLINE": "1"}
        for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
            os.environ[name] = scratch_directory
        assert load_sface_background().centroids.shape[1] == 128
        check_commands(Path(scratch_directory))
        check_window()
    print("The installed copy works.")
