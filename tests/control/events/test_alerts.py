import time
from datetime import UTC, datetime

import pytest
from sqlalchemy import select, update

from stepwell import Client
from stepwell.control.triggers import failures
from stepwell.store import alerts, pauses, retention
from stepwell.store.tables.alerts import silences
from stepwell.store.tables.pauses import Pause
from stepwell.store.tables.triggers import events
from support.stack import ok
from support.steps import put, script, step
from support.triggers import Triggered, emit, store_of
from support.waiting import wait_for
from support.workspaces import new_workspace, set_secret

HOUR = 3600


@pytest.fixture
def inside(stack):
    return new_workspace(stack)


@pytest.fixture
def database(stack):
    with store_of(stack) as opened:
        yield opened


def sent(database, inside, event):
    query = select(events.c.payload).filter_by(workspace_id=inside.workspace, event=event).order_by(events.c.id)
    return database.read_now(lambda connection: connection.scalars(query).all())


def now_alerting(inside):
    return ok(inside.api.get("/alerts"))


def metric(inside, name, template):
    start = f'stepwell_{name}{{template="{template}",workspace="{inside.workspace}"}} '
    lines = inside.api.get(f"{inside.url}/metrics").text.splitlines()
    return next((float(line.removeprefix(start)) for line in lines if line.startswith(start)), None)


def let_pass(database, inside, hours):
    times = {name: silences.c[name] - hours * HOUR for name in ("last_success_at", "expected_since", "announced_at")}
    change = update(silences).filter_by(workspace_id=inside.workspace).values(times)
    database.write_now(lambda connection: connection.execute(change).rowcount)


def test_each_silence_is_announced_once_from_when_success_was_first_expected(inside, database):
    def overdue():
        return [event["templateId"] for event in sent(database, inside, "RunOverdue")]

    inside.publish(put("a", 1), id="off", expectSuccessEvery="26h", enabled=False)
    for name in ("backup", "held"):
        inside.publish(put("a", 1), id=name, expectSuccessEvery="26h")
    database.write_now(pauses.put, Pause(inside.workspace, "held", None, "ana", time.time()))
    wait_for(lambda: metric(inside, "overdue", "held") == 0)
    assert metric(inside, "last_success_timestamp_seconds", "backup") == 0
    let_pass(database, inside, 27)
    inside.publish(put("a", 2), id="backup", expectSuccessEvery="26h")
    wait_for(lambda: overdue() == ["backup", "held"])
    first, held = sent(database, inside, "RunOverdue")
    assert (first["lastSuccessAt"], first["paused"], held["paused"]) == (None, False, True)
    assert first["url"].endswith("/runs?templateId=backup") and metric(inside, "overdue", "backup") == 1

    run = inside.ended(inside.start("backup"))
    assert [one["templateId"] for one in now_alerting(inside)["overdue"]] == ["held"]
    database.write_now(retention.delete_families, inside.workspace, [run["id"]], ())
    finished = datetime.fromisoformat(run["finishedAt"]).timestamp()
    assert metric(inside, "last_success_timestamp_seconds", "backup") == pytest.approx(finished, abs=1)
    let_pass(database, inside, 27)
    wait_for(lambda: overdue() == ["backup", "held", "backup"])
    ok(inside.api.patch("/templates/held", json={"enabled": False}))
    with Client(inside.url, token=inside.token, workspace=inside.workspace) as client:
        assert [one["templateId"] for one in client.alerts()["overdue"]] == ["backup"]


def test_a_file_a_dry_run_and_a_failure_are_no_success_and_a_backfill_is_one_as_of_its_slot(inside):
    def last_success():
        return metric(inside, "last_success_timestamp_seconds", "job")

    schedule, inputs = {"type": "schedule", "every": "1d", "enabled": False}, [{"key": "code", "default": "0"}]
    job = Triggered(inside, schedule, script("work", "exit {{ code }}"), id="job", inputs=inputs)
    call = step("call", "flow.callPipeline", {"templateId": "job"})
    inside.ended(inside.start("job", digest=inside.unlisted("job", put("a", 1))))
    inside.ended(inside.start("file", digest=inside.unlisted("file", call)))
    inside.ended(inside.start("job", dryRun=True))
    inside.ended(inside.start("job", {"code": "1"}), "failed")
    assert last_success() is None
    for day in ("2024-01-02", "2024-01-01"):
        before = len(job.runs())
        ok(inside.api.post("/backfills/job", json={"from": day, "to": day}))
        inside.ended(wait_for(lambda before=before: job.runs()[before:])[0])
        assert last_success() == datetime(2024, 1, 2, tzinfo=UTC).timestamp()
    inside.run(call)
    assert last_success() > time.time() - HOUR


def test_refusals_are_one_event_with_no_secret_and_an_alert_that_is_refused_does_not_loop(inside, database):
    set_secret(inside, "KEY", "hunter2-hunter2")
    needs_number = {"inputs": [{"key": "n", "type": "number", "required": True}]}
    Triggered(inside, {"type": "event", "event": "TriggerFailed"}, id="alert", **needs_number)
    Triggered(inside, {"type": "event", "event": "order"}, id="off", enabled=False)
    Triggered(inside, {"type": "event", "event": "order"}, id="shop", **needs_number)
    for _ in range(5):
        emit(inside, "order", {"n": "hunter2-hunter2"})
    wait_for(lambda: [one["count"] for one in now_alerting(inside)["failingTriggers"]] == [5, 2])
    shop, alert = sent(database, inside, "TriggerFailed")
    assert (shop["templateId"], shop["trigger"], shop["outcome"]) == ("shop", "order", "refused")
    assert "***" in shop["reason"] and "hunter2" not in str([shop, now_alerting(inside)])
    assert alert["templateId"] == "alert"
    rows = database.read_now(alerts.present_failures, [inside.workspace])
    assert [row.announce_at for row in rows] == [None, None]
    emit(inside, "order", {"n": 1})
    assert [one["templateId"] for one in now_alerting(inside)["failingTriggers"]] == ["alert"]


def test_only_unverified_deliveries_in_a_row_are_reported_and_nothing_of_them(inside, database):
    hook = Triggered(inside, {"type": "webhook"})

    def stranger(count):
        for _ in range(count):
            assert hook.post({"a": "stranger"}, {"X-Event-Type": "stranger"}, key="wrong").status_code == 401

    stranger(2)
    ok(hook.post())
    stranger(2)
    assert now_alerting(inside)["failingTriggers"] == []
    stranger(20)
    (event,) = wait_for(lambda: sent(database, inside, "TriggerFailed"))
    assert event["outcome"] == "unverified" and "stranger" not in str(event) and hook.token not in str(event)
    assert now_alerting(inside)["failingTriggers"][0]["count"] == 22
    hook.switch(False)
    stranger(3)
    assert now_alerting(inside)["failingTriggers"] == []


@pytest.mark.parametrize(
    ("outcome", "works_between", "hours"),
    [("refused", False, [0, 23, 46]), ("refused", True, list(range(48))), ("unverified", True, [0, 23, 46])],
)
def test_two_days_of_failures_give_few_events(inside, database, monkeypatch, outcome, works_between, hours):
    name, told = (inside.workspace, "source", outcome), []

    def two_days(connection):
        for half_hour in range(96):
            now = 10**9 + half_hour * HOUR // 2
            monkeypatch.setattr(failures, "time", type("Clock", (), {"time": lambda now=now: now}))
            for _ in range(3):
                failures.note_failure(connection, *name, None, "webhook", "No.")
            row = alerts.locked_failure(connection, *name)
            if row.announce_at and row.announce_at <= now:
                told.append(half_hour / 2)
                alerts.put_failure(connection, row._replace(announce_at=None, announced_at=now))
            if works_between:
                alerts.end_failures(connection, *name)
        alerts.forget_failures(connection, *name[:2])

    database.write_now(two_days)
    assert told == hours


@pytest.mark.parametrize("wanted", [{"not": "other"}, {"like": "a*"}])
def test_a_pattern_does_not_let_an_alert_start_on_its_own_failure(inside, wanted):
    trigger = {"type": "event", "event": "RunFailed", "match": {"templateId": wanted}}
    alert = Triggered(inside, trigger, script("tell", "exit 1"), id="alert")
    inside.ended(inside.start("alert"), "failed")
    assert alert.outcomes() == ["filtered"]


def test_a_step_waits_for_a_pattern_in_which_data_is_no_wildcard(inside):
    match = {"ref": {"like": "{{ branch }}/*"}, "state": {"not": "pending"}}
    wait = step("built", "flow.waitForEvent", {"event": "ci", "match": match}, outputKey="got")
    template = inside.publish(wait, inputs=[{"key": "branch"}])
    star, main = (inside.start(template, {"branch": branch}) for branch in ("ma*n", "main"))
    for run in (star, main):
        inside.until(run, "suspended")
    assert emit(inside, "ci", {"ref": "main/1", "state": "pending"})["resumed"] == 0
    assert [emit(inside, "ci", {"ref": ref})["resumed"] for ref in ("main/2", 7, "ma*n/3")] == [1, 0, 1]
    assert [inside.ended(run)["state"]["got"]["ref"] for run in (star, main)] == ["ma*n/3", "main/2"]
