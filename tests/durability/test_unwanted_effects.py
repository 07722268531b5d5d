"""A cancel that Temporal has not heard of, a reset in Temporal, and an upgrade under a waiting run."""

import base64

import pytest

from support.cluster import TEMPORAL
from support.stack import ok
from support.steps import gate, put, statuses, step
from support.traces import ENDED, ONCE
from support.waiting import wait_for

WORKER = "worker0"


def call(template, **fields):
    return step("call", "flow.callPipeline", {"templateId": template}, **fields)


def test_after_a_cancel_no_step_that_is_not_idempotent_begins_while_temporal_was_down(cluster, traces):
    nap, heard = step("nap", "flow.sleep", {"duration": "3s"}), step("heard", "flow.waitForEvent", {"event": "go"})
    after_event = cluster.until(cluster.begin(heard, traces.quick("event", **ONCE)), "suspended")
    at_once = cluster.publish(traces.quick("first", **ONCE))
    after_sleep = cluster.until(cluster.begin(nap, traces.quick("sleep", **ONCE)), "suspended")

    cluster.kill(TEMPORAL)
    started = [cluster.start(at_once) for _ in range(4)]
    ok(cluster.api.post("/events", json={"event": "go"}))
    for run in (*started, after_event, after_sleep):
        cluster.cancel(run)
    wait_for(lambda: "Temporal did not take" in cluster.log_file.read_text())
    cluster.revive(TEMPORAL)

    for run in (*started, after_event, after_sleep):
        assert cluster.ended(run, "cancelled")["error"].startswith("cancelled by")
    assert (traces["first"], traces["event"], traces["sleep"]) == ([], [], [])
    cluster.ended(ok(cluster.retry(after_sleep)))
    assert traces["sleep"] == ENDED


def test_a_stored_cancel_stops_a_run_and_its_children_before_temporal_delivers_it(cluster, traces):
    def tidy(name):
        return [traces.quick(name, **ONCE)]

    grandchild = cluster.publish(traces.held("busy"), traces.quick("pay", **ONCE), finally_=tidy("inner"))
    tidying = cluster.publish(traces.quick("called", **ONCE))
    calling = call(cluster.publish(call(grandchild)), continueOnFail=True)
    run = cluster.begin(calling, traces.quick("next"), finally_=[call(tidying) | {"id": "tidy"}])
    traces.wait("busy")

    # What a cancel stores, less the message that tells Temporal.
    cluster.sql("UPDATE runs SET cancel_reason = 'cancelled by ana' WHERE id = :id", id=run["id"])
    traces.let_go("busy")

    ended = cluster.ended(run, "cancelled")
    assert (ended["error"], statuses(ended)["call"]) == ("cancelled by ana", "cancelled")
    assert (traces["pay"], traces["next"], traces["inner"], traces["called"]) == ([], [], ENDED, ENDED)


def reset(cluster, run, event_id):
    """Gives what the new execution failed with."""
    cluster.temporal("workflow", "reset", "-w", run["id"], "--event-id", str(event_id), "--reason", "a test")
    return failure_of(cluster, run)


def failure_of(cluster, run):
    wait_for(lambda: not cluster.describe(run)["workflowExecutionInfo"]["status"].endswith("RUNNING"))
    return cluster.history(run)["events"][-1]["workflowExecutionFailedEventAttributes"]["failure"]["message"]


def reset_points(cluster, run):
    return [
        event["eventId"] for event in cluster.history(run)["events"] if event["eventType"].endswith("W_TASK_COMPLETED")
    ]


def test_a_reset_of_a_finished_run_runs_nothing_and_says_how_to_retry(cluster, traces):
    slow, join = traces.held("slow", after=[]), put("join", 1, after=["slow", "second"])
    run = cluster.begin(traces.quick("first"), traces.quick("second"), slow, join, traces.quick("last", **ONCE))
    cluster.until(run, "completed", "second")
    traces.let_go("slow")
    before, tree = cluster.ended(run), cluster.tree(run)
    first_execution = cluster.describe(run)["workflowExecutionInfo"]["execution"]["runId"]

    for point in reset_points(cluster, run):
        cluster.temporal("workflow", "reset", "-w", run["id"], "-r", first_execution, "-e", point, "--reason", "a test")
        assert f"stepwell runs retry {run['id']}" in failure_of(cluster, run)

    assert [traces[name] for name in ("first", "second", "slow", "last")] == [ENDED] * 4
    after = cluster.get(run)
    assert (after["status"], after["state"], cluster.tree(run)) == ("completed", before["state"], tree)
    assert "reset or copied in Temporal" in cluster.logs(run)


@pytest.mark.parametrize("point", [0, 1])
def test_a_reset_ends_an_open_run_and_a_retry_goes_on_from_where_it_was(cluster, traces, point):
    run = cluster.begin(traces.held("slow"), traces.quick("quick", after=[]), gate(after=["slow", "quick"]))
    cluster.until(run, "completed", "quick")
    traces.let_go("slow")
    cluster.until(run, "suspended")

    assert "stepwell runs retry" in reset(cluster, run, reset_points(cluster, run)[point])
    assert "stepwell runs retry" in cluster.ended(run, "cancelled")["error"]
    retried = ok(cluster.retry(run))
    ok(cluster.decide(*cluster.gates(retried)))

    cluster.ended(retried)
    assert (traces["slow"], traces["quick"]) == (ENDED, ENDED)


def test_a_workflow_that_is_started_with_the_input_of_a_run_runs_nothing(cluster, traces):
    run = cluster.run(traces.quick("once"))
    started = cluster.history(run)["events"][0]["workflowExecutionStartedEventAttributes"]
    given = base64.b64decode(started["input"]["payloads"][0]["data"]).decode()

    for workflow_id in (f"copy-of-{run['id']}", run["id"]):
        queue = started["taskQueue"]["name"]
        cluster.temporal("workflow", "start", "-w", workflow_id, "--type", "PipelineRun", "-t", queue, "-i", given)
        assert "start a new run" in failure_of(cluster, {"id": workflow_id})
    assert (traces["once"], cluster.get(run)["status"]) == (ENDED, "completed")


def test_a_release_that_changes_a_filter_pays_whom_the_approver_saw(cluster, tmp_path):
    ledger, release = tmp_path / "ledger", tmp_path / "release.py"
    pay = step("pay", "test.append", {"path": str(ledger), "line": "{{ payee }}"}, **ONCE)
    payee = put("payee", "{{ ['ana', 'bo'] | first }}")
    run = cluster.begin(payee, gate("ask", {"prompt": "Pay {{ payee }}?"}), pay)
    [waiting] = cluster.gates(run)
    cluster.until(run, "suspended")

    release.write_text(
        "from stepwell import body\n"
        "new = body('test.new')(lambda: None)\n"
        "from stepwell.engine.templates.renderer import TemplateRenderer as T\n"
        "render = T.render\n"
        "T.render = lambda self, text: render(self, text.replace('first', 'last') if isinstance(text, str) else text)\n"
    )
    bodies = cluster.env["STEPWELL_BODIES"]
    try:
        cluster.kill(WORKER)
        cluster.env["STEPWELL_BODIES"] = f"{bodies},{release}"
        cluster.revive(WORKER)
        ok(cluster.decide(waiting))
        cluster.ended(run)
        assert cluster.run(payee)["state"] == {"payee": "bo"}, "the new release is in force"
    finally:
        cluster.env["STEPWELL_BODIES"] = bodies
        cluster.kill(WORKER)
    assert (waiting["prompt"], ledger.read_text()) == ("Pay ana?", "ana\n")
