"""`face-workbench`: run a command if one is named, and otherwise open the window."""

import logging
import os
import sys
from pathlib import Path

from workbench.cli.main import run_command_line


def configure_process() -> None:
    """Apply the process-wide settings, before OpenCV is imported and reads its variables."""
    # Without this, Media Foundation can take a minute to open a camera.
    os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    level = logging.getLevelNamesMapping().get(os.environ.get("FACE_WORKBENCH_LOG", "").upper())
    if level is not None:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
        logging.getLogger("workbench").setLevel(level)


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
