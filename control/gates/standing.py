"""Where a gate stands: whether it waits, who has voted, and what decided it."""

import time
from typing import Literal

from sqlalchemy import Connection
from typing_extensions import TypedDict

from ...engine.durations import iso
from ...engine.jsondata import Json
from ...store import runs
from ...store.tables.runs import StoredWait
from ...store.tables.votes import StoredVote
from ...store.values import shown
from ..callers import Caller
from .approvers import counted_votes, is_same

Via = Literal["web", "api", "cli", "slack", "signal", "link"]
Status = Literal["waiting", "decided", "expired", "cancelled"]


class Vote(TypedDict):
    by: str
    name: str
    decision: str
    reason: str | None
    values: dict[str, Json]
    at: str
    via: str | None
    """None for a decision that an earlier release took."""
    mine: bool


class Standing(TypedDict):
    status: Status
    votes: list[Vote]
    outcome: Vote | None
    fixedValues: dict[str, Json] | None
    supersededBy: str | None
    """The newer run that cancelled this gate's run, or one that called it."""


def vote_view(vote: StoredVote, caller: Caller | None = None) -> Vote:
    return {
        "by": vote.voter.name,
        "name": vote.full_name or vote.voter.name,
        "decision": vote.decision,
        "reason": vote.reason,
        "values": vote.form_values,
        "at": iso(vote.at),
        "via": vote.via,
        "mine": caller is not None and is_same(caller, vote.voter),
    }


def standing(connection: Connection, caller: Caller | None, gate: StoredWait) -> Standing:
    cast = [vote_view(vote, caller) for vote in counted_votes(connection, gate)]
    if not gate.answer:
        fixed = cast[0]["values"] if cast else None
        status = _status(connection, gate)
        callers = runs.with_callers(connection, gate.run_id) if status == "cancelled" else ()
        newer = next((run.superseded_by for run in callers if run.superseded_by), None)
        return {"status": status, "votes": cast, "outcome": None, "fixedValues": fixed, "supersededBy": newer}
    cast = cast or [_from_output(connection, caller, gate)]
    return {"status": "decided", "votes": cast, "outcome": cast[-1], "fixedValues": None, "supersededBy": None}


def _status(connection: Connection, gate: StoredWait) -> Status:
    if gate.expires_at is None or gate.expires_at > time.time():
        return "waiting" if gate.open else "cancelled"
    run = runs.by_id(connection, gate.run_id)
    return "cancelled" if run and run.finished_at and run.finished_at < gate.expires_at else "expired"


def _from_output(connection: Connection, caller: Caller | None, gate: StoredWait) -> Vote:
    """Earlier releases kept no votes."""
    run = runs.by_id(connection, gate.run_id)
    assert run
    assert gate.answer
    output = shown(connection, run.workspace_id, run.family, gate.answer.output)
    return {
        "by": output["by"],
        "name": output["by"],
        "decision": output["decision"],
        "reason": output["reason"],
        "values": output["values"],
        "at": output["at"],
        "via": None,
        "mine": caller is not None and caller.name == output["by"],
    }
