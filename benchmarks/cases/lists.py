"""Lists and statistics over many stored runs: copies of real ones, of 20 pipelines, spread over 30 days."""

import time
import uuid
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import select

from stepwell.store.database import Database
from stepwell.store.tables.access import audit
from stepwell.store.tables.costs import charges, cost_totals
from stepwell.store.tables.runs import nodes, run_data, runs
from stepwell.store.tables.triggers import deliveries, events, firings
from support.stack import ok
from support.steps import step

from . import Figure, milliseconds

_PIPELINES, _DAYS, _BATCH = 20, 30, 5000
_OF_A_RUN = runs, run_data, nodes, cost_totals, charges, firings, deliveries, events, audit


def _copy_runs(connection, templates, first, count, total):
    """Each copy has the newest row of each of the tables that a run adds to."""
    newest = {t: connection.execute(select(t).order_by(*(c.desc() for c in t.primary_key))).first() for t in _OF_A_RUN}
    now, changes = time.time(), []
    for number in range(first, first + count):
        run, at = uuid.uuid4().hex[:24], now - _DAYS * 86_400 * (1 - number / total) + 3600
        at = min(at, now - 600)
        own = dict.fromkeys(("run_id", "family", "directory", "charged_run", "held_key"), run)
        own |= dict.fromkeys(("at", "created_at", "started_at"), at) | {"finished_at": at + 1}
        own |= {"template_id": templates[number % _PIPELINES], "day": f"{datetime.fromtimestamp(at, UTC):%F}"}
        changes.append(own)
    for table, row in newest.items():
        same = {name: value for name, value in row._asdict().items() if name not in ("id", "number")}
        rows = [same | {name: own[name] for name in own if name in same} for own in changes]
        if table is runs:
            rows = [
                one | {"id": one["family"], "status": "completed" if n % 20 else "failed"} for n, one in enumerate(rows)
            ]
        connection.execute(table.insert(), rows)


def measure(stack, scaled):
    stack.env["STEPWELL_KEEP_RUNS"] = "1000000"
    stack.up()
    triggers = [{"type": "manual"}, {"type": "webhook", "auth": "none"}]
    templates = [stack.publish(step("pay", "benchmark.pay"), triggers=triggers) for _ in range(_PIPELINES)]
    hook = stack.items("/triggers", type="webhook")[0]["token"]
    real = stack.ended({"id": ok(stack.api.post(f"{stack.url}/webhooks/{hook}", json={}))["runId"]})
    since, one = (datetime.now(UTC) - timedelta(days=_DAYS)).date(), templates[7]
    groups = {
        "The slowest list of runs": [
            *("/runs", "/runs?status=failed", "/runs?status=running", f"/runs?templateId={one}"),
            *(f"/runs?templateId={one}&status=failed", f"/runs?templateId={one}&status=cancelled", "/runs?cursor=40"),
        ],
        "A run, by the start of its id": [f"/runs/{real['id'][:10]}"],
        "The slowest other list": [
            *(
                "/templates",
                "/triggers",
                "/gates",
                "/audit",
                "/audit?actor=nobody",
                f"/audit?subject=runs/{real['id']}",
            ),
            *("/firings", f"/firings?templateId={one}", "/firings?outcome=refused", "/deliveries"),
            *(f"/deliveries?templateId={one}", "/deliveries?outcome=refused"),
        ],
        "Statistics of 30 days": [f"/statistics?since={since}"],
        "Costs of 30 days": [f"/costs?since={since}&by=day&by=template"],
        "`/metrics`": [f"{stack.url}/metrics"],
    }

    def get(path):
        stack.api.get(path).raise_for_status()

    database = Database(stack.database_url)
    sizes, stored, times = (scaled(50_000), scaled(500_000)), 0, {what: [] for what in groups}
    for size in sizes:
        for first in range(0, size - stored, _BATCH):
            database.write_now(_copy_runs, templates, first, min(_BATCH, size - stored - first), size - stored)
        stored = size
        assert sum(day["runs"] for day in stack.items("/statistics", since=str(since))) == size + 1
        for what, paths in groups.items():
            times[what].append(max(milliseconds(partial(get, path)) for path in paths))
    database.close()
    for what, values in times.items():
        yield Figure(what, values, "ms", 100, sizes, "stored runs")
