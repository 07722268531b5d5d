"""Adds operating from git."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "pauses",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("template_id", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=True),
        sa.Column("paused_by", sa.String(), nullable=False),
        sa.Column("paused_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "template_id"),
    )
    op.create_table(
        "variables",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=True),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("updated_by", sa.String(), nullable=False),
        sa.Column("authors", sa.LargeBinary(), server_default='[["someone unknown",""]]', nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "name"),
    )
    with op.batch_alter_table("run_data", schema=None) as batch_op:
        batch_op.add_column(sa.Column("variables", sa.LargeBinary(), nullable=True))
        batch_op.add_column(sa.Column("retry", sa.LargeBinary(), nullable=True))

    with op.batch_alter_table("runs", schema=None) as batch_op:
        batch_op.add_column(sa.Column("is_backfill", sa.Boolean(), server_default=sa.false(), nullable=False))
        batch_op.add_column(sa.Column("was_paused", sa.Boolean(), server_default=sa.false(), nullable=False))
        batch_op.add_column(sa.Column("supersedes", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("superseded_by", sa.String(), nullable=True))
