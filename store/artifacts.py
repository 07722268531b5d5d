"""Which files a run has kept for download. The files themselves are under the home."""

from typing import Any

from sqlalchemy import Connection, literal, select

from .database import all_rows, insert
from .tables.runs import Artifact, artifacts

WITH_SECRET, MASKED = ".secret", ".masked"
"""The endings of a file that holds a secret, and of the masked copy that lies beside it if it is text."""


def put(connection: Connection, rows: list[dict[str, Any]]) -> None:
    """A later file of the same name replaces the earlier."""
    statement = insert(connection, artifacts)
    changed = {name: statement.excluded[name] for name in ("step_id", "size", "file")}
    connection.execute(statement.on_conflict_do_update(index_elements=artifacts.primary_key, set_=changed), rows)


def of_run(connection: Connection, /, run_id: str, **filters: str) -> list[Artifact]:
    return all_rows(
        connection, Artifact, select(artifacts).filter_by(run_id=run_id, **filters).order_by(artifacts.c.name)
    )


def carry_over(connection: Connection, old_run_id: str, new_run_id: str) -> None:
    others = [column for column in artifacts.c if column.name != "run_id"]
    rows = select(literal(new_run_id), *others).where(artifacts.c.run_id == old_run_id)
    connection.execute(artifacts.insert().from_select([artifacts.c.run_id, *others], rows))
