"""Downloading pretrained networks, with retries, progress, cancellation and a checksum."""

import hashlib
import os
import threading
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
lazy import urllib.request

lazy import httpx2
lazy import tenacity

from workbench.utils import progress
from workbench.utils.directories import MODELS_VARIABLE, get_cache_directory, get_models_directory
from workbench.utils.errors import WorkbenchError, format_error
from workbench.utils.files import atomic_write
from workbench.utils.locks import hold_thread_lock

DEFAULT_ENDPOINT = "https://huggingface.co"
CONNECT_TIMEOUT_SECONDS = 10.0
READ_TIMEOUT_SECONDS = 15.0
RETRY_DELAY_SECONDS = 0.5  # Doubled after each attempt that receives nothing.
MAX_ATTEMPTS = 6
MAX_RETRY_AFTER_SECONDS = 300
MIN_BYTES_PER_SECOND = 2_000  # Bounds the total time without failing a slow connection.

_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_failures: dict[tuple[str, Path], str] = {}
_download_lock = threading.Lock()


class DownloadError(WorkbenchError):
    """A network file is neither on this computer nor downloadable; the message gives the cause."""


def _get_proxy(url: str) -> str | None:
    """Return the proxy for `url` alone; httpx2 fails on proxy variables that do not apply."""
    parts, proxies = httpx2.URL(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(parts.netloc.decode()):
        return None
    return proxy.replace("socks://", "socks5://") if "://" in proxy else f"http://{proxy}"


def _get_retry_after(error: BaseException) -> float:
    value = error.response.headers.get("Retry-After", "") if hasattr(error, "response") else ""
    return float(value) if value.isdecimal() else 0


class _Transfer(threading.Thread):
    """Receives `url` into `content`. A thread, because a blocked socket cannot be cancelled."""

    def __init__(self, url: str, size: int) -> None:
        super().__init__(name="download", daemon=True)
        self.url, self.size, self.content = url, size, bytearray()
        self.cancelled, self.has_response, self.failure = threading.Event(), False, ""

    def run(self) -> None:
        proxy, backoff = None, tenacity.wait_exponential(RETRY_DELAY_SECONDS)
        try:
            retrying = tenacity.Retrying(
                retry=tenacity.retry_if_exception(self._is_transient),
                wait=tenacity.wait_exception(_get_retry_after) + backoff,
                stop=tenacity.stop_after_attempt(MAX_ATTEMPTS)
                | tenacity.stop_after_delay(2 * READ_TIMEOUT_SECONDS)
                | tenacity.stop_before_delay(MAX_RETRY_AFTER_SECONDS),
                sleep=self.cancelled.wait,  # type: ignore[arg-type]
                reraise=True,
            )
            transport = httpx2.HTTPTransport(proxy=(proxy := _get_proxy(self.url)))
            timeout = httpx2.Timeout(READ_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS)
            with httpx2.Client(transport=transport, timeout=timeout) as client:
                while len(self.content) < self.size and retrying(self._receive_remainder, client):
                    pass
        except ValueError, httpx2.InvalidURL:  # Their text can hold a proxy's password.
            self.failure = "HF_ENDPOINT or the proxy setting is not a valid URL"
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code, error.response.reason_phrase
            self.failure = "the server answered HTTP {} {}".format(*status).strip()
        except Exception as error:
            route = " through the proxy" if proxy else ""
            self.failure = f"the connection{route} failed ({str(error) or type(error).__name__})"

    def _is_transient(self, error: BaseException) -> bool:
        if isinstance(error, httpx2.HTTPStatusError):
            return error.response.status_code in _TRANSIENT_STATUSES
        # If the first connection fails, the computer is offline, and waiting would not help.
        read_errors = httpx2.ReadError, httpx2.ReadTimeout, httpx2.RemoteProtocolError
        return isinstance(error, httpx2.TransportError if self.has_response else read_errors)

    def _receive_remainder(self, client: httpx2.Client) -> bool:
        """Make one request. Return whether `content` grew, even if the connection then failed."""
        if self.cancelled.is_set():
            return False
        initial_length, deadline = len(self.content), time.monotonic() + 2 * READ_TIMEOUT_SECONDS
        headers = {"Range": f"bytes={initial_length}-"} if initial_length else {}
        headers["Accept-Encoding"] = "identity"  # A range counts the encoded bytes.
        try:
            with client.stream("GET", self.url, headers=headers, follow_redirects=True) as response:
                self.has_response = True
                offset = initial_length if response.raise_for_status().status_code == 206 else 0
                for chunk in response.iter_bytes():
                    self.content[offset : offset + len(chunk)] = chunk
                    if (offset := offset + len(chunk)) > self.size or self.cancelled.is_set():
                        break
                    deadline += len(chunk) / MIN_BYTES_PER_SECOND
                    if time.monotonic() > deadline:
                        raise TimeoutError(f"under {MIN_BYTES_PER_SECOND:,} bytes a second")
        except httpx2.TransportError:
            if len(self.content) == initial_length:
                raise
        return len(self.content) > initial_length


def download_file(urls: list[str], destination: Path, sha256: str, size: int) -> str:
    """Store the first of `urls` that has the file. Return "", or a clause on why none had it."""
    for url in urls:
        transfer, activity = _Transfer(url, size), f"Downloading {destination.name} (kB)"
        transfer.start()
        try:
            while transfer.is_alive():
                transfer.join(0.1)
                progress.report_progress(activity, len(transfer.content) // 1000, size // 1000)
        finally:
            transfer.cancelled.set()
        is_valid = hashlib.sha256(transfer.content).hexdigest() == sha256
        if is_valid or not transfer.has_response:
            break
    if not is_valid:
        return transfer.failure or "the server sent a file with the wrong checksum"
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.unlink(missing_ok=True)
        with atomic_write(destination) as stream:
            stream.write(transfer.content)
    except (OSError, WorkbenchError) as error:
        return f"it could not be stored ({format_error(error)})"
    return ""


@lru_cache(maxsize=16)
def _compute_checksum(path: Path, size: int, modified_time: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def reset_failures() -> None:
    """Let the next `HubFile.get_path` try a failed download again."""
    _failures.clear()


@dataclass(frozen=True)
class HubFile:
    """A file in a Hugging Face repository, at `revision` or else on the main branch."""

    repository: str
    file_name: str
    sha256: str
    size: int
    revision: str = "main"

    def find_local_path(self) -> Path | None:
        """Return the verified file in the models directory or the cache, if there is one."""
        for directory in (get_models_directory(), get_cache_directory()):
            if (path := directory / self.file_name).is_file():
                status = path.stat()
                if _compute_checksum(path, status.st_size, status.st_mtime_ns) == self.sha256:
                    return path
        return None

    def get_path(self, download: bool = True) -> Path:
        """Return the verified file, downloading it if necessary, or raise `DownloadError`.

        A failure is remembered until `reset_failures`, so being offline costs one timeout.
        """
        endpoint = os.environ.get("HF_ENDPOINT", "").strip().rstrip("/") or DEFAULT_ENDPOINT
        revisions = dict.fromkeys((self.revision, "main"))
        urls = [f"{endpoint}/{self.repository}/resolve/{r}/{self.file_name}" for r in revisions]
        key = urls[0], (destination := get_cache_directory() / self.file_name)
        is_offline = os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true")
        if download and not is_offline and not self.find_local_path():
            with hold_thread_lock(_download_lock):
                if not _failures.get(key) and not self.find_local_path():
                    _failures[key] = download_file(urls, destination, self.sha256, self.size)
        if path := self.find_local_path():
            return path
        cause = "HF_HUB_OFFLINE is set" if is_offline else _failures.get(key)
        predicate = f"could not be downloaded: {cause}" if cause else "has not been downloaded"
        supplied = get_models_directory() / self.file_name
        mismatch = f" {supplied} has the wrong checksum." if supplied.is_file() else ""
        raise DownloadError(
            f"{self.file_name} {predicate}.{mismatch} Copy it from huggingface.co/{self.repository}"
            f" into {supplied.parent}, or into a directory named by {MODELS_VARIABLE}."
        )
