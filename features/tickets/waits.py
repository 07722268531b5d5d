"""Steps that wait for tickets.

A wait's topic is one of its tickets that is still open, and moves to another when that one ends. So an ending
looks only at the waits that it may complete, however many there are.
"""

from sqlalchemy import Connection, select, update

from ...activities.context import WorkerContext
from ...activities.step_services import Actor, answer, open_wait
from ...control.services import Services
from ...engine.context import StepResult, Suspend
from ...engine.jsondata import check_size, encode
from ...engine.results import Failure, Result, shorten
from ...store import waits
from ...store.database import advisory_lock
from ...store.tables.runs import waits as waits_table
from ...store.waits import StoredWait
from .models import COMPLETED, FAILED, TICKETS, Ticket
from .tables import tickets
from .views import no_such_ticket, ticket_view


def lock_tickets(connection: Connection, workspace: str) -> None:
    """Changes to a workspace's tickets, and the opening of waits for them, take turns."""
    advisory_lock(connection, TICKETS, workspace)


def wait_for_tickets(
    connection: Connection, services: Services, actor: Actor, context: WorkerContext, ticket_ids: list[str]
) -> StepResult:
    lock_tickets(connection, actor.workspace)
    on = Suspend(TICKETS, details=[ticket_id.lower() for ticket_id in ticket_ids])
    _look_again(connection, services, open_wait(connection, context, on))
    return StepResult(suspend=on)


def resume_waiters(connection: Connection, services: Services, workspace: str, ended_id: str) -> None:
    for wait in waits.waiting(connection, workspace_id=workspace, kind=TICKETS, topic=ended_id):
        _look_again(connection, services, wait)


def _look_again(connection: Connection, services: Services, wait: StoredWait) -> None:
    if still_open := _last_open(connection, wait.workspace_id, wait.details):
        connection.execute(update(waits_table).filter_by(id=wait.id).values(topic=still_open))
        return
    try:
        ended = _ended(connection, wait.details)
    except ValueError as error:
        failure = Failure(f"the tickets cannot be kept as one output: {error}", retry=False)
        waits.answer(connection, wait, Result(failure=failure))
    else:
        reason = _why_not_completed(ended)
        answer(connection, services, wait, ended, Result(routes=[FAILED if reason else COMPLETED], reason=reason))


def _last_open(connection: Connection, workspace: str, ticket_ids: list[str]) -> str | None:
    """The last, since tickets tend to end in the order of their making."""
    query = select(tickets.c.id, tickets.c.workspace_id, tickets.c.finished_at).where(tickets.c.id.in_(ticket_ids))
    found = {row.id: row.finished_at for row in connection.execute(query) if row.workspace_id == workspace}
    if missing := [ticket_id for ticket_id in ticket_ids if ticket_id not in found]:
        raise no_such_ticket(missing[0])
    return next((ticket_id for ticket_id in reversed(ticket_ids) if found[ticket_id] is None), None)


def _ended(connection: Connection, ticket_ids: list[str]) -> list[Ticket]:
    """Raises ValueError past the size limit of a value."""
    by_id, size = {}, 0
    with connection.execute(select(tickets).where(tickets.c.id.in_(ticket_ids))) as rows:
        for row in rows:
            by_id[row.id] = ticket_view(row)
            size += len(encode(by_id[row.id]))
            check_size(size)
    return [by_id[ticket_id] for ticket_id in ticket_ids]


def _why_not_completed(ended: list[Ticket]) -> str | None:
    causes = [
        f"the ticket {ticket['id']} {'failed' if ticket['status'] == FAILED else 'was cancelled'}"
        + (f": {ticket['reason']}" if ticket["reason"] else "")
        for ticket in ended
        if ticket["status"] != COMPLETED
    ]
    return shorten("; ".join(causes)) or None
