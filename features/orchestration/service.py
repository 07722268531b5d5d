"""Proposing a plan, approving it and ending it."""

import secrets
import time
from typing import Literal

from sqlalchemy import Connection, select

from ...activities.step_services import Actor
from ...control.access import audit
from ...control.callers import Caller
from ...control.events.emitting import emit
from ...control.pipelines.publishing import publish_source
from ...control.runs.ending import request_cancel
from ...control.runs.starting import Start, start_run
from ...control.services import Services
from ...control.sources import Upload, prepare
from ...control.times import iso
from ...engine.errors import Conflict, Refused, suggestion
from ...engine.jsondata import encode
from ...engine.results import shorten
from ...store import templates
from ...store.database import advisory_lock
from ..tickets.views import find_ticket
from .compiling import compile_plan
from .models import Proposal, Terms
from .staffing import check_cast, hire_cast, settle_terms
from .status import PlanRow, approved_parts, change_plan, find_plan, require_open, set_status
from .steps import release_approved
from .tables import orchestrations


def propose(connection: Connection, services: Services, actor: Actor, proposal: Proposal, terms: Terms) -> str:
    """Gives the plan's id: with a key that has been used, that of the plan which used it."""
    workspace = actor.workspace
    if actor.key:
        advisory_lock(connection, "plan", workspace, actor.key)
        if earlier := connection.scalar(select(orchestrations.c.id).filter_by(workspace_id=workspace, key=actor.key)):
            return str(earlier)
    check_cast(connection, workspace, proposal)
    plan_id, ticket_id = f"p-{secrets.token_hex(6)}", _open_ticket(connection, workspace, terms.ticket_id)
    row: dict[str, object] = {
        "id": plan_id,
        "workspace_id": workspace,
        "status": "proposed",
        "goal": proposal.goal,
        "ticket_id": ticket_id,
        "awaits_approval": True,
        "key": actor.key,
        "proposed_by": actor.name,
        "proposed_at": time.time(),
        "approvals": [],
        "failed_parts": [],
        "terms": settle_terms(connection, workspace, terms),
        "proposal": proposal.model_dump(mode="json", exclude_none=True),
    }
    connection.execute(orchestrations.insert(), row)
    payload = {"workspace_id": workspace, "plan_id": plan_id, "goal": proposal.goal}
    emit(connection, services, workspace, "PlanProposed", payload, plan_id, actor.event_depth)
    return plan_id


def approve(connection: Connection, services: Services, caller: Caller, plan_id: str, parts: list[str] | None) -> None:
    """`parts` is None for all. Approving what is approved already changes nothing."""
    plan = find_plan(connection, caller.workspace, plan_id, to_change=True)
    proposal, before = Proposal.model_validate(plan.proposal), approved_parts(plan)
    asked = proposal.keys if parts is None else parts
    _check_parts(proposal, asked, {*before, *asked})
    added = [key for key in proposal.keys if key in asked and key not in before]
    if added or plan.status != "completed":
        require_open(plan)
    if not added:
        return
    approval = {"parts": added, "by": caller.name, "at": iso(time.time())}
    plan = change_plan(connection, plan, approvals=[*plan.approvals, approval])
    audit.record(connection, caller, "approve_plan", f"plans/{plan.id}", parts=added)
    if plan.run_id:
        set_status(connection, services, plan, plan.status, 0)
    else:
        run_id = _start(connection, services, caller, plan, proposal)
        set_status(connection, services, plan, "approved", 0, run_id=run_id, family=run_id)
    release_approved(connection, services, plan)


def end(
    connection: Connection,
    services: Services,
    caller: Caller,
    plan_id: str,
    status: Literal["rejected", "cancelled"],
    reason: str | None,
) -> None:
    """A failed plan can be cancelled too, so that nobody retries it."""
    plan = find_plan(connection, caller.workspace, plan_id, to_change=True)
    if plan.status == status:
        return
    if (plan.status, status) != ("failed", "cancelled"):
        require_open(plan)
    if status == "rejected" and not plan.awaits_approval:
        raise Conflict(f"All of the plan {plan.id} has been approved. To stop it, cancel it.")
    why = shorten(f"{status} by {caller.name}" + (f": {reason}" if reason else ""))
    set_status(connection, services, plan, status, 0, reason=why)
    if plan.run_id:
        request_cancel(connection, services, plan.run_id, why)


def _check_parts(proposal: Proposal, asked: list[str], approved: set[str]) -> None:
    for key in asked:
        if key not in proposal.keys:
            hint = suggestion(key, proposal.keys) or f"Its parts are: {', '.join(proposal.keys)}."
            raise Refused(f"The plan has no part '{key}'. {hint}")
    unmet = [
        f"'{part.key}' depends on '{key}'"
        for part in proposal.sub_tickets
        for key in part.depends_on
        if part.key in approved and key not in approved
    ]
    if unmet:
        raise Refused(f"A part can be approved only with what it depends on: {', '.join(unmet)}.")


def _start(connection: Connection, services: Services, caller: Caller, plan: PlanRow, proposal: Proposal) -> str:
    workspace = plan.workspace_id
    _open_ticket(connection, workspace, plan.ticket_id)
    compiled = compile_plan(plan.id, proposal, approved_parts(plan), hire_cast(connection, services, plan, proposal))
    prepared = prepare(services.registry, Upload(encode(compiled.pipeline)))
    publish_source(connection, services, caller, prepared)
    templates.set_enabled(connection, workspace, prepared.template_id, True)
    run, _ = start_run(connection, services, workspace, prepared.template_id, Start(caller.name, compiled.input))
    # It is good for this one run, and for retries of it.
    templates.set_enabled(connection, workspace, prepared.template_id, False)
    return str(run.id)


def _open_ticket(connection: Connection, workspace: str, ticket_id: str | None) -> str | None:
    if ticket_id is None:
        return None
    ticket = find_ticket(connection, workspace, ticket_id)
    if ticket.finished_at is not None:
        raise Conflict(f"The plan's ticket, {ticket.id}, has already ended: it is {ticket.status}.")
    return str(ticket.id)
