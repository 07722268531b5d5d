"""A store with the schema of an earlier release opens whole, and its open runs go on."""

import shutil
from contextlib import closing

import pytest
from alembic.command import upgrade
from sqlalchemy import MetaData, NullPool, create_engine, select, text

from stepwell.store.database import alembic_config
from support.agents import space
from support.repos import new_repo
from support.servers.model_server import ask
from support.servers.postgres import new_database
from support.stack import Stack, ok
from support.steps import fail, gate, put, script, step
from support.workspaces import signed_in_as

RELEASED = ["0001", "0002", "0003"]


def put_back(url, revision):
    """Leaves what that release would have stored: its schema, and of the rows only its columns."""
    engine = create_engine(url)
    with engine.begin() as connection:
        new, old = MetaData(), MetaData()
        new.reflect(connection)
        rows = {name: connection.execute(select(table)).mappings().all() for name, table in new.tables.items()}
        new.drop_all(connection)
        upgrade(alembic_config(connection), revision)
        old.reflect(connection)
        for name, table in old.tables.items():
            if rows[name] and name != "alembic_version":
                connection.execute(table.insert(), [{c.name: row[c.name] for c in table.c} for row in rows[name]])
                if connection.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
                    sequence = f"pg_get_serial_sequence('{name}', '{serial.name}')"
                    connection.exec_driver_sql(f"SELECT setval({sequence}, max({serial.name})) FROM {name}")
    engine.dispose()


def leave_work_of_several(owner):
    """Gives a check that each thing is still whose it was, which those releases tell only by names."""
    earlier = signed_in_as(owner, "ana")
    runs = {"earlier": earlier.begin(gate())}
    ok(owner.api.delete("/tokens/ana"))
    ana = signed_in_as(owner, "ana")
    for name, who in (("owner", owner), ("ana", ana)):
        runs[name] = owner.start(who.publish(gate(), id=name))
        failed = who.ended(who.start(name, digest=who.unlisted(name, fail("no"))), "failed")
        runs[f"{name}'s file"], runs[f"{name}'s retry"] = failed, ok(owner.retry(failed))
    temporal = f"http://{owner.addresses['temporalAddress']}"
    ok(ana.api.put("/agents/ana", json={"model": "openai-chat:a", "baseUrl": temporal}))

    def confined():
        return {name for name, run in runs.items() if owner.get(run)["confined"]}

    def check():
        assert confined() == {"earlier", "ana", "ana's file", "ana's retry"}
        authors = [
            ok(owner.api.get(f"/templates/{name}"))["published"]["authors"] for name in ("owner", "ana", "pr_review")
        ]
        assert authors == [[], ["ana"], []]
        assert "a step by ana may not reach" in owner.run(ask("work", "ana"), status="failed")["error"]
        ok(owner.api.post("/trust/allow", json={"editors": ["ana"]}))
        assert confined() == {"earlier"}

    return check


def leave_work(stack):
    finished = stack.run(script("say", "echo kept >&2; echo 1"))
    paid = step("paid", "flow.waitForEvent", {"event": "paid", "match": {"order": 7}}, outputKey="paid", after=[])
    waiting = stack.until(stack.begin(gate(), paid, put("both", "{{ paid.sum }}", after=["ask", "paid"])), "suspended")
    log, check_authors = stack.tree(finished), leave_work_of_several(stack)
    ok(stack.api.put("/repos/mine", json={"localPath": str(new_repo(stack.folder / "mine", {"a": "a"}))}))
    ok(stack.api.put("/agents/old", json={}))
    return finished, log, waiting, check_authors


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def worked(request, tmp_path_factory):
    """A stack that has stopped, what it left, and a function that puts it back as it was then."""
    folder, saved = tmp_path_factory.mktemp("upgrade"), tmp_path_factory.mktemp("saved")
    url = new_database() if request.param == "postgres" else f"sqlite:///{folder}/store.db"
    with closing(Stack(folder, STEPWELL_DATABASE_URL=url)) as stack:
        work = leave_work(stack.up())
        stack.stop()
    shutil.copytree(folder, saved, symlinks=True, dirs_exist_ok=True)

    def restore():
        shutil.rmtree(folder)
        shutil.copytree(saved, folder, symlinks=True)
        if request.param == "postgres":
            stack.env["STEPWELL_DATABASE_URL"] = new_database(copy_of=url)

    return stack, work, restore


@pytest.mark.parametrize("revision", RELEASED)
def test_finished_runs_are_whole_and_waiting_ones_go_on(request, worked, revision):
    stack, (finished, log, waiting, check_authors), restore = worked
    request.addfinalizer(stack.close)
    restore()
    put_back(stack.database_url, revision)
    with create_engine(stack.database_url, poolclass=NullPool).begin() as store:
        spec = {"spec": b'{"command": ["true"]%b}' % (b', "reportsCost": true' if revision < "0003" else b"")}
        store.execute(text("UPDATE agents SET spec = :spec WHERE id = 'old'"), spec)
    stack.up()

    assert (stack.get(finished)["state"], stack.tree(finished), stack.logs(finished)) == (
        {"say": "1"},
        log,
        "kept\n1\n",
    )
    check_authors()
    assert ok(stack.api.get("/agents/old"))["command"] == ["true"]
    stack.run(space("mine", mode="chat"))
    ok(stack.decide(*stack.gates(waiting)))
    for order in (8, 7):
        ok(stack.api.post("/events", json={"event": "paid", "payload": {"order": order, "sum": 10 * order}}))
    assert stack.ended(waiting)["state"]["both"] == 70
