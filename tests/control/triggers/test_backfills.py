import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from stepwell import Client
from stepwell.control.triggers import ticks
from stepwell.control.triggers.table import trigger_by_id
from stepwell.store import pauses, retention, slots, triggers
from stepwell.store.tables.pauses import Pause
from stepwell.store.tables.runs import runs
from support.repos import new_repo
from support.stack import ok
from support.steps import gate, put, script
from support.triggers import Triggered, store_of
from support.waiting import wait_for
from support.workspaces import new_workspace, person


@pytest.fixture
def inside(stack):
    return new_workspace(stack)


def nightly(stack, *steps, fields=None, **settings):
    schedule = {"type": "schedule", "cron": "30 2 * * *", "timezone": "Europe/Madrid", "enabled": False}
    return Triggered(stack, schedule | settings, *steps, **(fields or {}))


def backfill(pipeline, start, end, **more):
    return pipeline.stack.api.post(f"/backfills/{pipeline.id}", json={"from": start, "to": end, **more})


def counts(answer):
    return {"runs": ok(answer)["runs"], **{why: count for why, count in ok(answer)["leftOut"].items() if count}}


def ended(pipeline, count):
    wait_for(lambda: sum(bool(run["finishedAt"]) for run in pipeline.runs()) == count)
    return [pipeline.stack.get(run) for run in pipeline.runs()]


def test_each_slot_runs_once_in_the_schedules_zone_however_often_it_is_asked_for(inside):
    pipeline = nightly(inside, put("day", "{{ day }}"), input={"day": "{{ plannedAt[:10] }}"})
    days = "2024-03-30", "2024-04-01"
    said = inside.cli("triggers", "backfill", pipeline.trigger()["id"], "--from", days[0], "--to", days[1], "--dry-run")
    assert "would start 3 runs, for 2024-03-30 02:30:00 to 2024-04-01 02:30:00 in Europe/Madrid" in said.stdout
    assert "backfill" not in pipeline.trigger()
    with ThreadPoolExecutor() as senders:
        assert sorted(senders.map(lambda _: ok(backfill(pipeline, *days))["runs"], range(4))) == [0, 0, 0, 3]
    done = ended(pipeline, 3)
    assert [run["input"]["plannedAt"][5:16] for run in done] == ["03-30T01:30", "03-31T01:00", "04-01T00:30"]
    assert [run["state"]["day"] for run in done] == ["2024-03-30", "2024-03-31", "2024-04-01"]
    with store_of(inside) as database:
        database.write_now(retention.delete_families, inside.workspace, [run["id"] for run in done], ())
        assert counts(backfill(pipeline, *days)) == {"runs": 0, "completed": 3}
        database.write_now(slots.forget_oldest, inside.workspace, pipeline.id, 1)
    assert counts(backfill(pipeline, "2024-03-29", days[1], dryRun=True)) == {"runs": 1, "unknown": 2, "completed": 1}
    with Client(inside.url, token=inside.token, workspace=inside.workspace) as client:
        assert client.backfill(pipeline.id, datetime(2024, 3, 30).date(), days[1], rerun="all")["runs"] == 3
    assert len(ended(pipeline, 3)) == 3
    assert "backfill" in [entry["action"] for entry in inside.items("/audit")]


def test_a_failed_slot_runs_again_only_if_asked_and_a_retry_counts_for_it(inside, tmp_path):
    pipeline, days = nightly(inside, script("work", f"test -e {tmp_path}/mended")), ("2024-01-01", "2024-01-02")
    ok(backfill(pipeline, *days))
    first, _ = ended(pipeline, 2)
    assert counts(backfill(pipeline, *days)) == {"runs": 0, "failed": 2}
    (tmp_path / "mended").touch()
    inside.ended(ok(inside.retry(first)))
    assert counts(backfill(pipeline, *days, rerun="failed")) == {"runs": 1, "completed": 1}
    assert ended(pipeline, 4)[-1]["input"]["plannedAt"].startswith("2024-01-02")


def test_only_a_few_runs_are_open_and_the_rest_can_be_dropped(inside):
    pipeline, days = nightly(inside, gate()), ("2023-01-01", "2023-12-31")
    olga = person(inside, "olga", "operator")
    ok(olga.post(f"/backfills/{pipeline.id}", json={"from": days[0], "to": days[1], "parallel": 2}))
    first, _ = wait_for(lambda: len(found := pipeline.runs()) == 2 and found)
    assert counts(backfill(pipeline, *days, rerun="all")) == {"runs": 0, "open": 2, "waiting": 363}
    ok(inside.decide(inside.gates(first)[0]))
    wait_for(lambda: pipeline.trigger()["backfill"]["waiting"] == 362)
    assert [run["startedBy"] for run in pipeline.runs()] == ["olga"] * 3
    with store_of(inside) as database:
        assert database.read_now(slots.count_backfilling, inside.workspace) == {pipeline.id: 2}
    assert ok(olga.delete(f"/backfills/{pipeline.id}")) == {"dropped": 362}
    assert counts(backfill(pipeline, *days, parallel=1)) == {"runs": 362, "open": 2, "completed": 1}
    inside.publish(gate(), id=pipeline.id)
    assert pipeline.firings()[-1]["reason"].endswith("were waiting: 362.")


def test_what_the_schedule_has_run_and_what_is_yet_to_come_are_left_out(inside):
    pipeline = Triggered(inside, {"type": "schedule", "every": "1s"})
    run = inside.ended(wait_for(pipeline.runs)[0])
    pipeline.switch(False)
    slot = run["input"]["plannedAt"]
    assert counts(backfill(pipeline, slot, slot)) == {"runs": 0, "completed": 1}
    plan = ok(backfill(pipeline, slot, str(datetime.now(UTC).date() + timedelta(400)), dryRun=True))
    assert plan["hasFutureSlots"] and plan["runs"] < 600


def test_a_schedule_for_each_repository_is_backfilled_for_each(inside, tmp_path):
    for name in ("north", "south"):
        ok(inside.api.put(f"/repos/{name}", json={"localPath": str(new_repo(tmp_path / name, {"a": "a"}))}))
    pipeline = nightly(inside, fields={"inputs": [{"key": "repo", "type": "repo", "required": True}]})
    assert counts(backfill(pipeline, "2024-01-01", "2024-01-02")) == {"runs": 4}
    assert [run["input"]["repo"] for run in ended(pipeline, 4)] == ["north", "south"] * 2
    assert counts(backfill(pipeline, "2024-01-01", "2024-01-02")) == {"runs": 0, "completed": 4}


def test_a_backfill_that_cannot_be_says_why(inside):
    pipeline, day = nightly(inside, cron="* * * * *"), "2024-01-01"
    hook, off = Triggered(inside, {"type": "webhook"}), nightly(inside, fields={"enabled": False})
    for answer, status, words in [
        (backfill(pipeline, "1970-01-01", day), 422, "more than 10,000 slots"),
        (backfill(pipeline, "2024-01-02", day), 422, "later than"),
        (backfill(pipeline, "2999-01-01", "2999-01-01"), 422, "has not come yet"),
        (backfill(hook, day, day), 404, "has no schedule"),
        (backfill(off, day, day), 409, "disabled"),
    ]:
        assert answer.status_code == status and words in answer.text, answer.text
    assert pipeline.runs() == []


@pytest.mark.parametrize("cause", ["paused", "was_paused", "is_backfill"])
def test_what_a_pause_or_a_backfill_piles_up_does_not_fill_the_queue(inside, monkeypatch, cause):
    monkeypatch.setattr(ticks, "QUEUED_A_SCHEDULE", 2)
    pipeline = nightly(inside, gate(), fields={"maxParallelRuns": 1})
    trigger_id = pipeline.trigger()["id"]
    inside.gates(inside.start(pipeline.id))
    started = [inside.start(pipeline.id)["id"] for _ in range(6)]

    def is_full_with(connection, queued, **marks):
        for index, run_id in enumerate(started):
            event = "schedule" if index < queued else "manual"
            connection.execute(update(runs).filter_by(id=run_id).values(event=event, **marks))
        trigger = trigger_by_id(connection, inside.workspace, trigger_id)
        return ticks._is_queue_full(connection, trigger, triggers.schedule(connection, trigger_id))

    def follow_queue(connection):
        assert is_full_with(connection, 2)
        if cause == "paused":
            pauses.put(connection, Pause(inside.workspace, pipeline.id, None, "ana", time.time()))
        assert not is_full_with(connection, 4, **{} if cause == "paused" else {cause: True})
        pauses.remove(connection, inside.workspace, pipeline.id)
        return [is_full_with(connection, n, was_paused=False, is_backfill=False) for n in (5, 6, 3, 4, 5, 0, 2)]

    with store_of(inside) as database:
        assert database.write_now(follow_queue) == [False, True, False, False, True, False, True]
