"""Tests wait on conditions, never for a fixed time."""

import time


def wait_for(condition, seconds=60):
    """Gives the first true value of `condition()`. Asking costs the stack time, so a long wait asks less often."""
    began = time.monotonic()
    while not (found := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"waited {seconds} s in vain"
        time.sleep(min(max(0.03, waited / 15), 0.2))
    return found
