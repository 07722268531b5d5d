"""Reading the execution log, and closing it when a run ends."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection, Row, Select, bindparam, delete, func, or_, select, tuple_, update

from ..engine.scheduler.progress import OPEN_STEP, Node, StepStatus
from .runs import PipelineRun
from .tables.runs import log_chunks, nodes

_of_run = nodes.c.run_id == bindparam("run")
_is_open = or_(*(nodes.c.status == status.value for status in OPEN_STEP))
_ROWS: Select[Any] = select(nodes.c.entry, nodes.c.live, nodes.c.position, nodes.c.revision).where(_of_run)
_latest = select(func.max(nodes.c.seq)).where(_of_run, nodes.c.role == "step").group_by(nodes.c.step_id)
_LATEST = select(nodes.c.entry).where(_of_run, nodes.c.seq.in_(_latest))
_LOOSE = select(nodes.c.entry).where(_of_run, or_(_is_open, nodes.c.seq > bindparam("last")))
_LOG_PAGE_BYTES = 1024 * 1024


def latest_of_each_step(connection: Connection, run_id: str) -> list[Node]:
    return list(connection.scalars(_LATEST, {"run": run_id}))


def depth_first(connection: Connection, run_id: str, start: bytes, limit: int) -> Sequence[Row[Any]]:
    query = _ROWS.where(nodes.c.position >= start).order_by(nodes.c.position).limit(limit)
    return connection.execute(query, {"run": run_id}).all()


def changed_since(connection: Connection, run_id: str, revision: int, seq: int, limit: int) -> Sequence[Row[Any]]:
    """`limit` nodes and the rest of their last write, which may hold the items of a loop that it also closed."""
    order = nodes.c.revision, nodes.c.seq
    query = _ROWS.where(tuple_(*order) > (revision, seq)).order_by(*order)
    last = connection.execute(query.offset(limit - 1).limit(1), {"run": run_id}).first()
    return connection.execute(query.where(nodes.c.revision <= last.revision) if last else query, {"run": run_id}).all()


def by_seq(connection: Connection, run_id: str, seq: int) -> Row[Any] | None:
    return connection.execute(_ROWS.where(nodes.c.seq == seq), {"run": run_id}).first()


def in_range(connection: Connection, run_id: str, seqs: range) -> list[Node]:
    query = select(nodes.c.entry).filter_by(run_id=run_id).where(nodes.c.seq.between(seqs.start, seqs.stop - 1))
    return list(connection.scalars(query))


def by_path(connection: Connection, run_id: str, like: Node) -> Node | None:
    """The node of another run that stands where this one does."""
    query = select(nodes.c.entry).filter_by(run_id=run_id, step_id=like.step, role=like.role)
    return next((node for node in connection.scalars(query) if node.path == like.path), None)


def log_page(
    connection: Connection, /, run_id: str, after: int, limit: int, **filters: Any
) -> tuple[list[Row[Any]], bool]:
    """Chunks of text in the order written, and whether there may be more."""
    query = select(log_chunks).filter_by(run_id=run_id, **filters).where(log_chunks.c.id > after)
    page, size = [], 0
    with connection.execute(query.order_by(log_chunks.c.id).limit(limit).execution_options(yield_per=20)) as rows:
        for row in rows:
            page.append(row)
            size += len(row.text)
            if size >= _LOG_PAGE_BYTES:
                return page, True
    return page, len(page) == limit


def close_log(connection: Connection, run: PipelineRun, last_seq: int | None, now: float) -> None:
    """Cancels nodes left open, and drops any past `last_seq`: a workflow task that never committed wrote those."""
    last = 2**31 - 1 if last_seq is None else last_seq
    for node in connection.scalars(_LOOSE, {"run": run.id, "last": last}).all():
        if node.seq > last:
            connection.execute(delete(nodes).filter_by(run_id=run.id, seq=node.seq))
            continue
        entry = replace(node, status=StepStatus.CANCELLED, finished_at=now)
        closed = {"status": entry.status.value, "entry": entry, "revision": run.revision + 1}
        connection.execute(update(nodes).filter_by(run_id=run.id, seq=node.seq).values(closed))
