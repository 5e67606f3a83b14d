"""Every window test gets its own settings, and fails on a leak or an unexpected error."""

import gc
import sys
import threading

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from testkit.driver import start_window, wait_until


def get_threads():
    """A `Timer` is no leak: it frees the idle networks of a pool, and then ends."""
    return {thread for thread in threading.enumerate() if not isinstance(thread, threading.Timer)}


def get_repeating_timers(window):
    window.statusBar().clearMessage()  # The status bar's own timer is no leak.
    timers = window.findChildren(QTimer)
    return [timer for timer in timers if timer.isActive() and not timer.isSingleShot()]


@pytest.fixture
def create_ui(empty_profile, qapp, camera, monkeypatch):
    """A function that starts a window on a path; None is what a plain start would open."""
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    # The real count would embed every face of every window's dataset.
    monkeypatch.setattr("workbench.gui.pages.trial_page.count_named", lambda *_: 0)
    initial_threads, drivers = get_threads(), []

    def create(path=None, wait=True, **options):
        drivers.append(start_window(path, wait=False, **options))
        if wait:
            drivers[-1].wait_until_idle()
        return drivers[-1]

    yield create
    camera.unblock()
    for driver in drivers:
        driver.close()
    wait_until(lambda: get_threads() <= initial_threads, 20)
    leaked_timers = [
        f"a {timer.interval()} ms timer of {type(timer.parent()).__name__}"
        for driver in drivers
        for timer in get_repeating_timers(driver.window)
    ]
    for driver in drivers:
        driver.window.deleteLater()
    wait_until(lambda: not any(w.isVisible() for w in QApplication.topLevelWidgets()), 20)
    gc.collect()
    gc.enable()
    for driver in drivers:
        driver.raise_unexpected_errors()
    assert not leaked_timers
    assert camera.open_handle_count == 0


@pytest.fixture
def ui(create_ui, dataset_directory):
    """The driver of a window on a directory of three people."""
    return create_ui(dataset_directory)


@pytest.fixture
def orl(create_ui):
    """The driver of a window on the sample database."""
    return create_ui()
