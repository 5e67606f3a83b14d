"""Video files and network streams, behind the interface that cameras share."""

import itertools
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

import numpy as np
lazy import av
lazy import httpx2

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
MAX_DOWNLOAD_BYTES = 2**30
STREAM_OPEN_TIMEOUT_SECONDS = 10.0
STREAM_READ_TIMEOUT_SECONDS = 5.0

_DEFAULT_FRAME_RATE = 30
_FILE_OPTIONS = {"protocol_whitelist": "none"}  # A playlist in a file fetches nothing.
_RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp"}  # UDP loses packets, and firewalls block it.


@dataclass(frozen=True, eq=False)
class Frame:
    """An RGB image and its time: seconds into a video file, or since the epoch for live sources."""

    image: Array
    time: float


class Capture:
    """An open source. Only the thread that reads it may seek or release it.

    `frame_count` and `duration` (seconds) are zero for live sources, and where they are unknown.
    `notice` is a sentence for the user, or "".
    """

    frame_count, duration, notice = 0, 0.0, ""

    def read(self) -> Frame | None:
        """Return the next frame, or None at the end or on a fault. A live source can block."""
        raise NotImplementedError

    def seek(self, seconds: float) -> None:
        """Make the next frame of a video the one that is on screen at `seconds`."""
        raise NotImplementedError

    def release(self) -> None:
        raise NotImplementedError


class _ContainerCapture(Capture):
    """Decodes with PyAV: OpenCV seeks by frame index, which is wrong at a variable frame rate."""

    def __init__(self, container: Any, resources: ExitStack, is_live: bool) -> None:
        self._container, self._is_live = container, is_live
        self._stream = stream = container.streams.best("video")
        decoder = stream and stream.cctx
        if not decoder or decoder.width * decoder.height > MAX_FRAME_PIXELS:
            raise ValueError("There is no decodable video stream within MAX_FRAME_PIXELS.")
        if not is_live:
            decoder.thread_type = "AUTO"  # It delays frames.
            self._frame_interval = 1 / float(stream.average_rate or _DEFAULT_FRAME_RATE)
            length = (stream.duration or 0) * float(stream.time_base)
            self.duration = length or (container.duration or 0) / av.time_base
            self.frame_count = stream.frames or round(self.duration / self._frame_interval)
        self._frames = self._decode_frames()
        self._resources = resources.pop_all()

    def _decode_frames(self) -> Iterator[tuple[Any, float]]:
        """Yield each frame from the container's position on, with a time that always increases."""
        stream, origin, position = self._stream, self._stream.start_time or 0, None
        with suppress(av.FFmpegError, OSError):  # A truncated file, or a stream's timeout.
            for packet in self._container.demux(stream):
                with suppress(av.InvalidDataError):  # Decoding recovers after a damaged packet.
                    for frame in packet.decode():
                        timestamp = ((frame.pts or 0) - origin) * float(stream.time_base)
                        if self._is_live:
                            position = time.time()
                        elif position is None or timestamp > position + 1e-6:
                            position = max(timestamp, 0.0)
                        else:
                            position += self._frame_interval
                        yield frame, position

    def read(self) -> Frame | None:
        frame, position = next(self._frames, (None, 0))
        if frame is None:
            return None
        pixel_aspect = float(self._stream.sample_aspect_ratio or 1)
        width = round(frame.width * pixel_aspect) if 0.25 <= pixel_aspect <= 4 else frame.width
        image = frame.to_ndarray(format="rgb24", width=width)
        return Frame(np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90))), position)

    def seek(self, seconds: float) -> None:
        stream, seconds = self._stream, max(seconds, 0) + 1e-6
        # A container without an index can land after its target, so the seek then starts earlier.
        for lead_time in (0, 2, 20, seconds + 1):
            offset = int((seconds - lead_time) / float(stream.time_base)) + (stream.start_time or 0)
            with suppress(av.FFmpegError):
                self._container.seek(offset, stream=stream)
            self._frames, buffered = self._decode_frames(), []
            for frame, position in self._frames:
                if position > seconds:
                    buffered.append((frame, position))
                    break
                buffered = [(frame, position)]
            self._frames = itertools.chain(buffered, self._frames)
            if buffered and buffered[0][1] <= seconds:
                return

    def release(self) -> None:
        self._frames = iter(())
        self._resources.close()


class FrameSource:
    """A source of frames. `name` is safe to display and store."""

    is_live: bool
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


@dataclass(frozen=True)
class VideoFile(FrameSource):
    is_live = False
    path: Path

    @property
    def name(self) -> str:
        return self.path.name.encode(errors="replace").decode()

    def open(self) -> Capture:
        with ExitStack() as resources:
            # Given a name, FFmpeg would read "a:b.mp4" as a URL.
            file = resources.enter_context(self.path.open("rb"))
            try:
                container = av.open(file, "r", options=_FILE_OPTIONS)
                return _ContainerCapture(resources.enter_context(container), resources, False)
            except av.FFmpegError, OSError, ValueError:
                raise WorkbenchError(
                    f"{self.path} is not a readable video of up to {MAX_FRAME_PIXELS // 10**6} "
                    "megapixels a frame."
                ) from None


def _open_remote_file(url: str, resources: ExitStack) -> Any:
    """Decoding needs seeks, so a file is downloaded first if its server ignores range requests."""
    timeout, headers = STREAM_OPEN_TIMEOUT_SECONDS, {"Range": "bytes=0-"}
    with httpx2.stream(
        "GET", url, headers=headers, timeout=timeout, follow_redirects=True
    ) as reply:
        if reply.status_code == httpx2.codes.OK:
            if int(reply.headers.get("Content-Length", 0)) > MAX_DOWNLOAD_BYTES:
                raise WorkbenchError(
                    "A video of over 1 GiB needs a server with range requests; download it first."
                )
            file = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            file.writelines(reply.iter_bytes())
            file.seek(0)
            return av.open(file, "r", options=_FILE_OPTIONS)
    return av.open(url, "r", timeout=timeout)


@dataclass(unsafe_hash=True)
class NetworkStream(FrameSource):
    """An RTSP or HTTP stream. `url` may hold credentials, so only `name` is ever shown.

    `open` clears `is_live` if `url` is that of a video file.
    """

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
        url = scheme.lower() + separator + address
        timeouts = STREAM_OPEN_TIMEOUT_SECONDS, STREAM_READ_TIMEOUT_SECONDS
        try:
            with ExitStack() as resources:
                container = av.open(url, "r", options=_RTSP_OPTIONS, timeout=timeouts)
                resources.enter_context(container)
                if container.format.name == "hls":
                    self.is_live = not container.duration
                elif container.format.name not in ("rtsp", "mpjpeg") and (container.size or 0) > 0:
                    self.is_live = False
                    resources.close()  # A server may answer only one connection at a time.
                    container = resources.enter_context(_open_remote_file(url, resources))
                return _ContainerCapture(container, resources, self.is_live)
        except WorkbenchError:
            raise
        except av.FFmpegError, httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError:
            # Their text holds the URL.
            raise WorkbenchError(
                f"{self.name} cannot be opened; check the address, user name and password."
            ) from None


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES
