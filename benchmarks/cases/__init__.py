"""The cases of width.py. Each module's `measure(stack, scaled)` gets a stack that is not yet up, and yields figures."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    values: Sequence[float]
    unit: str
    aim: float | None = None
    sizes: Sequence[int] = ()
    of: str = ""

    def cells(self) -> list[str]:
        first, *second = (f"{value:,.{1 if abs(value) < 10 else 0}f} {self.unit}" for value in self.values)
        sizes = " and ".join(f"{size:,}" for size in self.sizes)
        aim = f"{self.aim:g} {self.unit}" if self.aim else ""
        ratio = f"{self.values[1] / self.values[0]:.1f}" if second and min(self.values) > 0 else ""
        return [self.what, f"{sizes} {self.of}".strip(), aim, first, "".join(second), ratio]


def milliseconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def adding(length: int) -> list[dict]:
    """Default steps that leave their number in `x`."""
    settings = {"x": "{{ x | default(0) }}"}
    return [{"id": f"s{n}", "bodyKey": "benchmark.add", "with": settings, "outputKey": "x"} for n in range(length)]


def work_off(stack) -> None:
    """Waits until every run has ended or is suspended."""
    deadline = time.monotonic() + 3600
    while any(
        stack.api.get("/runs", params={"status": one, "limit": 1}).json()["items"] for one in ("queued", "running")
    ):
        assert time.monotonic() < deadline, "the runs do not go on"
        time.sleep(0.25)
