"""Meetings. They outlive the runs that wrote them up."""

from sqlalchemy import Column, Double, Index, String, Table

from ...store.tables import Packed, Serial, metadata, workspace_column

meetings = Table(
    "meetings",
    metadata,
    Column("number", Serial, primary_key=True),
    workspace_column(),
    Column("id", String, nullable=False),
    Column("title", Packed()),
    Column("summary", Packed()),
    Column("speakers", Packed()),
    Column("speaker_names", Packed()),
    Column("action_items", Packed()),
    Column("decisions", Packed()),
    Column("created_at", Double, nullable=False),
    Column("notes", Packed()),
    Column("user_notes", Packed()),
    Column("summary_instructions", Packed()),
    Column("transcript", Packed()),
    Index(None, "workspace_id", "id", unique=True),
    sqlite_autoincrement=True,
)
