"""The execution log as people see it: the tree, one node, the text, and what is new."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row
from typing_extensions import TypedDict

from ..activities.values import shown
from ..engine.errors import NotFound
from ..engine.jsondata import Json
from ..engine.scheduler.progress import Node, Role, RunStatus, StepStatus
from ..store import costs, nodes, runs
from ..store.costs import NOTHING, Spent
from ..store.runs import PipelineRun
from .times import iso
from .views import attempts_of

_NEWS_AT_ONCE = 2_000


class NodeView(TypedDict):
    runId: str
    seq: int
    parentSeq: int | None
    stepId: str
    path: str
    role: Role
    status: StepStatus
    depth: int
    attempts: int
    error: str | None
    routes: list[str]
    startedAt: str
    finishedAt: str | None
    childRunId: str | None
    kept: bool
    progress: dict[str, Json] | None
    costUsd: float | None
    tokens: int


class AttemptView(TypedDict):
    runId: str
    attempt: int
    startedAt: str
    finishedAt: str | None
    error: str | None
    costUsd: float | None
    tokens: int


class NodeDetail(NodeView):
    input: Json
    output: Json
    history: list[AttemptView]


class LogChunk(TypedDict):
    seq: int
    stepId: str
    path: str
    attempt: int
    stream: str
    text: str
    at: str


def _spent_by(connection: Connection, run_id: str, rows: Sequence[Row[Any]]) -> dict[str, Spent]:
    return costs.of_paths(connection, run_id, [row.entry.path for row in rows])


def node_view(run_id: str, row: Row[Any], spent: dict[str, Spent], depth: int = 0) -> NodeView:
    node: Node = row.entry
    usd, tokens = spent.get(node.path, NOTHING)
    return {
        "runId": run_id,
        "seq": node.seq,
        "parentSeq": node.trail[-1] if node.trail else None,
        "stepId": node.step,
        "path": node.path,
        "role": node.role,
        "status": node.status,
        "depth": depth + len(node.trail),
        "attempts": attempts_of(node),
        "error": node.error,
        "routes": node.routes,
        "startedAt": iso(node.started_at),
        "finishedAt": iso(node.finished_at),
        "childRunId": node.child_run,
        "kept": node.kept,
        "progress": row.live and row.live["progress"],
        "costUsd": usd,
        "tokens": tokens,
    }


def tree(
    connection: Connection, run_id: str, after: list[bytes], limit: int, depth: int = 0
) -> tuple[list[NodeView], list[bytes]]:
    """Some nodes, depth first through child runs, and the place of the last: a position in each run down to it."""
    found: list[NodeView] = []
    last = after
    rows = nodes.depth_first(connection, run_id, after[0] if after else b"", limit + 1)
    spent = _spent_by(connection, run_id, rows)
    # The node at `after` has been given, but perhaps not all of its child run.
    for row in rows:
        given = bool(after) and row.position == after[0]
        if len(found) == limit:
            break
        if not given:
            found.append(node_view(run_id, row, spent, depth))
            last = [row.position]
        if row.entry.child_run and len(found) < limit:
            below = depth + len(row.entry.trail) + 1
            inner, place = tree(connection, row.entry.child_run, after[1:] if given else [], limit - len(found), below)
            found += inner
            last = [row.position, *place]
    return found, last


def node_detail(connection: Connection, run: PipelineRun, seq: int) -> NodeDetail:
    if not (row := nodes.by_seq(connection, run.id, seq)):
        raise NotFound(f"Run {run.id} has no node {seq}.")
    node: Node = row.entry
    # A kept node repeats the attempts of the run that made them, and its input is there too.
    history: list[AttemptView] = []
    input = node.input if node.input is not None else row.live and row.live["input"]
    earlier: PipelineRun | None = run
    same: Node | None = node
    while earlier:
        if same and not same.kept:
            history = [*_attempts(connection, earlier.id, same), *history]
            input = same.input if input is None and node.kept else input
        earlier = runs.by_id(connection, earlier.retry_of) if earlier.retry_of else None
        same = nodes.by_path(connection, earlier.id, node) if earlier else None
    output = shown(connection, run.workspace_id, run.family, node.output)
    view = node_view(run.id, row, _spent_by(connection, run.id, [row]))
    return {**view, "input": input, "output": output, "history": history}


def _attempts(connection: Connection, run_id: str, node: Node) -> list[AttemptView]:
    spent = costs.of_attempts(connection, run_id, node.path)
    return [
        {
            "runId": run_id,
            "attempt": attempt.number,
            "startedAt": iso(attempt.started_at),
            "finishedAt": iso(attempt.finished_at),
            "error": attempt.error,
            "costUsd": spent.get(attempt.number, NOTHING).usd,
            "tokens": spent.get(attempt.number, NOTHING).tokens,
        }
        for attempt in node.attempts
    ]


def log_chunk(row: Row[Any]) -> LogChunk:
    return {
        "seq": row.seq,
        "stepId": row.step_id,
        "path": row.path,
        "attempt": row.attempt,
        "stream": row.stream,
        "text": row.text.decode(),
        "at": iso(row.at),
    }


@dataclass
class News:
    status: RunStatus
    nodes: list[NodeView]
    chunks: list[LogChunk]
    seen: tuple[int, int, int]
    """The revision and seq of the last node, and the id of the last chunk."""
    more: bool


def news_since(connection: Connection, run_id: str, seen: tuple[int, int, int]) -> News:
    # The status first: if it is final, what is read after it is all that there will be.
    if not (run := runs.by_id(connection, run_id)):
        raise NotFound(f"There is no run '{run_id}'.")
    revision, seq, chunk_id = seen
    changed = nodes.changed_since(connection, run_id, revision, seq, _NEWS_AT_ONCE)
    chunks, more_text = nodes.log_page(connection, run_id, chunk_id, _NEWS_AT_ONCE)
    if changed:
        revision, seq = changed[-1].revision, changed[-1].entry.seq
    spent = _spent_by(connection, run_id, changed)
    return News(
        RunStatus(run.status),
        [node_view(run_id, row, spent) for row in changed],
        [log_chunk(row) for row in chunks],
        (revision, seq, chunks[-1].id if chunks else chunk_id),
        more_text or len(changed) >= _NEWS_AT_ONCE,
    )
