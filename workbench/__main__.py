"""`face-workbench`: run a command if one is named, and otherwise open the window."""

import os
import sys
from pathlib import Path

from workbench.cli.main import run_command_line
from workbench.utils.runtime_setup import configure_process


def _open_window(path: Path | None) -> int:
    from workbench.gui.application import run_window  # No command may load Qt.

    return run_window(path)


def main() -> None:
    configure_process()
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The Windows launcher without a console.
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
    raise SystemExit(run_command_line(_open_window))


if __name__ == "__main__":
    main()
