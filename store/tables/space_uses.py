"""Which runs have opened or worked in which space, so that its worktrees are not removed under them."""

from sqlalchemy import Column, String, Table

from . import metadata, workspace_column

space_uses = Table(
    "space_uses",
    metadata,
    workspace_column(primary_key=True),
    Column("space_id", String, primary_key=True),
    Column("run_id", String, primary_key=True, index=True),
)
