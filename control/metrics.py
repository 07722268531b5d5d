"""Figures for Prometheus. They are read from the store, so every API process gives the same ones."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from sqlalchemy import ColumnElement, Connection, Table, func, select

from ..engine.scheduler.progress import RunStatus
from ..store.tables.costs import month_totals
from ..store.tables.runs import outbox, runs, waits
from .access.workspaces import all_workspaces
from .services import Services

_LATELY_SECONDS = 300


@dataclass
class _Collected:
    metrics: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def exposition(connection: Connection, services: Services, workspace: str | None) -> bytes:
    """Of one workspace, or of all."""
    return generate_latest(_Collected(_metrics(connection, [workspace] if workspace else all_workspaces(connection))))


def _metrics(connection: Connection, workspaces: list[str]) -> Iterator[Metric]:
    def measure(table: Table, value: ColumnElement[Any], *by: str, where: Any = True) -> dict[tuple[str, ...], float]:
        keys = [table.c.workspace_id, *(table.c[name] for name in by)]
        query = select(*keys, value).where(table.c.workspace_id.in_(workspaces), where).group_by(*keys)
        found = {tuple(row[:-1]): float(row[-1]) for row in connection.execute(query)}
        return found if by else {(workspace,): 0.0 for workspace in workspaces} | found

    now, count = time.time(), func.count()
    yield _family("runs", "Stored runs.", _runs_by_status(connection, workspaces), "status")

    lately = (runs.c.finished_at > now - _LATELY_SECONDS) & ~runs.c.dry_run
    ended = measure(runs, count, "template_id", "status", where=lately)
    yield _family("runs_ended_5m", "Runs that ended in the last five minutes.", ended, "template", "status")
    longest = measure(runs, func.max(runs.c.finished_at - runs.c.created_at), "template_id", where=lately)
    yield _family("longest_run_5m_seconds", "The longest of the runs that ended in that time.", longest, "template")

    oldest = measure(runs, now - func.min(runs.c.created_at), where=runs.c.status == RunStatus.QUEUED.value)
    yield _family("oldest_queued_run_seconds", "How long the oldest queued run has waited.", oldest)
    waiting = measure(waits, count, "kind", where=waits.c.open)
    yield _family("open_waits", "Steps that wait for a gate, an event or the like.", waiting, "kind")
    yield _family("outbox_messages", "Starts and signals that Temporal has yet to take.", measure(outbox, count))
    spent = measure(month_totals, func.sum(month_totals.c.nanos) / 1e9)
    yield _family("spent_usd", "What steps have spent.", spent, kind=CounterMetricFamily)


def _runs_by_status(connection: Connection, workspaces: list[str]) -> dict[tuple[str, ...], float]:
    """One by one, since each count is then a stretch of an index."""
    count = select(func.count()).select_from(runs)
    return {
        (workspace, status.value): connection.scalar(count.filter_by(workspace_id=workspace, status=status.value)) or 0
        for workspace in workspaces
        for status in RunStatus
    }


def _family(
    name: str,
    about: str,
    samples: dict[tuple[str, ...], float],
    *labels: str,
    kind: type[GaugeMetricFamily | CounterMetricFamily] = GaugeMetricFamily,
) -> Metric:
    family = kind(f"stepwell_{name}", about, labels=["workspace", *labels])
    for values, number in samples.items():
        family.add_metric(values, number)
    return family
