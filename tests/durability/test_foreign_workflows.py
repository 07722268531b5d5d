"""A worker runs only what the store has started, whatever else is sent to the test's own Temporal."""

import asyncio
import json
import uuid
from datetime import timedelta

import pytest
from temporalio import workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from stepwell.settings import Settings
from stepwell.store.blobs import digest_of
from support.signals import signal
from support.stack import ok
from support.steps import gate, put, statuses, step
from support.waiting import wait_for

QUEUE = Settings.task_queue
PAST_THE_GATE = {"steps": {"ask": {"outcome": {"status": "completed", "routes": ["approved"]}}}}


def first_input(cluster, run):
    async def fetch():
        handle = (await Client.connect(cluster.server.address)).get_workflow_handle(run["id"])
        return (await anext(handle.fetch_history_events())).workflow_execution_started_event_attributes

    return json.loads(asyncio.run(fetch()).input.payloads[0].data)


def refusal_of(cluster, start, **options):
    async def run():
        client = await Client.connect(cluster.server.address)
        with pytest.raises(WorkflowFailureError) as failed:
            started = client.execute_workflow("PipelineRun", start, id=start["run"]["id"], task_queue=QUEUE, **options)
            await asyncio.wait_for(started, 60)
        return failed.value.cause.message

    return asyncio.run(run())


def held_back(cluster, like, **columns):
    """A copy of a run's rows, which nothing has started, and the input that Stepwell would give it."""
    start, run = first_input(cluster, like), {"id": uuid.uuid4().hex[:24]}
    [row] = cluster.sql("SELECT * FROM runs WHERE id = :id", id=like["id"])
    own = dict.fromkeys(("id", "family", "directory"), run["id"])
    # As a child, which the check for lost workflows leaves to its parent.
    new = {"status": "queued", "started_at": None, "execution": None, "parent_wait_id": "none", "status_at": 0}
    row = {name: value for name, value in row._asdict().items() if name != "number"} | own | new | columns
    copy = "INSERT INTO run_data (run_id, workspace_id, input) SELECT :new, workspace_id, input FROM run_data"
    cluster.sql(f"{copy} WHERE run_id = :id", new=run["id"], id=like["id"])
    cluster.sql(f"INSERT INTO runs ({', '.join(row)}) VALUES (:{', :'.join(row)})", **row)
    return run, start | {"run": start["run"] | own}


def let_start(cluster, run):
    cluster.sql("INSERT INTO outbox (workspace_id, run_id, kind) VALUES ('default', :id, 'start')", id=run["id"])


@pytest.fixture
def at_gate(cluster, traces):
    run = cluster.begin(gate(), traces.quick("pay"), input={"amount": 1})
    cluster.until(run, "suspended")
    return run


def test_a_made_up_run_is_refused(cluster, at_gate):
    start = first_input(cluster, at_gate)
    for digest in (start["run"]["digest"], "0" * 64):
        made_up = start | {"run": start["run"] | {"id": uuid.uuid4().hex, "digest": digest}}
        assert "Stepwell has no run" in refusal_of(cluster, made_up)


def test_another_input_under_the_id_of_a_run_that_waits_to_start_is_refused_and_the_run_then_starts(
    cluster, at_gate, traces
):
    other = first_input(cluster, cluster.run(traces.quick("other")))
    run, start = held_back(cluster, at_gate)
    changes = [
        {"progress": PAST_THE_GATE},
        {"input": other["input"]},
        {"run": start["run"] | {"digest": other["run"]["digest"]}},
        {"run": start["run"] | {"directory": at_gate["id"]}},
        {"url": "https://example.com/"},
        {"queued": True},
    ]
    for change in changes:
        assert "not as Stepwell starts that run" in refusal_of(cluster, start | change)
    assert "not as Stepwell" in refusal_of(cluster, start, retry_policy=RetryPolicy(maximum_attempts=2))
    assert (cluster.get(run)["status"], cluster.tree(run)) == ("queued", [])

    let_start(cluster, run)
    cluster.gates(run)
    assert traces["pay"] == []
    assert "It was refused" in cluster.logs(run)


def test_a_run_whose_workflow_was_deleted_cannot_be_started_again(cluster, at_gate, traces):
    start = first_input(cluster, at_gate)
    cluster.delete_workflow(at_gate)
    wait_for(lambda: not cluster.describe(at_gate))
    for change in ({"progress": PAST_THE_GATE}, {}):
        assert "start a new run" in refusal_of(cluster, start | change)
    assert traces["pay"] == []


@workflow.defn(name="PipelineRun")
class Foreign:
    """Has a run's id, type and input, on a worker of its own."""

    @workflow.run
    async def run(self, start):
        ref, errors = start["run"], []
        work = {"step": "pay", "turns": [{"seq": 2, "path": "pay", "attempt": 1}]}
        once = {"start_to_close_timeout": timedelta(seconds=60), "retry_policy": RetryPolicy(maximum_attempts=1)}
        calls = {
            "test.any": {"run": ref, "work": work, "execution": workflow.info().run_id},
            "stepwell.pure": {"run": ref, "work": work, "execution": workflow.info().run_id},
            "stepwell.finish": {"run": ref, "ending": {"status": "completed"}},
            "stepwell.cancelRun": {"runId": ref["id"], "reason": "no", "force": True},
        }
        for name, call in calls.items():
            try:
                await workflow.execute_activity(name, call, task_queue=QUEUE, **once)
            except ActivityError as error:
                errors.append(error.cause.message)
        return errors


def test_the_activities_of_a_foreign_workflow_are_refused(cluster, at_gate, traces):
    run, start = held_back(cluster, at_gate)

    async def errors_under(*ids):
        client = await Client.connect(cluster.server.address)
        async with Worker(client, task_queue="own", workflows=[Foreign], workflow_runner=UnsandboxedWorkflowRunner()):
            return [await client.execute_workflow("PipelineRun", start, id=one, task_queue="own") for one in ids]

    for errors in asyncio.run(errors_under(run["id"], "another id")):
        assert ["own workflow" in error for error in errors] == [True] * 4
    assert (traces["pay"], cluster.get(run)["status"]) == ([], "queued")

    # Nor can a workflow that stays open keep the run from starting.
    cluster.temporal("workflow", "start", "-w", run["id"], "--type", "Other", "-t", "nobody")
    let_start(cluster, run)
    cluster.gates(run)


def test_a_child_starts_though_another_workflow_has_taken_its_id(cluster):
    run = cluster.begin(gate(), step("call", "flow.callPipeline", {"templateId": cluster.publish(put("a", 1))}))
    child = {"id": digest_of(f"{run['id']}.2.1".encode())[:24]}
    cluster.temporal("workflow", "start", "-w", child["id"], "--type", "Other", "-t", "nobody")
    ok(cluster.decide(*cluster.gates(run)))
    cluster.ended(run)
    assert cluster.get(child)["state"] == {"a": 1}


def test_admit_and_resume_get_past_nothing_that_the_store_has_not_let_go(cluster):
    template = cluster.publish(gate(), put("after", 1), maxParallelRuns=1)
    first, second = cluster.start(template), cluster.start(template)
    [waiting] = cluster.gates(first)
    wait_for(lambda: cluster.describe(second))

    cluster.temporal("workflow", "signal", "-w", second["id"], "--name", "admit")
    signal(cluster, first, waiting["gateId"], "resume")
    for run in (first, second):
        kinds = lambda run=run: [event["eventType"] for event in cluster.history(run)["events"]]  # noqa: E731
        wait_for(lambda kinds=kinds: "MARKER" in str(kinds()).partition("SIGNALED")[2])
    assert (statuses(cluster.get(first))["ask"], cluster.get(second)["status"]) == ("suspended", "queued")

    ok(cluster.decide(waiting))
    ok(cluster.decide(*cluster.gates(second)))
    cluster.ended(second)


@pytest.mark.parametrize("continued", [False, True])
def test_an_open_run_of_a_release_that_stored_no_execution_goes_on(cluster, traces, continued):
    busy = {"id": "busy", "repeat": {"max": 3000, "until": "{{ round == 3000 }}"}, "steps": [put("n", 1)]}
    run = cluster.begin(*[busy] * continued, gate(), traces.quick("pay"))
    [waiting] = cluster.gates(run)
    assert ("continuedExecutionRunId" in str(cluster.history(run)["events"][0])) == continued
    cluster.kill("worker0")
    cluster.sql("UPDATE runs SET execution = NULL, starters = NULL, url = NULL WHERE id = :id", id=run["id"])
    cluster.revive("worker0")
    ok(cluster.decide(waiting))
    cluster.ended(run)


def test_a_run_that_the_store_has_lost_fails_in_temporal_and_runs_no_more(cluster, at_gate, traces):
    [waiting] = cluster.gates(at_gate)
    cluster.kill("worker0")
    cluster.sql("DELETE FROM runs WHERE id = :id", id=at_gate["id"])
    cluster.revive("worker0")
    signal(cluster, at_gate, waiting["gateId"], "resume")
    wait_for(lambda: cluster.describe(at_gate)["workflowExecutionInfo"]["status"].endswith("FAILED"))
    assert "Stepwell has no run" in json.dumps(cluster.history(at_gate)["events"][-1])
