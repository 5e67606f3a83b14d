import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from workbench.utils import parallel, progress
from workbench.utils.parallel import map_parallel


def test_results_keep_their_order():
    assert list(map_parallel(lambda n: n * n, range(50), "Squaring")) == [n * n for n in range(50)]


def test_cancelling_stops_the_work_and_none_outlives_it():
    processed, stop = [], threading.Event()

    def process_item(number):
        processed.append(number)
        if number == 5:
            stop.set()

    with progress.track_progress(None, stop.is_set), pytest.raises(progress.Cancelled):
        list(map_parallel(process_item, range(10_000), "Working"))
    assert len(processed) < 5000


def test_the_blas_limit_holds_until_the_last_of_two_threads_is_done():
    def get_thread_count():
        return parallel._get_blas_libraries()[0].get_num_threads()

    initial_count = get_thread_count()
    with ThreadPoolExecutor(1) as other:
        for _ in range(2):
            first, second = parallel.limit_blas_threads(), parallel.limit_blas_threads()
            first.__enter__()
            other.submit(second.__enter__).result()
            first.__exit__(None, None, None)
            assert get_thread_count() == 1
            other.submit(second.__exit__, None, None, None).result()
            assert get_thread_count() == initial_count


@pytest.mark.skipif(sys.platform == "darwin", reason="NumPy uses Accelerate, which has no limit.")
def test_the_limit_covers_the_blas_of_numpy():
    assert any("numpy.libs" in library.filepath for library in parallel._get_blas_libraries())


class Network:
    pass


def test_objects_are_reused_and_all_but_one_idle_object_are_freed(monkeypatch):
    monkeypatch.setattr(parallel, "RELEASE_DELAY_SECONDS", 0.01)
    networks = parallel.ObjectPool(Network)
    for _ in range(2):
        with ExitStack() as stack:
            alive = weakref.WeakSet(stack.enter_context(networks.acquire()) for _ in range(8))
            assert len(alive) == 8
        deadline = time.monotonic() + 60
        while len(alive) > 1 and time.monotonic() < deadline:
            time.sleep(0.01)
        with networks.acquire() as network:
            assert list(alive) == [network]
        del network
