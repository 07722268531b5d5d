"""The port of the ticket bodies."""

from ...activities.step_services import StepService
from ...engine.context import StepResult
from ...engine.jsondata import Json
from .models import NewTicket, Ticket, TicketEnding, Tickets
from .service import assign_ticket, create_ticket, end_ticket
from .views import find_ticket, ticket_view
from .waits import wait_for_tickets


class TicketsOf(StepService):
    async def create(self, new: NewTicket) -> Ticket:
        shown = {name: self.masked(value) for name, value in new}
        return await self.act(create_ticket, new.model_copy(update=shown))

    async def get(self, ticket_id: str) -> Ticket:
        return ticket_view(await self.act(lambda connection, _, by: find_ticket(connection, by.workspace, ticket_id)))

    async def assign(self, ticket_id: str, assignee: str) -> Ticket:
        return await self.act(assign_ticket, ticket_id, self.masked(assignee))

    async def end(self, ticket_id: str, status: TicketEnding, result: Json, reason: str | None) -> Ticket:
        return await self.act(end_ticket, ticket_id, status, self.masked(result), self.masked(reason))

    async def wait(self, ticket_ids: list[str]) -> StepResult:
        return await self.act(wait_for_tickets, self.context, ticket_ids)


PORTS = {Tickets: TicketsOf}
