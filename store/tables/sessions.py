"""Browsers that are signed in, and links that sign one in. Each stands for a token, and only digests are stored."""

from sqlalchemy import Column, Double, String, Table

from . import metadata, workspace_column

sessions = Table(
    "sessions",
    metadata,
    Column("digest", String, primary_key=True),
    workspace_column(),
    Column("token_digest", String, nullable=False),
    # None for a link.
    Column("proof_digest", String),
    Column("expires_at", Double, nullable=False, index=True),
)
