"""What earlier releases stored of triggers and waits keeps its meaning."""

import json

from alembic.command import upgrade
from sqlalchemy import MetaData, NullPool, create_engine

from stepwell.engine.matching import matches
from stepwell.store import alerts, slots, triggers, waits
from stepwell.store.database import alembic_config


def test_maps_stay_literal_and_the_past_is_noted(database_url):
    match = {"a": {"not": 1}, "b": [{"like": "*"}, "*"]}
    with create_engine(database_url, poolclass=NullPool).begin() as connection:
        upgrade(alembic_config(connection), "0005")
        (old := MetaData()).reflect(connection)

        def add(name, **given):
            table = old.tables[name]
            needed = {c.name: c.type.python_type() for c in table.c if not (c.nullable or c.server_default)}
            connection.execute(table.insert(), needed | {"workspace_id": "w"} | given)

        add("waits", id="w", kind="event", open=True, details=json.dumps(match).encode())
        add("triggers", id="e", template_id="p", event="e", spec=json.dumps({"match": match}).encode())
        add("triggers", id="s", template_id="p", event="schedule", spec=b"{}", created_at=100)
        add("schedules", trigger_id="s", next_at=500)
        add("runs", id="r", number=1, template_id="p", template_version=1, status="completed", finished_at=300)
        add("runs", id="file", number=2, template_id="p", status="completed", finished_at=400)
        upgrade(alembic_config(connection), "head")

        for kept in (waits.by_id(connection, "w").details, triggers.by_id(connection, "w", "e").spec["match"]):
            assert matches(kept, {"a": {"not": 1}, "b": {"like": "*"}})
            assert not matches(kept, {"a": 2, "b": "*"}) and not matches(kept, {"a": {"not": 1}, "b": "x"})
        assert slots.unknown(connection, "w", "p")[2:] == (100, 499)
        assert alerts.locked_silence(connection, "w", "p").last_success_at == 300
