import shlex
import sys
from pathlib import Path

import pytest

from workbench.utils.shell import expand_wildcards, format_command


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("--train-per-person", "--train-per-person"),
        (r"C:\faces\team.fwm", r"C:\faces\team.fwm"),
        (r"C:\My faces\R&D", r"'C:\My faces\R&D'"),
        ("method=dcv,ridge=1", "'method=dcv,ridge=1'"),
        ("$HOME`n", "'$HOME`n'"),
        ("O'Neil", "'O''Neil'"),
        ("O’Neil", "'O’’Neil'"),
        ("1e-05", "'1e-05'"),
        ("@home", "'@home'"),
        ("", "''"),
    ],
)
def test_windows_commands_are_quoted_for_powershell(monkeypatch, word, expected):
    monkeypatch.setattr(sys, "platform", "win32")
    assert format_command(["face-workbench", word]) == f"face-workbench {expected}"


def test_posix_commands_split_back_into_their_words(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    words = ["face-workbench", "O'Neil & Zoë", "$HOME", ""]
    assert shlex.split(format_command(words)) == words


@pytest.mark.parametrize(
    ("platform", "pattern", "expected"),
    [
        ("win32", "photo[1].jpg", ["photo[1].jpg"]),
        ("win32", "photo[12].jpg", ["photo[12].jpg"]),
        ("win32", "photo?.jpg", ["photo1.jpg", "photo2.jpg"]),
        ("win32", "photo[1].*", ["photo[1].jpg"]),
        ("win32", "*.png", ["*.png"]),
        ("linux", "photo?.jpg", ["photo?.jpg"]),
    ],
)
def test_wildcards_are_expanded_on_windows(monkeypatch, tmp_path, platform, pattern, expected):
    monkeypatch.chdir(tmp_path)
    for name in ("photo2.jpg", "photo1.jpg", "photo[1].jpg"):
        Path(name).touch()
    monkeypatch.setattr(sys, "platform", platform)
    assert expand_wildcards(None, None, (Path(pattern),)) == tuple(map(Path, expected))
