"""What pieces keep between runs."""

from sqlalchemy import Column, Double, LargeBinary, String, Table

from . import metadata, workspace_column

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

leases = Table(
    "leases",
    metadata,
    workspace_column(primary_key=True),
    Column("name", String, primary_key=True),
    Column("holder", String, nullable=False),
    Column("expires_at", Double, nullable=False),
)
