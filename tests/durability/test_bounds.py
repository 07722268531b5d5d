"""Caches are bounded by size, and waits outlive a clock that was ahead."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepwell.engine.caching import cached_by_size
from stepwell.engine.limits import MB
from stepwell.features.activepieces import tables as piece_tables
from stepwell.features.activepieces.triggers.subscriptions import POLLING, State, Subscription, Task
from stepwell.features.forges import tables as forge_tables
from stepwell.store.values import RunValues


def test_a_cache_keeps_many_small_entries_and_few_large_ones():
    length = cached_by_size(each=1000, per_unit=1000)(len)
    for n in range(1000):
        length(str(n))
    assert length.cache_info().currsize == 1000
    for n in range(100):
        assert length("x" * (10_000 + n)) == 10_000 + n
    assert length.cache_info().currsize <= 6


def test_a_value_that_is_slow_to_load_holds_up_no_other_and_counts_as_it_is_parsed(services, monkeypatch):
    store, began, may_end, reads = services.values, threading.Event(), threading.Event(), []
    values = RunValues(store, "default", "family")
    slow, quick = values.pack([{"a": 1}] * 100_000), values.pack("quick", by_reference=True)
    values.save_now()
    read = store._read

    def held_up(*place):
        reads.append(place[2])
        if place[2] == slow.key:
            began.set()
            assert may_end.wait(20)
        return read(*place)

    monkeypatch.setattr(store, "_read", held_up)
    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(values.resolve, slow) for _ in range(3)]
        assert began.wait(20) and values.resolve(quick) == "quick"
        may_end.set()
    assert [len(load.result()) for load in loads] == [100_000] * 3 and reads == [slow.key, quick.key]
    assert slow.size < MB and store._cache.currsize > 15 * MB


@pytest.mark.parametrize(("ahead", "is_due"), [(20, False), (7200, True)])
def test_polls_and_deliveries_are_due_once_a_clock_that_was_ahead_is_corrected(services, monkeypatch, ahead, is_due):
    write, wrong = services.database.write_now, time.time() + ahead
    with monkeypatch.context() as clock:
        clock.setattr(time, "time", lambda: wrong)
        assert write(forge_tables.claim_poll, "default", "a/b", 300)
    assert bool(write(forge_tables.claim_poll, "default", "a/b", 300)) == is_due

    write(piece_tables.add_delivery, "default", "t", None, b"")
    write(piece_tables.postpone_delivery, write(piece_tables.next_delivery, "t").id, 1, wrong)
    assert bool(write(piece_tables.with_due_deliveries)) == is_due

    monkeypatch.setattr(Subscription, "wanted", {})
    state = State({}, is_ready=True, kind=POLLING, called_at=wrong, retry_at=wrong, failed_for={})
    polled = Subscription("t", "default", "p", "", b"", 0, state, None, is_on=True)
    assert polled.next_task(services, 0, has_deliveries=False) == (Task.POLL if is_due else None)
