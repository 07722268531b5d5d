"""Stepwell as separate processes around an external Temporal, so that each can be killed and started by itself."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
from sqlalchemy import NullPool, create_engine, text
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client

from stepwell.cli.stack.temporal import EmbeddedTemporal
from support.servers.postgres import free_port
from support.stack import STEPWELL, Stack
from support.waiting import wait_for

TEMPORAL = "temporal"


class Cluster(Stack):
    """Its parts are named `temporal`, `api0`, `api1`, `worker0` and so on. A worker has its name in `PART`."""

    def __init__(self, folder, apis=1, workers=1, **env):
        super().__init__(folder, **env)
        self.apis, self.workers = [f"api{n}" for n in range(apis)], [f"worker{n}" for n in range(workers)]
        self.parts = [TEMPORAL, *self.apis, *self.workers]
        self.server = EmbeddedTemporal(folder / "server", ui=False)
        self.ports = {name: free_port() for name in self.apis}
        self.processes = {}
        self._engine = create_engine(self.database_url, poolclass=NullPool)

    @property
    def addresses(self):
        return {"temporalAddress": self.server.address}

    def up(self):
        self.revive(TEMPORAL, self.apis[0])
        self.revive(*self.parts)
        self.token = (self.home / "token").read_text().strip()
        self.clients = []
        for port in self.ports.values():
            self.url = f"http://127.0.0.1:{port}"
            self.clients.append(self.client(self.token))
        self.api = self.clients[-1]
        return self

    def is_alive(self, part):
        return self.server.alive if part == TEMPORAL else part in self.processes and self.processes[part].poll() is None

    def revive(self, *parts):
        """Starts those that do not run, and waits until the APIs among them answer."""
        dead = [part for part in parts if not self.is_alive(part)]
        if TEMPORAL in dead:
            self.server.start()
            self.server.wait_ready()
            assert self.env.setdefault("TEMPORAL_ADDRESS", self.server.address) == self.server.address
        for part in dead:
            if part in self.apis:
                self.processes[part] = self.spawn(STEPWELL, "up", "--no-worker", "--port", str(self.ports[part]))
            elif part in self.workers:
                self.processes[part] = self.spawn(sys.executable, "-m", "stepwell.worker", PART=part)
        for part in set(dead) & set(self.apis):
            wait_for(lambda part=part: self._answers(part), 120)

    def kill(self, *parts):
        for part in parts:
            if part == TEMPORAL:
                self.server.stop()
            elif self.is_alive(part):
                self.processes[part].kill()
                self.processes[part].wait()

    def pid(self, part):
        return self.server.pid if part == TEMPORAL else self.processes[part].pid

    def send(self, part, number):
        if self.is_alive(part):
            os.kill(self.pid(part), number)

    def restart_gently(self, part):
        self.send(part, signal.SIGTERM)
        assert self.processes[part].wait(120) == 0, self.log_file.read_text()[-3000:]
        self.revive(part)

    def describe(self, run):
        """What Temporal says of the run's workflow; None if it has none."""
        with suppress(subprocess.CalledProcessError):
            return json.loads(self.temporal("workflow", "describe", "--workflow-id", run["id"], "--output", "json"))
        return None

    def delete_workflow(self, run):
        async def delete():
            client = await Client.connect(self.server.address)
            request = DeleteWorkflowExecutionRequest(namespace="default", workflow_execution={"workflow_id": run["id"]})
            await client.workflow_service.delete_workflow_execution(request)

        asyncio.run(delete())

    def sql(self, statement, **values):
        with self._engine.begin() as connection:
            result = connection.execute(text(statement), values)
            return result.all() if result.returns_rows else None

    def usage(self, part):
        """CPU seconds, and resident megabytes."""
        process = psutil.Process(self.pid(part))
        return sum(process.cpu_times()[:2]), process.memory_info().rss / 2**20

    def close(self):
        super().close()
        self.server.stop()

    def _answers(self, part):
        assert self.is_alive(part), self.log_file.read_text()[-3000:]
        try:
            with socket.create_connection(("127.0.0.1", self.ports[part]), 60) as connection:
                connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
                return connection.recv(12).endswith(b"200")
        except OSError:
            return False
