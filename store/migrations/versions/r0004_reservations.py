"""Adds reservations."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "reservations",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("accounts", sa.LargeBinary(), nullable=False),
        sa.Column("nanos", sa.BigInteger(), nullable=False),
        sa.Column("payer", sa.LargeBinary(), nullable=False),
        sa.Column("estimate", sa.LargeBinary(), nullable=False),
        sa.Column("holder", sa.String(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    with op.batch_alter_table("month_totals", schema=None) as batch_op:
        batch_op.add_column(sa.Column("held_nanos", sa.BigInteger(), server_default="0", nullable=False))

    with op.batch_alter_table("run_budgets", schema=None) as batch_op:
        batch_op.add_column(sa.Column("held_nanos", sa.BigInteger(), server_default="0", nullable=False))
    _forget_reports_cost()


def _forget_reports_cost() -> None:
    """No budget rests on an agent's own word."""
    store, query = op.get_bind(), sa.text("UPDATE agents SET spec = :spec WHERE workspace_id = :workspace AND id = :id")
    for workspace, agent_id, packed in store.execute(sa.text("SELECT workspace_id, id, spec FROM agents")).all():
        if (spec := json.loads(bytes(packed))).pop("reportsCost", None) is not None:
            store.execute(query, {"spec": json.dumps(spec).encode(), "workspace": workspace, "id": agent_id})
