"""Prefect with a server of its own on SQLite, and each task's result persisted."""

import os
import sys
from pathlib import Path

from servers import LOOPBACK, JsonClient, free_port, serving
from workloads import AT_ONCE, measure

port = free_port()
# Prefect reads these as it is imported.
os.environ.update(
    PREFECT_HOME=str(Path.cwd()),
    PREFECT_API_URL=f"http://{LOOPBACK}:{port}/api",
    PREFECT_LOGGING_LEVEL="ERROR",
    # With 16 runs at once its server waits long for SQLite, and would otherwise give up.
    PREFECT_SERVER_DATABASE_TIMEOUT="120",
    PREFECT_API_REQUEST_TIMEOUT="180",
    PREFECT_CLIENT_MAX_RETRIES="10",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)

import prefect  # noqa: E402


@prefect.task(persist_result=True)
def add(x):
    return x + 1


@prefect.flow
def chain(length):
    x = 0
    for _ in range(length):
        x = add(x)
    return x


@prefect.flow
def fan_out(width):
    return sum(add.map(range(width)).result())


server = [sys.executable, "-m", "prefect", "server", "start", "--no-ui", f"--host={LOOPBACK}", f"--port={port}"]
with serving(server, lambda: JsonClient(port).call("/api/health")):
    # Its runs take about a second each, so fewer are enough.
    measure("prefect", chain, fan_out, most_runs=2 * AT_ONCE)
