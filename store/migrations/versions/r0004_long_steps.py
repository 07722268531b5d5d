"""Adds long steps."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "long_steps",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("execution", sa.String(), nullable=False),
        sa.Column("call_id", sa.String(), nullable=False),
        sa.Column("queue", sa.String(), nullable=False),
        sa.Column("worker", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    with op.batch_alter_table("long_steps", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_long_steps_call_id"), ["call_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_long_steps_run_id"), ["run_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_long_steps_worker_state"), ["worker", "state"], unique=False)
