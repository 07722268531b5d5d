"""Adds forge events."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    with op.batch_alter_table("github_polls", recreate="never") as batch_op:
        batch_op.add_column(sa.Column("issues_until", sa.String(), nullable=True))

    with op.batch_alter_table("pull_requests", recreate="never") as batch_op:
        batch_op.add_column(sa.Column("head_sha", sa.String(), nullable=True))
