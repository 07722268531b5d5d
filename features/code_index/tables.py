"""The symbol index. `repo` is a registered repository's id, or else the path of one."""

import re
import time
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from sqlalchemy import Column, Connection, Double, Index, String, Table, case, delete, func, select

from ...store.database import advisory_lock, all_rows, first_row, upsert
from ...store.tables import metadata, table_of, workspace_column

_PATHS_A_STATEMENT = 2000
_PARSED_FIELDS = ("name", "kind", "parent", "line", "end_line", "signature")

ParsedSymbol: TypeAlias = list[str | int | None]
"""The fields of `parsing.Symbol`, as its program prints them."""


class StoredSymbol(NamedTuple):
    workspace_id: str
    repo: str
    path: str
    name: str
    folded: str
    """The name, case-folded here, since SQLite folds only ASCII."""
    kind: str
    parent: str | None
    line: int
    end_line: int
    signature: str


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

symbols = table_of("symbols", StoredSymbol, Index(None, "workspace_id", "repo", "path"))


def indexed_commit(connection: Connection, workspace: str, repo: str) -> str | None:
    return first_row(connection, str, select(symbol_indexes.c.commit_id).filter_by(workspace_id=workspace, repo=repo))


def search(
    connection: Connection, workspace: str, repo: str, query: str, kind: str | None, offset: int, limit: int
) -> list[StoredSymbol]:
    """Names that hold the query, in any case: equal ones first, then those that start with it. `A.b` is b in A."""
    *outer, name = re.split(r"\.|::", query.strip())
    folded, name = symbols.c.folded, name.casefold()
    found = select(symbols).filter_by(workspace_id=workspace, repo=repo).where(folded.contains(name, autoescape=True))
    if outer:
        found = found.where(func.lower(symbols.c.parent) == func.lower(outer[-1]))
    if kind:
        found = found.filter_by(kind=kind.lower())
    rank = case((folded == name, 0), (folded.startswith(name, autoescape=True), 1), else_=2)
    ordered = found.order_by(rank, symbols.c.path, symbols.c.line, symbols.c.name)
    return all_rows(connection, StoredSymbol, ordered.offset(offset).limit(limit))


def replace_files(
    connection: Connection,
    key: dict[str, str],
    paths: list[str],
    parsed: Sequence[tuple[str, str, list[ParsedSymbol]]] = (),
) -> None:
    """Removes `paths`, and adds `parsed`: each a path, its blob and its symbols.

    A file and its symbols change together, so an interrupted update goes on from where it was.
    """
    advisory_lock(connection, "symbols", *key.values())
    for table in (symbols, indexed_files):
        for start in range(0, len(paths), _PATHS_A_STATEMENT):
            some = paths[start : start + _PATHS_A_STATEMENT]
            connection.execute(delete(table).filter_by(**key).where(table.c.path.in_(some)))
    files = [{**key, "path": path, "blob": blob} for path, blob, _ in parsed]
    rows = [
        {**key, "path": path, "folded": str(symbol[0]).casefold(), **dict(zip(_PARSED_FIELDS, symbol, strict=True))}
        for path, _, found in parsed
        for symbol in found
    ]
    for table, values in ((indexed_files, files), (symbols, rows)):
        if values:
            connection.execute(table.insert(), values)


def indexed_blobs(connection: Connection, key: dict[str, str]) -> dict[str, str]:
    rows = connection.execute(select(indexed_files.c.path, indexed_files.c.blob).filter_by(**key))
    return {row.path: row.blob for row in rows}


def mark_indexed(connection: Connection, key: dict[str, str], commit: str) -> int:
    """Gives the number of its symbols."""
    now = {"commit_id": commit, "indexed_at": time.time()}
    upsert(connection, symbol_indexes, {**key, **now}, now)
    return connection.scalar(select(func.count()).select_from(symbols).filter_by(**key)) or 0
