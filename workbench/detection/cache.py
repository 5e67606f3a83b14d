"""A disk cache of the detections in a dataset's photos. It holds coordinates, never pixels."""

import hashlib
import json
import logging
from pathlib import Path

import numpy as np

from workbench.detection.detectors import Detection
from workbench.utils.directories import get_cache_directory
from workbench.utils.errors import WorkbenchError
from workbench.utils.files import write_text
from workbench.utils.text import format_count

_VERSION = 2  # Increment when detection or refinement changes.
_MIN_IMAGE_COUNT = 100

_logger = logging.getLogger(__name__)


def _get_directory() -> Path:
    return get_cache_directory() / "locations"


def describe_cache() -> str:
    sizes = [file.stat().st_size for file in _get_directory().glob("*.json")]
    return (
        f"{_get_directory()} holds the positions of faces, but no pictures, for "
        f"{format_count(len(sizes), 'dataset')} ({sum(sizes) / 1000:,.0f} kB)."
    )


def clear_cache() -> None:
    for file in _get_directory().glob("*.json"):
        file.unlink(missing_ok=True)


class DetectionCache:
    """Detections keyed by each file's content, so that an edited photo is searched again."""

    def __init__(self, dataset_path: Path, finder: str) -> None:
        key = ascii((_VERSION, finder, dataset_path.resolve())).encode()
        self._path = _get_directory() / f"{hashlib.sha256(key).hexdigest()[:24]}.json"
        self._used: dict[str, list[list[float]]] = {}
        try:
            self._stored = dict(json.loads(self._path.read_bytes()))
        except OSError, ValueError, TypeError:
            self._stored = {}

    @staticmethod
    def compute_key(content: bytes) -> str:
        return hashlib.sha256(content).hexdigest()[:32]

    def get(self, key: str) -> list[Detection] | None:
        try:
            rows = np.array(self._stored[key], float).reshape(-1, 15)
        except KeyError, ValueError, TypeError:
            return None
        self._used[key] = self._stored[key]
        return [
            Detection(tuple(row[:4].tolist()), row[4:14].reshape(5, 2), row[14]) for row in rows
        ]

    def put(self, key: str, detections: list[Detection]) -> None:
        self._used[key] = [
            [*detection.box, *detection.landmarks.ravel().tolist(), detection.score]
            for detection in detections
            if detection.landmarks is not None
        ]

    def save(self) -> None:
        if len(self._used) < _MIN_IMAGE_COUNT or self._used == self._stored:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.unlink(missing_ok=True)  # A damaged file would count as another kind.
            write_text(self._path, json.dumps(self._used))
        except (OSError, WorkbenchError) as error:
            _logger.info("The detection cache was not saved: %s", error)
