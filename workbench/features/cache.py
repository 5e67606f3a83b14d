"""An explicit, size-bounded memory cache of feature vectors and arrays derived from them."""

import dataclasses
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from workbench.detection.face import Face
from workbench.features.base import FeatureExtractor
from workbench.utils import progress
from workbench.utils.arrays import Array

DEFAULT_MAX_BYTES = 2**30
_ENTRY_OVERHEAD_BYTES = 400
_BATCH_SIZE = 32  # A cancelled job loses its current batch.
_CANCEL_CHECK_SECONDS = 0.05


def _count_bytes(value: Any) -> int:
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, tuple | list):
        return sum(map(_count_bytes, value))
    return getattr(value, "nbytes", 8)


class FeatureCache:
    """A thread-safe least-recently-used cache of features and arrays derived from them.

    Calls that are given the same cache extract each face's features once.

    Parameters
    ----------
    max_bytes : int, default=2**30
        The size beyond which the least recently used entries are removed.
    """

    def __init__(self, max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        self.max_bytes = max_bytes
        self.byte_count = 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._key_locks: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def get_features(self, extractor: FeatureExtractor, faces: Sequence[Face]) -> Array:
        """Return a new array of shape (len(faces), extractor.size), extracting missing rows."""
        keys = _create_keys(extractor, faces)
        with self._lock:
            rows = {key: self._get_value(key) for key in keys}
        missing = [
            item for item in dict(zip(keys, faces, strict=True)).items() if rows[item[0]] is None
        ]
        for start in range(0, len(missing), _BATCH_SIZE):
            progress.report_progress(f"Computing {extractor.id} features", start, len(missing))
            batch_keys, batch = zip(*missing[start : start + _BATCH_SIZE], strict=True)
            with progress.track_progress(None):
                values = extractor.extract(batch)
            self.put_features(extractor, batch, values)
            rows.update(zip(batch_keys, values, strict=True))
        return np.array([rows[key] for key in keys]) if keys else np.empty((0, extractor.size))

    def put_features(
        self, extractor: FeatureExtractor, faces: Sequence[Face], values: Array
    ) -> None:
        """Store rows that are known already, such as those in a model file."""
        with self._lock:
            for key, row in zip(_create_keys(extractor, faces), values, strict=True):
                self._put_value(key, np.array(row))

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value for `key`; concurrent callers share one call of `compute`.

        The value is shared, so callers must not modify it. Its size is its `nbytes`, or that of
        the arrays in its tuples, lists and dataclasses.
        """
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        while not key_lock.acquire(timeout=_CANCEL_CHECK_SECONDS):
            progress.check_cancelled()
        try:
            with self._lock:
                if key in self._entries:
                    return self._get_value(key)
            value = compute()
            with self._lock:
                self._put_value(key, value)
            return value
        finally:
            key_lock.release()

    def clear(self) -> None:
        """Remove every entry."""
        with self._lock:
            self._entries.clear()
            self.byte_count = 0

    def _get_value(self, key: Hashable) -> Any:
        if (entry := self._entries.get(key)) is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def _put_value(self, key: Hashable, value: Any) -> None:
        size = _count_bytes(value) + _ENTRY_OVERHEAD_BYTES
        if size > self.max_bytes:
            return
        self.byte_count += size - self._entries.pop(key, (None, 0))[1]
        self._entries[key] = value, size
        while self.byte_count > self.max_bytes:
            self.byte_count -= self._entries.popitem(last=False)[1][1]


def _create_keys(extractor: FeatureExtractor, faces: Sequence[Face]) -> list[Hashable]:
    """Equal crops differ with and without landmarks or an original, which extractors can use."""
    prefix = extractor.cache_key
    return [(prefix, face.digest, face.landmarks is None, face.original is None) for face in faces]
