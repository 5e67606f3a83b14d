"""Downloads, from a mock hub on the loopback interface."""

import hashlib
import os
import threading
import time
from contextlib import ExitStack
from dataclasses import replace

import httpx2
import pytest

from testkit.servers import send_response, serve_http
from workbench.utils import downloads, progress
from workbench.utils.downloads import DownloadError, HubFile

CONTENT = bytes(range(256)) * 400
HUB_FILE = HubFile("owner/net", "net.onnx", hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))
URL_PATH = "/owner/net/resolve/main/net.onnx"


def send_content(request):
    send_response(request, body=CONTENT)


def send_range(request, max_length=None, supports_ranges=True):
    """Send the requested range, but only its first `max_length` bytes."""
    header = request.headers["Range"] if supports_ranges else None
    body = CONTENT[int(header.removeprefix("bytes=").rstrip("-")) :] if header else CONTENT
    send_response(request, 206 if header else 200, body[:max_length], {"Content-Length": len(body)})


@pytest.fixture
def start_server(monkeypatch, tmp_path):
    """A function that starts a server; the first one is the hub."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    monkeypatch.delenv("HF_ENDPOINT", raising=False)
    monkeypatch.setenv("FACE_WORKBENCH_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("FACE_WORKBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(downloads, "RETRY_DELAY_SECONDS", 0.001)
    with ExitStack() as stack:

        def start(handle_request):
            server = stack.enter_context(serve_http(handle_request))
            if "HF_ENDPOINT" not in os.environ:
                monkeypatch.setenv("HF_ENDPOINT", f"http://{server.address}/")
            return server

        yield start


def test_a_file_is_downloaded_once_with_progress(start_server):
    hub, reports = start_server(send_content), []
    with progress.track_progress(lambda *report: reports.append(report)):
        assert HUB_FILE.get_path().read_bytes() == HUB_FILE.get_path().read_bytes() == CONTENT
    assert hub.requested_paths == [URL_PATH]
    assert reports[-1] == ("Downloading net.onnx (kB)", 102, 102)


def test_a_redirect_is_followed(start_server):
    start_server(lambda r: send_response(r, 302, headers={"Location": f"http://{cdn.address}/a"}))
    cdn = start_server(send_content)
    assert HUB_FILE.get_path().read_bytes() == CONTENT


def test_the_models_directory_comes_first_and_is_verified(start_server, tmp_path):
    hub = start_server(lambda request: send_response(request, 404))
    (tmp_path / "models").mkdir()
    (tmp_path / "models/net.onnx").write_bytes(CONTENT)
    assert HUB_FILE.get_path() == tmp_path / "models/net.onnx"
    assert hub.requested_paths == []
    (tmp_path / "models/net.onnx").write_bytes(b"truncated")
    with pytest.raises(DownloadError, match=r"models.net\.onnx has the wrong checksum"):
        HUB_FILE.get_path()


def send_slowly(request):
    send_response(request)
    while not request.server.closing.wait(0.05):
        request.wfile.write(b"x")


@pytest.mark.parametrize(
    ("handle_request", "cause"),
    [
        (lambda request: send_response(request, 403), "HTTP 403 Forbidden"),
        (lambda request: send_response(request, body=b"a login page"), "wrong checksum"),
        (lambda request: send_response(request, body=CONTENT * 2), "wrong checksum"),
        (lambda request: request.server.closing.wait(), "timed out"),
        (send_slowly, "under 2,000 bytes a second"),
        (lambda request: send_range(request, 1000, supports_ranges=False), "connection failed"),
        (lambda request: send_response(request, 429, headers={"Retry-After": 3600}), "HTTP 429"),
    ],
)
def test_a_failure_gives_its_cause_and_stores_nothing(
    start_server, monkeypatch, tmp_path, handle_request, cause
):
    if cause.startswith(("timed out", "under")):
        monkeypatch.setattr(downloads, "READ_TIMEOUT_SECONDS", 0.5)
    start_server(handle_request)
    with pytest.raises(DownloadError, match=cause):
        HUB_FILE.get_path()
    assert not list(tmp_path.rglob("*.onnx"))


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_transient_status_is_retried(start_server, status):
    statuses = iter([status] * 3 + [200])
    start_server(lambda request: send_response(request, next(statuses), CONTENT))
    assert HUB_FILE.get_path().read_bytes() == CONTENT


def test_retry_after_is_respected(start_server):
    request_times = []

    def handle_request(request):
        request_times.append(time.monotonic())
        send_response(request, 200 if request_times[1:] else 429, CONTENT, {"Retry-After": 1})

    start_server(handle_request)
    assert HUB_FILE.get_path().read_bytes() == CONTENT
    assert request_times[1] - request_times[0] > 0.9


@pytest.mark.parametrize("supports_ranges", [True, False])
@pytest.mark.parametrize("fault", ["disconnection", "stall"])
def test_an_interrupted_download_is_resumed(start_server, monkeypatch, fault, supports_ranges):
    range_headers, length = [], len(CONTENT) * 95 // 100

    def handle_request(request):
        range_headers.append(request.headers["Range"])
        is_first = len(range_headers) == 1
        send_range(request, length if is_first else None, supports_ranges)
        if is_first and fault == "stall":
            request.server.closing.wait()

    monkeypatch.setattr(downloads, "READ_TIMEOUT_SECONDS", 2)
    start_server(handle_request)
    assert HUB_FILE.get_path().read_bytes() == CONTENT
    assert range_headers == [None, f"bytes={length}-"]


def test_attempts_that_receive_data_are_not_limited(start_server):
    hub = start_server(lambda request: send_range(request, len(CONTENT) // 20))
    assert HUB_FILE.get_path().read_bytes() == CONTENT
    assert len(hub.requested_paths) == 20 > downloads.MAX_ATTEMPTS


@pytest.mark.parametrize(("has_response", "attempt_count"), [(False, 1), (True, 6)])
def test_a_failed_connection_is_retried_only_after_a_response(
    start_server, monkeypatch, has_response, attempt_count
):
    start_server(lambda request: send_range(request, 1000))
    send_request, attempts = httpx2.HTTPTransport.handle_request, []

    def handle_request(transport, request):
        if has_response and "Range" not in request.headers:
            return send_request(transport, request)
        attempts.append(request)
        raise httpx2.ConnectError("Network is unreachable")

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle_request)
    with pytest.raises(DownloadError, match="Network is unreachable"):
        HUB_FILE.get_path()
    assert len(attempts) == attempt_count


@pytest.mark.parametrize(
    ("status", "body", "request_count"),
    [(200, CONTENT, 1), (404, b"", 2), (200, CONTENT[::-1], 2)],
    ids=["present", "missing", "different"],
)
def test_the_main_branch_is_the_fallback_for_a_revision(start_server, status, body, request_count):
    hub = start_server(
        lambda r: send_content(r) if r.path == URL_PATH else send_response(r, status, body)
    )
    assert replace(HUB_FILE, revision="abc").get_path().read_bytes() == CONTENT
    assert hub.requested_paths == [URL_PATH.replace("main", "abc"), URL_PATH][:request_count]


def test_a_request_identifies_neither_the_user_nor_the_computer(start_server):
    requests = []
    start_server(lambda request: (requests.append(request), send_content(request)))
    HUB_FILE.get_path()
    (headers,) = (request.headers for request in requests)
    assert set(headers) == {"Host", "Accept", "Accept-Encoding", "Connection", "User-Agent"}
    assert headers["User-Agent"] == f"python-httpx2/{httpx2.__version__}"


def test_cancelling_ends_the_retries(start_server):
    hub = start_server(lambda request: send_response(request, 429, headers={"Retry-After": 200}))
    with progress.track_progress(None, lambda: bool(hub.requested_paths)):  # noqa: SIM117
        with pytest.raises(progress.Cancelled):
            HUB_FILE.get_path()
    for thread in threading.enumerate():
        if thread.name == "download":
            thread.join(60)
            assert not thread.is_alive()
    assert len(hub.requested_paths) == 1


def test_a_failure_is_remembered_until_a_retry(start_server):
    statuses = iter([403, 200])
    hub = start_server(lambda request: send_response(request, next(statuses), CONTENT))
    for download in (True, True, False):
        with pytest.raises(DownloadError, match="HTTP 403"):
            HUB_FILE.get_path(download)
    assert len(hub.requested_paths) == 1
    downloads.reset_failures()
    assert HUB_FILE.get_path().read_bytes() == CONTENT


def test_a_download_can_be_cancelled_and_repeated(start_server):
    handlers = iter([send_slowly, send_content])
    hub = start_server(lambda request: next(handlers)(request))
    with progress.track_progress(None, lambda: bool(hub.requested_paths)):  # noqa: SIM117
        with pytest.raises(progress.Cancelled):
            HUB_FILE.get_path()
    assert HUB_FILE.get_path().read_bytes() == CONTENT


def test_offline_mode_sends_no_request(start_server, monkeypatch):
    hub = start_server(send_content)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(DownloadError, match="HF_HUB_OFFLINE is set"):
        HUB_FILE.get_path()
    assert hub.requested_paths == []


@pytest.mark.parametrize("prefix", ["http://", ""])
def test_the_proxy_is_used_whatever_the_other_proxy_variables_hold(
    start_server, monkeypatch, prefix
):
    hub, proxy = start_server(send_content), start_server(send_content)
    monkeypatch.setenv("http_proxy", prefix + proxy.address)
    monkeypatch.setenv("all_proxy", f"socks://{proxy.address}")
    monkeypatch.setenv("no_proxy", "[::1],::1/128")
    HUB_FILE.get_path()
    assert (hub.requested_paths, proxy.requested_paths) == ([], [f"http://{hub.address}{URL_PATH}"])


def test_no_proxy_bypasses_the_proxy(start_server, monkeypatch):
    hub, proxy = start_server(send_content), start_server(send_content)
    monkeypatch.setenv("http_proxy", f"http://{proxy.address}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    HUB_FILE.get_path()
    assert (hub.requested_paths, proxy.requested_paths) == ([URL_PATH], [])


def test_an_empty_endpoint_means_the_default(monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "")
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    monkeypatch.setattr(downloads, "_failures", {})
    monkeypatch.setattr(downloads, "download_file", lambda urls, *_: urls[0])
    with pytest.raises(DownloadError, match=f"https://huggingface.co{URL_PATH}"):
        HUB_FILE.get_path()
