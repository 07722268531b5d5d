"""Codes, with which a `decide` signal casts a vote.

Whoever reads Temporal's history sees a signal's code. So a code stands for one whole vote, which the signal cannot
alter, and is spent when it is first seen.
"""

import secrets
import time

from pydantic import Field
from sqlalchemy import Connection
from typing_extensions import TypedDict

from ...engine.definition import Key, Spec
from ...engine.durations import iso
from ...engine.errors import Forbidden
from ...engine.jsondata import Json, same
from ...store import votes, waits
from ...store.tables.votes import DecisionCode
from ..access import audit
from ..access.tokens import token_digest
from ..callers import Caller
from ..services import Services
from .approvers import caller_now
from .deciding import Decision, check_vote, decide

CODE_SECONDS = 3600


class NewCode(TypedDict):
    code: str
    runId: str
    gateId: str
    expiresAt: str


class Signal(Spec):
    """All but the code may be left out. What is given must be what the code stands for."""

    code: str
    step_id: Key | None = None
    gate_id: Key | None = None
    decision: str | None = None
    reason: str | None = None
    values: dict[str, Json] | None = None
    by: str | None = Field(default=None, description="Ignored: the name comes from the code.")


def issue_code(
    connection: Connection, services: Services, caller: Caller, run_id: str, step_id: str, given: Decision
) -> NewCode:
    run, gate, values = check_vote(connection, services, caller, run_id, step_id, given)
    # Every field is named: one that is left out would take its default.
    named = dict.fromkeys(field["key"] for field in gate.details["form"]) | values
    vote = {"decision": given.decision, "reason": given.reason, "values": named, "gateId": gate.id}
    code, until = f"swd_{secrets.token_urlsafe(24)}", time.time() + CODE_SECONDS
    row = DecisionCode(token_digest(code), run.workspace_id, run.id, gate.id, caller.as_author, vote, until, None)
    votes.add_code(connection, row)
    subject = f"runs/{run.id}/gates/{gate.step_id}"
    audit.record(connection, caller, "create_decision_code", subject, decision=given.decision, gateId=gate.id)
    return {"code": code, "runId": run.id, "gateId": gate.id, "expiresAt": iso(until)}


def spend_code(connection: Connection, signalled: Json, call: str) -> DecisionCode:
    """In a transaction of its own, which a refusal of the vote does not undo. The same `call` may come again."""
    if not (isinstance(signalled, dict) and isinstance(given := signalled.get("code"), str)):
        raise Forbidden("It has no `code`. Someone who may decide the gate gets one with `stepwell approve --code`.")
    if not (code := votes.spend_code(connection, token_digest(given), call)):
        raise Forbidden("Its code is not one that Stepwell has given out.")
    if code.spent_by != call:
        raise Forbidden("Its code has been used already. Each is good for one signal.")
    return code


def decide_by_code(
    connection: Connection, services: Services, run_id: str, code: DecisionCode, signal: Signal
) -> dict[str, Json]:
    gate, vote = waits.by_id(connection, code.gate_id), Decision.model_validate(code.decision)
    if not gate or gate.run_id != run_id:
        raise Forbidden("Its code is for a gate of another run.")
    if signal.gate_id not in (None, gate.id) or signal.step_id not in (None, gate.step_id, gate.path):
        raise Forbidden(f"Its code is for another gate: the opening {gate.id} of '{gate.path}'.")
    if code.expires_at <= time.time():
        raise Forbidden(f"Its code expired at {iso(code.expires_at)}.")
    if (
        signal.decision not in (None, vote.decision)
        or signal.reason not in (None, vote.reason)
        or not all(same(value, (vote.values or {}).get(key)) for key, value in (signal.values or {}).items())
    ):
        raise Forbidden("Its code was given for another decision, reason or values.")
    if not (holder := caller_now(connection, code.workspace_id, code.holder)):
        raise Forbidden(f"Its code was given to {code.holder.name}, who has since been removed.")
    return decide(connection, services, holder, run_id, gate.step_id, vote, "signal")
