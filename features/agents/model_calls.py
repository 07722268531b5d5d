"""Calling a model: with the right key and no other, within the budget, streamed to the log, and charged for."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache
from itertools import count
from typing import Any

import httpx2
from pydantic_ai import exceptions as errors
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from ...activities.excerpts import head
from ...bodies.http.responses import decode_body, may_pass
from ...control.spending import Charge, Spending
from ...engine.context import StepContext
from ...engine.errors import StepError
from .assignment import Assignment
from .models import AgentSpec
from .pricing import at_list_price, at_price, has_list_price

_TRIES = 4
_TRIES_WHEN_TOLD_TO_WAIT = 10
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 300
_CHARS_A_TOKEN = 4
_PASSING = (
    errors.ModelRateLimitError,
    errors.ModelUnavailableError,
    errors.ModelServerError,
    errors.ModelConnectionError,
    httpx2.TransportError,
)
_NO_KEY = "none"
_TIMEOUT = httpx2.Timeout(600, connect=10)
_PROTOCOL_HEADERS = frozenset(
    {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
    | {"anthropic-version", "anthropic-beta"}
)


def _was_cut_off(response: ModelResponse) -> bool:
    """pydantic-ai takes a chat stream that simply stops for one that has finished."""
    said_so = "finish_reason" in (response.provider_details or {})
    return not said_so and not (response.finish_reason and response.usage.output_tokens)


class ModelCalls:
    def __init__(self, work: Assignment, model: Model, name: str, parameters: ModelRequestParameters) -> None:
        """May block, while the prices load."""
        self._work, self._model, self._name, self._parameters = work, model, name, parameters
        self._settings = ModelSettings(max_retries=0)
        if work.agent.max_output_tokens:
            self._settings["max_tokens"] = work.agent.max_output_tokens
        if work.agent.temperature is not None:
            self._settings["temperature"] = work.agent.temperature
        self._unpriced = None
        if not work.agent.price and not has_list_price(model.model_name, model.system, model.base_url):
            self._unpriced = f"the price of {name} is unknown. Give the agent a `price`"

    async def ask(self, messages: Sequence[ModelMessage]) -> tuple[ModelResponse, Charge]:
        for tries in count(1):
            await self._work.check_budget(self._unpriced)
            try:
                response = await self._call(messages)
                break
            except (errors.AgentRunError, errors.UserError, httpx2.TransportError) as error:
                pause = self._pause_after(error, tries)
                self._work.transcript.note(f"{self._describe(error)}. Asking again in {pause:g} s.")
            await asyncio.sleep(pause)
        if response.usage.total_tokens:
            return response, self._charge(response.usage, response.model_name)
        return response, Charge(None, model=self._name, agent_id=self._work.request.agent_id)

    async def _call(self, messages: Sequence[ModelMessage]) -> ModelResponse:
        transcript = self._work.transcript
        if not self._work.agent.stream:
            whole = await model_request(
                self._model, messages, model_settings=self._settings, model_request_parameters=self._parameters
            )
            transcript.say(whole.text or "")
            return whole
        async with model_request_stream(
            self._model, messages, model_settings=self._settings, model_request_parameters=self._parameters
        ) as stream:
            try:
                async for event in stream:
                    if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                        transcript.say(event.part.content)
                    elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                        transcript.say(event.delta.content_delta)
                response = stream.get()
                if _was_cut_off(response):
                    raise errors.ModelConnectionError(self._name, "the answer was cut off")
            except BaseException:
                await asyncio.shield(self._charge_for_part(messages, stream.get()))
                raise
        return response

    async def _charge_for_part(self, messages: Sequence[ModelMessage], part: ModelResponse) -> None:
        """Providers bill for an answer that was cut off, but count its tokens only at its end: so this estimates."""
        said = len(part.text or "") + sum(len(str(call.args)) for call in part.tool_calls)
        sent = len(ModelMessagesTypeAdapter.dump_json(list(messages), exclude_defaults=True))
        usage = RequestUsage(
            input_tokens=part.usage.input_tokens or sent // _CHARS_A_TOKEN,
            output_tokens=max(part.usage.output_tokens, said // _CHARS_A_TOKEN),
            cache_read_tokens=part.usage.cache_read_tokens,
        )
        await asyncio.to_thread(self._work.context.service(Spending).add, self._charge(usage, part.model_name))

    def _charge(self, usage: RequestUsage, served_by: str | None) -> Charge:
        model, usd = self._model, None
        if price := self._work.agent.price:
            cached = usage.cache_read_tokens, usage.cache_write_tokens
            usd = at_price(price, usage.input_tokens, usage.output_tokens, *cached)
        for name in (served_by, model.model_name):
            if usd is None and name:
                usd = at_list_price(usage, name, model.system, model.base_url)
        return Charge(usd, usage.input_tokens, usage.output_tokens, self._name, self._work.request.agent_id)

    def _pause_after(self, error: Exception, tries: int) -> float:
        """Raises StepError where asking again in this attempt will not help."""
        told: float | None = getattr(error, "retry_after", None)
        status = getattr(error, "status_code", 0)
        passing = isinstance(error, _PASSING) or may_pass(status)
        if isinstance(error, errors.ModelQuotaExceededError | errors.UserError) or (status and not passing):
            raise StepError(self._describe(error), retry=False) from None
        most = _TRIES if told is None else _TRIES_WHEN_TOLD_TO_WAIT
        if not passing or tries >= most or (told or 0) > _LONGEST_PAUSE_SECONDS:
            raise StepError(self._describe(error), retry_after=told) from None
        return max(told or 0, _FIRST_PAUSE_SECONDS * 2.0 ** (0 if told else tries - 1))

    def _describe(self, error: Exception) -> str:
        if not isinstance(error, errors.ModelHTTPError):
            # The providers' libraries call every fault of the transport a connection error.
            cause: BaseException | None = error
            while cause and not isinstance(cause, httpx2.DecodingError):
                cause = cause.__cause__
            if cause:
                return f"cannot decompress the answer of {self._name}: {cause}"
            return f"the call to {self._name} failed: {head(str(error) or type(error).__name__, 1000).rstrip('.')}"
        body = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
        said = head(str(body.get("message", body) if isinstance(body, dict) else body or ""), 1000).rstrip(".")
        remedy = ". Check the key, which `apiKeySecret` names" if error.status_code == 401 else ""
        return f"{self._name} answered {error.status_code}: {said}{remedy}"


@asynccontextmanager
async def open_model(context: StepContext, agent: AgentSpec, name: str) -> AsyncIterator[Model]:
    async with AsyncExitStack() as stack:
        # In a thread, since it reads secrets and imports the provider's library.
        model, client = await asyncio.to_thread(_build, context, agent, name)
        if client:
            stack.push_async_callback(client.aclose)
        yield await stack.enter_async_context(model)


def _build(context: StepContext, agent: AgentSpec, name: str) -> tuple[Model, httpx2.AsyncClient | None]:
    provider_name = name.partition(":")[0]
    key = context.secret(agent.api_key_secret).strip() if agent.api_key_secret else None
    try:
        kind: Any = infer_provider_class(provider_name)
        client = None
        if agent.base_url:
            client = _client_for_own_server(provider_name, key)
            provider: Provider[Any] = kind(base_url=agent.base_url, api_key=key or _NO_KEY, http_client=client)
        else:
            provider = _usual_provider(context, kind, key, name)
        return infer_model(name, lambda _: provider), client
    except (errors.UserError, ValueError, TypeError, ImportError) as error:
        raise StepError(f"the model {name} cannot be used: {error}", retry=False) from None


def _usual_provider(context: StepContext, kind: Any, key: str | None, name: str) -> Provider[Any]:
    """The key is the agent's own, else a secret named as the provider's variable is, else that variable."""
    variables = getattr(kind, "credential_env_vars", ())
    for variable in variables:
        with suppress(StepError):
            key = key or context.secret(variable).strip()
    try:
        provider: Provider[Any] = kind(api_key=key) if key else kind()
    except errors.UserError:
        if key or not variables or kind.credential_from_env():
            raise
        remedy = f"Run `stepwell secrets set {variables[0]}`, or set {variables[0]} for the worker"
        raise StepError(f"the model {name} needs a key. {remedy}", retry=False) from None
    return provider


def _client_for_own_server(provider: str, key: str | None) -> httpx2.AsyncClient:
    async def send_only_the_agents_key(request: httpx2.Request) -> None:
        # The providers' libraries add keys, organisations and custom headers from the environment by themselves.
        for header in set(request.headers) - _PROTOCOL_HEADERS:
            del request.headers[header]
        if key:
            request.headers.update(
                {"x-api-key": key} if provider == "anthropic" else {"authorization": f"Bearer {key}"}
            )

    return httpx2.AsyncClient(
        verify=_tls(), timeout=_TIMEOUT, event_hooks={"request": [send_only_the_agents_key], "response": [decode_body]}
    )


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
