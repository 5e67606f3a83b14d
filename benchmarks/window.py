"""How quickly the window starts, follows a slider and shows each page."""

import compileall
import itertools
import subprocess
import sys
import time
from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QSlider

import workbench
from benchmarks.driving import measure_action, open_window
from benchmarks.inputs import write_synthetic_dataset
from benchmarks.measure import RATIO_HEADING, create_ratio_row, format_seconds, measure_seconds
from testkit.driver import wait_until
from workbench.gui.page_table import PAGES


def measure_paint_times(program):
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "benchmarks.starting", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        return [time.perf_counter() - start_time for _ in process.stdout]


def measure_startup():
    compileall.compile_dir(workbench.__path__[0], quiet=1)  # As pip does, and did for the peer.
    rounds = [measure_paint_times("empty") + measure_paint_times("workbench") for _ in range(7)]
    empty, window, scatter = np.median(rounds, axis=0)
    yield create_ratio_row("Start to a visible window; an empty one", window, empty)
    yield create_ratio_row("Start to the trained sample's plot; the same", scatter, empty)


def measure_slider(ui):
    """Return the median time from a step of the kernel slider to the repainted plot."""
    plot, slider = ui.page.plot, ui.find_widget("Gamma scale", QSlider)
    keys = itertools.cycle([Qt.Key.Key_PageUp] * 3 + [Qt.Key.Key_PageDown] * 3)

    def move_slider():
        previous = plot.projection
        QTest.keyClick(slider, next(keys))
        wait_until(lambda: plot.projection is not previous)
        QApplication.processEvents()

    return np.median([measure_seconds(move_slider) for _ in range(31)])


def measure_pages(title, path):
    with open_window(path) as ui:
        slider_seconds = measure_slider(ui) if path is None else None
        ui.wait_until_idle()
        visits = {
            spec.title: measure_action(ui, partial(ui.window.show_page, key))
            for key, spec in PAGES.items()
        }
    slowest = max(visits, key=lambda page: visits[page][0])
    stalling = max(visits, key=lambda page: visits[page][1])
    return (
        title,
        format_seconds(slider_seconds) if slider_seconds else "–",
        format_seconds(np.median([seconds for seconds, _ in visits.values()])),
        f"{format_seconds(visits[slowest][0])} ({slowest})",
        f"{format_seconds(visits[stalling][1])} ({stalling})",
    )


def run():
    yield RATIO_HEADING
    yield from measure_startup()
    yield ()
    yield (
        "Dataset",
        "Slider to plot",
        "Median page",
        "Slowest page, until its jobs end",
        "Longest stall",
    )
    yield measure_pages("ORL, 400 images", None)
    yield measure_pages("Synthetic, 2,000 images", write_synthetic_dataset(100))
