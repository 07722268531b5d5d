"""What bad neighbours cost small runs, and what many sleeping steps cost."""

import math
import sys
import threading
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from support.neighbours import NEIGHBOURS, Sleepers, megabytes, own_processes, plain
from support.small_runs import SmallRuns
from support.waiting import wait_for

from . import Figure

_LOOPS = 4


def measure(stack, scaled):
    """Each neighbour has a stack of its own, so that none inherits another's memory or data."""
    for neighbour in NEIGHBOURS:
        (folder := stack.folder / neighbour.name).mkdir()
        try:
            with neighbour.stack(folder, STEPWELL_MAX_STEPS="200") as own:
                yield from _beside(own, neighbour, scaled)
        except pytest.skip.Exception as reason:
            print(f"Left out {neighbour.name}: {reason}", file=sys.stderr)
    for kind, what in (("script", "Sleeping scripts"), ("python", "Sleeping Python steps")):
        sizes = [_LOOPS * scaled(25), _LOOPS * scaled(250)]
        ours, temporal, memory, cancel = zip(*(_sleeping(stack, kind, size, scaled) for size in sizes), strict=True)
        yield Figure(f"{what}: Stepwell's CPU", ours, "% of a core", None, sizes, "at once")
        yield Figure(f"{what}: Temporal's CPU", temporal, "% of a core", None, sizes, "at once")
        both = [sum(pair) for pair in zip(ours, temporal, strict=True)]
        yield Figure(f"{what}: the CPU of both", both, "% of a core", 5, sizes, "at once")
        yield Figure(f"{what}: Stepwell's memory", memory, "MB", 1500, sizes, "at once")
        yield Figure(f"{what}: from a cancel until all are gone", cancel, "s", 5, sizes, "at once")


def _beside(stack, neighbour, scaled):
    count, name = scaled(60), neighbour.name.replace("_", " ")
    with SmallRuns(stack, seed=0) as warming:
        warming.go_on(scaled(8))
    # Memory is read here too, since reading it takes CPU.
    with _peak_memory(stack), SmallRuns(stack, seed=1) as idle:
        idle.go_on(count)
    with _peak_memory(stack) as peak, SmallRuns(stack, seed=1) as beside:
        while len(beside) <= count + 1:
            neighbour.act(stack, beside, lambda least, full: max(least, scaled(full)))
    times = [1000 * _95th(runs.seconds()) for runs in (idle, beside)]
    aim = None if neighbour.is_slow_by_nature else round(3 * times[0])
    yield Figure(f"Small runs' 95th percentile, idle and beside {name}", times, "ms", aim)
    yield Figure(f"Peak memory beside {name}", peak, "MB", 1500)


def _95th(values):
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


@contextmanager
def _peak_memory(stack):
    peak, done = [megabytes(stack)], threading.Event()

    def watch():
        while not done.wait(0.2):
            peak[0] = max(peak[0], megabytes(stack))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def _cpu_seconds(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def _sleeping(parent, kind, count, scaled):
    (folder := parent.folder / f"{kind}-{count}").mkdir(exist_ok=True)
    with plain(folder, STEPWELL_MAX_STEPS=str(2 * count)) as stack:
        loops = [Sleepers(stack, kind, count // _LOOPS, 3600) for _ in range(_LOOPS)]
        wait_for(lambda: sum(loop.begun() for loop in loops) >= count, 600)
        time.sleep(max(5, scaled(15)))
        groups, seconds = (own_processes(stack), [psutil.Process(stack.addresses["temporalPid"])]), scaled(30)
        before = [_cpu_seconds(group) for group in groups]
        time.sleep(seconds)
        cpu = [100 * (_cpu_seconds(group) - was) / seconds for group, was in zip(groups, before, strict=True)]
        memory = megabytes(stack)
        assert sum(loop.begun() for loop in loops) == count, "no step began twice"

        began = time.perf_counter()
        for loop in loops:
            stack.cancel(loop.run)
        for loop in loops:
            stack.ended(loop.run, "cancelled")
            wait_for(loop.are_gone)
        return *cpu, memory, time.perf_counter() - began
