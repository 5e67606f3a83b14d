"""Video files and network streams, behind the interface that cameras share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

import cv2

from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

VIDEO_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in (
        *("3g2", "3gp", "asf", "avi", "dv", "f4v", "flv", "m2t", "m2ts", "m4v", "mjpeg", "mjpg"),
        *("mkv", "mov", "mp4", "mpeg", "mpg", "mts", "mxf", "ogv", "ts", "vob", "webm", "wmv"),
    )
)
STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
MAX_FRAME_PIXELS = 40_000_000
STREAM_OPEN_TIMEOUT_SECONDS = 10.0
STREAM_READ_TIMEOUT_SECONDS = 5.0

_DEFAULT_FRAME_RATE = 30


@dataclass(frozen=True, eq=False)
class Frame:
    """An RGB image and its time: seconds into a video file, or since the epoch for live sources."""

    image: Array
    time: float


class Capture:
    """An open source. Only the thread that reads it may seek or release it.

    `frame_count` and `duration` (seconds) are zero for live sources, and where they are unknown.
    """

    def __init__(
        self, video_capture: Any, is_live: bool, on_release: Callable[[], object] | None = None
    ) -> None:
        self._capture, self._is_live, self._on_release = video_capture, is_live, on_release
        frame_rate = video_capture.get(cv2.CAP_PROP_FPS)
        self.frame_interval = 1 / (frame_rate if 0 < frame_rate <= 1000 else _DEFAULT_FRAME_RATE)
        self.frame_count = 0 if is_live else max(0, int(self._get(cv2.CAP_PROP_FRAME_COUNT)))
        self.duration = self.frame_count * self.frame_interval
        self._position = -self.frame_interval
        self._scale = self._get_square_pixel_scale()

    def _get(self, property_id: int) -> float:
        return float(self._capture.get(property_id))

    def _get_square_pixel_scale(self) -> tuple[float, float]:
        """Return the horizontal and vertical factors that make the frame's pixels square."""
        numerator, denominator = self._get(cv2.CAP_PROP_SAR_NUM), self._get(cv2.CAP_PROP_SAR_DEN)
        if min(numerator, denominator) <= 0 or not 0.25 <= numerator / denominator <= 4:
            return 1, 1
        is_sideways = self._get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90
        return (1, numerator / denominator) if is_sideways else (numerator / denominator, 1)

    def read(self) -> Frame | None:
        """Return the next frame, or None at the end or on a fault. A live source can block."""
        try:
            succeeded, image = self._capture.read()
        except cv2.error:
            return None
        if not succeeded or image is None:
            return None
        if self._is_live:
            self._position = time.time()
        else:
            # Phones record at a variable rate, so the file's timestamp counts if it advances.
            timestamp = self._get(cv2.CAP_PROP_POS_MSEC) / 1000
            is_advancing = timestamp > self._position
            self._position = timestamp if is_advancing else self._position + self.frame_interval
        if self._scale != (1, 1):
            image = cv2.resize(image, None, fx=self._scale[0], fy=self._scale[1])
        return Frame(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), self._position)

    def seek(self, seconds: float) -> None:
        """Make the next frame of a video file the one at `seconds`."""
        if self.duration:
            seconds = min(seconds, self.duration - self.frame_interval)
        seconds = max(seconds, 0)
        self._capture.set(cv2.CAP_PROP_POS_MSEC, seconds * 1000)
        self._position = seconds - self.frame_interval

    def release(self) -> None:
        try:
            self._capture.release()
        finally:
            on_release, self._on_release = self._on_release, None
            if on_release:
                on_release()


class FrameSource:
    """A source of frames. `name` is safe to display and store."""

    is_live: ClassVar[bool]
    # A sensor's noise never repeats, but a video codec's output does in a static scene.
    can_repeat_frames: ClassVar[bool] = True
    # A live source that delivers nothing for this long is disconnected.
    frame_timeout: ClassVar[float] = STREAM_READ_TIMEOUT_SECONDS

    @property
    def name(self) -> str:
        raise NotImplementedError

    def open(self) -> Capture:
        """Open the source, which can take many seconds, or raise `WorkbenchError`."""
        raise NotImplementedError


def _is_usable(video_capture: Any) -> bool:
    width = video_capture.get(cv2.CAP_PROP_FRAME_WIDTH)
    height = video_capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
    return bool(video_capture.isOpened()) and width * height <= MAX_FRAME_PIXELS


@dataclass(frozen=True)
class VideoFile(FrameSource):
    is_live = False
    path: Path

    @property
    def name(self) -> str:
        return self.path.name.encode(errors="replace").decode()

    def open(self) -> Capture:
        # Given a file name, OpenCV crashes unless it is UTF-8, and FFmpeg follows playlists.
        stream: Any = self.path.open("rb")
        video_capture = cv2.VideoCapture(stream, cv2.CAP_FFMPEG, [])
        if not _is_usable(video_capture):
            video_capture.release()
            stream.close()
            raise WorkbenchError(
                f"{self.path} is not a readable video of up to {MAX_FRAME_PIXELS // 10**6} "
                "megapixels a frame."
            )
        return Capture(video_capture, is_live=False, on_release=stream.close)


@dataclass(frozen=True)
class NetworkStream(FrameSource):
    """An RTSP or HTTP stream. `url` may hold credentials, so only `name` is ever shown."""

    is_live = True
    url: str = field(repr=False)

    def __post_init__(self) -> None:
        scheme, _, address = self.url.partition("://")
        if scheme.lower() not in STREAM_SCHEMES or not address or not self.url.isprintable():
            raise WorkbenchError(
                f"A stream URL must start with {'://, '.join(STREAM_SCHEMES)}://, followed by "
                "a host."
            )

    @property
    def name(self) -> str:
        """The scheme, host and port. Cameras also take passwords in the path and the query."""
        scheme, _, address = self.url.partition("://")
        credentials, _, location = address.rpartition("@")
        if any(delimiter in credentials for delimiter in "/?#"):
            return f"{scheme} stream"  # The "@" may belong to either a password or the query.
        try:
            parts = urlsplit(f"//{location}")
            return f"{scheme}://{parts.hostname}" + (f":{parts.port}" if parts.port else "")
        except ValueError:
            return f"{scheme} stream"

    def open(self) -> Capture:
        scheme, separator, address = self.url.partition("://")
        timeouts = [
            *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, round(STREAM_OPEN_TIMEOUT_SECONDS * 1000)),
            *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(STREAM_READ_TIMEOUT_SECONDS * 1000)),
        ]
        url = scheme.lower() + separator + address
        video_capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, timeouts)
        if not _is_usable(video_capture):
            video_capture.release()
            raise WorkbenchError(
                f"{self.name} cannot be opened; check the address, user name and password."
            )
        return Capture(video_capture, is_live=True)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES
