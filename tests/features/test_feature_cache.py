import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from workbench import FeatureCache
from workbench.features.extractors import PixelExtractor


class CountingExtractor:
    id = cache_key = "counting"
    size = PixelExtractor().size

    def __init__(self):
        self.face_count = 0

    def extract(self, faces):
        self.face_count += len(faces)
        return PixelExtractor().extract(faces)


def test_equal_pixels_are_extracted_once(sample):
    cache, extractor = FeatureCache(), CountingExtractor()
    faces = [*sample.faces[:3], replace(sample.faces[0], source="copy")]
    cache.get_features(extractor, faces)[:] = 0
    assert_array_equal(cache.get_features(extractor, faces), PixelExtractor().extract(faces))
    assert extractor.face_count == 3


def test_stored_rows_are_copied_and_not_extracted(sample):
    cache, extractor, values = FeatureCache(), CountingExtractor(), np.ones((2, 5))
    cache.put_features(extractor, sample.faces[:2], values)
    values[:] = 0
    assert_array_equal(cache.get_features(extractor, sample.faces[:2]), np.ones((2, 5)))
    assert extractor.face_count == 0


def test_request_larger_than_the_cache_is_complete(sample):
    cache, faces = FeatureCache(100_000), sample.faces[:200]
    assert_array_equal(cache.get_features(PixelExtractor(), faces), PixelExtractor().extract(faces))
    assert 0 < cache.byte_count <= 100_000


def test_least_recently_used_value_is_evicted():
    cache = FeatureCache(20_000)
    for key in "abac":
        cache.get_or_compute(key, lambda: (np.zeros(500), [np.zeros(500)]))
    cache.get_or_compute("oversized", lambda: np.zeros(5000))
    missing = [key for key in ("a", "c", "b", "oversized") if not cache.get_or_compute(key, list)]
    assert missing == ["b", "oversized"]
    cache.clear()
    assert cache.byte_count == 0
    assert cache.get_or_compute("a", list) == []


def test_concurrent_callers_share_one_computation():
    cache, barrier, calls = FeatureCache(), threading.Barrier(4), []

    def compute():
        calls.append(np.linalg.eigvalsh(np.eye(300)))
        return calls[-1]

    def get_value(_):
        barrier.wait()
        return cache.get_or_compute("key", compute)

    with ThreadPoolExecutor(4) as executor:
        assert all(value is calls[0] for value in executor.map(get_value, range(4)))
    assert len(calls) == 1


def test_failed_computation_can_be_retried():
    cache = FeatureCache()
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compute("key", lambda: 1 / 0)
    assert cache.get_or_compute("key", lambda: 2) == 2
