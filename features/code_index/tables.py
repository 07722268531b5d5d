"""The symbol index. `repo` is a registered repository's id, or else the path of one."""

from sqlalchemy import Column, Double, Index, Integer, String, Table

from ...store.tables import metadata, workspace_column

symbol_indexes = Table(
    "symbol_indexes",
    metadata,
    workspace_column(primary_key=True),
    Column("repo", String, primary_key=True),
    Column("commit_id", String, nullable=False),
    Column("indexed_at", Double, nullable=False),
)

indexed_files = Table(
    "indexed_files",
    metadata,
    workspace_column(primary_key=True),
    Column("repo", String, primary_key=True),
    Column("path", String, primary_key=True),
    Column("blob", String, nullable=False),
)

symbols = Table(
    "symbols",
    metadata,
    workspace_column(),
    Column("repo", String, nullable=False),
    Column("path", String, nullable=False),
    Column("name", String, nullable=False),
    # Case-folded here, since SQLite folds only ASCII.
    Column("folded", String, nullable=False),
    Column("kind", String, nullable=False),
    Column("parent", String),
    Column("line", Integer, nullable=False),
    Column("end_line", Integer, nullable=False),
    Column("signature", String, nullable=False),
    Index(None, "workspace_id", "repo", "path"),
)
