"""Tests wait on conditions, never for a fixed time."""

import time


def wait_for(condition, seconds=60):
    """Gives the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.03)
    return found
