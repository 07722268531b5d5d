"""`AgentDispatchPort`: finds the agent and its space, and hands the work to the right back end."""

import asyncio
from importlib import import_module

from ...engine.context import StepContext
from ...engine.errors import StepError
from ...engine.jsondata import Json, as_text
from .assignment import Assignment
from .journal import Journal
from .ports import AgentRecords, AgentRequest
from .spec import AgentSpec, check_model_name, check_takes_base_url
from .transcript import Transcript


class Dispatcher:
    def __init__(self, context: StepContext, default_model: str | None) -> None:
        self._context, self._default_model = context, default_model

    async def dispatch(self, request: AgentRequest) -> Json:
        context = self._context
        records = context.service(AgentRecords)
        agent = await records.agent(request.agent_id) if request.agent_id else AgentSpec()
        model = self._model_of(request, agent)
        await _load("model_agent")
        from .answers import schema_instructions
        from .model_agent import run_model_agent

        transcript = Transcript(context, request.slot)
        journal = await Journal.open(records, f"{context.opening_id}/{request.slot}")
        if journal.entries:
            transcript.note("Going on from where this step was interrupted.")
        else:
            transcript.excerpt(f"Prompt for {request.agent_id or model}", request.prompt)
        parts = agent.instructions, request.instructions, schema_instructions(request.schema)
        work = Assignment(context, request, agent, "\n\n".join(filter(None, parts)), journal, transcript, None, False)
        try:
            return await run_model_agent(work, model, request.tools)
        finally:
            transcript.end_line()

    def _model_of(self, request: AgentRequest, agent: AgentSpec) -> str:
        if not (model := request.model or agent.model or self._default_model):
            lacks = f"the agent '{request.agent_id}' has no `model`" if request.agent_id else "no model is named"
            remedy = "Give it one, or set STEPWELL_MODEL for the worker, as in anthropic:claude-sonnet-4-5"
            raise StepError(f"{lacks}. {remedy}", retry=False)
        try:
            model = check_model_name(model)
            if agent.base_url:
                check_takes_base_url(model)
        except ValueError as error:
            raise StepError(f"STEPWELL_MODEL is {as_text(model)}, but {error}", retry=False) from None
        return model


async def _load(module: str) -> None:
    """The agent libraries take a second to import, during which the worker must go on sending heartbeats."""
    await asyncio.to_thread(import_module, f".{module}", __package__)
