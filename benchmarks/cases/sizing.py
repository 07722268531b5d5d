"""What a run and a default step take of the machine, eight runs at a time. Long runs less short ones give the step."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil

from . import Figure, adding

_SHORT, _LONG = 1, 21


def measure(stack, scaled):
    stack.up().run(*adding(_LONG))
    processes = psutil.Process(stack.process.pid), psutil.Process(stack.addresses["temporalPid"])
    files = stack.home / "stepwell.db", stack.home / "temporal" / "temporal.db"

    def used():
        time.sleep(scaled(3))
        return [*(1000 * sum(one.cpu_times()[:2]) for one in processes), *map(_kilobytes, files)]

    def a_run_of(length, count):
        template, before = stack.publish(*adding(length)), used()
        with ThreadPoolExecutor(8) as threads:
            ended = threads.map(lambda _: stack.ended(stack.start(template))["state"], range(count))
            assert list(ended) == [{"x": length}] * count
        return [(after - earlier) / count for earlier, after in zip(before, used(), strict=True)]

    titles = ("Stepwell's CPU", "ms"), ("Temporal's CPU", "ms"), ("The store", "KB"), ("Temporal's database", "KB")
    for (what, unit), short, long in zip(
        titles, a_run_of(_SHORT, scaled(400)), a_run_of(_LONG, scaled(100)), strict=True
    ):
        a_step = (long - short) / (_LONG - _SHORT)
        yield Figure(f"{what}, for a run", [short - _SHORT * a_step], unit)
        yield Figure(f"{what}, for a step", [a_step], unit)


def _kilobytes(database: Path) -> float:
    """By its pages, some of which are still in its write-ahead log."""
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        [(size,)] = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return size / 1000
