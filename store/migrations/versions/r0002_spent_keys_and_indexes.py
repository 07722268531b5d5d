"""Adds spent keys and indexes."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "spent_keys",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("template_id", sa.String(), nullable=False),
        sa.Column("dedupe_key", sa.String(), nullable=False),
        sa.Column("started_run", sa.String(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "template_id", "dedupe_key"),
    )
    with op.batch_alter_table("spent_keys", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_spent_keys_created_at"), ["created_at"], unique=False)

    with op.batch_alter_table("charges", schema=None) as batch_op:
        batch_op.drop_index(batch_op.f("ix_charges_workspace_id_day"))
        batch_op.create_index(
            "ix_charges_by_day",
            ["workspace_id", "day", "template_id", "nanos", "input_tokens", "output_tokens"],
            unique=False,
        )

    with op.batch_alter_table("deliveries", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_deliveries_workspace_id_template_id_id"), ["workspace_id", "template_id", "id"], unique=False
        )

    with op.batch_alter_table("firings", schema=None) as batch_op:
        batch_op.drop_index(batch_op.f("ix_firings_trigger_id_id"))
        batch_op.create_index(
            batch_op.f("ix_firings_workspace_id_trigger_id_id"), ["workspace_id", "trigger_id", "id"], unique=False
        )

    with op.batch_alter_table("outbox", schema=None) as batch_op:
        batch_op.create_index(
            "ix_outbox_not_fired",
            ["id"],
            unique=False,
            sqlite_where=sa.text("coalesce(argument, '') <> 'fired'"),
            postgresql_where=sa.text("coalesce(argument, '') <> 'fired'"),
        )

    with op.batch_alter_table("runs", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_runs_workspace_id_finished_at"), ["workspace_id", "finished_at"], unique=False
        )

    with op.batch_alter_table("waits", schema=None) as batch_op:
        batch_op.add_column(sa.Column("match_paths", sa.LargeBinary(), nullable=True))
        batch_op.add_column(sa.Column("match_values", sa.LargeBinary(), nullable=True))
        batch_op.drop_index(batch_op.f("ix_waits_workspace_id_open_kind_topic"))
        batch_op.create_index(
            "ix_waits_by_match", ["workspace_id", "open", "kind", "topic", "match_paths", "match_values"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_waits_workspace_id_open_kind_opened_at_id"),
            ["workspace_id", "open", "kind", "opened_at", "id"],
            unique=False,
        )
