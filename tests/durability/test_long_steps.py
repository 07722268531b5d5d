"""Steps that outlast their first activity, and steps that wait for a slot."""

import signal

import pytest

from support.cluster import TEMPORAL, Cluster
from support.steps import fail, for_each, put, script, statuses, step
from support.traces import BEGAN, ENDED, ONCE
from support.waiting import wait_for

FIRST, SECOND = "worker0", "worker1"


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    made = Cluster(tmp_path_factory.mktemp("long"), workers=2, STEPWELL_MAX_STEPS="8", STEPWELL_DRAIN_TIMEOUT="2s")
    try:
        yield made.up()
    finally:
        made.close()


@pytest.fixture
def cluster(_cluster):
    """Only its first worker runs. It has six common slots and two in reserve."""
    if _cluster.is_alive(SECOND):
        _cluster.send(SECOND, signal.SIGTERM)
        _cluster.processes[SECOND].wait(60)
    _cluster.revive(TEMPORAL, "api0", FIRST)
    return _cluster


def until_long(cluster, run, count):
    """Until Temporal waits for so many of its steps with no heartbeat."""

    def are_long():
        pending = (cluster.describe(run) or {}).get("pendingActivities", [])
        return sum(one["activityId"].startswith(run["id"]) for one in pending) == count and pending

    return wait_for(are_long)


def waiting(cluster, run):
    return [node["path"] for node in cluster.tree(run) if node["waitingFor"]]


def held_items(traces, count, **fields):
    one = step("all", "test.hold", {"folder": str(traces.folder), "name": "item{{ item }}"}, **fields)
    return for_each(list(range(count)), one, concurrency=count)


def begun(traces):
    return len(list(traces.folder.glob("item*[0-9]")))


def test_a_long_step_has_no_heartbeat_and_its_result_outlives_a_kill_of_temporal(cluster, traces):
    large = script("large", f"until [ -e {traces.folder}/pay.go ]; do sleep 0.1; done; seq 12000", after=[])
    run = cluster.begin(traces.held("pay", **ONCE), large)
    pending = until_long(cluster, run, 2)
    assert {one["activityType"]["name"] for one in pending} == {"test.hold", "pipeline.bashScript"}
    assert {one["activityOptions"].get("heartbeatTimeout", "0s") for one in pending} == {"0s"}

    cluster.kill(TEMPORAL)
    traces.let_go("pay")
    traces.wait("pay", lines=ENDED)
    cluster.revive(TEMPORAL)

    state = cluster.ended(run)["state"]
    assert (state["pay"], state["large"].split()[-1], traces["pay"]) == ("pay", "12000", ENDED)
    assert cluster.sql("SELECT id FROM long_steps") == cluster.sql("SELECT name FROM leases") == []


def test_after_a_kill_of_their_worker_long_steps_keep_their_promises(cluster, traces):
    again, unknown, cancelled = (cluster.begin(one) for one in (
        traces.held("again"), traces.held("pay", **ONCE), traces.held("cancelled")
    ))  # fmt: skip
    for run in (again, unknown, cancelled):
        until_long(cluster, run, 1)

    cluster.kill(FIRST)
    cluster.cancel(cancelled)
    traces.let_go("again", "pay")
    cluster.revive(SECOND)

    assert cluster.ended(again)["steps"]["again"]["attempts"] == 1
    assert "outcome unknown" in cluster.ended(unknown, "failed")["error"]
    cluster.ended(cancelled, "cancelled")
    assert (traces["pay"], traces["cancelled"]) == (BEGAN, BEGAN)


def test_a_frozen_worker_s_long_steps_go_to_another_and_an_effect_is_not_repeated(cluster, traces):
    run = cluster.begin(traces.held("plain"), traces.held("pay", after=[], **ONCE))
    until_long(cluster, run, 2)

    cluster.send(FIRST, signal.SIGSTOP)
    try:
        cluster.revive(SECOND)
        traces.wait("plain", lines=BEGAN * 2)
    finally:
        cluster.send(FIRST, signal.SIGCONT)
    traces.let_go("plain", "pay")

    assert cluster.ended(run)["state"] == {"plain": "plain", "pay": "pay"}
    assert traces["pay"] == ENDED


def test_a_wide_loop_leaves_slots_for_others_and_for_finally(cluster, traces):
    tidy = cluster.publish(for_each([1, 2, 3], script("tidy", "echo {{ item }}")))
    closing = [script("own", "echo own"), step("called", "flow.callPipeline", {"templateId": tidy})]
    wide = cluster.begin(held_items(traces, 10))
    wait_for(lambda: len(waiting(cluster, wide)) == 4 and begun(traces) == 6)
    cluster.run(script("small", "true"), step("pure", "test.addPure", {"x": 1}), put("quick", 1))
    others = [cluster.begin(traces.held(name)) for name in ("one", "two")]
    # One workspace has only one of the two reserved slots.
    wait_for(lambda: any(waiting(cluster, run) for run in others))

    failed = cluster.run(fail("first"), finally_=closing, status="failed")
    assert statuses(failed) == {"first": "failed", "own": "completed", "called": "completed"}
    patient = cluster.begin(script("patient", "true", timeout="2s"))
    until_long(cluster, patient, 1)
    assert (
        "waiting for a free slot"
        in cluster.cli("runs", "show", patient["id"], STEPWELL_URL=cluster.url, STEPWELL_TOKEN=cluster.token).stdout
    )

    cluster.cancel(wide)
    assert {node["status"] for node in cluster.tree(cluster.ended(wide, "cancelled"))} == {"cancelled"}
    assert "s for a free slot" in cluster.logs(cluster.ended(patient))
    traces.let_go("one", "two")
    for run in others:
        cluster.ended(run)


def test_payments_that_wait_for_a_slot_do_not_begin_once_their_run_has_failed(cluster, traces):
    bad = step("bad", "flow.waitForEvent", {"event": "break"}, after=[])
    run = cluster.begin(held_items(traces, 9, **ONCE), bad, fail("boom"))
    until_long(cluster, run, 9)
    cluster.api.post("/events", json={"event": "break"})

    wait_for(lambda: sum(node["status"] == "cancelled" for node in cluster.tree(run)) == 3)
    traces.let_go(*(f"item{n}" for n in range(9)))
    assert "unknown" not in cluster.ended(run, "failed")["error"]
    assert begun(traces) == 6


def test_steps_that_wait_for_a_slot_move_to_a_worker_with_room_and_survive_a_drain(cluster, traces):
    run = cluster.begin(held_items(traces, 14, **ONCE))
    until_long(cluster, run, 14)
    wait_for(lambda: begun(traces) == 6)

    cluster.revive(SECOND)
    wait_for(lambda: begun(traces) == 12)
    cluster.send(FIRST, signal.SIGTERM)
    traces.let_go(*(f"item{n}" for n in range(14)))

    assert cluster.processes[FIRST].wait(60) == 0
    cluster.ended(run)
    assert [traces[f"item{n}"] for n in range(14)] == [ENDED] * 14
