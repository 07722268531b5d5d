"""Keeping the symbol index of a repository, and searching it."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, case, delete, func, select

from ...activities.step_services import StepService
from ...engine.errors import NotFound
from ...engine.jsondata import Json
from ...store.database import advisory_lock, insert
from ..agents.tools import Tool, ToolError, tool_of
from ..spaces import repos, worktrees
from ..spaces.git import Git
from .languages import language_of
from .sources import SourceFile, batches, parse_files, source_files
from .tables import indexed_files, symbol_indexes, symbols

_FIELDS = ("name", "kind", "parent", "line", "end_line", "signature")
_PATHS_A_STATEMENT = 2000
_MOST_FOR_AN_AGENT = 50


def indexed_commit(connection: Connection, workspace: str, repo: str) -> str | None:
    found: str | None = connection.scalar(
        select(symbol_indexes.c.commit_id).filter_by(workspace_id=workspace, repo=repo)
    )
    return found


def search(
    connection: Connection, workspace: str, repo: str, query: str, kind: str | None, offset: int, limit: int
) -> Sequence[Row[Any]]:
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
    return connection.execute(ordered.offset(offset).limit(limit)).all()


def search_registered(
    connection: Connection, workspace: str, name: str, query: str, kind: str | None, offset: int, limit: int
) -> Sequence[Row[Any]]:
    repo = repos.find_repo(connection, workspace, name).id
    if not indexed_commit(connection, workspace, repo):
        raise NotFound(
            f"The repository '{repo}' has not been indexed. Run `stepwell run index_code -i repo_id={repo}`."
        )
    return search(connection, workspace, repo, query, kind, offset, limit)


def _replace(
    connection: Connection, key: dict[str, str], paths: list[str], parsed: Sequence[tuple[SourceFile, list[Any]]] = ()
) -> None:
    """A file and its symbols change together, so an interrupted update goes on from where it was."""
    advisory_lock(connection, "symbols", *key.values())
    for table in (symbols, indexed_files):
        for start in range(0, len(paths), _PATHS_A_STATEMENT):
            some = paths[start : start + _PATHS_A_STATEMENT]
            connection.execute(delete(table).filter_by(**key).where(table.c.path.in_(some)))
    files = [{**key, "path": file.path, "blob": file.blob} for file, _ in parsed]
    rows = [
        {**key, "path": file.path, "folded": symbol[0].casefold(), **dict(zip(_FIELDS, symbol, strict=True))}
        for file, found in parsed
        for symbol in found
    ]
    for table, values in ((indexed_files, files), (symbols, rows)):
        if values:
            connection.execute(table.insert(), values)


def _blobs(connection: Connection, key: dict[str, str]) -> dict[str, str]:
    rows = connection.execute(select(indexed_files.c.path, indexed_files.c.blob).filter_by(**key))
    return {row.path: row.blob for row in rows}


def _finish(connection: Connection, key: dict[str, str], commit: str) -> int:
    now = {"commit_id": commit, "indexed_at": time.time()}
    statement = insert(connection, symbol_indexes).values(**key, **now)
    connection.execute(statement.on_conflict_do_update(index_elements=list(key), set_=now))
    return connection.scalar(select(func.count()).select_from(symbols).filter_by(**key)) or 0


class SymbolIndexOf(StepService):
    async def update(self, repo: str) -> Json:
        context, database, git = self.context, self.services.database, self.context.service(Git)
        source = await worktrees.source_named(self.services, context, repo)
        key = {"workspace_id": context.workspace_id, "repo": source.repo_id or str(source.repository)}
        found = await source_files(git, source.repository, source.commit)
        files = [file for file in found if file.can_be_indexed]
        async with git.turn_at(Path("symbols", context.workspace_id, key["repo"].lstrip("/"))):
            known = await database.read(_blobs, key)
            changed, done = [file for file in files if known.pop(file.path, None) != file.blob], 0
            for batch in batches(changed):
                parsed = list(zip(batch, await parse_files(source.repository, batch), strict=True))
                await database.write(_replace, key, [file.path for file in batch], parsed)
                context.progress(done := done + len(batch), len(changed), "files parsed")
            await database.write(_replace, key, list(known))
            count = await database.write(_finish, key, source.commit)
        return {
            "repo": source.repo_id or source.name,
            "commit": source.commit,
            "files": len(files),
            "symbols": count,
            "parsed": len(changed),
            "unchanged": len(files) - len(changed),
            "removed": len(known),
            "skipped": len(found) - len(files),
            "languages": dict(Counter(language.name for file in files if (language := language_of(file.path)))),
        }

    async def tools(self, space_id: str) -> list[Tool]:
        workspace, database = self.context.workspace_id, self.services.database
        made = [one for one in await database.read(worktrees.of_space, workspace, space_id) if one.ready]
        indexed = [
            (one.repo_id or one.repository, f"{Path(one.path).name}/" if len(made) > 1 else "")
            for one in made
            if await database.read(indexed_commit, workspace, one.repo_id or one.repository)
        ]

        async def find_symbols(name: str) -> str:
            """Finds where classes, functions and types are defined, by a part of their name or as Class.method.

            It looks in an index, which may be older than the checkout: use `search` for what has just changed.
            """
            if not name.isprintable():
                raise ToolError("that is not a name")
            lines = []
            for repo, folder in indexed:
                rows = await database.read(search, workspace, repo, name, None, 0, _MOST_FOR_AN_AGENT + 1)
                for row in rows[:_MOST_FOR_AN_AGENT]:
                    whole = f"{row.parent}.{row.name}" if row.parent else row.name
                    lines.append(f"{folder}{row.path}:{row.line}: {row.kind} {whole}: {row.signature}")
                lines += ["[There are more. Give more of the name.]"] if len(rows) > _MOST_FOR_AN_AGENT else []
            return "\n".join(lines) or "The index has no such symbol."

        return [tool_of(find_symbols, repeatable=True)] if indexed else []
