"""Downloads, from a loopback stand-in for the hub."""

import hashlib
import os
from contextlib import ExitStack

import pytest

from testkit.servers import send_response, serve_http
from workbench.utils import downloads, progress
from workbench.utils.downloads import DownloadError, HubFile

CONTENT = bytes(range(256)) * 400
HUB_FILE = HubFile("owner/net", "net.onnx", hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))
URL_PATH = "/owner/net/resolve/main/net.onnx"


def send_content(request):
    send_response(request, body=CONTENT)


@pytest.fixture
def start_server(monkeypatch, tmp_path):
    """A function that starts a server; the first one is the hub."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    monkeypatch.delenv("HF_ENDPOINT", raising=False)
    monkeypatch.setenv("FACE_WORKBENCH_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("FACE_WORKBENCH_CACHE", str(tmp_path / "cache"))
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
        (lambda request: send_response(request, body=CONTENT * 2), "more than the expected"),
        (lambda request: request.server.closing.wait(), "timed out"),
        (send_slowly, "timed out"),
    ],
)
def test_a_failure_gives_its_cause_and_stores_nothing(
    start_server, monkeypatch, tmp_path, handle_request, cause
):
    if cause == "timed out":
        monkeypatch.setattr(downloads, "RESPONSE_TIMEOUT_SECONDS", 0.5)
    start_server(handle_request)
    with pytest.raises(DownloadError, match=cause):
        HUB_FILE.get_path()
    assert not list(tmp_path.rglob("*.onnx"))


def test_a_failure_is_remembered_until_a_retry(start_server):
    statuses = iter([503, 200])
    hub = start_server(lambda request: send_response(request, next(statuses), CONTENT))
    for download in (True, True, False):
        with pytest.raises(DownloadError, match="HTTP 503"):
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
    assert (hub.requested_paths, proxy.requested_paths) == ([], [HUB_FILE.url])


def test_no_proxy_bypasses_the_proxy(start_server, monkeypatch):
    hub, proxy = start_server(send_content), start_server(send_content)
    monkeypatch.setenv("http_proxy", f"http://{proxy.address}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    HUB_FILE.get_path()
    assert (hub.requested_paths, proxy.requested_paths) == ([URL_PATH], [])


def test_an_empty_endpoint_means_the_default(monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "")
    assert HUB_FILE.url == f"https://huggingface.co{URL_PATH}"
