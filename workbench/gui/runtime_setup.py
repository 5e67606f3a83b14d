"""Process-wide settings that keep the window responsive."""

import gc
import itertools
import signal
import sys
from importlib.util import LazyLoader, find_spec, module_from_spec
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from workbench.gui.theme import RESOURCE_DIRECTORY
from workbench.utils.directories import APPLICATION

if TYPE_CHECKING:
    from workbench.gui.window import MainWindow

# Counted here, because the meaning of the collector's own counts varies between releases.
_GENERATIONS = itertools.cycle(([0] * 6 + [1]) * 20 + [2])
_frozen_module_count = 0


def configure_application(application: QApplication) -> None:
    application.setOrganizationName(APPLICATION)
    application.setApplicationName("Face Workbench")
    application.setDesktopFileName(APPLICATION)
    application.setWindowIcon(QIcon(str(RESOURCE_DIRECTORY / "icon.svg")))
    if not application.styleSheet():
        application.setStyle("Fusion")  # The only style that follows the palette on every platform.
    # Each call into Qt releases the GIL; by default a busy worker then keeps it for 5 ms.
    sys.setswitchinterval(0.0002)


def defer_numpy_tools() -> None:
    """Load NumPy's test and Fortran tools on first use.

    SciPy copies every attribute of `numpy`, which imports them and delays the first training.
    """
    for name in ("testing", "f2py"):
        if f"numpy.{name}" not in sys.modules and (spec := find_spec(f"numpy.{name}")):
            spec.loader = LazyLoader(spec.loader)  # type: ignore[arg-type]
            sys.modules[spec.name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(np, name, module)


def _collect_garbage() -> None:
    global _frozen_module_count
    if len(sys.modules) > _frozen_module_count + 50:
        # Scanning a newly imported library's objects in every collection would stall the window.
        _frozen_module_count = len(sys.modules)
        gc.freeze()
    elif gc.get_count()[0] > 5000:
        gc.collect(next(_GENERATIONS))


def start_garbage_collection(application: QApplication) -> QTimer:
    """Collect on this thread only: collecting a Qt object on a worker thread crashes Qt."""
    gc.disable()
    timer = QTimer(application, interval=500)  # It also lets Python run its signal handlers.
    timer.timeout.connect(_collect_garbage)
    timer.start()
    return timer


def install_handlers(application: QApplication, window: MainWindow) -> None:
    """Show uncaught errors in the window, and close it on signals."""
    sys.excepthook = lambda kind, error, traceback: window.show_error(error)
    signal.signal(signal.SIGINT, lambda *_: QTimer.singleShot(0, window, window.close))
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(
                getattr(signal, name), lambda *_: QTimer.singleShot(0, window, window.terminate)
            )
    start_garbage_collection(application)
