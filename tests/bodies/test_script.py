import asyncio
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import uvloop

from stepwell.bodies.bash.script import bash_script
from stepwell.engine.errors import OutcomeUnknown, StepError
from support.context import DirectContext

# Leaves a plain child, one in another group and one that ignores SIGTERM, and writes the pids down last.
FAMILY = """
sleep 300 & a=$!
(trap '' TERM; touch deaf; exec sleep 300) & b=$!
set -m; sleep 300 & c=$!; set +m
until [ -e deaf ]; do sleep 0.01; done
echo $$ $a $b $c > pids.tmp; mv pids.tmp pids
"""


@pytest.fixture
def ctx(tmp_path):
    return DirectContext(tmp_path / "run", key="the-step")


def run(ctx, script, **settings):
    return ctx.run(bash_script, {"script": script, **settings})


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors(ctx):
    return [pid for pid in (ctx.run_dir / "pids").read_text().split() if alive(pid)]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    ("script", "parse", "expected"),
    [
        (r"printf ' a\n\nb\n\n'", "text", " a\n\nb"),
        (r"printf 'a\0b'", "text", "a\0b"),
        ("cat; readlink /dev/fd/0 || echo /dev/null", "text", "/dev/null"),
        ("sleep 0.01 & wait; echo done", "text", "done"),
        ("\ufeffecho a\r\necho b\r\n", "text", "a\nb"),
        (r"printf 'a\r\n\nb\n'", "lines", ["a", "", "b"]),
        ("true", "lines", []),
        ("""echo '{"a": [1]}'""", "json", {"a": [1]}),
        ("echo a; echo b >&2; exit 3", "result", {"exitCode": 3, "stdout": "a", "stderr": "b"}),
    ],
)
def test_stdout_is_the_output(ctx, script, parse, expected):
    assert run(ctx, script, parse=parse) == expected


@pytest.mark.parametrize(
    ("script", "settings", "message"),
    [
        ("seq 9999; echo broke >&2; exit 3", {}, r"(?s)exit code 3\nstderr: broke\nstdout: \.\.\. \d{4}\n.*9999$"),
        ("echo nope", {"parse": "json"}, r"(?s)`parse: json` cannot read.*nope"),
        ("true", {"parse": "json"}, "it is empty"),
        (r"printf 'ab\377'", {}, "not UTF-8 at byte 2"),
        ("true", {"cwd": "absent"}, "in .*absent: No such file"),
        ("true", {"env": {"A": "x" * 3_000_000}}, "larger than the system allows"),
        ("true", {"env": {"A": "\0"}}, "env.A holds a NUL"),
        ("cat /dev/zero", {}, "limit of 100 MB"),
    ],
)
def test_a_failure_names_its_cause(ctx, script, settings, message):
    with pytest.raises(StepError, match=message):
        run(ctx, script, **settings)


def test_a_failed_command_or_pipe_stops_the_script_unless_strict_is_off(ctx):
    with pytest.raises(StepError, match=r"exit code 1$"):
        run(ctx, "false | cat; echo on")
    assert run(ctx, "false; false | cat && echo on", strict=False) == "on"


@pytest.mark.parametrize("script", ["head -c 110000000 /dev/zero", r"printf '\377'"])
def test_output_that_nobody_keeps_is_never_a_failure(tmp_path, script):
    assert run(DirectContext(tmp_path / "run", outputKey=None), script) is None


def test_the_environment_is_minimal(tmp_path, monkeypatch):
    monkeypatch.setenv("STEPWELL_DATABASE_URL", "private")
    ctx = DirectContext(tmp_path / "run", environment={"PASSED": "1"}, key="k")
    (ctx.run_dir / "sub").mkdir()
    seen = dict(line.split("=", 1) for line in run(ctx, "env", parse="lines", env={"N": [True]}, cwd="sub"))
    assert (seen["PASSED"], seen["N"], seen["PATH"]) == ("1", "[true]", os.environ["PATH"])
    assert Path(seen["PWD"]).samefile(ctx.run_dir / "sub")
    assert {name.removeprefix("STEPWELL_"): value for name, value in seen.items() if "STEPWELL" in name.upper()} == {
        "RUN_ID": "run-1",
        "RUN_DIR": str(ctx.run_dir),
        "STEP_ID": "step",
        "ATTEMPT": "1",
        "IDEMPOTENCY_KEY": "k",
    }


def test_output_over_64_kib_neither_hangs_nor_breaks_the_next_script(ctx, tmp_path):
    output = run(ctx, "x=$(head -c 200000 /dev/zero | tr '\\0' x); echo $x >&2; echo $x")
    assert len(output) == 200_000 and ctx.logged("stderr") == ctx.logged("stdout") == output + "\n"
    assert run(DirectContext(tmp_path / "run", {"big": output}), "echo {{ big }}") == output


def test_output_is_logged_as_it_comes_with_characters_whole(ctx):
    async def scenario():
        script = r"printf 'a\303'; until [ -e go ]; do sleep 0.01; done; printf '\251'"
        step = asyncio.create_task(ctx.call(bash_script, {"script": script}))
        await until(lambda: ctx.logged("stdout") == "a")
        (ctx.run_dir / "go").touch()
        await step

    uvloop.run(scenario())
    assert ctx.logged("stdout") == "aé"


def test_a_cancel_sends_term_first_and_leaves_no_process_even_if_repeated(ctx):
    async def scenario():
        step = asyncio.create_task(ctx.call(bash_script, {"script": f"trap 'echo bye; exit' TERM\n{FAMILY}\nwait"}))
        await until((ctx.run_dir / "pids").exists)
        step.cancel()
        await until(lambda: "bye" in ctx.logged("stdout"))
        step.cancel()
        with pytest.raises(asyncio.CancelledError):
            await step

    uvloop.run(scenario())
    assert survivors(ctx) == []
    assert list((ctx.run_dir.parent / ".locks").iterdir()) == []


def test_what_a_script_leaves_running_is_ended_and_does_not_hang_the_step(ctx):
    assert run(ctx, f"{FAMILY}\necho done") == "done"
    assert survivors(ctx) == []


@pytest.mark.skipif(sys.platform != "linux", reason="setsid is a Linux program")
def test_setsid_leaves_a_daemon_that_holds_up_nothing(ctx):
    pid = run(ctx, "setsid sleep 300 & echo $!")
    try:
        assert run(ctx, "echo again") == "again"
        assert alive(pid)
    finally:
        psutil.Process(int(pid)).kill()


def test_a_signal_from_elsewhere_leaves_the_outcome_unknown(ctx):
    with pytest.raises(OutcomeUnknown, match="SIGKILL"):
        run(ctx, "kill -9 $$", parse="result")


def test_two_copies_of_a_step_never_overlap(ctx):
    async def scenario():
        script = "echo in >> ledger; sleep 0.05; echo out >> ledger"
        await asyncio.gather(*(ctx.call(bash_script, {"script": script}) for _ in range(3)))

    uvloop.run(scenario())
    assert (ctx.run_dir / "ledger").read_text().split() == ["in", "out"] * 3


def test_a_killed_workers_script_is_dead_before_the_next_copy_starts(ctx):
    program = (
        "import sys, pathlib; from support.context import DirectContext;"
        "from stepwell.bodies.bash.script import bash_script;"
        "DirectContext(pathlib.Path(sys.argv[1]), key='the-step').run(bash_script, {'script': sys.argv[2]})"
    )
    # The daemon inherits the lock, and must not keep the next copy waiting.
    daemon = f'{sys.executable} -c \'import os, time; os.setsid(); open("daemon", "w"); time.sleep(300)\''
    script = f"{daemon} & echo $! > daemon.pid; until [ -e daemon ]; do sleep 0.01; done\n{FAMILY}\nwait"

    async def scenario(worker):
        await until((ctx.run_dir / "pids").exists)
        [watchdog] = [child for child in psutil.Process(worker.pid).children() if "-m" in child.cmdline()]
        watchdog.suspend()
        try:
            worker.kill()
            worker.wait()
            step = asyncio.create_task(ctx.call(bash_script, {"script": "echo second"}))
            await until(lambda: "Waiting for an earlier copy" in ctx.logged("log"))
            assert len(survivors(ctx)) == 4 and not ctx.logged("stdout")
        finally:
            watchdog.resume()
        assert await step == "second"
        assert survivors(ctx) == []

    with subprocess.Popen([sys.executable, "-c", program, ctx.run_dir, script], cwd=Path(__file__).parents[1]) as first:
        try:
            uvloop.run(scenario(first))
        finally:
            first.kill()
            psutil.Process(int((ctx.run_dir / "daemon.pid").read_text())).kill()
