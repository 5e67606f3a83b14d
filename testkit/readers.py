"""Waiting on a `FrameReader`."""

import time


def wait_for_state(reader, state, timeout=60):
    """Take frames until the reader is in `state`, and return its status message."""
    deadline = time.monotonic() + timeout
    while (status := reader.status).state != state:
        assert time.monotonic() < deadline, status
        reader.get_frame(0.02)
    return status.message
