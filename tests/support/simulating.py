"""Runs a pipeline on the scheduler alone, with the real bodies."""

import asyncio
import json
import tempfile
from pathlib import Path

from stepwell import StepContext, StepError, StepResult, body
from stepwell.app import load_registry
from stepwell.engine.compiled import CompiledPipeline, lock
from stepwell.engine.invocation import pack_whole
from stepwell.engine.results import Result
from stepwell.engine.simulation import Simulation, shown
from stepwell.engine.values import inline
from stepwell.formats.registry import read_pipeline
from support.context import DirectContext


@body("test.work", routes=None)
def work(context: StepContext, value=None, fails: int = 0, route: str | None = None, stop: bool = False):
    """Fails its first `fails` attempts."""
    if context.attempt <= fails:
        raise StepError(f"attempt {context.attempt} failed")
    return StepResult(value, route, stop=stop)


REGISTRY = load_registry()
REGISTRY.add(work)


def compile_pipeline(*steps, **fields):
    pipeline = {"id": "test", "steps": steps, **{name.removesuffix("_"): value for name, value in fields.items()}}
    return CompiledPipeline(lock(read_pipeline(json.dumps(pipeline).encode(), REGISTRY).require(), REGISTRY))


class Rehearsal(Simulation):
    """`decisions` answers gates in turn, by path or step id. `broken` has the paths whose bodies fail."""

    def __init__(self, compiled, input=None, decisions=None, broken=(), **options):
        self.performed = []
        self.decisions = {path: list(answers) for path, answers in (decisions or {}).items()}
        self.broken = broken
        super().__init__(compiled, self, inline(input or {}), **options)

    def perform(self, turn, now):
        self.performed.append((turn.turn.path, now))
        if turn.turn.path in self.broken:
            raise StepError("broken")
        made = REGISTRY[turn.step.body_key]
        if made.is_async:
            with tempfile.TemporaryDirectory() as folder:
                context = DirectContext(Path(folder) / "run", turn.names, outputKey=turn.step.output_key)
                returned = asyncio.run(context.call(made.function, turn.step.settings))
        else:
            returned = made.function(**turn.arguments(made, turn.settings(made)))
        return turn.conclude(returned, pack_whole, began=now, now=now)

    def evaluate(self, turn, clause):
        return turn.evaluate(clause, pack_whole)

    def answer(self, waiting):
        answers = self.decisions.get(waiting.path) or self.decisions.get(waiting.path.rpartition(".")[2])
        if not answers:
            return None
        decision = answers.pop(0)
        return Result(inline({"decision": decision}), routes=[decision], again=decision == "returned")

    @property
    def paths(self):
        return [path for path, _ in self.performed]

    @property
    def status(self):
        return self.finish.ending.status

    @property
    def error(self):
        return self.finish.ending.error

    @property
    def state(self):
        return shown(self.finish.state)

    @property
    def statuses(self):
        """By path. Top-level steps that have no node are pending."""
        pending = {step.id: "pending" for step in self.compiled.main.steps}
        return pending | {node.path: node.status for node in self.nodes.values()}


def rehearse(*steps, input=None, decisions=None, broken=(), **fields):
    rehearsal = Rehearsal(compile_pipeline(*steps, **fields), input, decisions, broken)
    rehearsal.run()
    return rehearsal


def assert_expected(expect, status, statuses, state):
    """Compares a run with a case from the scheduling cases."""
    errors = state.pop("_stepErrors", {})
    assert status == expect["status"]
    assert {name: statuses[name] for name in expect["steps"]} == expect["steps"]
    assert state == expect["state"]
    assert errors.keys() == expect.get("errorsContain", {}).keys()
    assert all(text in errors[name] for name, text in expect.get("errorsContain", {}).items())
