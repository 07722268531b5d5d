"""Dispatching for an eval, where an agent may have no effect and may be given another model."""

import asyncio
from dataclasses import replace

from pydantic import ValidationError

from ...engine.errors import StepError
from ...engine.jsondata import Json
from .dispatch import AgentDispatchPort
from .models import AgentRequest, AgentSpec, Outage, check_model_name
from .pricing import tariff_of
from .service import AgentRecords

_OF_THE_SERVER = {"base_url", "api_key_secret", "price"}
_OF_THE_MODEL = {"context_window", "model_settings", "native_output", "stream", "prompt_caching", "stall_timeout"}


class TrialDispatch(AgentDispatchPort):
    other_model: str | None = None
    """`provider:name`, or the id of an agent whose model is meant."""
    met_outage = False

    async def dispatch(self, request: AgentRequest) -> Json:
        model = None if self.other_model else request.model
        try:
            return await super().dispatch(replace(request, model=model, space_id=None, mode="review", session="new"))
        except Outage:
            self.met_outage = True
            raise

    async def agent_of(self, request: AgentRequest) -> AgentSpec:
        agent = await super().agent_of(request)
        if agent.is_coding_agent and agent.writable_paths:
            remedy = "Try an agent without them, or leave the step out of the case's `live`"
            raise StepError(f"the agent '{request.agent_id}' could change its `writablePaths`. {remedy}", retry=False)
        # A fallback's answer would be counted as the model's, and an unconfined program could do anything.
        changes: dict[str, Json] = {"fallback_models": [], "sandbox": True, "writable_paths": []}
        try:
            changes |= await self._other_model(agent, self.other_model) if self.other_model else {}
            return AgentSpec.model_validate(agent.model_copy(update=changes).model_dump())
        except ValueError as error:
            cause = (
                error.errors()[0]["msg"].removeprefix("Value error, ") if isinstance(error, ValidationError) else error
            )
            raise StepError(f"the model '{self.other_model}' cannot be tried: {cause}", retry=False) from None

    async def _other_model(self, agent: AgentSpec, name: str) -> dict[str, Json]:
        usual = self.services.settings.model
        if ":" not in name:
            lender = await self.context.service(AgentRecords).agent(name)
            if not (model := lender.model or usual):
                raise ValueError("that agent has no `model`")
            return {"model": model} | {field: getattr(lender, field) for field in _OF_THE_SERVER | _OF_THE_MODEL}
        provider, _, bare = (model := check_model_name(name)).partition(":")
        changes: dict[str, Json] = {"model": model, "context_window": None}
        if provider != (agent.model or usual or "").partition(":")[0]:
            # One provider's key must not be sent to another.
            return changes | dict.fromkeys(_OF_THE_SERVER)
        is_listed = await asyncio.to_thread(tariff_of, bare, provider.partition("-")[0], agent.base_url)
        return changes | ({"price": None} if is_listed and model != agent.model else {})
