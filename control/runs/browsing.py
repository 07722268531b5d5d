"""A run in the pieces that a page shows, each of which stays small however large the run is."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, func, select

from ...engine.errors import NotFound
from ...engine.scheduler.progress import OPEN_STEP, StepStatus
from ...store import costs, nodes, runs
from ...store.runs import PipelineRun
from ...store.tables.runs import log_chunks
from ...store.tables.runs import nodes as nodes_table
from ...store.tables.runs import runs as runs_table
from ..services import Services
from .log_views import LogChunk, NodeView, log_chunk, node_view
from .sent_secrets import masked_view, masker_of_run
from .views import RunSummary, run_summary

_TAIL_BYTES = 96 * 1024
_TAIL_CHUNKS = 1000
_BYTES_A_LEVEL = 4


class RunOutline(RunSummary):
    nodes: list[NodeView]
    """One for each step reached. In a loop: the one that failed the run, else an open one, else the last."""
    cause: NodeView | None
    retriedAs: str | None


def run_outline(connection: Connection, services: Services, workspace: str, run_id: str) -> RunOutline:
    run, column = runs.find(connection, workspace, run_id), nodes_table.c
    cause = _cause(connection, run)
    to_cause = (*cause.entry.trail, cause.seq) if cause else ()
    last = func.max(column.seq)
    is_open = column.status.in_([status.value for status in OPEN_STEP])
    telling = func.coalesce(last.filter(column.seq.in_(to_cause)), last.filter(is_open), last)
    chosen = select(telling).where(column.run_id == run.id, column.role == "step").group_by(column.step_id)
    rows = connection.execute(select(nodes_table).filter_by(run_id=run.id).where(column.seq.in_(chosen))).all()
    retries = select(runs_table.c.id).filter_by(family=run.family, retry_of=run.id)
    outline: RunOutline = {
        **run_summary(services, run, costs.of_run(connection, run.id)),
        "nodes": node_views(connection, run.id, rows),
        "cause": node_views(connection, run.id, [cause])[0] if cause else None,
        "retriedAs": connection.scalar(retries.order_by(runs_table.c.number.desc()).limit(1)),
    }
    return masked_view(masker_of_run(connection, services, run), outline)


def _cause(connection: Connection, run: PipelineRun) -> Row[Any] | None:
    if run.failed_step is None:
        return None
    failed = select(nodes_table).filter_by(run_id=run.id, status=StepStatus.FAILED.value)
    with connection.execute(failed.order_by(nodes_table.c.seq.desc()).execution_options(yield_per=20)) as rows:
        return next((row for row in rows if row.entry.path == run.failed_step), None)


def node_views(connection: Connection, run_id: str, rows: Sequence[Row[Any]]) -> list[NodeView]:
    spent = costs.of_paths(connection, run_id, [row.entry.path for row in rows])
    return [node_view(run_id, row, spent) for row in rows]


def children(
    connection: Connection, run: PipelineRun, parent: int | None, status: StepStatus | None, after: int, limit: int
) -> list[NodeView]:
    """The nodes directly under one, or the top-level steps, in the order opened."""
    prefix, position = b"", nodes_table.c.position
    if parent:
        if not (row := nodes.by_seq(connection, run.id, parent)):
            raise NotFound(f"Run {run.id} has no node {parent}.")
        prefix = row.position
    query = (
        select(nodes_table)
        .filter_by(run_id=run.id, **({"status": status.value} if status else {}))
        .where(position > prefix + after.to_bytes(_BYTES_A_LEVEL), position < prefix + b"\xff")
        .where(func.length(position) == len(prefix) + _BYTES_A_LEVEL)
    )
    return node_views(connection, run.id, connection.execute(query.order_by(position).limit(limit)).all())


def log_tail(
    connection: Connection, run: PipelineRun, seq: int | None, before: int | None
) -> tuple[list[LogChunk], int | None]:
    """The last screenfuls of text in the order written and, if there is more before them, the id of the first."""
    query = select(log_chunks).filter_by(run_id=run.id, **({"seq": seq} if seq else {}))
    query = query if before is None else query.where(log_chunks.c.id < before)
    query = query.order_by(log_chunks.c.id.desc()).limit(_TAIL_CHUNKS + 1)
    found: list[Row[Any]] = []
    size, earlier = 0, None
    with connection.execute(query.execution_options(yield_per=20)) as rows:
        for row in rows:
            if size >= _TAIL_BYTES or len(found) == _TAIL_CHUNKS:
                earlier = found[-1].id
                break
            found.append(row)
            size += len(row.text)
    return [log_chunk(row) for row in reversed(found)], earlier
