"""No limit of Temporal's is a user's problem.

The small sizes just cross each mechanism. The full ones run with `pytest -n0 -m large -s`, and print what they cost.
"""

import json
import time

import psutil
import pytest

from stepwell.engine.limits import MB
from support.stack import ok
from support.steps import each, for_each, gate, put, script, step
from support.waiting import wait_for

pytestmark = pytest.mark.timeout(1800)


def sizes(small, *full):
    return pytest.mark.parametrize("size", [small, *(pytest.param(one, marks=pytest.mark.large) for one in full)])


@pytest.fixture
def stack(request, stack, new_stack):
    """A full size gets a process of its own, so that its cost can be told."""
    if not request.node.get_closest_marker("large"):
        yield stack
        return
    own = new_stack().up()
    process, server = psutil.Process(own.process.pid), psutil.Process(own.addresses["temporalPid"])
    began, before = time.monotonic(), [sum(one.cpu_times()[:2]) for one in (process, server)]
    yield own
    ours, temporals = (sum(one.cpu_times()[:2]) - was for one, was in zip((process, server), before, strict=True))
    print(
        f"\n{request.node.name}: {time.monotonic() - began:.0f} s; CPU {ours:.1f} s, Temporal's {temporals:.1f} s; "
        f"{process.memory_info().rss / MB:.0f} MB resident"
    )


def run(stack, *steps, status="completed", **fields):
    begun = stack.begin(*steps, **fields)
    wait_for(lambda: stack.ended(begun, None, 60)["finishedAt"], 1700)
    return stack.ended(begun, status)


def has_continued_as_new(stack, run):
    return "continuedExecutionRunId" in stack.history(run)["events"][0]["workflowExecutionStartedEventAttributes"]


def numbers(size):
    return step("numbers", "test.python", {"expression": f"list(range({size}))"}, outputKey="numbers")


def python(name, expression, value=None, **fields):
    return step(name, "test.python", {"expression": expression, "value": value}, **{"outputKey": name, **fields})


@sizes(5, 25, 50)
def test_a_large_output_is_read_by_the_next_step_and_stays_out_of_history(stack, size):
    done = run(
        stack,
        script("text", f"head -c {size * MB} /dev/zero | tr '\\0' x"),
        script("bytes", "printf %s {{ text }} | wc -c", "json"),
        put("length", "{{ text | length }}"),
        put("drop", None, outputKey="text"),
    )
    assert done["state"] == {"text": None, "bytes": size * MB, "length": size * MB}
    assert len(json.dumps(stack.history(done))) < 100_000


@sizes(12_000, 50_000, 100_000)
@pytest.mark.parametrize("body", ["pipeline.set", "test.add"])
def test_a_long_loop_gives_every_result_in_order(stack, body, size):
    settings = {"value": "{{ item + 1 }}"} if body == "pipeline.set" else {"x": "{{ item }}"}
    done = run(stack, numbers(size), for_each("{{ numbers }}", step("next", body, settings, outputKey="next")))
    assert done["state"]["next"] == list(range(1, size + 1))
    assert has_continued_as_new(stack, done)
    tree = stack.tree(done)
    assert [node["path"] for node in tree[2:]] == [f"next[{index}]" for index in range(size)]
    assert {node["status"] for node in tree} == {"completed"}


@sizes(100, 2_000, 4_000)
def test_a_long_loop_of_nested_steps_gives_every_result_in_order(stack, size):
    nested = step("sum", "test.add", {"x": "{{ item }}"}, outputKey="sum"), put("twice", "{{ sum * 2 }}")
    done = run(stack, numbers(size), each("all", "{{ numbers }}", *nested))
    assert done["state"]["all"] == [{"sum": n, "twice": 2 * n} for n in range(1, size + 1)]


@sizes(200, 2_500, 5_000)
def test_a_long_chain_of_activities_completes(stack, size):
    chain = [step(f"s{n}", "test.add", {"x": "{{ n }}"}, outputKey="n") for n in range(size)]
    assert run(stack, *chain, input={"n": 0})["state"] == {"n": size}


@sizes(150, 250, 500)
@pytest.mark.parametrize("kilobytes", [30, 60])
def test_parallel_branches_that_each_name_a_value_stay_under_the_size_of_a_task(stack, kilobytes, size):
    # 30 KB travels in the history, and 60 KB by reference.
    counting = {"outputKey": "total", "reducer": "sum", "after": ["text"]}
    branches = [python(f"b{n}", "len(value)", "{{ text }}", **counting) for n in range(size)]
    done = run(stack, python("text", f"'x' * {kilobytes * 1000}"), *branches)
    assert done["state"]["total"] == size * kilobytes * 1000


@sizes(200, 2_000)
def test_one_event_may_answer_many_waits(stack, size):
    waiting = step("heard", "flow.waitForEvent", {"event": f"many.{size}"}, outputKey="heard")
    count = python("count", "sum(len(one['text']) for one in value)", "{{ heard }}")
    loop = for_each(list(range(size)), waiting, concurrency=size)
    begun = stack.begin(loop, count, put("drop", None, outputKey="heard"))
    wait_for(lambda: sum(node["status"] == "suspended" for node in stack.tree(begun)) >= size, 600)
    ok(stack.api.post("/events", json={"event": f"many.{size}", "payload": {"text": "x" * 28_000}}))
    wait_for(lambda: stack.ended(begun, None, 60)["finishedAt"], 1700)
    assert stack.ended(begun)["state"]["count"] == size * 28_000


@sizes(70, 2_500)
def test_many_child_runs_may_start_together(stack, size):
    child = stack.publish(put("n", "{{ input.text | length }}"))
    call = step("all", "flow.callPipeline", {"templateId": child, "input": {"text": "{{ text }}"}}, outputKey="all")
    done = run(stack, python("text", "'x' * 26_000"), for_each(list(range(size)), call, concurrency=size))
    assert done["state"]["all"] == [{"n": 26_000}] * size


@sizes(600, 5_000, 10_000)
def test_many_steps_sleep_at_once(stack, size):
    nap = step("nap", "flow.sleep", {"duration": "{{ 1000 + item % 1000 }}ms"})
    done = run(stack, for_each("{{ items }}", nap, concurrency=size), input={"items": list(range(size))})
    assert [node["status"] for node in stack.tree(done)] == ["completed"] * (size + 1)


def churn(after):
    """Enough turns to make a run continue as new."""
    return for_each(list(range(11_000)), put("churn", 0, outputKey=None), after=after)


def test_a_gate_a_timer_and_a_child_run_are_carried_across_continue_as_new(stack):
    child = stack.publish(gate("inner"))
    begun = stack.begin(
        gate("early"),
        step("child", "flow.callPipeline", {"templateId": child}, outputKey="child", after=[]),
        gate("go", after=[]),
        churn(["go"]),
        step("nap", "flow.sleep", {"duration": "5s"}, after=["go"]),
    )
    gates = {one["stepId"]: one for one in stack.gates(begun, 3)}
    ok(stack.decide(gates.pop("go")))
    stack.until(begun, "completed", "churn")
    assert has_continued_as_new(stack, begun)
    assert stack.gates(begun, 2) == list(gates.values())
    for one in gates.values():
        ok(stack.decide(one, reason="carried"))

    done = stack.ended(begun)
    assert done["state"]["early"]["reason"] == done["state"]["child"]["inner"]["reason"] == "carried"
    assert len(stack.items("/runs", templateId=child)) == 1
    assert done["steps"]["nap"] == {"status": "completed", "attempts": 1, "error": None}


def test_a_deadline_is_carried_across_continue_as_new(stack):
    done = run(stack, gate(), churn([]), timeout="12s", status="failed")
    assert done["error"] == "the run timed out after 12s"
    assert has_continued_as_new(stack, done)
    timers = [event.get("timerStartedEventAttributes") for event in stack.history(done)["events"]]
    assert float(next(filter(None, timers))["startToFireTimeout"].removesuffix("s")) < 12, "only what was left of it"


def nested(depth):
    return f"__import__('functools').reduce(lambda inner, _: [inner], range({depth}), 0)"


@pytest.mark.parametrize(
    ("making", "cause"),
    [
        (script("odd", r"printf 'a\xffb'"), "not UTF-8 at byte 1"),
        (script("odd", "echo NaN", "json"), "cannot read"),
        (script("odd", r"""echo '"\ud800"'""", "json"), "cannot read"),
        (script("odd", "head -c 100000 /dev/zero | tr '\\0' [", "json"), "nested deeper"),
        (script("odd", r"printf 'a\0b\xff' >&2; exit 3"), "exit code 3"),
        (python("odd", "float('nan')"), "NaN"),
        (python("odd", "{'a': [float('-inf')]}"), "infinity"),
        (python("odd", "chr(0xD800)"), "cannot be kept"),
        (python("odd", "bytes([255])"), "cannot be kept"),
        (python("odd", "10 ** 5000"), "digits"),
        (python("odd", nested(101)), "nested deeper"),
        (python("odd", nested(5000)), "nested deeper"),
        (python("odd", "getattr(value, 'a' + chr(0) + 'b')"), "AttributeError"),
        (python("odd", "exec('raise ValueError(chr(0xD800))')"), "ValueError"),
        (python("odd", "StepResult(route=chr(0xD800))"), "surrogate"),
        (put("odd", "{{ 1e308 * 10 }}"), "infinity"),
    ],
)
def test_output_that_is_not_json_is_a_clear_step_error(stack, making, cause):
    done = run(stack, making, status="failed")
    assert cause in done["steps"]["odd"]["error"]
    assert stack.tree(done)[0]["status"] == "failed"


def test_awkward_data_arrives_whole_however_it_travels(stack):
    deep = json.loads("[" * 97 + "]" * 97)
    lookalikes = [
        {"kind": "stored", "key": "0" * 64, "size": 1, "type": "text"},
        {"kind": "inline", "data": 1, "size": 1},
        {"stored": "default family key"},
    ]
    for data in ({"a\0": "b\0", "deep": deep, "big": 2**70, "z": "café 🚀"}, *lookalikes):
        for padding in (0, 40_000, 70_000) if "deep" in data else (0,):
            given = data | ({"padding": "x" * padding} if padding else {})
            done = run(
                stack,
                put("inline", "{{ given }}"),
                python("activity", "[context.log(chr(0)), value][1]", "{{ inline }}"),
                for_each("{{ [activity] }}", python("looped", "value", "{{ item }}")),
                input={"given": given},
            )
            assert json.dumps(done["state"]) == json.dumps({"inline": given, "activity": given, "looped": [given]})
