"""Memory and threads of the window over long footage, and over many starts and stops."""

import math
import threading

import cv2
import numpy as np
import pytest

from benchmarks.driving import open_window
from benchmarks.inputs import SCRATCH_DIRECTORY, SHARED_DIRECTORY
from benchmarks.measure import measure_resources
from testkit import footage
from testkit.cameras import SimulatedCamera
from testkit.driver import wait_until
from workbench import Recognizer
from workbench.video.sources import Frame, FrameSource

FRAME_RATE = 4
SECONDS_PER_STRANGER = 3


class StrangerStream(FrameSource):
    """A different LFW person every few seconds, on a clock that runs as fast as it is read."""

    is_live = True
    name = "Strangers"
    frame_timeout = math.inf
    duration, notice = 0, ""

    def __init__(self):
        self.time, self.stop_time = 0.0, 0.0
        self.may_advance = threading.Semaphore()
        self._frames = self._generate_frames()

    def _generate_frames(self):
        rng = np.random.default_rng(0)
        for person in sorted((SHARED_DIRECTORY / "data/lfw").iterdir()):
            photo = cv2.resize(footage.read_photo(min(person.glob("*.jpg"))), (480, 480))
            scene = cv2.copyMakeBorder(photo, 0, 0, 80, 80, cv2.BORDER_CONSTANT)
            yield from footage.generate_frames(scene, SECONDS_PER_STRANGER * FRAME_RATE, rng)

    def open(self):
        return self

    def read(self):
        if self.time >= self.stop_time or not self.may_advance.acquire(timeout=0.1):
            return None
        self.time += 1 / FRAME_RATE
        return Frame(next(self._frames), self.time)

    def release(self):
        pass


def create_row(title, samples):
    memory, threads = zip(*samples, strict=True)
    return title, ", ".join(f"{value:.0f}" for value in memory), ", ".join(map(str, threads))


def measure_strangers(ui, minutes):
    controller, stream = ui.page.controller, StrangerStream()
    ui.click_button("Unknown")
    controller.result_changed.connect(stream.may_advance.release)  # No frame is dropped.
    stream.stop_time = 60 * minutes[0]
    controller.start(stream)
    samples = []
    for minute in minutes:
        stream.stop_time = 60 * minute
        wait_until(lambda: stream.time >= stream.stop_time, 1800)
        samples.append(measure_resources())
    controller.result_changed.disconnect(stream.may_advance.release)
    ui.click_button("Stop")
    title = (
        f"A new stranger every {SECONDS_PER_STRANGER} s at {FRAME_RATE} frames a second "
        f"({len(controller.log)} appearances), at minutes {', '.join(map(str, minutes))}"
    )
    return create_row(title, samples)


def measure_restarts(ui, camera, counts):
    samples, done_count = [], 0
    for count in counts:
        for _ in range(count - done_count):
            ui.click_button("Start", wait=False)
            wait_until(lambda: any(face.label == "Ann" for face in ui.page.video.faces))
            ui.click_button("Stop")
            wait_until(lambda: camera.open_handle_count == 0)
        done_count = count
        ui.page.controller.shut_down(5)
        samples.append(measure_resources())
    return create_row(f"After {', '.join(map(str, counts))} starts and stops of a camera", samples)


def run(minutes=(1, 5, 7.5, 10), restart_counts=(10, 25, 40)):
    camera = SimulatedCamera(pytest.MonkeyPatch())
    camera.set_frames(footage.create_scene(footage.PORTRAITS[0, 0]))
    path = SCRATCH_DIRECTORY / "endurance.fwm"
    Recognizer(footage.create_group(["Ann", "Bob", "Cy"])).save(path)
    yield "Work", "Memory (MiB)", "Threads"
    with open_window(path) as ui:
        ui.show_page("live")
        yield measure_strangers(ui, minutes)
        ui.select_option("Source", ui.page.controller.cameras[0].name)
        yield measure_restarts(ui, camera, restart_counts)
