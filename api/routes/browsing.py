"""A run in pieces, for pages."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import StreamingResponse

from ...control.runs.log_views import LogChunk, NodeView, RunOutline, child_nodes, log_chunk, run_outline, whole_text
from ...control.runs.sent_secrets import shown_of_run
from ...engine.scheduler.progress import StepStatus
from ...store import nodes, runs
from ..routing import Limit, NumberCursor, Page, TheServices, Viewer, page_of, workspace_router

router = workspace_router("log")

Seq = Annotated[int | None, Query(ge=1, lt=2**31)]


@router.get("/runs/{id}/outline")
async def get_run_outline(services: TheServices, caller: Viewer, id: str) -> RunOutline:
    """The run and its steps, without its input and state."""
    return await services.database.read(run_outline, services, caller.workspace, id)


@router.get("/runs/{id}/nodes")
async def list_nodes(
    services: TheServices,
    caller: Viewer,
    id: str,
    parent: Seq = None,
    status: StepStatus | None = None,
    limit: Limit = 100,
    cursor: Seq = None,
) -> Page[NodeView]:
    """One level of the tree: the nodes directly under `parent`, or the top-level steps."""
    run = await services.database.read(runs.find, caller.workspace, id)
    found = await services.database.read(child_nodes, run.id, parent, status, cursor or 0, limit + 1)
    return page_of(await shown_of_run(services, run, found), limit, lambda node: node, lambda node: node["seq"])


@router.get("/runs/{id}/logs/tail")
async def get_log_tail(
    services: TheServices, caller: Viewer, id: str, seq: Seq = None, cursor: NumberCursor = None
) -> Page[LogChunk]:
    """The end of the text. `next` leads back, to what came before."""
    run = await services.database.read(runs.find, caller.workspace, id)
    rows, earlier = await services.database.read(nodes.log_tail, run.id, seq, cursor)
    chunks = await shown_of_run(services, run, [log_chunk(row) for row in rows])
    return {"items": chunks, "next": None if earlier is None else str(earlier)}


@router.get("/runs/{id}/logs/text", response_class=StreamingResponse)
async def download_log(services: TheServices, caller: Viewer, id: str, seq: Seq = None) -> StreamingResponse:
    run = await services.database.read(runs.find, caller.workspace, id)
    text = whole_text(services, run, seq)
    headers = {"Content-Disposition": f'attachment; filename="{run.id}.log"', "X-Content-Type-Options": "nosniff"}
    return StreamingResponse(text, headers=headers, media_type="text/plain")
