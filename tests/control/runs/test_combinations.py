"""Features that each have tests of their own, used together."""

import uuid

from support.stack import ok
from support.steps import fail, gate, put, script, step


def call(template_id, input=None, **fields):
    return step("call", "flow.callPipeline", {"templateId": template_id, "input": input or {}}, **fields)


def test_after_a_cancel_the_gate_in_finally_can_be_decided_and_no_other(stack):
    run = stack.begin(gate("merge"), finally_=[gate("undo"), put("undone", "{{ run.status }}")])
    [merge] = stack.gates(run)
    stack.cancel(run)
    assert stack.decide(merge).status_code == 409
    [undo] = stack.gates(run)
    assert undo["stepId"] == "undo"
    ok(stack.decide(undo))
    assert stack.ended(run, "cancelled")["state"]["undone"] == "cancelled"


def test_a_childs_gate_asked_of_the_parent_says_where_it_waits(stack):
    run = stack.begin(call(stack.publish(gate())))
    [waiting] = stack.gates(run)
    refused = stack.api.post(f"/runs/{run['id']}/gates/ask", json={"decision": "approved"})
    assert (refused.status_code, waiting["runId"] in refused.json()["detail"]) == (409, True)
    stack.cancel(run)


def test_a_child_does_not_pay_twice_when_its_input_names_the_attempt_or_the_run(stack, tmp_path):
    ledger = tmp_path / "ledger"
    child = stack.publish(
        script("pay", f"echo paid >> {ledger}", idempotent=False),
        script("report", f"echo {{{{ input.attempt }}}} >> {ledger}; exit 1"),
    )
    varying = {"attempt": "{{ attempt }}", "run": "{{ pipeline_run_id }}"}
    run = stack.run(call(child, varying, retryPolicy={"maxAttempts": 2, "initialDelayMs": 0}), status="failed")
    stack.ended(ok(stack.retry(run)), "failed")
    assert ledger.read_text().split() == ["paid", "1", "2", "1", "2"]


def test_a_resumed_child_does_not_queue_behind_its_own_caller(stack):
    name = f"own-{uuid.uuid4().hex}"
    stack.publish(
        call(name, when="{{ top }}", retryPolicy={"maxAttempts": 2, "initialDelayMs": 0}),
        script("pay", "true", idempotent=False, after=[], when="{{ not top }}"),
        fail("report"),
        id=name,
        maxParallelRuns=1,
        inputs=[{"key": "top", "type": "boolean", "default": False}],
    )
    assert stack.ended(stack.start(name, {"top": True}), "failed")["steps"]["call"]["attempts"] == 2


def test_of_two_runs_that_each_wait_for_the_others_place_one_fails_and_the_other_goes_on(stack):
    names = [f"each-{uuid.uuid4().hex}" for _ in range(2)]
    inputs = [{"key": "top", "type": "boolean", "default": False}]
    for name, other in (names, names[::-1]):
        stack.publish(gate(when="{{ top }}"), call(other), id=name, maxParallelRuns=1, inputs=inputs)
    first, second = (stack.start(name, {"top": True}) for name in names)
    gates = [*stack.gates(first), *stack.gates(second)]
    ok(stack.decide(gates[0]))
    stack.until(first, "suspended", "call")
    ok(stack.decide(gates[1]))
    assert "would wait for ever" in stack.ended(second, "failed")["error"]
    stack.ended(first)


def test_a_retry_that_could_only_end_the_same_way_asks_for_a_step(stack):
    run = stack.run(put("a", 1), {"id": "end", "kind": "terminal", "when": "{{ a > 1 }}"}, status="failed")
    refused = stack.retry(run)
    assert (refused.status_code, "which step to retry from" in refused.json()["detail"]) == (409, True)
    assert stack.retry(run, from_="a").is_success


def test_an_event_says_in_the_log_that_its_secret_was_masked(stack):
    ok(stack.api.put("/secrets/IN_AN_EVENT", json={"value": "not-for-events"}))
    run = stack.run(step("tell", "event.emit", {"event": "Told", "payload": {"key": "{{ secrets.IN_AN_EVENT }}"}}))
    assert "holds a secret" in stack.logs(run)
