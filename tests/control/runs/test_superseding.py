import pytest

from support.stack import ok
from support.steps import fail, gate, put, statuses, step
from support.traces import ONCE, Traces
from support.triggers import Triggered
from support.workspaces import new_workspace

KEYED = {"inputs": [{"key": "branch", "default": "main"}], "concurrencyKey": "{{ branch }}"}
WAITING = KEYED | {"supersede": "waiting"}


@pytest.fixture
def traces(tmp_path):
    return Traces(tmp_path)


def call(template):
    return step("call", "flow.callPipeline", {"templateId": template})


def replaced_by(stack, *runs):
    return [stack.get(run)["supersededBy"] for run in runs]


def test_queued_cancels_only_those_of_its_key_that_have_not_begun(stack):
    template = stack.publish(gate(), **KEYED, supersede="queued", finally_=[put("tidy", 1)])
    first, other, behind_other = (stack.start(template, {"branch": name}) for name in ("main", "next", "next"))
    [asked] = stack.gates(first)
    second, third = stack.start(template, dedupeKey="2"), stack.start(template)
    assert stack.start(template, dedupeKey="2")["id"] == second["id"]
    assert replaced_by(stack, first, other, behind_other, second, third) == [None, None, None, third["id"], None]
    ended = stack.ended(second, "cancelled")
    assert (ended["error"], statuses(ended)["tidy"]) == (f"superseded by run {third['id']}", "pending")
    ok(stack.decide(asked))
    stack.gates(third)


@pytest.mark.parametrize("is_called", [False, True])
def test_a_waiting_gate_is_withdrawn_and_a_late_approver_is_told(stack, traces, is_called):
    asking = call(stack.publish(gate())) if is_called else gate()
    template = stack.publish(asking, traces.quick("ship", **ONCE), **WAITING, finally_=[put("tidy", 1)])
    older = stack.start(template)
    [asked] = stack.gates(older)
    newer = stack.start(template)
    late = stack.decide(asked)
    assert (late.status_code, newer["id"] in late.json()["detail"]) == (409, True)
    assert ok(stack.api.get(f"/gates/{asked['gateId']}"))["supersededBy"] == newer["id"]
    ended = stack.ended(older, "cancelled")
    assert (ended["supersededBy"], statuses(ended)["tidy"], traces["ship"]) == (newer["id"], "completed", [])
    ok(stack.decide(stack.gates(newer)[0]))
    stack.ended(newer)


@pytest.mark.parametrize("is_called", [False, True])
def test_a_run_that_reaches_its_gate_after_a_newer_one_came_is_stale_then(stack, traces, is_called):
    template = stack.publish(traces.held("build"), call(stack.publish(gate())) if is_called else gate(), **WAITING)
    older = stack.start(template)
    traces.wait("build")
    between, newest = stack.start(template), stack.start(template)
    assert replaced_by(stack, older, between) == [None, newest["id"]]
    traces.let_go("build")
    assert stack.ended(older, "cancelled")["supersededBy"] == newest["id"]
    stack.gates(newest)


def test_a_newer_run_that_is_cancelled_or_of_a_file_makes_no_published_run_stale(stack, traces):
    steps = traces.held("build"), gate()
    template = stack.publish(*steps, **WAITING)
    older = stack.start(template)
    stack.cancel(stack.start(template))
    digest = stack.unlisted(template, *steps, **WAITING)
    tried = stack.start(template, digest=digest)
    traces.let_go("build")
    stack.gates(older)
    tried_again = stack.start(template, digest=digest)
    assert replaced_by(stack, older, tried) == [None, tried_again["id"]]


@pytest.mark.parametrize("where", ["itself", "its call", "the run that it retries"])
def test_a_run_is_spared_once_a_step_that_is_not_idempotent_has_begun(stack, traces, where):
    effect = traces.quick("migrate", **ONCE)
    template = stack.publish(call(stack.publish(effect)) if where == "its call" else effect, gate(), **WAITING)
    older = stack.start(template)
    if where == "the run that it retries":
        stack.gates(older)
        older = ok(stack.retry(stack.ended(stack.cancel(older), "cancelled")))
    [asked] = stack.gates(older)
    newer = stack.start(template)
    assert (replaced_by(stack, older), stack.get(newer)["status"]) == ([None], "queued")
    ok(stack.decide(asked))
    stack.ended(older)


def test_a_gate_in_finally_is_left_to_be_decided(stack):
    template = stack.publish(fail("stop"), **WAITING, finally_=[gate()])
    older = stack.start(template)
    [asked] = stack.gates(older)
    stack.start(template)
    ok(stack.decide(asked))
    assert stack.ended(older, "failed")["supersededBy"] is None


def test_retries_replays_and_calls_supersede_nothing_and_a_call_is_not_superseded(stack):
    inside = new_workspace(stack)
    hook = Triggered(inside, {"type": "webhook"}, gate(), **WAITING)
    first = ok(hook.post())
    inside.gates({"id": first["runId"]})
    current = {"id": ok(hook.post({"n": 2}))["runId"]}
    inside.gates(current)
    ok(inside.retry(inside.ended({"id": first["runId"]}, "cancelled")))
    ok(inside.api.post(f"/deliveries/{first['deliveryId']}/replay"))
    assert [run["supersededBy"] for run in hook.runs()] == [current["id"], None, None, None]

    callee = inside.publish(gate(), **WAITING, maxParallelRuns=3)
    by_hand = inside.start(callee)
    inside.gates(by_hand)
    [asked] = inside.gates(inside.begin(call(callee)))
    assert replaced_by(inside, by_hand) == [None]
    newer = inside.start(callee)
    assert replaced_by(inside, by_hand, {"id": asked["runId"]}) == [newer["id"], None]
