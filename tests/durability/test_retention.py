import asyncio
import shutil
import time

import pytest
from sqlalchemy import Table, select

from stepwell.control.cleanup import delete_old_events, enforce_retention
from stepwell.engine.errors import Conflict
from stepwell.features.stored_values.tables import key_values
from stepwell.settings import Settings
from stepwell.store import blobs, retention
from stepwell.store.runs import by_dedupe_key
from stepwell.store.tables import runs as run_tables
from stepwell.store.tables.access import workspaces
from stepwell.store.tables.runs import blobs as blobs_table
from stepwell.store.tables.runs import runs
from support.stack import ok
from support.steps import gate, put, script, step
from support.waiting import wait_for


@pytest.fixture
def finished(add_run):
    return lambda at, **columns: add_run(status="completed", finished_at=at, **columns)


def left(services):
    asyncio.run(enforce_retention(services))
    return set(services.database.read_now(lambda connection: connection.scalars(select(runs.c.id)).all()))


def ids(*kept):
    return {run.id for run in kept}


def test_the_default_is_five_thousand_runs(monkeypatch):
    monkeypatch.delenv("STEPWELL_KEEP_RUNS", raising=False)
    assert Settings.from_environment().keep_runs == 5000


def test_the_runs_that_finished_last_are_kept_and_so_is_every_open_run(services, add_run, finished):
    open_runs = [add_run(status=status) for status in ("queued", "running", "suspended")]
    waited_long = finished(1000)
    others = [finished(at) for at in range(1, 121)]
    assert left(services) == ids(*open_runs, waited_long, others[-1])


def test_a_dedupe_key_holds_for_thirty_days_though_its_run_is_deleted(services, finished):
    recent = finished(1, dedupe_key="recent")
    finished(2, dedupe_key="old", created_at=time.time() - 31 * 86_400)
    newest = finished(3), finished(4)
    assert left(services) == ids(*newest)
    asyncio.run(delete_old_events(services))

    with pytest.raises(Conflict, match=recent.id):
        services.database.write_now(by_dedupe_key, "default", "any", "recent")
    assert services.database.write_now(by_dedupe_key, "default", "any", "old") is None


def test_each_workspace_has_its_own_count(services, finished):
    services.database.write_now(
        lambda connection: connection.execute(workspaces.insert().values(id="quiet", created_at=0))
    )
    quiet = [finished(at, workspace="quiet") for at in (1, 2, 3)]
    busy = [finished(at) for at in (4, 5, 6)]
    assert left(services) == ids(*quiet[1:], *busy[1:])


def test_children_stay_and_go_with_their_parents_and_take_no_place_of_their_own(services, add_run, finished):
    def child(at, parent):
        return finished(at, parent_run_id=parent.id, family=parent.family)

    gone, waiting, kept, newest = finished(5), add_run(status="suspended"), finished(10), finished(20)
    child(1, gone)
    children = [child(2, waiting), child(3, kept), *(child(at, newest) for at in (17, 18, 19))]
    assert left(services) == ids(waiting, kept, newest, *children)


def test_a_run_stays_while_a_retry_of_it_does(services, add_run, finished):
    first, second = finished(1), finished(2)
    retries = add_run(family=first.id, retry_of=first.id), finished(9, family=second.id, retry_of=second.id)
    finished(3)
    assert left(services) >= ids(first, second, *retries)


def test_a_run_that_is_retried_as_it_is_about_to_go_stays(services, add_run, finished):
    old, *_ = [finished(at) for at in (1, 2, 3)]
    expired = services.database.read_now(retention.expired_families, "default", 2)
    add_run(family=old.id, retry_of=old.id)
    assert expired == [old.id]
    assert services.database.write_now(retention.delete_families, "default", expired, services.hooks.runs_deleted) == {}


def test_the_files_of_versions_outlive_runs(services, finished):
    old, *_ = [finished(at) for at in (1, 2, 3)]
    for family in (old.id, blobs.PIPELINE_FILES):
        services.database.write_now(blobs.put, "default", family, "key", b"data")
    left(services)
    families = services.database.read_now(lambda connection: connection.scalars(select(blobs_table.c.family)).all())
    assert families == [blobs.PIPELINE_FILES]


def test_every_hundredth_start_deletes_old_runs_with_all_that_they_hold(new_stack, database_url, services):
    stack = new_stack(STEPWELL_DATABASE_URL=database_url, STEPWELL_KEEP_RUNS="2")
    shutil.copytree(services.settings.home, stack.home)
    stack.up()
    large = script("large", "head -c 70000 /dev/zero | tr '\\0' x | tee report", idempotent=False, artifacts=["report"])
    child = stack.publish(large)
    old = stack.begin(large, step("child", "flow.callPipeline", {"templateId": child}), gate())
    waiting = stack.begin(large, gate(), put("size", "{{ large | length }}"))
    ok(stack.decide(*stack.gates(old)))
    stack.ended(old)
    [old_child] = stack.items("/runs", templateId=child)

    def traces():
        folders = {path.name for path in stack.home.glob("*/*")} & {old["id"], old_child["id"]}
        of_runs = [table for table in vars(run_tables).values() if isinstance(table, Table) and "run_id" in table.c]
        columns = [runs.c.id, blobs_table.c.family, *(table.c.run_id for table in of_runs)]
        queries = {one.table.name: select(one).where(one.in_([old["id"], old_child["id"]])) for one in columns}
        found = services.database.read_now(
            lambda store: {name for name, query in queries.items() if store.scalar(query)}
        )
        return folders | found

    assert traces() >= {old["id"], old_child["id"], "runs", "blobs", "nodes", "log_chunks", "claims", "artifacts"}
    quick = stack.publish(put("a", 1))
    for _ in range(96):
        last = stack.start(quick)
    stack.ended(last)
    assert stack.get(old), "99 runs have opened"
    stack.start(quick)

    wait_for(lambda: not traces())
    assert stack.api.get(f"/runs/{old['id']}").status_code == 404
    ok(stack.decide(*stack.gates(waiting)))
    assert stack.ended(waiting)["state"]["size"] == 70_000


def test_the_values_that_a_flow_stored_for_its_run_go_with_the_run(services, finished):
    directories = [finished(at).directory for at in (1, 2, 3)]
    owners = [*(("RUN", one) for one in directories), ("FLOW", directories[0])]
    rows = [{"workspace_id": "default", "scope": s, "owner": owner, "key": b"k", "sealed": b""} for s, owner in owners]
    services.database.write_now(lambda connection: connection.execute(key_values.insert(), rows).close())
    asyncio.run(enforce_retention(services))
    kept = services.database.read_now(lambda connection: connection.execute(key_values.select()).all())
    assert {(row.scope, row.owner) for row in kept} == set(owners[1:])
