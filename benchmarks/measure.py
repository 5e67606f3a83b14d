"""Timing beside a peer, and the table rows that report it."""

import gc
import time
from statistics import median

import psutil
from threadpoolctl import threadpool_limits

RATIO_HEADING = ("Work", "Workbench", "Peer", "Ratio")


def measure_seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def measure_interleaved(*functions, rounds=7):
    """Return each function's median time after a warm-up. Interleaving spreads load evenly."""
    times = [[measure_seconds(function) for function in functions] for _ in range(rounds + 1)]
    return [median(column) for column in zip(*times[1:], strict=True)]


def measure_best_threading(*functions, rounds=7):
    """Return each function's lower median time of one BLAS thread and all of them."""
    with threadpool_limits(1):
        single_threaded = measure_interleaved(*functions, rounds=rounds)
    multi_threaded = measure_interleaved(*functions, rounds=rounds)
    return list(map(min, single_threaded, multi_threaded, strict=True))


def format_seconds(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def create_ratio_row(title, own_seconds, peer_seconds):
    ratio = own_seconds / peer_seconds
    ratio_text = f"{1 / ratio:.2f}× faster" if ratio <= 1 else f"{ratio:.2f}× as long"
    return title, format_seconds(own_seconds), format_seconds(peer_seconds), ratio_text


def measure_resources():
    """Return this process's resident memory in MiB and its thread count."""
    gc.collect()
    process = psutil.Process()
    return process.memory_info().rss / 2**20, process.num_threads()
