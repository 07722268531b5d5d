"""Old firings, deliveries and events are forgotten, and their dedupe keys with them. So are those of old runs."""

import time

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, func, select

from ...store.runs import IS_OPEN
from ...store.tables.events import events
from ...store.tables.runs import runs, spent_keys
from ...store.tables.triggers import deliveries, firings
from ..access.workspaces import all_workspaces
from ..services import Services

KEEP_SECONDS = 30 * 86_400
_ROWS_A_TRANSACTION = 500


async def forget_old(services: Services) -> None:
    before = time.time() - KEEP_SECONDS
    old_keys = delete(spent_keys).where(spent_keys.c.created_at < before)
    await services.database.write(lambda connection: connection.execute(old_keys).close())
    for workspace in await services.database.read(all_workspaces):
        while await services.database.write(forget_some, workspace, before):
            pass


def forget_some(connection: Connection, workspace: str, before: float) -> int:
    """Gives how many rows went."""

    def forget(table: Table, older_than: float, *conditions: ColumnElement[bool]) -> int:
        old = select(table.c.id).where(table.c.workspace_id == workspace, table.c.created_at < older_than, *conditions)
        ids = connection.scalars(old.limit(_ROWS_A_TRANSACTION)).all()
        return connection.execute(delete(table).where(table.c.id.in_(ids))).rowcount if ids else 0

    # A step that waits is given the events since its run was created.
    oldest_open = connection.scalar(
        select(func.min(runs.c.created_at)).where(runs.c.workspace_id == workspace, IS_OPEN)
    )
    holds_a_key = exists().where(runs.c.id == firings.c.run_id, IS_OPEN)
    return (
        forget(events, min(before, oldest_open or before))
        + forget(firings, before, ~holds_a_key)
        + forget(deliveries, before)
    )
