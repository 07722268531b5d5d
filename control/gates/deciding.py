"""Deciding a gate. The first decision wins, however it arrives."""

import time
from typing import Literal

from pydantic import Field
from sqlalchemy import Connection

from ...engine.definition import Key, Spec
from ...engine.durations import iso
from ...engine.errors import Conflict, Forbidden, Refused
from ...engine.gates import RETURNED, gate_answer, gate_output
from ...engine.jsondata import Json
from ...engine.results import GATE
from ...store import runs, waits
from ...store.tables.runs import PipelineRun, StoredWait
from ...store.values import RunValues, ValueStore
from ..access import audit
from ..callers import Caller


class Decision(Spec):
    decision: Literal["approved", "rejected", "returned"]
    reason: str | None = Field(default=None, max_length=100_000)
    values: dict[str, Json] | None = None
    gate_id: Key | None = None


def decide(
    connection: Connection, values: ValueStore, workspace: str, run_id: str, step_id: str, by: str, given: Decision
) -> Json:
    """Gives the gate's output."""
    run = runs.find(connection, workspace, run_id)
    gate = _open_gate(connection, run, step_id, given.gate_id)
    approvers = gate.details["approvers"]
    if approvers is not None and by.casefold() not in {name.strip().casefold() for name in approvers}:
        raise Forbidden(f"Only {', '.join(approvers) or 'nobody'} may decide this gate, and you are {by}.")
    if given.decision == RETURNED and not gate.details["mayReturn"]:
        raise Refused("Work can be sent back only from a gate inside `repeat`. Approve or reject this one.")
    kept = RunValues(values, workspace, run.family)
    output = gate_output(gate.details["form"], given.decision, given.reason, by, iso(time.time()), given.values or {})
    answer = gate_answer(output, kept.pack(output))
    kept.save(connection)
    if not waits.answer(connection, gate, answer):
        raise Conflict(f"The gate '{gate.path}' has just been decided, or its time is up.")
    return output


def decide_without_token(
    connection: Connection,
    values: ValueStore,
    workspace: str,
    run_id: str,
    step_id: str,
    by: str,
    given: Decision,
    via: str,
) -> None:
    """No request is audited for it and nothing has checked the name, so its own entry says how it came."""
    decide(connection, values, workspace, run_id, step_id, by, given)
    sender, subject = Caller(workspace, by, "approver"), f"runs/{run_id}/gates/{step_id}"
    audit.record(connection, sender, "decide_gate", subject, decision=given.decision, via=via)


def _open_gate(connection: Connection, run: PipelineRun, step_id: str, gate_id: str | None) -> StoredWait:
    named = {"id": gate_id} if gate_id else {}
    gates = [
        gate
        for gate in waits.waiting(connection, run_id=run.id, kind=GATE, **named)
        if step_id in (gate.step_id, gate.path)
    ]
    if not gates:
        if run.cancel_reason:
            raise Conflict(f"Run {run.id} has been {run.cancel_reason}.")
        if not gate_id and (below := waits.run_waiting_below(connection, run, GATE, step_id)):
            raise Conflict(f"The gate '{step_id}' is waiting in the child run {below}. Decide it there.")
        which = f"The opening {gate_id} of the gate" if gate_id else "The gate"
        raise Conflict(
            f"{which} '{step_id}' is not waiting: it has been decided, has timed out or has not been reached."
        )
    if len(gates) > 1:
        raise Conflict(f"{len(gates)} openings of the gate '{step_id}' are waiting. Say which, with its gateId.")
    return gates[0]
