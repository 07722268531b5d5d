"""Adds meetings and symbols."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "indexed_files",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("repo", sa.String(), nullable=False),
        sa.Column("path", sa.String(), nullable=False),
        sa.Column("blob", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "repo", "path"),
    )
    op.create_table(
        "meetings",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("title", sa.LargeBinary(), nullable=True),
        sa.Column("summary", sa.LargeBinary(), nullable=True),
        sa.Column("speakers", sa.LargeBinary(), nullable=True),
        sa.Column("speaker_names", sa.LargeBinary(), nullable=True),
        sa.Column("action_items", sa.LargeBinary(), nullable=True),
        sa.Column("decisions", sa.LargeBinary(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("notes", sa.LargeBinary(), nullable=True),
        sa.Column("user_notes", sa.LargeBinary(), nullable=True),
        sa.Column("summary_instructions", sa.LargeBinary(), nullable=True),
        sa.Column("transcript", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("number"),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("meetings", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_meetings_workspace_id_id"), ["workspace_id", "id"], unique=True)

    op.create_table(
        "space_uses",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("space_id", sa.String(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "space_id", "run_id"),
    )
    with op.batch_alter_table("space_uses", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_space_uses_run_id"), ["run_id"], unique=False)

    op.create_table(
        "symbol_indexes",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("repo", sa.String(), nullable=False),
        sa.Column("commit_id", sa.String(), nullable=False),
        sa.Column("indexed_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "repo"),
    )
    op.create_table(
        "symbols",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("repo", sa.String(), nullable=False),
        sa.Column("path", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("folded", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("parent", sa.String(), nullable=True),
        sa.Column("line", sa.Integer(), nullable=False),
        sa.Column("end_line", sa.Integer(), nullable=False),
        sa.Column("signature", sa.String(), nullable=False),
    )
    with op.batch_alter_table("symbols", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_symbols_workspace_id_repo_path"), ["workspace_id", "repo", "path"], unique=False
        )
