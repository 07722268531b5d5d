"""Finds the agent and its space, and hands the work to the right back end."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib import import_module
from pathlib import Path

from ...activities.processes.sandbox import Confinement, Mount
from ...activities.step_services import StepService
from ...control.spending import Spending
from ...engine.errors import StepError
from ...engine.jsondata import Json, as_text, encode
from ...store.leases import leased
from ..code_index.service import SymbolIndex
from ..spaces.checkouts import Checkouts
from ..spaces.models import WRITING_MODE, Space
from ..spaces.service import SpaceService
from .assignment import Assignment, Journal, Transcript
from .checkout import Checkout
from .conversations import Conversation
from .models import AgentRequest, AgentSpec, check_model_name, check_takes_base_url
from .own.checkout_tools import checkout_tools, symbol_tools
from .pricing import UNMETERED, is_metered
from .service import AgentRecords


class AgentDispatchPort(StepService):
    async def dispatch(self, request: AgentRequest) -> Json:
        """The agent's answer: text, or a value that fits the schema. After a crash it goes on from its journal."""
        context = self.context
        agent, spaces = await self.agent_of(request), context.service(SpaceService)
        model = None if agent.is_coding_agent else self._model_of(request, agent)
        space = await spaces.find(request.space_id) if request.space_id else None
        # Before the first line of the log, so that it is masked there too.
        for name in agent.secret_names():
            await asyncio.to_thread(context.secret, name)
        if not is_metered(agent):
            await asyncio.to_thread(context.service(Spending).check, UNMETERED)
        who, title = request.agent_id or model or "", request.conversation or context.step.label or context.step.id
        async with self._assigned(request, agent, space) as work:
            if work.journal.entries:
                work.transcript.note("Going on from where this step was interrupted.")
            else:
                where = f"in the space {space.id}" if space else "with no space"
                work.transcript.excerpt(f"Prompt for {who}, {where}", request.prompt)
            if request.session == "continue":
                work.transcript.note("The conversation goes on." if work.earlier else "The conversation begins here.")
            if space:
                await spaces.record(space.id, title, f"{work.journal.key}/prompt", None, request.prompt)
            answer = await _run(work, model)
        if space:
            await spaces.record(space.id, title, f"{work.journal.key}/answer", who, as_text(answer))
        return answer

    async def agent_of(self, request: AgentRequest) -> AgentSpec:
        return await self.context.service(AgentRecords).agent(request.agent_id) if request.agent_id else AgentSpec()

    async def dispatch_all(self, requests: Sequence[AgentRequest], concurrency: int) -> list[Json]:
        """The answers, in order. After a failure no more start; the next attempt asks only for the missing ones."""
        context, waiting = self.context, iter(enumerate(requests))
        done = await Journal.open(self.services, context, f"{context.idempotency_key}/answers")
        answers: list[Json] = [None] * len(requests)
        failures: dict[int, StepError] = {}

        async def work() -> None:
            for index, request in waiting:
                asked = [request.slot, request.agent_id, request.model, request.prompt, request.space_id]
                name = hashlib.sha256(encode(asked)).hexdigest()
                try:
                    if name not in done.entries:
                        await done.keep(name, await self.dispatch(request))
                    answers[index] = done.entries[name]
                    context.progress(len(done.entries), len(requests))
                except StepError as error:
                    failures[index] = error
                if failures:
                    return

        workers = [asyncio.create_task(work()) for _ in range(min(concurrency, len(requests)))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
        if failures:
            index, first = min(failures.items(), key=lambda failure: (not failure[1].fatal, failure[0]))
            message = f"{requests[index].slot}: {first}"
            raise StepError(message, retry=first.retry, retry_after=first.retry_after, fatal=first.fatal)
        return answers

    @asynccontextmanager
    async def _assigned(
        self, request: AgentRequest, agent: AgentSpec, space: Space | None
    ) -> AsyncIterator[Assignment]:
        await _load("answers")
        from .answers import schema_instructions

        context, transcript = self.context, Transcript(self.context, request.slot)
        reviewing = any(mode not in (None, WRITING_MODE) for mode in (space and space.mode, request.mode))
        if space and reviewing and request.mode == WRITING_MODE:
            transcript.note(f"The space's mode is {space.mode}, and a step cannot widen it.")
        # A command could write whatever an edit can.
        read_only = reviewing or "edit" not in agent.tools
        checkout = _checkout_of(space, read_only) if space and space.checkouts else None
        about = _about(space, read_only) if space and checkout else None
        parts = agent.instructions, request.instructions, about, schema_instructions(request.schema)
        conversation, checkouts = Conversation(self.services, context, request, agent), context.service(Checkouts)
        async with AsyncExitStack() as stack:
            if agent.is_coding_agent and request.session == "continue":
                # Its session is a file of its own, which two processes must not write at once.
                await stack.enter_async_context(leased(self.services.database, context.workspace_id, conversation.name))
            journal = await stack.enter_async_context(conversation.journal())
            mounts = [Mount(Path(path), writable=True) for path in agent.writable_paths]
            if space and checkout:
                mounts += await stack.enter_async_context(checkouts.opened(space, writable=not read_only))
            confinement = Confinement(
                context,
                mounts,
                confined=agent.sandbox,
                home_name=f"agent {request.agent_id}" if request.agent_id else None,
                allow_hosts=agent.sandbox_hosts,
                note=transcript.note,
            )
            stack.push_async_callback(confinement.aclose)
            stack.callback(transcript.end_line)
            yield Assignment(
                context,
                request,
                agent,
                "\n\n".join(filter(None, parts)),
                journal,
                transcript,
                checkout,
                reviewing=reviewing,
                # A coding agent always has tools of its own, and with no checkout there is no place to use them.
                read_only=read_only or (agent.is_coding_agent and not checkout),
                confinement=confinement,
                agents_md=await checkouts.agents_md(space) if space and checkout else "",
                earlier=await conversation.earlier(),
                remember=partial(conversation.remember, journal),
                is_remembered=conversation.is_remembered,
            )

    def _model_of(self, request: AgentRequest, agent: AgentSpec) -> str:
        if not (model := request.model or agent.model or self.services.settings.model):
            lacks = f"the agent '{request.agent_id}' has no `model`" if request.agent_id else "no model is named"
            remedy = "Give it one, or set STEPWELL_MODEL for the worker, as in anthropic:claude-sonnet-5-5"
            raise StepError(f"{lacks}. {remedy}", retry=False)
        try:
            model = check_model_name(model)
            if agent.base_url:
                check_takes_base_url(model)
        except ValueError as error:
            raise StepError(f"STEPWELL_MODEL is {model}, but {error}", retry=False) from None
        return model


def _about(space: Space, read_only: bool) -> str:
    about = f"You work in a checkout of {', '.join(space.checkouts)}."
    about += " Each has a folder in it." if len(space.checkouts) > 1 else ""
    return about + (" You can read it, but not change it." if read_only else "")


def _checkout_of(space: Space, read_only: bool) -> Checkout:
    paths = list(space.checkouts.values())
    return Checkout((paths[0] if len(paths) == 1 else paths[0].parent).resolve(), writable=not read_only)


async def _run(work: Assignment, model: str | None) -> Json:
    if model is None:
        await _load("coding.acp_agent")
        from .coding.acp_agent import run_acp_agent

        return await run_acp_agent(work)
    await _load("own.model_agent")
    from .own.model_agent import run_model_agent

    tools = [*(await checkout_tools(work, work.checkout) if work.checkout else ()), *work.request.tools]
    if work.request.space_id and "search" in work.agent.tools:
        tools += await symbol_tools(work.context.service(SymbolIndex), work.request.space_id)
    if not work.agent.mcp_servers:
        return await run_model_agent(work, model, tools)
    await _load("own.mcp_tools")
    from .own.mcp_tools import mcp_tools

    async with mcp_tools(work) as more:
        return await run_model_agent(work, model, [*more, *tools])


async def _load(module: str) -> None:
    """The agent libraries take a second to import, during which the worker must go on sending heartbeats."""
    await asyncio.to_thread(import_module, f".{module}", __package__)
