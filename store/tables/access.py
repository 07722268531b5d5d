"""Workspaces, and what is private to each."""

from sqlalchemy import Column, Double, Index, LargeBinary, String, Table

from . import Packed, Serial, metadata, workspace_column

workspaces = Table(
    "workspaces",
    metadata,
    Column("id", String, primary_key=True),
    Column("created_at", Double, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", String, primary_key=True),
    workspace_column(),
    Column("name", String, nullable=False),
    Column("role", String, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
)

secrets = Table(
    "secrets",
    metadata,
    workspace_column(primary_key=True),
    Column("name", String, primary_key=True),
    Column("sealed", LargeBinary, nullable=False),
    Column("updated_at", Double, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True),
    workspace_column(),
    Column("at", Double, nullable=False),
    Column("actor", String, nullable=False),
    Column("action", String, nullable=False),
    Column("subject", String, nullable=False),
    Column("details", Packed(), nullable=False),
    Index(None, "workspace_id", "id"),
    sqlite_autoincrement=True,
)


leases = Table(
    "leases",
    metadata,
    workspace_column(primary_key=True),
    Column("name", String, primary_key=True),
    Column("holder", String, nullable=False),
    Column("expires_at", Double, nullable=False),
)
