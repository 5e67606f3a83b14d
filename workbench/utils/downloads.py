"""Downloading pretrained networks, with progress, cancellation and a checksum."""

import hashlib
import logging
import os
import queue
import threading
import time
import urllib.parse
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
lazy import urllib.request

from workbench.utils import progress
from workbench.utils.directories import MODELS_VARIABLE, get_cache_directory, get_models_directory
from workbench.utils.errors import WorkbenchError, format_error
from workbench.utils.files import atomic_write
from workbench.utils.locks import hold_thread_lock

DEFAULT_ENDPOINT = "https://huggingface.co"
RESPONSE_TIMEOUT_SECONDS = 10.0
MIN_BYTES_PER_SECOND = 20_000  # Bounds the total time without failing a slow connection.

_logger = logging.getLogger(__name__)
_failures: dict[tuple[str, Path], str] = {}
_download_lock = threading.Lock()


class DownloadError(WorkbenchError):
    """A network file is neither on this computer nor downloadable; the message gives the cause."""


def _get_proxy(url: str) -> str | None:
    """Return the environment's or system's proxy for `url` alone.

    The HTTP client would parse every proxy variable, and fail on one that does not apply.
    """
    parts, proxies = urllib.parse.urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return None
    return proxy.replace("socks://", "socks5://") if "://" in proxy else f"http://{proxy}"


def _receive_chunks(url: str, chunks: queue.SimpleQueue, stop: threading.Event) -> None:
    """Put the body's chunks on `chunks`, then None or a `DownloadError`."""
    import httpx2

    proxy = None
    try:
        proxy = _get_proxy(url)
        with (
            httpx2.Client(
                transport=httpx2.HTTPTransport(proxy=proxy),
                timeout=RESPONSE_TIMEOUT_SECONDS,
                follow_redirects=True,
            ) as client,
            client.stream("GET", url) as response,
        ):
            if not response.is_success:
                status = f"{response.status_code} {response.reason_phrase}".strip()
                chunks.put(DownloadError(f"the server answered HTTP {status}"))
                return
            for chunk in response.iter_bytes():
                if stop.is_set():
                    return
                chunks.put(chunk)
        chunks.put(None)
    except ValueError, httpx2.InvalidURL:  # Their text can hold a proxy's password.
        chunks.put(DownloadError("HF_ENDPOINT or the proxy setting is not a valid URL"))
    except Exception as error:  # The reader waits for an answer, whatever the error's type.
        route = " through the proxy" if proxy else ""
        cause = str(error) or type(error).__name__
        chunks.put(DownloadError(f"the connection{route} failed ({cause})"))


def _iterate_chunks(url: str, size: int, activity: str) -> Iterator[bytes]:
    """Yield the body. Another thread receives it, because name lookup has no timeout."""
    chunks: queue.SimpleQueue[bytes | DownloadError | None] = queue.SimpleQueue()
    stop, started, received = threading.Event(), time.monotonic(), 0
    threading.Thread(None, _receive_chunks, "download", (url, chunks, stop), daemon=True).start()
    try:
        while True:
            progress.report_progress(activity, received // 1000, size // 1000)
            elapsed = time.monotonic() - started
            if elapsed > RESPONSE_TIMEOUT_SECONDS + received / MIN_BYTES_PER_SECOND:
                raise DownloadError(f"it timed out after {elapsed:.0f} s and {received:,} bytes")
            try:
                chunk = chunks.get(timeout=0.1)
            except queue.Empty:
                continue
            if isinstance(chunk, DownloadError):
                raise chunk
            if chunk is None:
                return
            if (received := received + len(chunk)) > size:
                raise DownloadError(f"the server sent more than the expected {size:,} bytes")
            yield chunk
    finally:
        stop.set()


def download_file(url: str, destination: Path, sha256: str, size: int) -> None:
    """Download `url` to `destination`, or raise `DownloadError` with a clause on the cause."""
    with closing(_iterate_chunks(url, size, f"Downloading {destination.name} (kB)")) as chunks:  # type: ignore[type-var]
        content = b"".join(chunks)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise DownloadError("the server sent a file with the wrong checksum")
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.unlink(missing_ok=True)
        with atomic_write(destination) as stream:
            stream.write(content)
    except (OSError, WorkbenchError) as error:
        raise DownloadError(f"it could not be stored ({format_error(error)})") from error


@lru_cache(maxsize=16)
def _hash_file(path: Path, revision: tuple[int, int]) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def compute_file_checksum(path: Path) -> str:
    """Return the SHA-256 of a file, which is read again only after it changes."""
    status = path.stat()
    return _hash_file(path, (status.st_size, status.st_mtime_ns))


def reset_failures() -> None:
    """Let the next `HubFile.get_path` try a failed download again."""
    _failures.clear()


@dataclass(frozen=True)
class HubFile:
    """A file in a Hugging Face repository."""

    repository: str
    file_name: str
    sha256: str
    size: int

    @property
    def url(self) -> str:
        endpoint = os.environ.get("HF_ENDPOINT", "").strip().rstrip("/") or DEFAULT_ENDPOINT
        return f"{endpoint}/{self.repository}/resolve/main/{self.file_name}"

    def find_local_path(self) -> Path | None:
        """Return the verified file in the models directory or the cache, if there is one."""
        for directory in (get_models_directory(), get_cache_directory()):
            path = directory / self.file_name
            if path.is_file() and compute_file_checksum(path) == self.sha256:
                return path
        return None

    def get_path(self, download: bool = True) -> Path:
        """Return the verified file, downloading it if necessary, or raise `DownloadError`.

        A failure is remembered until `reset_failures`, so being offline costs one timeout.
        """
        if path := self.find_local_path():
            return path
        if download:
            with hold_thread_lock(_download_lock):
                if not self.find_local_path() and not self._get_failure_cause():
                    self._download()
            if path := self.find_local_path():
                return path
        cause = self._get_failure_cause()
        predicate = f"could not be downloaded: {cause}" if cause else "has not been downloaded"
        raise DownloadError(self._format_failure(predicate))

    def _get_failure_cause(self) -> str | None:
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true"):
            return "HF_HUB_OFFLINE is set"
        return _failures.get((self.url, get_cache_directory()))

    def _download(self) -> None:
        try:
            download_file(self.url, get_cache_directory() / self.file_name, self.sha256, self.size)
        except DownloadError as error:
            _failures[self.url, get_cache_directory()] = str(error)
            _logger.info("Downloading %s failed: %s", self.file_name, error)

    def _format_failure(self, predicate: str) -> str:
        supplied = get_models_directory() / self.file_name
        mismatch = f" {supplied} has the wrong checksum." if supplied.is_file() else ""
        return (
            f"{self.file_name} {predicate}.{mismatch} Copy it from huggingface.co/"
            f"{self.repository} into {supplied.parent}, or into a directory named by "
            f"{MODELS_VARIABLE}."
        )
