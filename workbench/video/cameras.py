"""Listing and opening cameras, on the backend that the installed OpenCV has."""

import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import cv2

from workbench.utils.errors import WorkbenchError
from workbench.video.sources import Capture, Frame, FrameSource, NetworkStream, VideoFile

RESOLUTIONS = ((640, 480), (1280, 720), (1920, 1080))
RELEASE_TIMEOUT_SECONDS = 10.0
PERMISSION_TIMEOUT_SECONDS = 120.0

_PLATFORM = sys.platform
_BACKENDS = {"win32": (cv2.CAP_MSMF, cv2.CAP_DSHOW), "darwin": (cv2.CAP_AVFOUNDATION,)}
_V4L_LINK_DIRECTORY = Path("/dev/v4l/by-path")

# DirectShow keeps one global state per index, so a late release would stop a newer capture.
_device_locks: dict[int, threading.Lock] = {}


def get_camera_backend() -> int:
    """Return this system's preferred backend among those built into the installed wheel."""
    registry = cv2.videoio_registry
    for backend in _BACKENDS.get(_PLATFORM, (cv2.CAP_V4L2,)):
        if backend in registry.getCameraBackends() and registry.hasBackend(backend):
            return backend
    raise WorkbenchError(
        "The installed OpenCV has no camera backend; reinstall opencv-contrib-python-headless."
    )


def _request_macos_permission() -> None:
    """Show the system's prompt if the user has not answered it yet, and wait for the answer."""
    import AVFoundation

    device, media_type = AVFoundation.AVCaptureDevice, AVFoundation.AVMediaTypeVideo
    status = device.authorizationStatusForMediaType_(media_type)
    if status == AVFoundation.AVAuthorizationStatusNotDetermined:
        answered = threading.Event()
        device.requestAccessForMediaType_completionHandler_(media_type, lambda _: answered.set())
        answered.wait(PERMISSION_TIMEOUT_SECONDS)
        status = device.authorizationStatusForMediaType_(media_type)
    if status != AVFoundation.AVAuthorizationStatusAuthorized:
        raise WorkbenchError(
            "Camera access is denied; allow it for the program that started Face Workbench, "
            "under System Settings > Privacy & Security > Camera."
        )


def _explain_open_failure(index: int) -> str:
    advice = "close any other program that is using it"
    if _PLATFORM == "win32":
        return f"{advice}, and allow camera access in the privacy settings of Windows"
    if _PLATFORM == "linux":
        device_path = Path(f"/dev/video{index}")
        try:
            device_path.open("r+b", 0).close()
        except OSError as error:
            if isinstance(error, PermissionError):
                advice = 'add your user to the group "video", and log in again'
            return f"{device_path}: {error.strerror}; {advice}"
    return advice


def _format_cameras(cameras: list[Camera]) -> str:
    return ", ".join(f"{camera.index} ({camera.name})" for camera in cameras) or "none"


class _CameraCapture(Capture):
    def __init__(self, device: cv2.VideoCapture, resources: ExitStack, notice: str) -> None:
        self._device, self._resources, self.notice = device, resources.pop_all(), notice

    def read(self) -> Frame | None:
        # On an unplugged DirectShow camera, `read` succeeds with a black image. `retrieve` fails.
        with suppress(cv2.error):
            succeeded, image = self._device.retrieve() if self._device.grab() else (False, None)
            if succeeded and image is not None:
                return Frame(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), time.time())
        return None

    def release(self) -> None:
        self._resources.close()


@dataclass(frozen=True)
class Camera(FrameSource):
    """`path` identifies the device. `ordinal` numbers cameras of the same `model`, from 1."""

    is_live = True
    can_repeat_frames = False
    frame_timeout = 2.5

    model: str
    index: int
    path: str = ""
    resolution: tuple[int, int] = RESOLUTIONS[0]
    ordinal: int = 0

    @property
    def name(self) -> str:
        return f"{self.model} ({self.ordinal})" if self.ordinal else self.model

    def open(self) -> Capture:
        if _PLATFORM == "darwin":
            _request_macos_permission()
        index = self._find_current_index()
        lock = _device_locks.setdefault(index, threading.Lock())
        if not lock.acquire(timeout=RELEASE_TIMEOUT_SECONDS):
            raise WorkbenchError(
                f"{self.name} has not been released by its driver; reconnect the camera."
            )
        with ExitStack() as resources:
            resources.callback(lock.release)
            device = cv2.VideoCapture(index, get_camera_backend())
            resources.callback(device.release)
            if not device.isOpened():
                raise WorkbenchError(
                    f"{self.name} cannot be opened: {_explain_open_failure(index)}."
                )
            return _CameraCapture(device, resources, self._request_resolution(device))

    def _request_resolution(self, device: cv2.VideoCapture) -> str:
        """Return a notice if the camera lacks `resolution`, and else ""."""
        properties = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
        for property_id, value in zip(properties, self.resolution, strict=True):
            device.set(property_id, value)
        if self.resolution != RESOLUTIONS[0]:
            # USB 2 carries uncompressed high-definition video at only 5 to 10 frames a second.
            device.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        width, height = (round(device.get(property_id)) for property_id in properties)
        if (width, height) == self.resolution:
            return ""
        requested_size = "×".join(map(str, self.resolution))
        return f"{self.name} has no {requested_size} mode; its frames are {width}×{height}."

    def _find_current_index(self) -> int:
        """Unplugging renumbers cameras, and another camera must never be opened instead."""
        cameras = list_cameras()
        for camera in cameras:
            if (camera.model, camera.path) == (self.model, self.path):
                return camera.index
        hint = (
            " If it is in another USB port now, move it back or select it again; connected "
            f"cameras: {_format_cameras(cameras)}."
        )
        raise WorkbenchError(f"{self.name} is not connected.{hint if cameras else ''}")


def _get_stable_path(device_path: str) -> str:
    """Return the name of a Linux device's USB port, since /dev/videoN changes on reconnection."""
    links = sorted(_V4L_LINK_DIRECTORY.glob("*"))
    return next((str(link) for link in links if str(link.resolve()) == device_path), device_path)


def list_cameras() -> list[Camera]:
    """Return the connected cameras in index order, without starting any."""
    from cv2_enumerate_cameras import enumerate_cameras

    devices = sorted(enumerate_cameras(get_camera_backend()), key=lambda device: device.index)
    cameras = [Camera(d.name, d.index, _get_stable_path(d.path or "")) for d in devices]
    models = [camera.model for camera in cameras]
    return [
        replace(camera, ordinal=models[: position + 1].count(camera.model))
        if models.count(camera.model) > 1
        else camera
        for position, camera in enumerate(cameras)
    ]


def parse_source(text: str) -> FrameSource:
    """Return the source for a camera index, a stream URL or the path of a video file."""
    if "://" in text:
        return NetworkStream(text.strip())
    if not (text.isascii() and text.isdigit()):
        if not Path(text).is_file():
            # The text is not repeated if it could be a URL without its scheme.
            subject = "The source" if "@" in text or "=" in text else text
            raise WorkbenchError(f"{subject} is not a camera index, a stream URL or a video file.")
        return VideoFile(Path(text))
    cameras = list_cameras()
    for camera in cameras:
        if camera.index == int(text):
            return camera
    raise WorkbenchError(
        f"No camera has index {text}; connected cameras: {_format_cameras(cameras)}."
    )
