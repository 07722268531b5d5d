"""A step that prints without end is held back, and its log keeps the beginning and the end."""

import asyncio
import random
import re
from itertools import takewhile

import pytest

from stepwell.activities.attempt_log import AttemptLog
from stepwell.activities.processes.held_output import HeldOutput
from stepwell.activities.processes.launcher import run_process
from stepwell.engine.limits import MB
from stepwell.store.runlog import RunLog, TextEntry
from support.stack import ok
from support.steps import script
from support.triggers import store_of, unique
from support.waiting import wait_for

LEFT_OUT = re.compile(r"\n([\d,]+) characters are left out here.*\n")


def attempt(log, seq=1):
    return AttemptLog(log, "run", lambda stream, text: TextEntry(seq, "a", "a", 1, stream, 0, text))


def queued(log, seq=1):
    entries = [entry for _, entry in log._queue if entry.seq == seq]
    return ["".join(entry.text for entry in entries if entry.stream == stream) for stream in ("stdout", "log")]


@pytest.mark.parametrize("seed", range(4))
def test_the_beginning_and_the_end_are_kept_and_the_rest_is_counted(seed, monkeypatch):
    monkeypatch.setattr("stepwell.activities.attempt_log.STEP_LOG_BYTES", 8 * MB)
    chance, log = random.Random(seed), RunLog(None, None, None)
    kept, whole = attempt(log), []
    for n in range(60):
        whole.append(chance.choice([f"{n}\n", f"{n}é€", "x"]) * chance.choice([1, 1000, 500_000]))
        kept.add("stdout", whole[-1])
    kept.end()
    (text, notes), whole = queued(log), "".join(whole)
    left_out = int(LEFT_OUT.search(notes)[1].replace(",", ""))
    head = sum(len(entry.text) for _, entry in takewhile(lambda one: one[1].stream == "stdout", log._queue))
    is_same = text == whole[:head] + whole[head + left_out :]
    assert is_same and 8.9 * MB < len(text.encode()) <= 9 * MB


def test_a_store_that_is_behind_holds_up_and_then_cuts_only_those_who_write_much(stack):
    with store_of(stack) as database:
        log = RunLog(database, lambda runs: None, None)
        quiet, loud = attempt(log, 0), [attempt(log, seq) for seq in range(1, 21)]
        for n in range(7):
            for one in loud:
                one.add("stdout", str(n) * MB)
        quiet.add("stdout", "hello")
        assert loud[0].should_wait and not quiet.should_wait and queued(log, 0) == ["hello", ""]
        loud[0].end()
        text, notes = queued(log)
        assert text.endswith("666") and "faster than the store took them" in notes
        assert sum(len(entry.text) for _, entry in log._queue) < 66 * MB
        asyncio.run(log.flush())
        assert not loud[1].should_wait
        loud[1].add("stdout", "again")
        text, notes = queued(log, 2)
        assert text.endswith("6again") and LEFT_OUT.search(notes)


@pytest.mark.parametrize("has_disk", [True, False])
def test_long_output_waits_on_disk_if_it_can_and_comes_back_whole(tmp_path, has_disk):
    held, data = HeldOutput(tmp_path if has_disk else tmp_path / "gone"), random.Random(1).randbytes(14 * MB + 5)
    for at in range(0, len(data), MB):
        wait_for(lambda: not held.is_behind)
        held.add(data[at : at + MB])
    is_same = held.whole() == data
    assert is_same and (held._saved > 8 * MB) == has_disk
    held.close()


def test_a_paused_program_waits_and_loses_nothing(tmp_path):
    got, asked = bytearray(), []

    def pause(channel):
        asked.append((len(got), (tmp_path / "done").exists()))
        return 0.01 if len(asked) < 20 else 0

    command = ["bash", "-c", "head -c 3000000 /dev/zero; touch done"]
    asyncio.run(run_process(command, env={}, cwd=tmp_path, on_output=lambda _, data: got.extend(data), pause=pause))
    assert set(asked[:20]) == {(0, False)} and len(got) == 3_000_000


def test_a_flood_ends_in_its_last_words_with_its_secret_masked_also_when_cancelled(stack):
    name, secret = unique("KEY").replace("-", "_").upper(), "Zq7-hidden-Wv9-value"
    ok(stack.api.put(f"/secrets/{name}", json={"value": secret}))
    flood = f"echo first; yes {{{{ secrets.{name} }}}} {'.' * 2000} | head -n 35000 || true; echo last words; exit 3"
    failing = stack.begin({"id": "a", "bodyKey": "pipeline.bashScript", "with": {"script": flood}})
    endless = stack.begin({"id": "a", "bodyKey": "pipeline.bashScript", "with": {"script": "yes"}})
    assert stack.ended(failing, "failed")["error"].endswith("last words")
    text = stack.logs(failing)
    assert text.startswith("first\n***") and text.endswith("last words\n") and LEFT_OUT.search(text)
    assert len(text) < 65.1 * MB and not re.search("Zq7|Wv9", text)

    wait_for(lambda: "reached its limit of 64 MB" in stack.api.get(f"/runs/{endless['id']}/logs/tail").text)
    stack.run(script("small", "echo hi"))
    stack.cancel(endless)
    stack.ended(endless, "cancelled")
    wait_for(lambda: "reached its limit" not in stack.api.get(f"/runs/{endless['id']}/logs/tail").text)
