"""Video files, and streams from a loopback server."""

import base64
import os
import shutil
import socket
import struct
import threading

import av
import cv2
import numpy as np
import pytest

from testkit.footage import write_frames
from testkit.readers import wait_for_state
from testkit.servers import send_response, serve_http
from workbench import WorkbenchError
from workbench.app.annotation import write_video
from workbench.video import frame_reader, sources
from workbench.video.cameras import parse_source
from workbench.video.frame_reader import FrameReader
from workbench.video.sources import Frame, NetworkStream, VideoFile, is_video

FRAME_COUNT, FRAME_RATE, LEVEL_STEP = 50, 25, 4
PASSWORD = "s3cret"


def write_ramp_video(path, codec="mp4v"):
    """Write frames whose grey level encodes their index."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), FRAME_RATE, (64, 48))
    for index in range(FRAME_COUNT):
        writer.write(np.full((48, 64, 3), 20 + LEVEL_STEP * index, np.uint8))
    writer.release()
    return path


def get_frame_index(frame):
    return (frame.image.mean() - 20) / LEVEL_STEP


def read_frames(path):
    capture = VideoFile(path).open()
    try:
        return list(iter(capture.read, None))
    finally:
        capture.release()


@pytest.fixture
def start_reader(monkeypatch):
    monkeypatch.setattr(frame_reader, "RETRY_DELAY_SECONDS", 0.05)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    readers = []

    def start(source, **options):
        readers.append(FrameReader(source, **options))
        return readers[-1]

    yield start
    for reader in readers:
        reader.stop()
        assert reader.join(30)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "mp4v"), ("a.ts", "mpg2"), ("a.M2TS", "mpg2"), ("a.flv", "FLV1"), ("a.avi", "MJPG")],
)
def test_every_container_gives_the_same_frames(tmp_path, name, codec):
    frames = read_frames(path := write_ramp_video(tmp_path / name, codec))
    assert is_video(path)
    assert [get_frame_index(frame) for frame in frames] == pytest.approx(range(50), abs=1.5)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(50) / 25, abs=0.05)


@pytest.mark.skipif(os.name != "posix", reason="File names are always Unicode elsewhere.")
def test_a_file_name_that_is_not_utf8_opens(tmp_path):
    path = shutil.move(write_ramp_video(tmp_path / "a.mp4"), tmp_path / os.fsdecode(b"\xe9.mp4"))
    assert len(read_frames(path)) == FRAME_COUNT
    assert VideoFile(path).name == "?.mp4"


def test_non_square_pixels_are_resampled(tmp_path):
    content = bytearray(write_ramp_video(tmp_path / "a.mp4").read_bytes())
    # The track header's display width, in 16.16 fixed point, sets the pixel aspect ratio.
    struct.pack_into(">I", content, content.rindex(b"tkhd") + 80, 128 << 16)
    if (aspect_atom := content.rfind(b"pasp")) > 0:
        struct.pack_into(">II", content, aspect_atom + 4, 2, 1)
    (tmp_path / "wide.mp4").write_bytes(content)
    assert read_frames(tmp_path / "wide.mp4")[0].image.shape == (48, 128, 3)


def test_a_rotated_video_is_upright(tmp_path):
    matrix = 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30  # A quarter turn clockwise.
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :16] = 255
    content = bytearray(write_frames(tmp_path / "a.mp4", [image]).read_bytes())
    struct.pack_into(">9i", content, content.rindex(b"tkhd") + 44, *matrix)
    (tmp_path / "a.mp4").write_bytes(content)
    (frame,) = read_frames(tmp_path / "a.mp4")
    np.testing.assert_allclose(frame.image, np.rot90(image, -1), atol=20)


def test_a_truncated_video_gives_the_frames_that_it_has(tmp_path):
    content = write_ramp_video(path := tmp_path / "a.avi", "MJPG").read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3])
    assert 10 < len(read_frames(path)) < FRAME_COUNT


def test_a_variable_frame_rate_is_kept_in_a_copy_and_in_seeks(tmp_path):
    times = [*np.arange(30) / 30, *(1 + np.arange(20) / 5)]
    images = (np.full((49, 65, 3), 20 + LEVEL_STEP * index, np.uint8) for index in range(50))
    write_video(path := tmp_path / "a.mp4", map(Frame, images, times, strict=True))
    assert [frame.time for frame in read_frames(path)] == pytest.approx(times, abs=1e-4)
    with av.open(path) as container:
        stream = container.streams.video[0]
        assert (stream.cctx.name, stream.cctx.pix_fmt) == ("h264", "yuv420p")
    capture = VideoFile(path).open()
    for seconds, index in ((4.1, 45), (0.5, 15), (99, 49), (0, 0)):
        capture.seek(seconds)
        frame = capture.read()
        assert frame.time == pytest.approx(times[index], abs=1e-4)
        assert get_frame_index(frame) == pytest.approx(index, abs=1)
    capture.release()


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "mp4v"), ("a.ts", "mpg2")])
def test_the_url_of_a_file_reads_and_seeks_as_the_file(
    tmp_path, monkeypatch, name, codec, has_ranges
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    body = write_ramp_video(tmp_path / name, codec).read_bytes()

    def handle_request(request):
        if not has_ranges:
            return send_response(request, 200, body, {"Content-Length": len(body)})
        start = int(request.headers["Range"].removeprefix("bytes=").partition("-")[0])
        headers = {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
        return send_response(request, 206, body[start:], headers)

    with serve_http(handle_request) as server:
        source = NetworkStream(f"http://{server.address}/{name}")
        capture = source.open()
        assert (source.is_live, len(list(iter(capture.read, None)))) == (False, FRAME_COUNT)
        for seconds in (1.2, 0):
            capture.seek(seconds)
            assert capture.read().time == pytest.approx(seconds)
        capture.release()


def test_a_file_over_the_download_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sources, "MAX_DOWNLOAD_BYTES", 100)
    body = write_ramp_video(tmp_path / "a.mp4").read_bytes()
    with (
        serve_http(lambda r: send_response(r, 200, body, {"Content-Length": len(body)})) as server,
        pytest.raises(WorkbenchError, match="range requests"),
    ):
        NetworkStream(f"http://{server.address}/a.mp4").open()


@pytest.mark.parametrize(
    ("name", "is_live"), [("a.ts", True), ("live.m3u8", True), ("recorded.m3u8", False)]
)
def test_a_stream_of_unknown_length_is_live(tmp_path, monkeypatch, name, is_live):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:2,\na.ts\n"
    bodies = {
        "/a.ts": write_ramp_video(tmp_path / "a.ts", "mpg2").read_bytes(),
        "/live.m3u8": playlist + b"#EXTINF:2,\na.ts\n" * 3,
        "/recorded.m3u8": playlist + b"#EXT-X-ENDLIST\n",
    }
    with serve_http(lambda request: send_response(request, 200, bodies[request.path])) as server:
        source = NetworkStream(f"http://{server.address}/{name}")
        capture = source.open()
        assert (source.is_live, capture.read() is not None) == (is_live, True)
        capture.release()


@pytest.mark.parametrize("text", ["nothing", ""])
def test_a_file_that_is_not_a_video_is_reported(start_reader, tmp_path, text):
    (tmp_path / "a.mp4").write_text(text)
    reader = start_reader(VideoFile(tmp_path / "a.mp4"))
    assert "not a readable video" in wait_for_state(reader, "failed")


def test_a_playlist_named_as_a_video_fetches_nothing(tmp_path):
    with serve_http(send_response) as server:
        (tmp_path / "a.mp4").write_text(
            "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n"
            f"http://{server.address}/a.ts\n#EXT-X-ENDLIST\n"
        )
        with pytest.raises(WorkbenchError, match="not a readable video"):
            VideoFile(tmp_path / "a.mp4").open()
    assert server.requested_paths == []


def test_a_paused_video_shows_one_frame_per_seek(start_reader, tmp_path):
    reader = start_reader(VideoFile(write_ramp_video(tmp_path / "a.mp4")), paused=True)
    assert reader.get_frame(30).time == 0
    assert reader.get_frame(0.2) is None
    assert reader.duration == FRAME_COUNT / FRAME_RATE
    for seconds in (1.6, 0.4):
        reader.seek(seconds)
        while (frame := reader.get_frame(30)) is None:
            pass
        assert frame.time == pytest.approx(seconds)
        assert get_frame_index(frame) == pytest.approx(seconds * FRAME_RATE, abs=1.5)


def test_a_video_resumes_and_can_be_rewound_after_its_end(start_reader, tmp_path):
    source = VideoFile(write_ramp_video(tmp_path / "a.mp4"))
    reader = start_reader(source, paused=True)
    reader.seek(1.8)
    wait_for_state(reader, "running")
    reader.set_paused(False)
    wait_for_state(reader, "ended")
    reader.set_paused(True)
    reader.seek(0.4)
    while (frame := reader.get_frame(30)) is None:
        pass
    assert frame.time == pytest.approx(0.4)


@pytest.fixture
def stream_server():
    """A Motion JPEG camera with a static scene. Clear `is_sending` to stall it."""
    jpeg = cv2.imencode(".jpg", np.full((48, 64, 3), 128, np.uint8))[1].tobytes()
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
    authorization = "Basic " + base64.b64encode(f"ann:{PASSWORD}".encode()).decode()

    def handle_request(request):
        if request.headers["Authorization"] != authorization:
            send_response(request, 401, headers={"WWW-Authenticate": 'Basic realm="camera"'})
            return
        content_type = "multipart/x-mixed-replace; boundary=frame"
        send_response(request, headers={"Content-Type": content_type})
        while not server.closing.wait(0.01):
            if server.is_sending.is_set():
                request.wfile.write(part + jpeg + b"\r\n")

    with serve_http(handle_request) as server:
        server.is_sending = threading.Event()
        server.is_sending.set()
        yield server


def test_a_stalled_stream_times_out_and_reconnects(start_reader, stream_server, monkeypatch):
    monkeypatch.setattr(sources, "STREAM_READ_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(NetworkStream, "frame_timeout", 0.5)
    reader = start_reader(parse_source(f"http://ann:{PASSWORD}@{stream_server.address}/video"))
    wait_for_state(reader, "running")
    stream_server.is_sending.clear()
    message = wait_for_state(reader, "lost")
    assert message.startswith(f"http://{stream_server.address} stopped")
    stream_server.is_sending.set()
    wait_for_state(reader, "running")


def test_a_wrong_password_is_reported_and_never_printed(start_reader, stream_server, capfd):
    reader = start_reader(NetworkStream(f"http://ann:wr0ng@{stream_server.address}/video"))
    message = wait_for_state(reader, "failed")
    assert "password" in message
    assert "wr0ng" not in message + "".join(capfd.readouterr())


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_server_that_never_answers_times_out(start_reader, monkeypatch, scheme):
    monkeypatch.setattr(sources, "STREAM_OPEN_TIMEOUT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reader = start_reader(NetworkStream(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/a"))
        assert "cannot be opened" in wait_for_state(reader, "failed")


@pytest.mark.parametrize(
    "url",
    [
        f"rtsp://ann:{PASSWORD}@127.0.0.1:554/live",
        f"rtsp://ann:a@{PASSWORD}@127.0.0.1/live",
        f"rtsp://ann:{PASSWORD}/x#y@127.0.0.1/live",
        f"rtsp://ann:{PASSWORD}",
        f"http://127.0.0.1/video?user=ann&password={PASSWORD}",
        f"http://127.0.0.1/video?password=a@{PASSWORD}",
        f"rtsp://127.0.0.1/user=ann_password={PASSWORD}_channel=1",
    ],
)
def test_a_stream_never_shows_its_password(url):
    stream = NetworkStream(url)
    assert PASSWORD not in f"{stream.name} {stream!r}"


@pytest.mark.parametrize("text", [f"ftp://ann:{PASSWORD}@127.0.0.1/a", f"ann:{PASSWORD}@127.0.0.1"])
def test_an_invalid_url_is_refused_without_repeating_it(text):
    with pytest.raises(WorkbenchError, match="stream URL") as error:
        parse_source(text)
    assert PASSWORD not in str(error.value)


def test_a_video_waits_for_a_slow_consumer_instead_of_skipping_ahead(start_reader, tmp_path):
    reader = start_reader(VideoFile(write_ramp_video(tmp_path / "a.mp4")))
    assert not reader.join(1)
    assert reader.get_frame(30).time <= 0.2
