"""Gates, events and timers."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.signals import signal
from support.stack import ok
from support.steps import each, fail, for_each, gate, put, statuses, step
from support.waiting import wait_for
from support.workspaces import signed_in_as


class TestGates:
    def test_an_approval_says_who_and_why_and_carries_the_form(self, stack):
        form = [{"key": "amount", "type": "number", "required": True}]
        run = stack.begin(
            put("n", 7), gate(settings={"prompt": "Pay {{ n }}?", "form": form}), put("paid", "{{ ask.values.amount }}")
        )
        [waiting] = stack.gates(run)
        assert (waiting["prompt"], waiting["mayReturn"]) == ("Pay 7?", False)
        assert stack.until(run, "suspended")["state"] == {"n": 7}
        assert stack.decide(waiting).json()["detail"] == "The field 'amount' is required."
        assert stack.decide(waiting, "returned").status_code == 422
        ok(stack.decide(waiting, reason="fine", values={"amount": "12"}))
        state = stack.ended(run)["state"]
        assert state["paid"] == 12
        assert state["ask"] | {"at": 0} == {
            "decision": "approved",
            "reason": "fine",
            "by": "admin",
            "at": 0,
            "values": {"amount": 12},
        }

    def test_a_rejection_fails_closed(self, stack):
        run = stack.begin(gate(), put("merged", True))
        ok(stack.decide(stack.gates(run)[0], "rejected", reason="not approved"))
        run = stack.ended(run, "failed")
        assert (run["error"], statuses(run)["merged"]) == (
            "step 'ask' failed: rejected by admin: not approved",
            "pending",
        )

    def test_the_first_decision_wins(self, stack):
        run = stack.begin(gate(), put("no", 1, after=[{"step": "ask", "route": "rejected"}]))
        [waiting] = stack.gates(run)
        with ThreadPoolExecutor(6) as pool:
            replies = list(pool.map(lambda decision: stack.decide(waiting, decision), ["approved", "rejected"] * 3))
        assert sorted(reply.status_code for reply in replies) == [200, *[409] * 5]
        assert stack.ended(run)["state"]["ask"] == next(reply.json() for reply in replies if reply.is_success)

    def test_only_an_approver_decides(self, stack):
        run = stack.begin(gate(settings={"approvers": ["release-manager"]}))
        assert stack.decide(stack.gates(run)[0]).status_code == 403
        ok(signed_in_as(stack, "Release-Manager", "approver").decide(stack.gates(run)[0]))
        assert stack.ended(run)["state"]["ask"]["by"] == "Release-Manager"

    @pytest.mark.parametrize("decision", ["yes", {"code": 7}, {"code": "\0"}])
    def test_a_bad_signal_is_logged_and_decides_nothing(self, stack, decision):
        run = stack.begin(gate())
        stack.gates(run)
        signal(stack, run, decision)
        wait_for(lambda: "signal was refused" in stack.logs(run))
        assert stack.gates(run)

    def test_gates_in_parallel_branches_are_independent(self, stack):
        run = stack.begin(gate("left"), gate("right", after=[]))
        first, second = stack.gates(run, 2)
        ok(stack.decide(first))
        stack.until(run, "completed", first["stepId"])
        assert stack.until(run, "suspended") and stack.gates(run) == [second]
        ok(stack.decide(second))
        stack.ended(run)

    def test_in_a_loop_each_opening_has_its_own_id(self, stack):
        run = stack.begin(for_each(["a", "b"], gate(settings={"prompt": "{{ item }}"})))
        openings = {waiting["prompt"]: waiting for waiting in stack.gates(run, 2)}
        assert stack.api.post(f"/runs/{run['id']}/gates/ask", json={"decision": "approved"}).status_code == 409
        ok(stack.decide(openings["b"], reason="second"))
        assert stack.decide(openings["b"]).status_code == 409
        ok(stack.api.post(f"/runs/{run['id']}/gates/ask", json={"decision": "approved", "reason": "first"}))
        assert [answer["reason"] for answer in stack.ended(run)["state"]["ask"]] == ["first", "second"]

    def test_a_reviewer_sends_work_back_with_a_comment(self, stack):
        draft = put("draft", "draft {{ round }}: {{ ask.reason | default('new') }}")
        run = stack.begin(
            {"id": "review", "repeat": {"max": 3}, "steps": [draft, gate(settings={"prompt": "{{ draft }}"})]}
        )
        [first] = stack.gates(run)
        ok(stack.decide(first, "returned", reason="shorter"))
        [second] = stack.gates(run)
        assert (second["prompt"], stack.decide(first).status_code) == ("draft 2: shorter", 409)
        ok(stack.decide(second))
        assert stack.ended(run)["state"]["ask"]["decision"] == "approved"

    def test_a_gate_that_is_routed_around_never_waits(self, stack):
        route = step("r", "pipeline.condition", {"if": False}, kind="router")
        join = {"id": "j", "kind": "join", "after": ["ask", {"step": "r", "route": False}]}
        run = stack.run(route, gate(after=[{"step": "r", "route": True}]), join)
        assert (statuses(run)["j"], stack.items("/gates", runId=run["id"])) == ("completed", [])

    def test_opening_a_link_decides_nothing(self, stack):
        run = stack.begin(gate())
        [waiting] = stack.gates(run)
        for method in ("GET", "HEAD"):
            assert stack.api.request(method, f"/runs/{run['id']}/gates/ask?decision=approved").status_code == 405
        assert stack.gates(run) == [waiting]

    def test_the_safety_net_is_a_timer_and_a_late_decision_is_refused(self, stack):
        run = stack.run(gate(continueOnFail=True), suspendedStepTimeout="300ms", status="failed")
        assert "suspendedStepTimeout (300ms)" in run["error"]
        assert stack.api.post(f"/runs/{run['id']}/gates/ask", json={"decision": "approved"}).status_code == 409

    def test_await_approval_outlasts_the_safety_net(self, stack):
        nap = step("nap", "flow.sleep", {"duration": "600ms"}, after=[])
        run = stack.begin(gate(awaitApproval=True), nap, suspendedStepTimeout="100ms")
        stack.until(run, "completed", "nap")
        ok(stack.decide(stack.gates(run)[0]))
        stack.ended(run)

    def test_its_own_timeout_can_be_tolerated_and_is_no_approval(self, stack):
        late = put("late", 1, after=[{"step": "ask", "outcome": "failed"}])
        run = stack.run(gate(timeout="300ms", continueOnFail=True), put("merged", 1), late)
        assert statuses(run) == {"ask": "failed", "merged": "skipped", "late": "completed"}

    def test_a_failure_elsewhere_closes_it(self, stack):
        run = stack.begin(gate("left"), gate("right", after=[]), fail("then"))
        left, right = sorted(stack.gates(run, 2), key=lambda waiting: waiting["stepId"])
        ok(stack.decide(right))
        assert statuses(stack.ended(run, "failed"))["left"] == "cancelled"
        assert stack.decide(left).status_code == 409


class TestEvents:
    @pytest.fixture
    def topic(self):
        return f"build.{uuid.uuid4().hex}"

    def test_only_a_matching_event_resumes_the_step(self, stack, topic):
        settings = {"event": topic, "match": {"build.id": "{{ id }}", "state": ["passed", "failed"]}}
        run = stack.begin(step("wait", "flow.waitForEvent", settings, outputKey="got"), input={"id": 1})
        stack.until(run, "suspended")
        for payload in ({"build": {"id": True}, "state": "passed"}, {"build": {"id": 1}, "state": "queued"}, {}):
            assert ok(stack.api.post("/events", json={"event": topic, "payload": payload}))["resumed"] == 0
        payload = {"build": {"id": 1}, "state": "failed"}
        assert ok(stack.api.post("/events", json={"event": topic, "payload": payload}))["resumed"] == 1
        assert stack.ended(run)["state"]["got"] == payload

    def test_a_reply_that_comes_before_its_wait_is_not_lost_and_counts_once(self, stack, topic):
        ok(stack.api.post("/events", json={"event": topic, "payload": {"n": "before the run"}}))
        say = for_each(
            [1, 2], step("say", "event.emit", {"event": topic, "payload": {"n": "{{ item }}"}}), concurrency=1
        )
        hear = step("hear", "flow.waitForEvent", {"event": topic}, outputKey="heard")
        run = stack.run(say, each("twice", [1, 2], hear, concurrency=1))
        assert run["state"]["twice"] == [{"heard": {"n": 1}}, {"heard": {"n": 2}}]


def test_a_sleep_is_a_durable_timer_and_suspends_the_run(stack):
    run = stack.begin(
        step("past", "flow.sleep", {"until": "2020-01-01T00:00:00Z"}), step("nap", "flow.sleep", {"duration": "7d"})
    )
    assert statuses(stack.until(run, "suspended")) == {"past": "completed", "nap": "suspended"}
    wait_for(lambda: "EVENT_TYPE_TIMER_STARTED" in [event["eventType"] for event in stack.history(run)["events"]])
    stack.cancel(run)
    assert statuses(stack.ended(run, "cancelled"))["nap"] == "cancelled"
