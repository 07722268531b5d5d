"""What pieces keep between runs."""

from sqlalchemy import Column, Double, Index, Integer, LargeBinary, String, Table

from ...store.tables import Packed, Serial, metadata, workspace_column

key_values = Table(
    "key_values",
    metadata,
    workspace_column(primary_key=True),
    Column("scope", String, primary_key=True),
    Column("owner", String, primary_key=True),
    # Bytes, since a key is the user's text and may hold a NUL.
    Column("key", LargeBinary, primary_key=True),
    Column("sealed", LargeBinary, nullable=False),
)


# A row outlives its trigger until the piece has been told so.
subscriptions = Table(
    "subscriptions",
    metadata,
    Column("trigger_id", String, primary_key=True),
    workspace_column(),
    Column("template_id", String, nullable=False),
    Column("token_digest", String, nullable=False, unique=True),
    Column("sealed_token", LargeBinary, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("state", Packed(), nullable=False),
)

piece_inbox = Table(
    "piece_inbox",
    metadata,
    Column("id", Serial, primary_key=True),
    workspace_column(),
    Column("trigger_id", String, nullable=False),
    Column("dedupe_key", String),
    Column("failures", Integer, nullable=False),
    Column("due_at", Double, nullable=False),
    Column("sealed_request", LargeBinary, nullable=False),
    Index(None, "trigger_id", "id"),
    sqlite_autoincrement=True,
)
