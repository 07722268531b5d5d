"""Workspaces, and what is private to each."""

from sqlalchemy import Column, Double, LargeBinary, String, Table

from . import metadata, workspace_column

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
