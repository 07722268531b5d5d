"""Holds the chaos test's ledger against the store, and against what the API acknowledged."""

import json
from collections import Counter, defaultdict
from typing import NamedTuple

from support.chaos_shapes import LEAVES


class Line(NamedTuple):
    offset: int
    run: str
    at: str
    path: str
    token: str
    key: str
    worker: str


def audit(workload):
    """Asserts every promise for every start, and counts what happened."""
    sql, families, nodes, lines = workload.cluster.sql, defaultdict(dict), defaultdict(list), defaultdict(list)
    columns = "id, template_id, status, error, family, directory, parent_run_id, retry_of, started_at, finished_at"
    for run in sql(f"SELECT {columns} FROM runs ORDER BY number"):
        families[run.family][run.id] = run
    assert sorted(families) == sorted(one.runs[0] for one in workload.starts), "each acknowledged start is one run"
    for run_id, entry in sql("SELECT run_id, entry FROM nodes ORDER BY run_id, seq"):
        nodes[run_id].append(json.loads(bytes(entry)))
    family_of, offset = {run_id: family for family, runs in families.items() for run_id in runs}, 0
    for text in workload.ledger.read_text().splitlines(keepends=True):
        line, offset = Line(offset, *text.split()), offset + len(text)
        lines[family_of[line.run]].append(line)

    tally, faults = Counter(), []
    for start in workload.starts:
        family = Family(start, families[start.runs[0]], lines[start.runs[0]], nodes)
        try:
            tally += family.audit()
        except (AssertionError, LookupError) as error:
            faults.append((repr(error), family))
    if faults:
        report = workload.ledger.with_name("faults")
        report.write_text("\n\n".join(f"{promise}\n{family}" for promise, family in faults))
        broken = dict(Counter(promise for promise, _ in faults))
        raise AssertionError(f"Broken: {broken}. See {report}. The rest: {dict(tally)}\n{faults[0][1]}")
    return tally


class Family:
    """A start's run, its retries, and the runs that they called."""

    def __init__(self, start, runs, lines, nodes):
        self.start, self.runs, self.lines = start, runs, lines
        self.nodes = {run_id: nodes[run_id] for run_id in runs}

    def __str__(self):
        shown = ("seq", "path", "status", "error", "output", "kept", "childRun", "attempts")
        nodes = ([run_id, *map(node.get, shown)] for run_id, nodes in self.nodes.items() for node in nodes)
        return "\n".join(map(str, (self.start, *self.runs.values(), *self.lines, *nodes)))

    def audit(self):
        top_level = [run.id for run in self.runs.values() if not run.parent_run_id]
        assert top_level == self.start.runs, "each acknowledged retry is one run"
        self._effects()
        self._cancel()
        for run in self.runs.values():
            self._ending(run)
            self._log(run)
        late = sum(map(self._order, {run.directory for run in self.runs.values()}))
        executed = [line for line in self.lines if line.token not in ("failed", "approved")]
        steps = {(line.run, line.path) for line in executed}
        first = self.runs[top_level[0]]
        return Counter(
            {
                "starts": 1,
                "runs": len(self.runs),
                "children": len(self.runs) - len(top_level),
                "steps": len(steps),
                "slow": any(line.path == self.start.plan["slow"] for line in executed),
                "cancelled": first.status == "cancelled",
                "retried runs": len(top_level) - 1,
                "retried attempts": sum(len(n.get("attempts", ())) > 1 for one in self.nodes.values() for n in one),
                "repeated": len(executed) - len(steps),
                "late after a freeze": late,
                "unknown": sum(run.status == "failed" and "outcome unknown" in run.error for run in self.runs.values()),
            }
        )

    def _leaf(self, line):
        return LEAVES[self.runs[line.run].template_id][line.path]

    def _is_in_doubt(self, line):
        """A worker that wakes may go on with an idempotent step that another has taken meanwhile."""
        return self._leaf(line).is_idempotent and line.offset >= self.start.frozen.get(line.worker, float("inf"))

    def _first_run(self, run_id):
        while parent := self.runs[run_id].parent_run_id:
            run_id = parent
        return run_id == self.start.runs[0]

    def _effects(self):
        # Each retry has its own `finally`.
        effects = Counter(
            (line.run if leaf.is_in_finally else line.at, line.path)
            for line in self.lines
            if not (leaf := self._leaf(line)).is_idempotent and line.token != "failed"
        )
        assert set(effects.values()) <= {1}, "no effect is applied twice"
        keys = {
            (self.runs[line.run].directory, line.path, line.key)
            for line in self.lines
            if line.token != "approved" and not self._leaf(line).is_in_finally
        }
        assert len(keys) == len({key[:2] for key in keys}) == len({key[2] for key in keys}), "a step has one key"

    def _cancel(self):
        if (claims := self.start.claims_at_cancel) is None:
            return
        claimed = Counter(
            (run_id, self.nodes[run_id][int(seq) - 1]["path"]) for run_id, seq, _ in (id.split(".") for id in claims)
        )
        begun = Counter(
            (line.run, line.path)
            for line in self.lines
            if self._first_run(line.run) and not ((leaf := self._leaf(line)).is_idempotent or leaf.is_in_finally)
        )
        assert begun <= claimed, "no step that is not idempotent begins after a cancel"

    def _ending(self, run):
        leaves, nodes = LEAVES[run.template_id], self.nodes[run.id]
        last = {node["path"]: node for node in nodes}
        assert run.finished_at, "every run ends"
        if run.status == "completed":
            ran = {line.path for line in self.lines if self.runs[line.run].directory == run.directory}
            assert ran >= {path for path, leaf in leaves.items() if not leaf.child}, "every step of a completed run ran"
            assert {node["status"] for node in last.values()} == {"completed"}, "its log has every step as completed"
            assert run.retry_of or last.keys() >= leaves.keys(), "its log has every step"
        elif run.status == "failed":
            on_purpose = "failed on purpose" in run.error and any(line.token == "failed" for line in self.lines)
            assert on_purpose or "outcome unknown" in run.error, "only its own step or an unknown outcome fails a run"
        elif run.parent_run_id:
            assert self.runs[run.parent_run_id].status != "completed", "a child is cancelled only with its parent"
        else:
            assert run.id == self.start.runs[0] and self.start.cancel_after is not None, "nobody else cancels a run"
        for path in (path for path, leaf in leaves.items() if leaf.is_in_finally and (run.started_at or nodes)):
            node = last.get(path, {})
            is_unknown = not leaves[path].is_idempotent and "outcome unknown" in (node.get("error") or "")
            assert node.get("status") == "completed" or is_unknown, "`finally` runs"
            assert not node.get("kept"), "`finally` runs again in a retry"

    def _log(self, run):
        leaves, nodes = LEAVES[run.template_id], self.nodes[run.id]
        lines = [line for line in self.lines if line.run == run.id]
        failures = sum(line.token == "failed" for line in self.lines)
        assert [node["seq"] for node in nodes] == list(range(1, len(nodes) + 1)), "the log has no gap"
        assert failures or len({node["path"] for node in nodes}) == len(nodes), "one node for each step"
        assert {line.path for line in lines} <= {node["path"] for node in nodes}, "whatever ran is in the log"
        for node in nodes:
            leaf, own = leaves.get(node["path"]), [line for line in lines if line.path == node["path"]]
            assert node["status"] not in ("running", "suspended"), "no node is left open"
            assert len(node.get("attempts", ())) <= 1 + failures, "an interruption uses up no attempt"
            if not leaf or node.get("kept"):
                continue
            if node["status"] != "completed":
                has_effect = not leaf.is_idempotent and any(line.token != "failed" for line in own)
                is_last = all(other["path"] != node["path"] for other in nodes[node["seq"] :])
                assert not (has_effect and is_last) or "unknown" in (node.get("error") or ""), (
                    "no effect is passed over"
                )
            elif leaf.kind == "call":
                assert self.runs[node["childRun"]].status == "completed", "a completed call has a completed child"
            elif leaf.kind == "gate":
                assert own, "a gate opens only when it is approved"
            else:
                recorded = next((line for line in own if line.token == node["output"]["data"]), None)
                assert recorded, "the recorded output is that of an execution"
                again = (
                    line
                    for line in self.lines
                    if line.offset > recorded.offset
                    and line.path == recorded.path
                    and (line.run == run.id or self._goes_on_from(line, run))
                )
                assert all(map(self._is_in_doubt, again)), "no recorded step runs again"

    def _goes_on_from(self, line, run):
        return self.runs[line.run].directory == run.directory and not self._leaf(line).is_in_finally

    def _order(self, directory):
        """A step begins only once those before it are recorded, so a line that is out of order is a repeat."""
        begun, recorded, late = set(), set(), 0
        for line in self.lines:
            run, path = self.runs[line.run], line.path
            if run.directory != directory and run.parent_run_id:
                run, path = self.runs[run.parent_run_id], line.at.split(":")[-2]
            if run.directory != directory or (leaf := LEAVES[run.template_id][path]).is_in_finally:
                continue
            assert leaf.after <= begun, "a step begins after those before it"
            assert path not in recorded or self._is_in_doubt(line), "no step runs again once a later one has begun"
            late += path in recorded
            begun.add(path)
            recorded |= leaf.after
        return late
