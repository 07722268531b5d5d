"""Searching a repository's symbol index."""

from typing import Annotated

from fastapi import Query
from typing_extensions import TypedDict

from ...api.routing import Limit, NumberCursor, Page, TheServices, Viewer, page_of, workspace_router
from .service import search_registered
from .tables import StoredSymbol

router = workspace_router("repos")


class Symbol(TypedDict):
    name: str
    kind: str
    parent: str | None
    path: str
    line: int
    endLine: int
    signature: str


def _view(row: StoredSymbol) -> Symbol:
    return {
        "name": row.name,
        "kind": row.kind,
        "parent": row.parent,
        "path": row.path,
        "line": row.line,
        "endLine": row.end_line,
        "signature": row.signature,
    }


@router.get("/repos/{id}/symbols")
async def search_symbols(
    services: TheServices,
    caller: Viewer,
    id: str,
    q: Annotated[str, Query(max_length=400, description="A part of a name, or `Class.method`.")] = "",
    kind: Annotated[str | None, Query(max_length=40)] = None,
    limit: Limit = 50,
    cursor: NumberCursor = None,
) -> Page[Symbol]:
    """Equal names first, then those that start with `q`, then those that hold it."""
    offset = cursor or 0
    rows = await services.database.read(search_registered, caller.workspace, id, q, kind, offset, limit + 1)
    return page_of(rows, limit, _view, lambda _: offset + limit)
