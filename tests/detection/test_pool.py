import time
import weakref
from contextlib import ExitStack

from workbench.detection import pool


class Network:
    pass


def test_objects_are_reused_and_all_but_one_idle_object_are_freed(monkeypatch):
    monkeypatch.setattr(pool, "RELEASE_DELAY_SECONDS", 0.01)
    networks = pool.ObjectPool(Network)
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
