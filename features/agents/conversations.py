"""Which journal an agent goes on from: its own after a crash or an outage, and an earlier step's if it continues."""

import hashlib
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ...activities.context import WorkerContext
from ...control.services import Services
from ...engine.compiled import CompiledPipeline
from ...engine.definition import Step
from ...engine.errors import StepError
from ...engine.jsondata import Json, encode
from .assignment import Journal
from .models import AgentRequest, AgentSpec, Outage

_ITEMS = re.compile(r".*\[\d+\]")
_ROUND = re.compile(r"#(\d+)")
_REMEMBERED, _GIVEN_UP = "remembered", "given up"


class Conversation:
    """One agent's part in one step."""

    def __init__(self, services: Services, context: WorkerContext, request: AgentRequest, agent: AgentSpec) -> None:
        self._services, self._context, self._request = services, context, request
        self._who = [request.agent_id or request.model, agent.preset, bool(agent.command), request.space_id]
        # Each item of a loop has conversations of its own, since the items run side by side.
        item = found[0] if (found := _ITEMS.match(context.turn.path)) else ""
        slot = "" if request.slot == request.agent_id else request.slot
        self.name = f"{context.scope.run.directory}/{_digest([self._who, _ROUND.sub('', item), slot])}"
        self.is_remembered = any("session" in step.settings for step in context.compiled.steps.values())
        """Whether some step may continue it."""

    @asynccontextmanager
    async def journal(self) -> AsyncIterator[Journal]:
        """That of the last attempt if an outage or a budget ended it, and otherwise this attempt's own."""
        context, request = self._context, self._request
        outages_key = f"{context.idempotency_key}/{_digest([self._who, request.slot, request.prompt])}"
        journal = None
        is_retry = context.attempt > 1 or context.run_id != context.scope.run.family
        if is_retry and (outages := (await self._open(outages_key)).entries):
            journal = await self._open(max(outages.values())[1])
        if not journal or _GIVEN_UP in journal.entries:
            journal = await self._open(f"{context.opening_id}/{request.slot}")
        try:
            yield journal
        except StepError as error:
            if isinstance(error, Outage) or error.fatal:
                await self._writer(outages_key).keep(journal.key, [time.time(), journal.key])
            else:
                await journal.keep(_GIVEN_UP, None)
            raise

    async def remember(self, journal: Journal, state: Json) -> None:
        if self.is_remembered:
            await journal.keep(_REMEMBERED, state)
            await self._writer(self.name).keep(
                journal.key, [self._context.step.id, self._context.turn.path, time.time()]
            )

    async def earlier(self) -> Json:
        """What was remembered by the last of the steps that this one comes after, whichever of them ended last."""
        if self._request.session != "continue":
            return None
        compiled, before = self._context.compiled, []
        mine = _place(compiled, self._context.step, self._context.turn.path)
        for key, (step_id, path, at) in (await self._open(self.name)).entries.items():
            if step_id in compiled.steps:
                place = _place(compiled, compiled.steps[step_id], path)
                if _comes_before(compiled, place, mine):
                    before.append(([(_order(compiled, name), number) for name, number in place], at, key))
        return (await self._open(max(before)[2])).entries[_REMEMBERED] if before else None

    async def _open(self, key: str) -> Journal:
        return await Journal.open(self._services, self._context, key)

    def _writer(self, key: str) -> Journal:
        return Journal(self._services, self._context, key, {})


def _digest(data: Json) -> str:
    return hashlib.sha256(encode(data)).hexdigest()[:32]


def _place(compiled: CompiledPipeline, step: Step, path: str) -> list[tuple[str, int]]:
    """The step and those around it from the outside in, each with its round."""
    chain = [step]
    while chain[0].id in compiled.parent:
        chain.insert(0, compiled.parent[chain[0].id])
    rounds = map(int, _ROUND.findall(path))
    return [(one.id, next(rounds, 0) if one.repeat else 0) for one in chain]


def _order(compiled: CompiledPipeline, step_id: str) -> tuple[bool, int]:
    return compiled.is_in_finally(step_id), compiled.graph_of(step_id).number[step_id]


def _comes_before(compiled: CompiledPipeline, one: list[tuple[str, int]], other: list[tuple[str, int]]) -> bool:
    for (first, first_round), (second, second_round) in zip(one, other, strict=False):
        if first == second and first_round != second_round:
            return first_round < second_round
        if first != second:
            graph = compiled.graph_of(second)
            if first not in graph.number:
                return compiled.is_in_finally(second)
            return bool(graph.ancestors[graph.number[second]] >> graph.number[first] & 1)
    return False
