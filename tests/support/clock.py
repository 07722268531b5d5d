"""A clock that only one stack's Python sees."""

from contextlib import contextmanager

_SHIFTED = """
import pathlib, time
real, shift = time.time, pathlib.Path(__file__).with_name("ahead")
time.time = lambda: real() + 7200 * shift.exists()
"""


def own_clock(folder):
    """Gives the stack's environment."""
    (folder / "clock").mkdir()
    (folder / "clock" / "sitecustomize.py").write_text(_SHIFTED)
    return {"PYTHONPATH": str(folder / "clock")}


@contextmanager
def two_hours_ahead(folder):
    (ahead := folder / "clock" / "ahead").touch()
    try:
        yield
    finally:
        ahead.unlink()
