"""Who decides a gate, and what those who come too late are told."""

import re
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.people import an_address, person
from support.stack import STEPWELL, ok
from support.steps import fail, gate, put, step
from support.waiting import wait_for
from support.workspaces import new_workspace, signed_in_as

AMOUNT = [{"key": "pay", "label": "Amount", "type": "number", "default": 1200}]
NOT_BY_STARTER = gate(settings={"selfApproval": False})


@pytest.fixture
def inside(stack):
    return new_workspace(stack)


def approvers(inside, *names):
    return [signed_in_as(inside, name, "approver") for name in names]


def opened(inside, **settings):
    run = inside.begin(gate(settings=settings), put("no", 1, after=[{"step": "ask", "route": "rejected"}]))
    return run, inside.gates(run)[0]


def test_a_lost_race_says_who_won_and_a_repeat_is_told_apart(inside):
    ana, bo = approvers(inside, "ana", "bo")
    run, waiting = opened(inside)
    ana.cli("reject", run["id"], "--reason", "no")

    for lost in (bo.decide(waiting), bo.api.post(f"/runs/{run['id']}/gates/ask", json={"decision": "rejected"})):
        assert (lost.status_code, lost.json()["recorded"]) == (409, False)
        assert "was not recorded" in lost.text and "ana rejected it from the command line" in lost.text
    again, other = ana.decide(waiting, "rejected", reason="no"), ana.decide(waiting)
    assert (again.status_code, again.json()["recorded"], other.json()["recorded"]) == (409, True, False)
    assert "You rejected it" in other.text
    assert len(inside.items("/audit", action="decide_gate")) == 1


@pytest.mark.parametrize("on_the_gate", [False, True])
def test_the_last_round_cannot_be_sent_back(inside, on_the_gate):
    run = inside.begin(gate(repeat={"max": 2}) if on_the_gate else {"id": "w", "repeat": {"max": 2}, "steps": [gate()]})
    ok(inside.decide(inside.gates(run)[0], "returned"))
    [last] = inside.gates(run)
    refused = inside.decide(last, "returned")
    assert (refused.status_code, "round 2 of 2, the last" in refused.text) == (422, True)
    ok(inside.decide(last))
    inside.ended(run)


def test_approvers_are_people_groups_and_tokens(inside):
    ana, bo = person(inside, "ana@example.com"), person(inside, "bo@example.com", groups=["Finance"], name="Bo Li")
    [bot], eve = approvers(inside, "bot"), person(inside, "eve@example.com", groups=["bot"])
    run, waiting = opened(inside, approvers=["Ana@Example.com", "group:finance", "BOT"], quorum=3)

    refused = eve.decide(waiting)
    assert (refused.status_code, refused.json()["whyNot"]) == (403, eve.gates(run)[0]["whyNot"])
    assert [one.decide(waiting).status_code for one in (ana, bo, bot)] == [202, 202, 200]

    votes = inside.ended(run)["state"]["ask"]["votes"]
    assert [vote["by"] for vote in votes] == ["ana@example.com", "bo@example.com", "bot"]
    assert (votes[1]["name"], votes[2]["via"]) == ("Bo Li", "api")
    audited = inside.items("/audit", action="decide_gate")[::-1]
    assert [(one["actor"], one["details"]["via"]) for one in audited] == [(vote["by"], vote["via"]) for vote in votes]


def test_each_counts_once_however_many_vote_at_once(inside):
    voters = approvers(inside, "a", "b", "c", "d")
    run, waiting = opened(inside, quorum=3)
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda one: one.decide(waiting), voters * 3))
    assert sorted(reply.status_code for reply in replies) == [200, 202, 202, *[409] * 9]
    assert len({vote["by"] for vote in inside.ended(run)["state"]["ask"]["votes"]}) == 3


def test_a_revoked_token_loses_its_vote_and_its_successor_counts_once(inside):
    [ana], (_, waiting) = approvers(inside, "ana"), opened(inside, quorum=2, form=AMOUNT)
    pending = {"decision": "pending", "approvals": 1, "quorum": 2}
    assert ok(ana.decide(waiting, values={"pay": 1})) == pending
    ok(inside.api.delete("/tokens/ana"))
    [again] = approvers(inside, "Ana")
    assert ok(again.decide(waiting, values={"pay": 2})) == pending
    ok(inside.api.delete("/tokens/ana"))
    assert ok(inside.decide(waiting, values={"pay": 3})) == pending


def test_a_person_counts_once_by_any_way_and_only_while_they_may_decide(inside):
    ana, bo, cy = (person(inside, f"{name}@example.com", groups=["pay"]) for name in ("ana", "bo", "cy"))
    run, waiting = opened(inside, quorum=2, approvers=["group:pay"])
    path = f"/api/workspaces/{inside.workspace}/runs/{run['id']}/gates/ask"
    assert ana.web.post(path, json={"decision": "approved"}).status_code == 202
    assert "recorded already, and counts once: you approved it in the web UI" in ana.decide(waiting).text

    ok(inside.api.patch("/people/ana@example.com", json={"groups": []}))
    assert ok(bo.decide(waiting))["approvals"] == 1
    ok(inside.api.delete("/people/bo@example.com"))
    assert ok(cy.decide(waiting))["approvals"] == 1
    ok(inside.api.post("/people/bo@example.com/restore"))
    decided = ok(person(inside, "di@example.com", groups=["pay"]).decide(waiting))
    assert [vote["by"] for vote in decided["votes"]] == ["cy@example.com", "di@example.com"]


def test_the_first_approval_fixes_the_values(inside):
    ana, bo = approvers(inside, "ana", "bo")
    run, waiting = opened(inside, quorum=2, form=AMOUNT)
    assert "1 of 2" in ana.cli("approve", run["id"], "--value", "pay=").stdout
    for other in (bo.decide(waiting, values={"pay": 1200}), bo.decide(waiting)):
        assert (other.status_code, "another value for 'Amount'" in other.text) == (409, True)
    assert ok(bo.decide(waiting, values={"pay": None}))["values"] == {}


def test_a_later_approver_states_the_amount_that_is_paid(inside):
    [ana, bo], (run, waiting) = approvers(inside, "ana", "bo"), opened(inside, quorum=2, form=AMOUNT)
    ana.cli("approve", run["id"], "--value", "pay=25000")
    assert "another value for 'Amount'" in bo.cli("approve", run["id"], status=2).stderr
    shown = bo.cli("gate", waiting["gateId"]).stdout
    assert "default" not in shown
    bo.cli(*re.search(r"stepwell (approve .* pay=25000)$", shown, re.M)[1].split())
    assert inside.ended(run)["state"]["ask"]["values"] == {"pay": 25000}


def test_restoring_someone_does_not_bring_their_vote_back(inside):
    (_, waiting), ana = opened(inside, quorum=2), person(inside, email := an_address())
    ok(ana.decide(waiting))
    ok(inside.api.delete(f"/people/{email}"))
    ok(inside.api.post(f"/people/{email}/restore"))
    assert ok(inside.decide(waiting)) == {"decision": "pending", "approvals": 1, "quorum": 2}


def test_one_rejection_decides_also_from_someone_who_had_approved(inside):
    [ana], (run, waiting) = approvers(inside, "ana"), opened(inside, quorum=3, form=AMOUNT)
    ok(ana.decide(waiting))
    ok(inside.decide(waiting))
    assert "already" in ana.gates(run)[0]["whyNot"]
    ok(ana.decide(waiting, "rejected", values={"pay": "lots"}))
    votes = inside.ended(run)["state"]["ask"]["votes"]
    assert [(vote["by"], vote["decision"]) for vote in votes] == [("admin", "approved"), ("ana", "rejected")]


def refuse_and_approve(inside, *starters):
    [waiting] = wait_for(lambda: inside.items("/gates"))
    for starter in starters:
        refused = starter.decide(waiting)
        assert (refused.status_code, "You started this run" in refused.text) == (403, True)
    ok(approvers(inside, "someone else")[0].decide(waiting))


def test_both_starters_of_a_retry_are_barred_also_with_a_new_token(inside):
    ana = signed_in_as(inside, "ana", "admin")
    run = ana.begin(NOT_BY_STARTER)
    ana.gates(run)
    ana.cancel(run)
    ana.ended(run, "cancelled")
    ok(inside.retry(run))
    ok(inside.api.delete("/tokens/ana"))
    refuse_and_approve(inside, inside, signed_in_as(inside, "ana", "admin"))


@pytest.mark.parametrize("way", ["call", "event", "emitting step", "ending"])
def test_whoever_led_to_the_run_is_barred(inside, way):
    ana = person(inside, "ana@example.com", "admin")
    trigger = {"type": "event", "event": "RunFailed" if way == "ending" else "go"}
    if "step" in way:
        trigger["input"] = {"n": "{{ [1] | map('string') | join }}"}
    guarded = inside.publish(NOT_BY_STARTER, triggers=[{"type": "manual"}, trigger])
    if way == "event":
        ok(ana.api.post("/events", json={"event": "go"}))
    else:
        first = {
            "call": step("call", "flow.callPipeline", {"templateId": guarded}),
            "emitting step": step("send", "event.emit", {"event": "go"}),
            "ending": fail("boom"),
        }
        ana.start(inside.publish(first[way]))
    refuse_and_approve(inside, ana)


def test_whoever_replays_a_delivery_is_barred(inside):
    inside.publish(NOT_BY_STARTER, triggers=[{"type": "webhook", "auth": "none"}])
    ok(inside.api.post(webhook_of(inside), json={}))
    ok(inside.decide(wait_for(lambda: inside.items("/gates"))[0]))
    ok(inside.api.post(f"/deliveries/{inside.items('/deliveries')[0]['id']}/replay"))
    refuse_and_approve(inside, inside)


def webhook_of(inside):
    return next(one["url"] for one in inside.items("/triggers") if one.get("url"))


def listener(inside, event, *steps):
    return inside.publish(put("heard", "{{ input }}"), *steps, triggers=[{"type": "event", "event": event}])


def test_a_gate_tells_of_its_opening_and_of_its_decision(inside):
    on_open, on_decided = listener(inside, "GateOpened"), listener(inside, "GateDecided")
    run, waiting = opened(inside, quorum=2, notify=["slack:#pay"])
    ok(inside.decide(waiting))
    ok(approvers(inside, "ana")[0].decide(waiting, reason="fine"))

    def heard(template):
        [one] = inside.items("/runs", templateId=template)
        return inside.ended(one)["state"]["heard"]

    url = f"{inside.url}/w/{inside.workspace}/approvals/{run['id']}/{waiting['gateId']}"
    both = {"runId": run["id"], "stepId": "ask", "gateId": waiting["gateId"], "url": url, "prompt": "Go on?"}
    assert (both | {"notify": ["slack:#pay"], "quorum": 2, "hasForm": False}).items() <= heard(on_open).items()
    assert (both | {"decision": "approved", "by": "ana", "reason": "fine"}).items() <= heard(on_decided).items()


def test_pipelines_on_gate_opened_that_have_gates_do_not_start_each_other_for_ever(inside):
    first, second = (listener(inside, "GateOpened", gate()) for _ in range(2))
    opened(inside)
    wait_for(lambda: len(inside.items("/gates")) == 5)
    assert [len(inside.items("/runs", templateId=one)) for one in (first, second)] == [2, 2]


def test_every_step_has_the_runs_id_and_address(stack):
    inner = {"id": "l", "kind": "forEach", "items": [1], "steps": [put("i", "{{ run.id }}")], "outputKey": "l"}
    closing = [put("end", "{{ run.status }} {{ run.id }}")]
    run = stack.run(put("url", "{{ run.url }}", when="{{ run.id != '' }}"), inner, finally_=closing)
    assert run["id"] in str(run["state"].pop("l"))
    assert run["state"] == {"url": f"{stack.url}/runs/{run['id']}", "end": f"completed {run['id']}"}


def test_a_pipelines_own_run_stays_its_own(stack):
    seen, mine = put("seen", "{{ run | default('unset') }}"), uuid.uuid4().hex
    assert stack.run(seen, input={"run": mine})["state"]["seen"] == mine
    assert stack.run(seen, inputs=[{"key": "run"}])["state"]["seen"] == "unset"
    state = stack.run(seen, put("run", 7), put("later", "{{ run }}"))["state"]
    assert (state["seen"], state["later"]) == ("unset", 7)


def test_a_followed_run_says_why_its_starter_may_not_decide(inside):
    command = [STEPWELL, "run", inside.publish(NOT_BY_STARTER)]
    with subprocess.Popen(command, env=inside.env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        try:
            assert any("You started this run" in line for line in run.stderr)
        finally:
            run.kill()
