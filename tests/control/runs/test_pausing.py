import json

import pytest

from support.flows import flow, publish, webhook_url
from support.stack import STEPWELL, ok
from support.steps import fail, gate, put, statuses, step
from support.terminal import Command
from support.triggers import Triggered
from support.waiting import wait_for
from support.workspaces import new_workspace, person, set_secret


@pytest.fixture
def inside(stack):
    return new_workspace(stack)


def pause(stack, template=None, **more):
    return ok(stack.api.post("/pause", json={"templateId": template, **more}))


def resume(stack, template=None):
    return ok(stack.api.post("/resume", json={"templateId": template}))


def call(template, **fields):
    return step("call", "flow.callPipeline", {"templateId": template}, **fields)


def child_of(stack, parent):
    return wait_for(lambda: next((run for run in stack.items("/runs") if run["parentRunId"] == parent["id"]), None))


def test_every_kind_of_new_run_waits_says_why_and_runs_after_the_resume(inside):
    hook = Triggered(inside, {"type": "webhook"})
    template = inside.publish(fail("stop", when="{{ fails }}"), inputs=[{"key": "fails", "type": "boolean"}])
    failed = inside.ended(inside.start(template, {"fails": True}), "failed")
    pause(inside, reason="a bad night")
    held = [
        {"id": ok(hook.post())["runId"]},
        inside.start(template, {"fails": False}),
        inside.start("file", digest=inside.unlisted("file", put("a", 1))),
        ok(inside.retry(failed)),
    ]
    inside.publish(put("mended", 1), id=template)
    assert inside.start(template, dryRun=True)["status"] == "completed"
    cancelled = inside.cancel(inside.start(template))
    assert inside.ended(cancelled, "cancelled")["pause"] is None

    for run in map(inside.get, held):
        assert (run["status"], run["pause"]["templateId"], run["pause"]["reason"]) == ("queued", None, "a bad night")
    assert [bool(run["pause"]) for run in inside.items("/runs", status="queued")] == [True] * 4
    assert [one["queued"] for one in inside.items("/pauses")] == [4]
    assert resume(inside) == {"wasPaused": True, "released": 4, "stillPaused": []}
    assert [inside.ended(run, None)["status"] for run in held] == [*["completed"] * 3, "failed"]


def test_an_open_run_goes_on_and_its_queue_keeps_its_order(inside):
    template = inside.publish(
        gate(when="{{ asks == 'yes' }}"), inputs=[{"key": "asks", "default": ""}], maxParallelRuns=1
    )
    first, queued = inside.start(template, {"asks": "yes"}), inside.start(template)
    [asked] = inside.gates(first)
    pause(inside, template)
    later = [inside.start(template) for _ in range(3)]
    ok(inside.decide(asked))
    inside.ended(first)
    inside.run(put("other", 1))
    assert [inside.get(run)["pause"]["templateId"] for run in (queued, *later)] == [template] * 4
    resume(inside, template)
    times = [inside.ended(run)[name] for run in (queued, *later) for name in ("startedAt", "finishedAt")]
    assert times == sorted(times)


def test_a_call_passes_the_workspaces_pause_and_waits_under_the_callees(inside):
    callee = inside.publish(put("a", 1), maxParallelRuns=1)
    plain = inside.publish(put("a", 1))
    passing, waiting, cancelled = (inside.begin(gate(), call(one)) for one in (callee, plain, plain))
    pause(inside)
    pause(inside, plain)
    held = inside.start(callee)
    for run in (passing, waiting, cancelled):
        ok(inside.decide(inside.gates(run)[0]))
    inside.ended(passing)
    assert inside.get(held)["status"] == "queued"
    assert [child_of(inside, run)["pause"]["templateId"] for run in (waiting, cancelled)] == [plain] * 2
    inside.ended(inside.cancel(cancelled), "cancelled")
    assert statuses(inside.ended(child_of(inside, cancelled), "cancelled")) == {"a": "pending"}

    assert [one["templateId"] for one in resume(inside, plain)["stillPaused"]] == [None]
    inside.ended(waiting)
    resume(inside)
    inside.ended(held)


def test_a_sender_that_would_wait_for_a_flows_reply_is_told_at_once(inside):
    url = webhook_url(inside, publish(inside, flow()))
    pause(inside)
    answer = inside.api.post(f"{url}/sync", json={})
    assert (answer.status_code, "paused" in answer.json()["reason"]) == (202, True)
    resume(inside)
    inside.ended({"id": answer.json()["runId"]})


def test_requests_are_checked_repeatable_audited_and_for_one_workspace(stack, inside):
    template = inside.publish(put("a", 1), id="deploy")
    for path in ("/pause", "/resume"):
        assert "deploy" in inside.api.post(path, json={"templateId": "deplyo"}).json()["detail"]
        for body in ({"templateId": ""}, {"template": "deploy"}):
            assert inside.api.post(path, json=body).status_code in (400, 422)
        assert person(inside, f"viewer{path[1:]}", "viewer").post(path).status_code == 403
    assert resume(inside, template)["wasPaused"] is False
    assert inside.items("/pauses") == []

    set_secret(inside, "KEY", "a-leaked-key-123")
    made = ok(person(inside, "ana", "operator").post("/pause", json={"reason": "rotating a-leaked-key-123"}))
    assert (made["pausedBy"], made["reason"]) == ("ana", "rotating ***")
    assert pause(inside) == made
    assert pause(inside, reason="still") == made | {"reason": "still"}
    stack.run(put("elsewhere", 1))
    audited = [entry for entry in inside.items("/audit") if entry["action"] == "pause"]
    assert len(audited) == 3
    assert "a-leaked-key" not in json.dumps(audited)


def test_the_command_that_follows_a_run_says_what_holds_it_and_its_call(inside, tmp_path):
    callee = inside.publish(put("a", 1))
    caller = inside.publish(call(callee))
    pause(inside, callee)
    pause(inside, reason="a bad night")
    command = Command([STEPWELL, "run", caller], tmp_path, inside.env)
    try:
        command.says("has paused the workspace (a bad night). `stepwell resume` ends that.")
        resume(inside)
        command.says(f"`stepwell resume {callee}` ends that.")
        resume(inside, callee)
        command.ends()
    finally:
        command.close()
