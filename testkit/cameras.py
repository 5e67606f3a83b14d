"""A simulated camera in place of OpenCV's capture, as on DirectShow and AVFoundation.

V4L2 is tested on OpenCV's real backend instead, in `tests/video/test_v4l2.py`.
"""

import sys
import threading
import time
from types import SimpleNamespace

import cv2
import cv2_enumerate_cameras
import numpy as np

from testkit.images import create_photo, get_sample_image
from workbench.video import cameras

CAMERA_NAME = "Simulated camera"

# What each system's headless OpenCV wheel has. Windows lacks Media Foundation.
_WHEEL_BACKENDS = {"win32": cv2.CAP_DSHOW, "darwin": cv2.CAP_AVFOUNDATION}
_NOT_DETERMINED, _DENIED, _AUTHORIZED = 0, 2, 3


class SimulatedCamera:
    """Set `fault` to "slow", "busy", "fail", "block" or "repeat" at any time.

    `devices` lists (name, index, path). `warm_up_reads` is the number of reads that fail after
    opening.
    """

    def __init__(self, monkeypatch):
        self.fault = None
        self.devices = [(CAMERA_NAME, 0, "usb-1")]
        self.opened_indices, self.open_handle_count, self.properties = [], 0, {}
        self.warm_up_reads, self.frame_interval = 0, 1 / 30
        self.running_indices = set()  # DirectShow's global state.
        self.permission, self.grants_permission = _NOT_DETERMINED, True
        self.set_frames(np.asarray(create_photo(get_sample_image(0)).convert("RGB")))
        self._unblocked = threading.Event()
        self._rng = np.random.default_rng(0)
        self._monkeypatch = monkeypatch
        real_capture = cv2.VideoCapture

        def create_capture(source, *arguments):
            if isinstance(source, int):
                return _SimulatedCapture(self, source, *arguments)
            return real_capture(source, *arguments)

        def enumerate_cameras(backend):
            return [SimpleNamespace(name=n, index=i, path=p) for n, i, p in self.devices]

        registry = cv2.videoio_registry
        monkeypatch.setattr(cv2, "VideoCapture", create_capture)
        monkeypatch.setattr(cv2_enumerate_cameras, "enumerate_cameras", enumerate_cameras)
        monkeypatch.setattr(registry, "getCameraBackends", lambda: (self.backend, cv2.CAP_FFMPEG))
        monkeypatch.setattr(registry, "hasBackend", lambda backend: backend == self.backend)
        monkeypatch.setattr(cameras, "_device_locks", {})
        self.set_platform("win32")

    def set_platform(self, platform):
        self.backend = _WHEEL_BACKENDS[platform]
        self._monkeypatch.setattr(cameras, "_PLATFORM", platform)
        if platform == "darwin":
            self._monkeypatch.setitem(sys.modules, "AVFoundation", self._create_avfoundation())

    def _create_avfoundation(self):
        def request_access(media_type, on_answer):
            def answer_prompt():
                self.permission = _AUTHORIZED if self.grants_permission else _DENIED
                on_answer(self.grants_permission)

            threading.Timer(0.05, answer_prompt).start()

        return SimpleNamespace(
            AVMediaTypeVideo="vide",
            AVAuthorizationStatusNotDetermined=_NOT_DETERMINED,
            AVAuthorizationStatusAuthorized=_AUTHORIZED,
            AVCaptureDevice=SimpleNamespace(
                authorizationStatusForMediaType_=lambda media_type: self.permission,
                requestAccessForMediaType_completionHandler_=request_access,
            ),
        )

    def set_frames(self, *images, frames_each=1):
        """Deliver these RGB images in a loop."""
        self._images = [image for image in images for _ in range(frames_each)]
        self.frame_index = 0

    def unblock(self):
        self._unblocked.set()

    def wait_until_unblocked(self):
        self._unblocked.wait(60)

    def create_frame(self):
        images = self._images
        frame = cv2.cvtColor(images[self.frame_index % len(images)], cv2.COLOR_RGB2BGR)
        self.frame_index += 1
        frame[:16] = cv2.add(frame[:16], self._rng.integers(0, 6, frame[:16].shape, np.uint8))
        return frame


class _SimulatedCapture:
    def __init__(self, camera, index, backend):
        self._camera, self._index, self._last_frame, self._due_time = camera, index, None, 0
        self._remaining_warm_up_reads = camera.warm_up_reads
        if camera.fault == "slow":
            camera.wait_until_unblocked()
        is_denied = backend == cv2.CAP_AVFOUNDATION and camera.permission != _AUTHORIZED
        self._is_open = backend == camera.backend and camera.fault != "busy" and not is_denied
        camera.open_handle_count += self._is_open
        camera.opened_indices.append(index)
        camera.running_indices.add(index)

    def isOpened(self):
        return self._is_open

    def get(self, property_id):
        return self._camera.properties.get(property_id, 0)

    def set(self, property_id, value):
        self._camera.properties[property_id] = value
        return True

    def grab(self):
        camera = self._camera
        self._due_time = max(self._due_time + camera.frame_interval, time.monotonic())
        time.sleep(max(0, self._due_time - time.monotonic()))
        if camera.fault == "block":
            camera.wait_until_unblocked()
        self._remaining_warm_up_reads -= 1
        return self._remaining_warm_up_reads < 0

    def retrieve(self):
        camera = self._camera
        if camera.fault == "fail" or self._index not in camera.running_indices:
            return False, np.zeros((480, 640, 3), np.uint8)
        if camera.fault != "repeat" or self._last_frame is None:
            self._last_frame = camera.create_frame()
        return True, self._last_frame.copy()

    def release(self):
        self._camera.open_handle_count -= self._is_open
        self._camera.running_indices.discard(self._index)
        self._is_open = False
