"""Adds plans."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "orchestrations",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("goal", sa.String(), nullable=False),
        sa.Column("ticket_id", sa.String(), nullable=True),
        sa.Column("awaits_approval", sa.Boolean(), nullable=False),
        sa.Column("family", sa.String(), nullable=True),
        sa.Column("run_id", sa.String(), nullable=True),
        sa.Column("reason", sa.String(), nullable=True),
        sa.Column("key", sa.String(), nullable=True),
        sa.Column("proposed_by", sa.String(), nullable=False),
        sa.Column("proposed_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.Column("approvals", sa.LargeBinary(), nullable=False),
        sa.Column("failed_parts", sa.LargeBinary(), nullable=False),
        sa.Column("terms", sa.LargeBinary(), nullable=False),
        sa.Column("proposal", sa.LargeBinary(), nullable=False),
        sa.Column("deliverable", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("id"),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("orchestrations", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_orchestrations_workspace_id_awaits_approval_number"),
            ["workspace_id", "awaits_approval", "number"],
            unique=False,
        )
        batch_op.create_index(batch_op.f("ix_orchestrations_workspace_id_key"), ["workspace_id", "key"], unique=True)
        batch_op.create_index(
            batch_op.f("ix_orchestrations_workspace_id_number"), ["workspace_id", "number"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_orchestrations_workspace_id_status_number"),
            ["workspace_id", "status", "number"],
            unique=False,
        )
