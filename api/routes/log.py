"""A run's execution log: its tree, its nodes, its text, and all three as they happen."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Annotated

from fastapi import Header, Path, Query
from fastapi.responses import StreamingResponse

from ...control.hub import Hub
from ...control.log_views import LogChunk, News, NodeDetail, NodeView, log_chunk, news_since, node_detail, tree
from ...control.sent_secrets import shown_of_run
from ...engine.jsondata import encode
from ...engine.scheduler.progress import OPEN_RUN, OPEN_STEP
from ...store import nodes, runs
from ...store.runs import PipelineRun
from ..routing import Limit, NumberCursor, Page, TheHub, Viewer, workspace_router

router = workspace_router("log")

_KEEP_ALIVE_SECONDS = 10


@router.get("/runs/{id}/tree")
async def get_tree(
    hub: TheHub,
    caller: Viewer,
    id: str,
    limit: Limit = 5000,
    cursor: Annotated[str, Query(pattern=r"^(([0-9a-f]{8})+(\.([0-9a-f]{8})+)*)?$")] = "",
) -> Page[NodeView]:
    """Depth first, through loops and child runs."""
    run = await hub.database.read(runs.find, caller.workspace, id)
    after = [bytes.fromhex(part) for part in cursor.split(".") if part]
    found, last = await hub.database.read(tree, run.id, after, limit)
    more = len(found) == limit and (await hub.database.read(tree, run.id, last, 1))[0]
    found = await shown_of_run(hub, run, found)
    return {"items": found, "next": ".".join(part.hex() for part in last) if more else None}


@router.get("/runs/{id}/nodes/{seq}")
async def get_node(hub: TheHub, caller: Viewer, id: str, seq: Annotated[int, Path(ge=1, lt=2**31)]) -> NodeDetail:
    run = await hub.database.read(runs.find, caller.workspace, id)
    return await shown_of_run(hub, run, await hub.database.read(node_detail, run, seq))


@router.get("/runs/{id}/logs")
async def get_logs(
    hub: TheHub,
    caller: Viewer,
    id: str,
    step_id: Annotated[str | None, Query(alias="stepId")] = None,
    seq: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
    limit: Limit = 1000,
    cursor: NumberCursor = None,
) -> Page[LogChunk]:
    """Chunks of text, in the order written."""
    run = await hub.database.read(runs.find, caller.workspace, id)
    filters = {name: value for name, value in (("step_id", step_id), ("seq", seq)) if value}
    rows, more = await hub.database.read(nodes.log_page, run.id, cursor or 0, limit, **filters)
    chunks = await shown_of_run(hub, run, [log_chunk(row) for row in rows])
    return {"items": chunks, "next": str(rows[-1].id) if more else None}


@router.get("/runs/{id}/events", response_class=StreamingResponse)
async def follow_run(
    hub: TheHub,
    caller: Viewer,
    id: str,
    last_event_id: Annotated[str, Header(pattern=r"^[0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,18}$")] = "0.0.0",
) -> StreamingResponse:
    """Server-sent events, `node`, `log` and `run`, from the run's beginning to its end."""
    run = await hub.database.read(runs.find, caller.workspace, id)
    revision, seq, chunk = map(int, last_event_id.split("."))
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(_follow(hub, run, (revision, seq, chunk)), headers=headers, media_type="text/event-stream")


async def _follow(hub: Hub, run: PipelineRun, seen: tuple[int, int, int]) -> AsyncIterator[bytes]:
    status, spoke_at = None, time.monotonic()
    async with aclosing(hub.changes.watch(run.id)) as changes:
        async for _ in changes:
            more = True
            while more:
                news = await hub.database.read(news_since, run.id, seen)
                news.nodes = await shown_of_run(hub, run, news.nodes)
                news.chunks = await shown_of_run(hub, run, news.chunks)
                seen, more = news.seen, news.more
                events = list(_events(news))
                if not more and news.status is not status:
                    status = news.status
                    events.append(_event("run", {"status": status}))
                if events:
                    # On the last only, so that a client that is cut off halfway is sent the batch again.
                    events[-1] = b"id: %d.%d.%d\n" % seen + events[-1]
                if events or time.monotonic() - spoke_at > _KEEP_ALIVE_SECONDS:
                    spoke_at = time.monotonic()
                    yield b"".join(events) or b":\n\n"
            if status not in OPEN_RUN:
                return


def _events(news: News) -> Iterator[bytes]:
    """A node's text, and the nodes under it, come after it opens and before it closes."""
    yield from (_event("node", node) for node in news.nodes if node["status"] in OPEN_STEP)
    yield from (_event("log", chunk) for chunk in news.chunks)
    closed = [node for node in news.nodes if node["status"] not in OPEN_STEP]
    last_under: dict[int | None, int] = {}
    for at, node in sorted(enumerate(closed), key=lambda placed: -placed[1]["depth"]):
        last_under[node["seq"]] = last = max(at, last_under.get(node["seq"], at))
        last_under[node["parentSeq"]] = max(last, last_under.get(node["parentSeq"], last))
    closed.sort(key=lambda node: (last_under[node["seq"]], -node["depth"]))
    yield from (_event("node", node) for node in closed)


def _event(name: str, data: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), encode(data))
