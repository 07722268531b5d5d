"""Rows of pauses."""

from sqlalchemy import Connection, bindparam, delete, or_, select

from .database import all_rows, first_row, insert
from .tables.pauses import WHOLE_WORKSPACE, Pause, pauses

_ALL = select(pauses).where(pauses.c.workspace_id == bindparam("workspace")).order_by(pauses.c.template_id)
_OVER = _ALL.where(or_(pauses.c.template_id == bindparam("id"), pauses.c.template_id == bindparam("or_id")))


def of_workspace(connection: Connection, workspace: str) -> list[Pause]:
    return all_rows(connection, Pause, _ALL, workspace=workspace)


def over(connection: Connection, workspace: str, template_id: str, *, is_call: bool = False) -> Pause | None:
    """What holds a pipeline's runs back. A workspace's pause lets open runs end, and so does not hold their calls."""
    or_id = template_id if is_call else WHOLE_WORKSPACE
    return first_row(connection, Pause, _OVER, workspace=workspace, id=template_id, or_id=or_id)


def add(connection: Connection, pause: Pause) -> bool:
    """False if it is paused already."""
    statement = insert(connection, pauses).values(pause._asdict()).on_conflict_do_nothing()
    return connection.scalar(statement.returning(pauses.c.paused_at)) is not None


def remove(connection: Connection, workspace: str, template_id: str) -> bool:
    return bool(connection.execute(delete(pauses).filter_by(workspace_id=workspace, template_id=template_id)).rowcount)
