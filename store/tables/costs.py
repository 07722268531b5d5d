"""What was spent, and what may be. Money is in billionths of a dollar, so that sums are exact."""

from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import BigInteger, Column, Double, Index, PrimaryKeyConstraint, String, Table

from . import Packed, Serial, metadata, table_of, workspace_column

# One row for each paid call. These stay when their run is deleted.
charges = Table(
    "charges",
    metadata,
    Column("id", Serial, primary_key=True),
    workspace_column(),
    Column("at", Double, nullable=False),
    Column("day", String, nullable=False),
    Column("charged_run", String, nullable=False),
    Column("template_id", String, nullable=False),
    Column("step_id", String, nullable=False),
    Column("agent_id", String),
    Column("model", String),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    # Null where the price is unknown.
    Column("nanos", BigInteger),
    # It has all that the overview's report reads, in that report's order.
    Index("ix_charges_by_day", "workspace_id", "day", "template_id", "nanos", "input_tokens", "output_tokens"),
)

# Kept up as charges come in, so that showing a run adds nothing up. The run's own path is empty; attempt 0 is all.


class CostTotal(NamedTuple):
    run_id: str
    path: str
    attempt: int
    workspace_id: str
    nanos: int
    tokens: int
    unpriced: int


cost_totals = table_of(
    "cost_totals",
    CostTotal,
    PrimaryKeyConstraint("run_id", "path", "attempt"),
    Column("nanos", BigInteger, nullable=False),
    Column("tokens", BigInteger, nullable=False),
)

# What a run and its retries have spent together: `run_id` is the family, and `call_key` is empty but for a child.
run_budgets = Table(
    "run_budgets",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("call_key", String, primary_key=True),
    workspace_column(),
    Column("nanos", BigInteger, nullable=False),
    # Set by a retry, in place of the pipeline's own budget.
    Column("limit_nanos", BigInteger),
    # What calls whose end nobody saw may have cost beyond their estimate. It counts against a budget.
    Column("held_nanos", BigInteger, nullable=False, server_default="0"),
)

month_totals = Table(
    "month_totals",
    metadata,
    workspace_column(primary_key=True),
    Column("month", String, primary_key=True),
    Column("nanos", BigInteger, nullable=False),
    Column("held_nanos", BigInteger, nullable=False, server_default="0"),
)

monthly_budgets = Table(
    "monthly_budgets",
    metadata,
    workspace_column(primary_key=True),
    Column("limit_nanos", BigInteger, nullable=False),
)


class Payer(NamedTuple):
    """The attempt that a charge belongs to."""

    workspace_id: str
    run_id: str
    template_id: str
    step_id: str
    path: str
    attempt: int


class Charge(NamedTuple):
    usd: Decimal | None
    """None if the price is unknown."""
    input_tokens: int = 0
    output_tokens: int = 0
    model: str | None = None
    agent_id: str | None = None


class Reservation(NamedTuple):
    """The most that a model call which is under way can cost."""

    id: str
    workspace_id: str
    accounts: list[str]
    """Of the budgets that it counts against."""
    nanos: int
    payer: Payer
    estimate: Charge
    """What is charged if its worker dies."""
    holder: str
    expires_at: float


reservations = table_of(
    "reservations",
    Reservation,
    PrimaryKeyConstraint("id"),
    Column("accounts", Packed(list[str]), nullable=False),
    Column("nanos", BigInteger, nullable=False),
    Column("payer", Packed(Payer), nullable=False),
    Column("estimate", Packed(Charge), nullable=False),
)
