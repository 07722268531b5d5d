"""Runs pipelines whose steps write a ledger while parts are killed, and holds the ledger against the store."""

import json
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from itertools import cycle
from queue import Queue

import httpx2

from support.steps import each, for_each, gate, script, step
from support.waiting import wait_for


class Workload:
    """A step whose id begins with `pay` is not idempotent. Each execution adds `RUN PATH TOKEN` to the ledger."""

    def __init__(self, cluster):
        self.cluster, self.ledger = cluster, cluster.folder / "ledger"
        self.ledger.touch()
        self.acknowledged, self._wanted, self._done = {}, Queue(), threading.Event()
        self._clients = cycle(cluster.clients)
        self._expected = {}
        enter, three = self._enter, [0, 1, 2]
        line = f'"{{{{ pipeline_run_id }}}} shell $$" >> {self.ledger}'
        child = self._publish(["pay", "note"], enter("pay"), enter("note"))
        self.templates = [
            self._publish(
                ["first", "pay", "shell", "payAgain"],
                enter("first"),
                enter("pay"),
                script("shell", f"echo {line}; sleep 0.05; echo $$"),
                enter("payAgain"),
            ),
            self._publish(
                [*(f"quick[{n}]" for n in range(12)), *(f"payEach[{n}]" for n in three), "last"],
                for_each(list(range(12)), enter("quick", "quick[{{ index }}]", 0), concurrency=2),
                for_each(three, enter("payEach", "payEach[{{ index }}]")),
                enter("last"),
            ),
            self._publish(
                [*(f"all[{n}].{name}" for n in (0, 1) for name in ("look", "pay")), "last"],
                each("all", [0, 1], enter("look", "all[{{ index }}].look"), enter("pay", "all[{{ index }}].pay")),
                enter("last"),
            ),
            self._publish(["first", "pay"], enter("first"), gate(), enter("pay")),
            self._publish(
                ["first", "last"],
                enter("first"),
                step("child", "flow.callPipeline", {"templateId": child}),
                enter("last"),
            ),
        ]

    def _enter(self, name, path=None, seconds=0.1):
        settings = {"ledger": str(self.ledger), "name": path or name, "seconds": seconds}
        return step(name, "test.enter", settings, outputKey=name, idempotent=not name.startswith("pay"))

    def _publish(self, paths, *steps):
        template = self.cluster.publish(*steps)
        self._expected[template] = paths, [one["id"] for one in steps]
        return template

    def want(self, templates):
        for template in templates:
            self._wanted.put(template)

    def wait_for_steps(self, count):
        """Until so many more steps have begun, which shows that a worker is at work."""
        lines = self.ledger.read_text().count("\n") + count

        def has_grown():
            self.cluster.revive(*self.cluster.parts)
            return self.ledger.read_text().count("\n") >= lines

        wait_for(has_grown, 120)

    @contextmanager
    def running(self):
        """Starts the runs that are wanted and approves gates; at the end, waits until no run is open."""
        for work in (self._start_runs, self._approve_gates):
            threading.Thread(target=work, daemon=True).start()
        try:
            yield
            # A busy machine may take any time, but must never stand still.
            while before := self._open():
                wait_for(lambda before=before: self._open() != before, 120)
        finally:
            self._done.set()

    def _open(self):
        """None once every run has ended; until then, something that changes as they go on."""
        time.sleep(0.2)
        self.cluster.revive(*self.cluster.parts)
        wanted = self._wanted.unfinished_tasks
        [(count,)] = self.cluster.sql("SELECT count(*) FROM runs WHERE finished_at IS NULL")
        return (wanted, count, self.ledger.stat().st_size) if wanted or count else None

    def _ask(self, method, path, **options):
        """Tries each API in turn until one answers, as a client behind a load balancer does."""
        while not self._done.is_set():
            try:
                if (response := next(self._clients).request(method, path, **options)).status_code < 500:
                    return response.json()
            except httpx2.TransportError:
                pass
            time.sleep(0.1)
        return {"items": []}

    def _start_runs(self):
        while template := self._wanted.get():
            key = str(len(self.acknowledged))
            self.acknowledged[key] = self._ask("POST", f"/templates/{template}/runs", json={"dedupeKey": key})["id"]
            self._wanted.task_done()
            time.sleep(0.03)

    def _approve_gates(self):
        while not self._done.wait(0.3):
            for one in self._ask("GET", "/gates")["items"]:
                decision = {"decision": "approved", "gateId": one["gateId"]}
                self._ask("POST", f"/runs/{one['runId']}/gates/{one['stepId']}", json=decision)

    def audit(self):
        """Asserts every promise, and counts what the kills did."""
        runs = self.cluster.items("/runs")
        top_level = [run["id"] for run in runs if not run["parentRunId"]]
        assert sorted(top_level) == sorted(self.acknowledged.values()), "each acknowledged start is one run"
        assert max(Counter(run["parentRunId"] for run in runs if run["parentRunId"]).values()) == 1
        lines, nodes = defaultdict(list), defaultdict(list)
        for line in self.ledger.read_text().splitlines():
            run_id, path, token = line.split()
            lines[run_id].append((path, token))
        assert set(lines) <= {run["id"] for run in runs}
        for run_id, entry in self.cluster.sql("SELECT run_id, entry FROM nodes"):
            nodes[run_id].append(json.loads(bytes(entry)))
        tally = Counter(runs=len(runs))
        for run in runs:
            try:
                tally += self._audit_run(run, lines[run["id"]], nodes[run["id"]])
            except AssertionError as error:
                raise AssertionError(f"{error}\n{run}\n{lines[run['id']]}\n{nodes[run['id']]}") from None
        return tally

    def _audit_run(self, run, lines, nodes):
        paths, order = self._expected[run["templateId"]]
        by_path, times = {node["path"]: node for node in nodes}, Counter(path for path, _ in lines)
        if run["status"] == "completed":
            assert set(times) == set(paths), "every step ran"
            assert {node["status"] for node in nodes} == {"completed"}, "the log has every step as completed"
        else:
            assert run["status"] == "failed" and "outcome unknown" in run["error"], "only an unknown outcome fails it"
        assert all(count == 1 for path, count in times.items() if "pay" in path), "no effect is applied twice"
        # A step begins only once the one before it is recorded, so a line that is out of order is a repeat of that.
        stages = [order.index(path.partition("[")[0]) for path, _ in lines]
        assert stages == sorted(stages), "no recorded step runs again"

        assert sorted(node["seq"] for node in nodes) == list(range(1, len(by_path) + 1)), "one node for each step"
        assert set(times) <= set(by_path), "whatever ran is in the log"
        for path, node in by_path.items():
            assert node["status"] not in ("running", "suspended"), "no node is left open"
            assert len(node.get("attempts", ())) <= 1, "an interruption uses up no attempt"
            if path in paths and node["status"] == "completed":
                assert node["output"]["data"] == dict(lines).get(path), "the recorded output is the last execution's"
        return Counter(steps=len(times), repeated=len(lines) - len(times), unknown=run["status"] == "failed")
