"""Starting and ending the process that shows the window."""

import builtins
import gc
import os
import sys
from pathlib import Path
from typing import Any

from workbench.utils.errors import WorkbenchError

_DEBIAN_ADVICE = (
    "on Debian or Ubuntu run: sudo apt install libxcb-cursor0 libxkbcommon-x11-0 libegl1 libgl1 "
    "libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
)
_NO_DISPLAY_MESSAGE = (
    "There is no display to open the window on; start it from a desktop, or use a command such "
    "as: face-workbench evaluate"
)


def _check_display() -> None:
    names = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, names)):
        raise WorkbenchError(_NO_DISPLAY_MESSAGE)


def _start_qt() -> Any:
    """Qt aborts the process if it cannot start, so its fatal message is replaced with advice."""
    try:
        from PySide6.QtCore import QtMsgType, qInstallMessageHandler
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        raise WorkbenchError(f"Qt cannot load ({error}); {_DEBIAN_ADVICE}") from error
    # PySide6 reads the source of every module imported after it, for an option that we do not use.
    builtins.__import__ = getattr(builtins, "__orig_import__", builtins.__import__)
    messages: list[str] = []

    def on_message(kind: QtMsgType, context: Any, text: str) -> None:
        messages.append(text)
        if kind == QtMsgType.QtFatalMsg:
            is_unreachable = any("could not connect to display" in line for line in messages)
            advice = (
                _NO_DISPLAY_MESSAGE
                if is_unreachable
                else f"Qt lacks a system library; {_DEBIAN_ADVICE}"
            )
            print(f"Error: {advice}", file=sys.stderr, flush=True)
            os._exit(1)

    qInstallMessageHandler(on_message)
    application = QApplication(["face-workbench"])
    qInstallMessageHandler(None)
    return application


def run_window(path: Path | None) -> int:
    _check_display()
    gc.disable()  # Start-up makes little garbage; `install_handlers` resumes collection.
    application = _start_qt()
    from workbench.gui import runtime_setup
    from workbench.gui.window import MainWindow

    runtime_setup.configure_application(application)
    runtime_setup.defer_numpy_tools()
    window = MainWindow()
    runtime_setup.install_handlers(application, window)
    window.show()
    application.processEvents()
    window.start(path)
    status = application.exec()
    if not window.has_ended_cleanly:
        # A camera driver or a long factorization still holds a thread; nothing is being written.
        sys.stderr.flush()
        os._exit(status)
    gc.freeze()  # Collecting Qt's objects in an arbitrary order at exit can crash.
    return status
