"""Rows of votes and of decision codes. Whoever changes a gate's votes holds the lock of its run."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, select, update

from .database import all_rows, first_row
from .tables.votes import DecisionCode, StoredVote, decision_codes, votes


def at_gate(connection: Connection, gate_id: str) -> list[StoredVote]:
    """Oldest first."""
    return all_rows(connection, StoredVote, select(votes).filter_by(gate_id=gate_id).order_by(votes.c.position))


def put(connection: Connection, gate_id: str, cast: Sequence[StoredVote]) -> None:
    """These take the place of all that the gate has."""
    connection.execute(delete(votes).filter_by(gate_id=gate_id))
    connection.execute(votes.insert(), [vote._asdict() for vote in cast])


def add_code(connection: Connection, code: DecisionCode) -> None:
    connection.execute(decision_codes.insert(), code._asdict())


def spend_code(connection: Connection, digest: str, call: str) -> DecisionCode | None:
    """Gives it with the call that has spent it, which is this one unless another came first."""
    connection.execute(update(decision_codes).filter_by(digest=digest, spent_by=None).values(spent_by=call))
    return first_row(connection, DecisionCode, select(decision_codes).filter_by(digest=digest))
