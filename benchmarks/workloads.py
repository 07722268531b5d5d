"""The four workloads. A step adds one to its input, so what is timed is the engine alone.

Peers' environments import this file and `servers.py`, so both use the standard library only.
"""

import json
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

SHORT, MEDIUM, AT_ONCE = 3, 10, 16
MARK = "FIGURES "


class Sizes(NamedTuple):
    long: int
    width: int
    short_repeats: int
    repeats: int
    runs: int


FULL = Sizes(long=100, width=1000, short_repeats=15, repeats=3, runs=96)
QUICK = Sizes(long=12, width=20, short_repeats=2, repeats=1, runs=AT_ONCE)
SIZES = QUICK if os.environ.get("BENCHMARK_QUICK") else FULL
LENGTHS = (SHORT, MEDIUM, SIZES.long)

Work = Callable[[int], int]


def measure(name: str, chain: Work, fan_out: Work, *, most_runs: int = FULL.runs) -> None:
    """Prints seconds for each workload. `chain(n)` gives n, and `fan_out(n)` the sum of 1 to n."""
    runs = min(SIZES.runs, most_runs)

    def one_chain(length: int) -> None:
        _check(name, chain(length), length)

    def one_fan_out(width: int) -> None:
        _check(name, fan_out(width), width * (width + 1) // 2)

    def many_chains() -> None:
        with ThreadPoolExecutor(AT_ONCE) as threads:
            list(threads.map(one_chain, [MEDIUM] * runs))

    for length in (SHORT, MEDIUM):
        one_chain(length)
    one_fan_out(SHORT)
    seconds = [
        _median(lambda: one_chain(SHORT), SIZES.short_repeats),
        _median(lambda: one_chain(SIZES.long), SIZES.repeats),
        _median(many_chains, 1) / runs,
        _median(lambda: one_fan_out(SIZES.width), SIZES.repeats),
    ]
    print(MARK + json.dumps({name: seconds}), flush=True)


def _check(name: str, result: int, expected: int) -> None:
    if result != expected:
        raise ValueError(f"{name} gave {result!r} where {expected} is right")


def _median(work: Callable[[], None], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)
