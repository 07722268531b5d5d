"""Browsers that are signed in, and links that sign one in. Each stands for a token, and only digests are stored."""

from typing import NamedTuple

from sqlalchemy import Column, Double, String, Table

from . import metadata, workspace_column


class Session(NamedTuple):
    digest: str
    workspace_id: str
    token_digest: str
    proof_digest: str | None
    expires_at: float


sessions = Table(
    "sessions",
    metadata,
    Column("digest", String, primary_key=True),
    workspace_column(),
    Column("token_digest", String, nullable=False),
    # None for a link.
    Column("proof_digest", String),
    Column("expires_at", Double, nullable=False, index=True),
    info={"row": Session},
)
