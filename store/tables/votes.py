"""Votes at gates, and the codes that let a signal cast one."""

from typing import NamedTuple

from sqlalchemy import Column, Index, PrimaryKeyConstraint

from ...engine.jsondata import Json
from . import Packed, table_of
from .access import Author


class StoredVote(NamedTuple):
    gate_id: str
    position: int
    workspace_id: str
    run_id: str
    voter: Author
    full_name: str
    decision: str
    reason: str | None
    form_values: dict[str, Json]
    via: str
    at: float


votes = table_of(
    "votes",
    StoredVote,
    PrimaryKeyConstraint("gate_id", "position"),
    Column("voter", Packed(Author), nullable=False),
    Column("reason", Packed()),
    Column("form_values", Packed(), nullable=False),
    Index(None, "run_id"),
)


class DecisionCode(NamedTuple):
    digest: str
    workspace_id: str
    run_id: str
    gate_id: str
    holder: Author
    decision: dict[str, Json]
    """The one request that it stands for."""
    expires_at: float
    spent_by: str | None
    """The call that first saw it."""


decision_codes = table_of(
    "decision_codes",
    DecisionCode,
    PrimaryKeyConstraint("digest"),
    Column("holder", Packed(Author), nullable=False),
    Column("decision", Packed(), nullable=False),
    Index(None, "run_id"),
)
