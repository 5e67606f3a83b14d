"""A window for benchmarks to operate, and a measure of how long its event loop stalls."""

import time
from contextlib import contextmanager

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication

from testkit.driver import start_window
from workbench.gui.runtime_setup import start_garbage_collection
from workbench.storage.sessions import delete_last_session


@contextmanager
def open_window(path=None):
    """Yield the driver of a window on `path`; None is the sample database."""
    delete_last_session()
    ui = start_window(path)
    timer = start_garbage_collection(QApplication.instance())
    yield ui
    ui.close()
    timer.stop()
    delete_last_session()


def measure_action(ui, action):
    """Return the seconds until the work of `action` is drawn, and the longest stall meanwhile."""
    tick_times = [time.perf_counter()]
    timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: tick_times.append(time.perf_counter()))
    timer.start()
    action()
    ui.wait_until_idle(timeout=900)
    timer.stop()
    tick_times.append(time.perf_counter())
    assert not ui.find_widgets("Error"), ui.get_message()
    return tick_times[-1] - tick_times[0], np.diff(tick_times).max()
