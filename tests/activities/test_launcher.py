"""The launcher. Scripts, in tests/bodies, try `run_process` in depth."""

import asyncio
from contextlib import suppress

import psutil
import pytest
import uvloop

from stepwell.activities.cancellation import to_the_end
from stepwell.activities.processes.launcher import open_process, run_captured
from stepwell.engine.errors import StepError


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def errors(tmp_path):
    with (tmp_path / "stderr").open("w+") as file:
        yield file


def test_a_program_gets_what_it_is_given_and_none_of_the_workers_secrets(monkeypatch):
    monkeypatch.setenv("A_SECRET", "hidden")
    monkeypatch.setenv("TZ", "UTC")
    script = 'cat; echo "$TZ $GIVEN $A_SECRET" >&2; exit 3'
    done = uvloop.run(run_captured(["sh", "-c", script], env={"GIVEN": "this"}, cwd="/", stdin=b"said"))
    assert done == (3, b"said", "UTC this \n")


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_an_open_process_answers_line_by_line_and_ends_with_its_input(errors, run):
    async def talk():
        async with open_process(["cat"], env={}, cwd="/", stderr=errors) as (process, stdin, stdout):
            for line in (b"short\n", b"x" * 3_000_000 + b"\n"):
                stdin.write(line)
                assert await stdout.readline() == line
            assert await process.wait(0.01) is None
            stdin.write_eof()
            return await stdout.read(), await process.exited()

    assert run(talk()) == (b"", 0)


def test_cancels_leave_nothing_of_an_open_process_that_ignores_sigterm(errors):
    pids = []

    async def talk(started):
        argv = ["bash", "-c", "trap '' TERM; set -m; sleep 300 & echo $$ $!; wait"]
        async with open_process(argv, env={}, cwd="/", stderr=errors) as opened:
            pids.extend(map(int, (await opened.stdout.readline()).split()))
            started.set()
            await opened.process.exited()

    async def cancel_again_and_again():
        task = asyncio.create_task(talk(started := asyncio.Event()))
        await started.wait()
        while task.cancel():
            await asyncio.wait([task], timeout=0.1)
        return task.cancelled()

    assert uvloop.run(cancel_again_and_again())
    assert [alive(pid) for pid in pids] == [False, False]


def test_a_program_that_cannot_start_fails_the_step_and_leaves_no_descriptor(errors):
    async def start():
        before = psutil.Process().num_fds()
        with pytest.raises(StepError, match="cannot start no-such-program: No such file"):
            async with open_process(["no-such-program"], env={}, cwd="/", stderr=errors):
                pass
        await asyncio.sleep(0)
        return psutil.Process().num_fds() - before

    assert asyncio.run(start()) <= 0


@pytest.mark.parametrize("raise_cancel", [True, False])
def test_work_goes_to_its_end_through_any_number_of_cancels(raise_cancel):
    async def scenario():
        work = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(to_the_end(work, raise_cancel=raise_cancel))
        for _ in range(3):
            await asyncio.sleep(0)
            assert task.cancel()
        work.set_result("stored")
        await asyncio.wait([task])
        return "cancelled" if task.cancelled() else task.result()

    assert asyncio.run(scenario()) == ("cancelled" if raise_cancel else "stored")
