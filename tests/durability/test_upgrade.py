"""A store with the schema of an earlier release opens whole, and its open runs go on."""

import pytest
from alembic.command import upgrade
from sqlalchemy import MetaData, create_engine, select

from stepwell.store.database import alembic_config
from support.stack import ok
from support.steps import gate, put, script, step

RELEASED = ["0001"]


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


@pytest.mark.parametrize("revision", RELEASED)
def test_finished_runs_are_whole_and_waiting_ones_go_on(new_stack, database_url, revision):
    stack = new_stack(STEPWELL_DATABASE_URL=database_url).up()
    finished = stack.run(script("say", "echo kept >&2; echo 1"))
    paid = step("paid", "flow.waitForEvent", {"event": "paid", "match": {"order": 7}}, outputKey="paid", after=[])
    waiting = stack.until(stack.begin(gate(), paid, put("both", "{{ paid.sum }}", after=["ask", "paid"])), "suspended")
    log = stack.tree(finished)
    stack.stop()

    put_back(database_url, revision)
    stack.up()

    assert (stack.get(finished)["state"], stack.tree(finished), stack.logs(finished)) == (
        {"say": "1"},
        log,
        "kept\n1\n",
    )
    ok(stack.decide(*stack.gates(waiting)))
    for order in (8, 7):
        ok(stack.api.post("/events", json={"event": "paid", "payload": {"order": order, "sum": 10 * order}}))
    assert stack.ended(waiting)["state"]["both"] == 70
