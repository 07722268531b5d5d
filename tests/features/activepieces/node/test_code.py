import asyncio
import os
import signal
import sys

import psutil
import pytest
import uvloop
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.engine.errors import OutcomeUnknown, StepError
from stepwell.features.activepieces.node import code as code_module
from stepwell.features.activepieces.node.code import run_code
from stepwell.features.activepieces.node.host import HostPool
from support.context import DirectContext
from support.servers.mock_server import HANG_UP, MockServer, Reply
from support.waiting import wait_for


@pytest.fixture
def context(tmp_path):
    return DirectContext(tmp_path / "run")


def call(context, body, inputs=None, package_json="{}", before=""):
    code = f"{before}\nexport const code = async (inputs) => {{ {body} }}"
    return run_code(context, code=code, package_json=package_json, inputs=inputs or {})


def run(*arguments, **named):
    return uvloop.run(call(*arguments, **named))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_typescript_runs_and_what_it_prints_goes_to_the_log(context):
    before = "enum Unit { Kg = 'kg' }\ninterface Load { weight: number }"
    body = (
        """console.log('{"reusable": true}'); console.error('é'); return `${(inputs as Load).weight * 2}${Unit.Kg}`"""
    )
    assert run(context, body, {"weight": 21}, before=before) == "42kg"
    assert (context.logged("stdout"), context.logged("stderr")) == ('{"reusable": true}\n', "é\n")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text() | st.sampled_from(["\\ud800", "\n\u2028"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def test_any_json_comes_back_as_it_went(context):
    @settings(derandomize=True, deadline=None, max_examples=60)
    @given(JSON)
    def check(value):
        assert run(context, "return inputs.value", {"value": value}) == value

    check()
    assert run(context, "return inputs.value", {"value": "é" * 3_000_000}) == "é" * 3_000_000


@pytest.mark.parametrize(
    ("body", "output"),
    [("", None), ("return [NaN, new Date(0)]", [None, "1970-01-01T00:00:00.000Z"]), ("return '😀'[0]", "\ufffd")],
)
def test_the_result_is_what_json_makes_of_it(context, body, output):
    assert run(context, body) == output


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("throw new TypeError('no such order')", "no such order"),
        ("throw 'just text'", "just text"),
        ("throw {message: 'no order', response: new Response('', {status: 404})}", "^no order: .* answered 404$"),
        ("throw {reason: 7}", '{"reason":7}'),
        ("Promise.reject(new Error('nobody caught me')); return 1", "nobody caught me"),
        ("await new Promise(() => {})", "nothing will ever settle"),
        ("const a = {}; a.a = a; return a", "cannot be kept as JSON"),
        ("return 1 +", r"(?s)does not compile.*code\.ts:2"),
        ("return require('not-a-dependency')", "(?s)not-a-dependency.*among the dependencies"),
    ],
)
def test_a_failure_names_its_cause_and_the_next_step_runs(context, body, message):
    with pytest.raises(StepError, match=message) as raised:
        run(context, body)
    assert not isinstance(raised.value, OutcomeUnknown)
    assert run(context, "return 1") == 1


def test_the_log_gives_the_line_that_threw(context):
    with pytest.raises(StepError):
        run(context, "\n\nthrow new Error('here')", before="type Gone = 1")
    assert "code.ts:4:" in context.logged("stderr")


def test_a_module_without_the_function_is_told_what_to_export(context):
    with pytest.raises(StepError, match="must export a function named `code`"):
        uvloop.run(run_code(context, code="export const main = () => 1", package_json="", inputs={}))


def test_code_fetches_in_a_process_that_stays_warm(context):
    with MockServer(Reply({"ok": True})) as server:
        body = "return [process.pid, await (await fetch(inputs.url)).json()]"
        first, second = (run(context, body, {"url": server.url}) for _ in range(2))
    assert first == second
    assert first[1] == {"ok": True}


def test_a_connection_that_breaks_after_sending_leaves_the_outcome_unknown(context):
    with MockServer(HANG_UP) as server, pytest.raises(OutcomeUnknown):
        run(context, "await fetch(inputs.url, {method: 'POST'})", {"url": server.url})


@pytest.mark.parametrize("body", ["process.exit(0)", "process.kill(process.pid, 'SIGKILL')"])
def test_a_process_that_dies_leaves_the_outcome_unknown(context, body):
    with pytest.raises(OutcomeUnknown, match=r"exited with code 0|killed by SIGKILL"):
        run(context, body)


def test_a_process_that_died_while_idle_fails_no_step(context):
    os.kill(pid := run(context, "return process.pid"), signal.SIGKILL)
    wait_for(lambda: is_gone(pid) and psutil.Process(pid).num_threads() == 1)
    assert run(context, "return process.pid") != pid


@pytest.mark.parametrize("name", ["count", "globalThis.total", "process.env.TOTAL", "Array.prototype.total"])
def test_nothing_that_one_step_sets_is_there_for_the_next(context, name):
    body = f"const seen = {name}; {name} = 1; return seen"
    assert [run(context, body, before="let count") for _ in range(2)] == [None, None]


def test_work_left_running_ends_with_its_step(context):
    body = "setInterval(() => {}, 5); return [process.pid, require('child_process').spawn('sleep', ['100']).pid]"
    for pid in run(context, body):
        wait_for(lambda pid=pid: is_gone(pid))


def test_workspaces_never_share_a_process(context, tmp_path):
    other = DirectContext(tmp_path / "other")
    other.workspace_id = "other"
    ours, theirs, ours_again = (run(one, "return process.pid") for one in (context, other, context))
    assert ours == ours_again != theirs


def test_code_sees_the_runs_directory_and_only_the_variables_passed_to_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKERS_OWN", "private")
    context = DirectContext(tmp_path, environment={"REGION": "eu"})
    context.workspace_id = "with-a-new-process"
    body = "return [process.cwd(), process.env.REGION, process.env.WORKERS_OWN]"
    assert run(context, body) == [str(tmp_path.resolve()), "eu", None]


def test_a_cancel_kills_a_process_that_never_yields(context):
    async def cancel_it():
        task = asyncio.create_task(call(context, "console.log(process.pid); for (;;);"))
        while not context.logged("stdout") and not task.done():
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    uvloop.run(cancel_it())
    assert is_gone(int(context.logged("stdout")))


def test_the_pool_is_bounded_and_idle_processes_end(context, monkeypatch):
    monkeypatch.setattr(code_module, "POOL", HostPool(size=2, idle_seconds=1))
    run(context, "return process.pid")

    async def many():
        return await asyncio.gather(*(call(context, "return process.pid") for _ in range(12)))

    pids = set(uvloop.run(many()))
    assert len(pids) <= 2
    wait_for(lambda: all(map(is_gone, pids)))


def test_a_busy_process_dies_with_its_worker(tmp_path):
    pid_file = tmp_path / "run" / "pid"
    code = "export const code = () => { require('fs').writeFileSync('pid', `${process.pid}`); for (;;); }"
    program = f"""
import asyncio, pathlib
from stepwell.features.activepieces.node.code import run_code
from support.context import DirectContext
context = DirectContext(pathlib.Path({str(pid_file.parent)!r}))
asyncio.run(run_code(context, code={code!r}, package_json="", inputs={{}}))
"""
    worker = psutil.Popen([sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})
    try:
        pid = int(wait_for(lambda: pid_file.exists() and pid_file.read_text()))
    finally:
        worker.kill()
        worker.wait()
    wait_for(lambda: is_gone(pid))
