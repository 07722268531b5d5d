"""A native pipeline as a flow, where it is a tree of steps that Activepieces has."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from ....engine.definition import PipelineDefinition, StateReducer, Step, StepKind, StepRetryPolicy
from ....engine.errors import Refused
from ....engine.graph import Graph
from ....engine.jsondata import Json
from .migrations import LATEST
from .native_steps import Untranslatable, action_of, piece_step, stamped, translated, trigger_of
from .tree import CHILDREN, CONDITION, FALLBACK, FIRST_MATCH, LOOP, LOOP_BODY, NEXT, ROUTER, FlowStep
from .wrappers import derive

_RETRY = StepRetryPolicy.model_validate({"maxAttempts": 4, "initialDelayMs": 4000})
_DEEPEST = 20
_END, _FAILS = -1, -2
_UNFIT = re.compile(
    r"\d.*|connections.*|variables.*|Object|encodeURIComponent|undefined|NaN|Infinity|break|case|catch|class|const"
    r"|continue|debugger|default|delete|do|else|enum|export|extends|false|finally|for|function|if|import|in|instanceof"
    r"|new|null|return|super|switch|this|throw|true|try|typeof|var|void|while|with"
)


class _Chain(NamedTuple):
    steps: list[FlowStep]
    exit: int
    """The number of the join that it leads to, or how it ends."""


def flow_of(definition: PipelineDefinition) -> dict[str, Json]:
    """As the API's flow object. Raises Refused, naming the step that prevents it."""
    for step in definition.finally_steps[:1]:
        with _blaming(f"the step '{step.id}'"):
            raise Untranslatable("a flow has no `finally`")
    with _blaming("the pipeline"):
        limits = {"timeout", "maxParallelRuns", "concurrencyKey", "budgetUsd", "files", "passEnv"}
        for key in sorted(limits & definition.model_dump(exclude_defaults=True).keys()):
            raise Untranslatable(f"a flow has no `{key}`")
        trigger, names = trigger_of(definition)
    first = _Builder(definition).steps_of(definition.steps, names, 0)
    version = {"displayName": definition.name or definition.id, "schemaVersion": str(LATEST), "notes": []}
    flow = {**version, "trigger": trigger | ({NEXT: first} if first else {})}
    derive(flow)
    return {"externalId": definition.id, "description": definition.description or "", "version": flow}


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except Untranslatable as error:
        raise Refused(f"This cannot be an Activepieces flow, because of {what}: {error}.") from None


class _Builder:
    def __init__(self, definition: PipelineDefinition) -> None:
        self._taken = {"trigger"}
        self._writers = Counter(step.output_key for _, step in definition.walk())

    def steps_of(self, steps: list[Step], names: dict[str, str], depth: int) -> FlowStep | None:
        graph = Graph(steps)
        for number, sources in enumerate(graph.sources):
            is_join = graph.steps[number].kind in (StepKind.JOIN, StepKind.TERMINAL)
            with _blaming(f"the step '{graph.steps[number].id}'"):
                if (number and not sources) or (len(sources) > 1 and not is_join):
                    raise Untranslatable("it runs beside other steps, and a flow does one thing at a time")
                if any(edge.outcome for edges in sources.values() for edge in edges):
                    raise Untranslatable("it follows an `outcome`")
        chain = self._chain(graph, 0, dict(names), depth, set())
        if chain.exit >= 0:
            with _blaming(f"the step '{graph.steps[chain.exit].id}'"):
                raise Untranslatable("it joins branches that are not those of one router")
        return _linked(chain.steps)

    def _chain(self, graph: Graph, at: int, names: dict[str, str], depth: int, done: set[int]) -> _Chain:
        made: list[FlowStep] = []
        own: set[int] = set()
        # A join belongs to the chain that holds all its sources. Any other hands it up.
        while at >= 0 and (not own or own >= graph.sources[at].keys()):
            step = graph.steps[at]
            own.add(at)
            with _blaming(f"the step '{step.id}'"):
                _check_fields(step, depth)
                if step.body_key in ("pipeline.condition", "human.gate") and step.kind is not StepKind.FOR_EACH:
                    steps, at = self._branching(graph, at, names, depth, own)
                    made += steps
                    continue
                if len(graph.targets[at]) > 1:
                    raise Untranslatable("several steps follow it at once, and a flow does one thing at a time")
                if step.kind is StepKind.FOR_EACH:
                    made.append(self._loop(step, names, depth))
                elif step.body_key not in (None, "pipeline.trigger"):
                    made.append(self._action(step, names))
                at = graph.targets[at][0] if graph.targets[at] else _ending(graph, step)
        done |= own
        return _Chain(made, at)

    def _branching(
        self, graph: Graph, number: int, names: dict[str, str], depth: int, done: set[int]
    ) -> tuple[list[FlowStep], int]:
        step, name = graph.steps[number], self._name(graph.steps[number].id)
        if is_gate := step.body_key == "human.gate":
            if step.settings.get("approvers") or step.settings.get("form") or step.continue_on_fail:
                raise Untranslatable("an approval has no `approvers`, `form` or `continueOnFail`")
            made = [piece_step(name, step.label or step.id, "approval", "wait_for_approval", {})]
            routes, test, name = ("approved", "rejected"), f"{{{{ {name}['output']['approved'] }}}}", self._name(name)
        elif step.settings.keys() == {"if"}:
            made, routes, test = [], ("true", "false"), translated(step.settings["if"], names)
        else:
            raise Untranslatable("only a condition with `if` has a counterpart there")
        chains = []
        for route in routes:
            meant = (route, None) if route == "approved" or not is_gate else (route,)
            heads = [
                to for to in graph.targets[number] if any(edge.route in meant for edge in graph.sources[to][number])
            ]
            if len(heads) > 1 or (heads and len(graph.sources[heads[0]]) == 1 and heads[0] in done):
                raise Untranslatable(f"its route '{route}' is not one branch of its own")
            if heads and len(graph.sources[heads[0]]) == 1:
                chains.append(self._chain(graph, heads[0], dict(names), depth + 1, done))
            elif heads or route != "rejected":
                chains.append(_Chain([], heads[0] if heads else _ending(graph, step)))
            else:
                fail = piece_step(self._name(name), "Rejected", "flow-helper", "failFlow", {"message": "rejected"})
                chains.append(_Chain([fail], _FAILS))
        if len(exits := {chain.exit for chain in chains} - {_FAILS}) > 1:
            raise Untranslatable("its branches do not all meet again at one join")
        condition = {"operator": "BOOLEAN_IS_TRUE", "firstValue": test}
        branches = [
            {"branchName": routes[0], "branchType": CONDITION, "conditions": [[condition]]},
            {"branchName": routes[1], "branchType": FALLBACK},
        ]
        router = stamped(name, step.label or step.id, ROUTER, {"executionType": FIRST_MATCH, "branches": branches})
        return [*made, router | {CHILDREN: [_linked(chain.steps) for chain in chains]}], next(iter(exits), _FAILS)

    def _loop(self, step: Step, names: dict[str, str], depth: int) -> FlowStep:
        if step.steps and (step.continue_on_fail or step.retry_policy):
            raise Untranslatable("a loop cannot retry or pass over an item that fails")
        name, items = self._name(step.id), translated(step.items, names)
        if not isinstance(items, str):
            if "{{" in (listed := json.dumps(items, ensure_ascii=False, indent=0)):
                raise Untranslatable("its `items` are a list of templates")
            items = f"{{{{ {listed} }}}}"
        inside = names | {step.item_key: f"{name}['output']['item']", "index": f"({name}['output']['index'] - 1)"}
        body = self.steps_of(step.steps, inside, depth + 1) if step.steps else self._action(step, inside)
        names.pop(step.output_key or "", None)
        return stamped(name, step.label or step.id, LOOP, {"items": items}) | ({LOOP_BODY: body} if body else {})

    def _action(self, step: Step, names: dict[str, str]) -> FlowStep:
        name = self._name(step.id)
        made, gives = action_of(step, name, names)
        options = {"continueOnFailure": step.continue_on_fail, "retryOnFailure": step.retry_policy is not None}
        made["settings"]["errorHandlingOptions"] = {key: {"value": value} for key, value in options.items()}
        if key := step.output_key:
            names.pop(key, None)
            if gives is not None and self._writers[key] == 1 and step.reducer is StateReducer.OVERRIDE:
                names[key] = f"{name}['output']{gives}"
        return made

    def _name(self, step_id: str) -> str:
        """A variable of JavaScript that no other step has."""
        base = re.sub(r"\W", "_", step_id, flags=re.ASCII)[:80]
        base = f"step_{base}" if _UNFIT.fullmatch(base) else base
        name, number = base, 1
        while name in self._taken:
            name = f"{base}_{(number := number + 1)}"
        self._taken.add(name)
        return name


def _check_fields(step: Step, depth: int) -> None:
    lacking = {"when", "repeat", "timeout", "outputSchema", "artifacts", "queue", "rate"}
    for key in sorted(lacking & step.model_dump(exclude_defaults=True, exclude={"steps", "settings"}).keys()):
        raise Untranslatable(f"a flow has no `{key}`")
    if step.retry_policy and step.retry_policy.model_dump() != _RETRY.model_dump():
        raise Untranslatable("a flow retries only as `{maxAttempts: 4, initialDelayMs: 4000}` does")
    if depth > _DEEPEST:
        raise Untranslatable(f"it is inside more than {_DEEPEST} branches and loops")


def _ending(graph: Graph, last: Step) -> int:
    if last.body_key == "pipeline.fail" and not last.continue_on_fail and last.kind is not StepKind.FOR_EACH:
        return _FAILS
    if last.kind is not StepKind.TERMINAL and any(step.kind is StepKind.TERMINAL for step in graph.steps):
        raise Untranslatable("the run fails after it for want of a terminal, and a flow would not")
    return _END


def _linked(steps: list[FlowStep]) -> FlowStep | None:
    for step, following in pairwise(steps):
        step[NEXT] = following
    return steps[0] if steps else None
