"""The log's writer and the schema, on both databases."""

import asyncio
import random
import threading

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace
from sqlalchemy import func, inspect, select
from sqlalchemy.exc import OperationalError

from stepwell.app import full_metadata
from stepwell.engine.limits import MB
from stepwell.engine.scheduler.progress import Node, RunStatus, StepStatus
from stepwell.store import runs
from stepwell.store.database import Database
from stepwell.store.nodes import log_page, log_tail
from stepwell.store.runlog import LiveEntry, RunLog, StatusEntry, TextEntry, write_entries
from stepwell.store.tables.runs import log_chunks, nodes
from support.steps import step
from support.waiting import wait_for

OPENED = Node(1, (), "a", "a", "step", StepStatus.RUNNING, at=10, started_at=10)
CLOSED = replace(OPENED, status=StepStatus.COMPLETED, at=20, finished_at=20)
TEXT = TextEntry(1, "a", "a", 1, "stdout", 11.25, "nul \0 and a lone \ud800\n")


def write(services, run, *entries):
    services.database.write_now(write_entries, [(run.id, entry) for entry in entries])


def rows(services, table):
    return services.database.read_now(lambda connection: connection.execute(select(table)).all())


def test_a_batch_that_a_replay_writes_again_changes_no_node(services, add_run):
    run = add_run()
    batch = [StatusEntry(RunStatus.RUNNING, 10), OPENED, CLOSED, replace(OPENED, seq=2, step="b", at=20)]
    write(services, run, *batch)
    write(services, run, StatusEntry(RunStatus.SUSPENDED, 30))
    before = rows(services, nodes)

    write(services, run, *batch)

    assert len(before) == 2 and rows(services, nodes) == before
    now = services.database.read_now(runs.by_id, run.id)
    assert (now.status, now.started_at) == ("suspended", 10)


def test_text_that_repeats_is_stored_small_and_read_as_it_was_written(services, add_run):
    run = add_run()
    texts = ["é\n" * 1_500_000, "plain\n", random.Random(1).randbytes(5000).hex()]
    write(services, run, *(TextEntry(1, "a", "a", 1, "stderr", at, text) for at, text in enumerate(texts)))
    # A process that knows nothing of compression decodes the column as it is.
    stored = [chunk.text.decode() for chunk in rows(services, log_chunks)]
    assert sum(map(len, stored)) < 50_000 and stored[-2:] == texts[-2:]
    write(services, run, TextEntry(1, "a", "a", 1, "stderr", 9, stored[0]))

    read, more = [], True
    while more:
        page, more = services.database.read_now(log_page, run.id, read[-1].id if read else 0, 100)
        assert sum(len(chunk.text) for chunk in page) < 3 * MB
        read += page
    is_same = b"".join(chunk.text for chunk in read).decode() == "".join([*texts, stored[0]])
    assert is_same and {chunk.stream for chunk in read} == {"stderr"}
    tail, earlier = services.database.read_now(log_tail, run.id, None, None)
    assert tail == read[-len(tail) :] and earlier == tail[0].id


def test_a_runs_log_ends_at_its_limit_and_each_later_attempt_says_so_once(services, add_run, monkeypatch):
    monkeypatch.setattr("stepwell.store.log_text.RUN_LOG_BYTES", MB)
    run, other, chance = add_run(), add_run(), random.Random(1)
    for seq in (1, 2, 3, 3, 3, 4, 4):
        write(services, run, TextEntry(seq, "a", "a", 1, "stdout", 1, chance.randbytes(200_000).hex()))
    write(services, other, TEXT)
    found = rows(services, log_chunks)
    assert [(chunk.seq, chunk.stream) for chunk in found] == [
        *((seq, "stdout") for seq in (1, 2, 3)),
        *((seq, "log") for seq in (3, 4)),
        (1, "stdout"),
    ]
    assert b"limit of 1 MB" in found[3].text


def test_a_run_shares_the_limit_with_the_runs_that_it_calls(services, add_run, monkeypatch):
    monkeypatch.setattr("stepwell.store.log_text.RUN_LOG_BYTES", MB)
    parent, chance = add_run(), random.Random(1)
    child, sibling = add_run(parent_run_id=parent.id), add_run(parent_run_id=parent.id)
    for run in (child, add_run(parent_run_id=child.id), parent, sibling, parent, add_run(retry_of=parent.id)):
        write(services, run, TextEntry(1, "a", "a", 1, "stdout", 1, chance.randbytes(200_000).hex()))
    assert [chunk.stream for chunk in rows(services, log_chunks)] == [*["stdout"] * 3, "log", "log", "stdout"]


def test_a_batch_whose_commit_was_never_confirmed_is_stored_once(services, add_run):
    run, database = add_run(), services.database

    class LosesTheFirstReply:
        lost = False

        async def write(self, *arguments, **options):
            result = await database.write(*arguments, **options)
            if not self.lost:
                self.lost = True
                raise OperationalError("COMMIT", None, ConnectionResetError())
            return result

    async def flush_twice():
        log = RunLog(LosesTheFirstReply(), lambda run_ids: None, lambda error: None)
        for entry in (OPENED, LiveEntry(1, {"input": 1}), TEXT):
            log.add(run.id, entry)
        with pytest.raises(OperationalError):
            await log.flush()
        log.add(run.id, TextEntry(1, "a", "a", 1, "stdout", 12, "more"))
        log.add(run.id, CLOSED)
        await log.flush()

    asyncio.run(flush_twice())
    assert [chunk.text for chunk in rows(services, log_chunks)] == [b"nul \0 and a lone \\ud800\n", b"more"]
    assert [node.entry for node in rows(services, nodes)] == [CLOSED]


@pytest.mark.parametrize("at", [10, 20, 30])
def test_a_closed_node_never_reopens(services, add_run, at):
    run = add_run()
    write(services, run, CLOSED)
    write(services, run, replace(OPENED, at=at))
    write(services, run, replace(OPENED, status=StepStatus.SUSPENDED, at=at))
    assert [node.entry for node in rows(services, nodes)] == [CLOSED]


@pytest.mark.parametrize("lost", [replace(CLOSED, step="b", path="b"), replace(CLOSED, status=StepStatus.SKIPPED)])
@pytest.mark.parametrize("lost_comes_last", [False, True])
def test_a_node_of_a_workflow_task_that_never_committed_gives_way_to_the_real_one(
    services, add_run, lost, lost_comes_last
):
    # Otherwise a gate with that number would never be listed.
    run, real = add_run(), replace(OPENED, status=StepStatus.SUSPENDED, at=30)
    for node in (real, lost) if lost_comes_last else (lost, real):
        write(services, run, node)
    assert [node.entry for node in rows(services, nodes)] == [real]


def test_two_writers_of_one_run_agree(services, add_run):
    run = add_run()
    history = [replace(node, seq=seq) for seq in range(1, 51) for node in (OPENED, CLOSED)]
    writers = [threading.Thread(target=lambda: [write(services, run, node) for node in history]) for _ in range(2)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert sorted((node.seq, node.status) for node in rows(services, nodes)) == [(n, "completed") for n in range(1, 51)]


def test_the_migrations_give_exactly_the_schema_of_the_tables(services):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"compare_type": True, "compare_server_default": True})
        metadata, found = full_metadata(), inspect(connection)
        # Alembic compares no primary keys.
        keys = [
            name
            for name, table in metadata.tables.items()
            if found.get_pk_constraint(name)["constrained_columns"] != [column.name for column in table.primary_key]
        ]
        # Nor AUTOINCREMENT, which SQLite loses when a migration rebuilds a table.
        if connection.dialect.name == "sqlite":
            made = connection.exec_driver_sql("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'")
            wanted = {name for name, table in metadata.tables.items() if table.kwargs.get("sqlite_autoincrement")}
            keys += wanted.difference(made.scalars())
        return compare_metadata(context, metadata) + keys

    assert services.database.read_now(differences) == []


def test_a_run_goes_on_while_its_log_cannot_be_written(new_stack, database_url, tmp_path):
    stack = new_stack(STEPWELL_DATABASE_URL=database_url).up()
    ledger = tmp_path / "ledger"
    hold = step("hold", "test.hold", {"folder": str(tmp_path), "name": "hold"})
    run = stack.begin(hold, *(step(f"s{n}", "test.append", {"path": str(ledger), "line": str(n)}) for n in range(30)))
    stack.until(run, "running", "hold")

    def run_under_lock(connection):
        # SQLite's transaction holds the lock of the whole store already.
        if connection.dialect.name != "sqlite":
            connection.exec_driver_sql("LOCK TABLE nodes, log_chunks IN EXCLUSIVE MODE")
        (tmp_path / "hold.go").touch()
        wait_for(lambda: ledger.exists() and len(ledger.read_text().split()) == 30)
        return connection.scalar(select(func.count()).select_from(nodes).filter_by(run_id=run["id"]))

    database = Database(database_url)
    try:
        assert database.write_now(run_under_lock) == 1
    finally:
        database.close()
    assert [node["status"] for node in stack.tree(stack.ended(run))] == ["completed"] * 31
