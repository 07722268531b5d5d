"""Bodies that open, change and wait for tickets. Each but `ticket.wait` gives the ticket."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from ...engine.bodies import body
from ...engine.context import StepContext, StepResult
from ...engine.jsondata import Json
from .models import (
    COMPLETED,
    FAILED,
    MAX_TICKETS_PER_WAIT,
    TICKETS,
    Link,
    Name,
    NewTicket,
    Repository,
    Text,
    Ticket,
    Title,
)

if TYPE_CHECKING:
    from .service import Tickets


@body("ticket.create")
async def create(
    context: StepContext,
    title: Title,
    body: Text | None = None,
    url: Link | None = None,
    repo_full_name: Repository | None = None,
    assignee: Name | None = None,
) -> Ticket:
    """Opens a ticket, and assigns it if `assignee` is given."""
    fields = {"title": title, "body": body, "url": url, "repoFullName": repo_full_name, "assignee": assignee}
    return await _tickets(context).create(NewTicket.model_validate(fields))


@body("ticket.get")
async def get(context: StepContext, ticket_id: Name) -> Ticket:
    """Reads a ticket."""
    return await _tickets(context).get(ticket_id)


@body("ticket.assign")
async def assign(context: StepContext, ticket_id: Name, assignee: Name) -> Ticket:
    """Gives a ticket to a person or an agent."""
    return await _tickets(context).assign(ticket_id, assignee)


@body("ticket.complete")
async def complete(context: StepContext, ticket_id: Name, result: Json = None) -> Ticket:
    """Ends a ticket as done, with its result."""
    return await _tickets(context).end(ticket_id, "completed", result, None)


@body("ticket.fail")
async def fail(context: StepContext, ticket_id: Name, reason: str) -> Ticket:
    """Ends a ticket as failed. The step itself completes."""
    return await _tickets(context).end(ticket_id, "failed", None, reason)


@body("ticket.cancel")
async def cancel(context: StepContext, ticket_id: Name, reason: str | None = None) -> Ticket:
    """Ends a ticket as no longer wanted."""
    return await _tickets(context).end(ticket_id, "cancelled", None, reason)


@body("ticket.wait", routes=(COMPLETED, FAILED), default_route=COMPLETED, waits_for=TICKETS)
async def wait(
    context: StepContext, ticket_ids: Annotated[list[Name], Field(max_length=MAX_TICKETS_PER_WAIT)] | Name
) -> StepResult:
    """Waits until all the tickets have ended, and gives them. Routes `failed` unless every one completed."""
    return await _tickets(context).wait([ticket_ids] if isinstance(ticket_ids, str) else ticket_ids)


def _tickets(context: StepContext) -> "Tickets":
    """Imported here, since `stepwell validate` loads this module and must not load the store."""
    from .service import Tickets

    return context.service(Tickets)
