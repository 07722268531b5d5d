"""Adds home id."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table("home", sa.Column("id", sa.String(), nullable=False), sa.PrimaryKeyConstraint("id"))
