"""The back end for models: ask within the budget, run the tools that the model calls, and ask again until it answers.

The loop always starts from the first model call. Whatever the journal has is taken from there, so after a crash it
comes to where it was without calling anything.
"""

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
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from ...activities.excerpts import head
from ...bodies.http.responses import decode_body, may_pass
from ...control.spending import Charge, Spending
from ...engine.bodies import StepContext
from ...engine.durations import parse_duration
from ...engine.errors import StepError
from ...engine.jsondata import Json, as_text, parse
from .answers import Answers, BadAnswer
from .assignment import Assignment
from .models import RESULT_CHARS, AgentSpec, Tool, ToolError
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
CUT_SHORT = (
    "This call was interrupted by a restart, so it may have had all, some or none of its effect. "
    "Find out which before you repeat it."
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


async def run_model_agent(work: Assignment, model_name: str, tools: Sequence[Tool]) -> Json:
    definitions = [
        ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.parameters)
        for tool in tools
    ]
    parameters = ModelRequestParameters(function_tools=definitions)
    if work.agent.native_output and work.request.schema is not None:
        parameters.output_mode, parameters.output_object = "native", OutputObjectDefinition(work.request.schema)
    async with open_model(work.context, work.agent, model_name) as model:
        calls = await asyncio.to_thread(ModelCalls, work, model, model_name, parameters)
        return await _Conversation(work, calls, {tool.name: tool for tool in tools}).run()


class _Conversation:
    def __init__(self, work: Assignment, calls: ModelCalls, tools: dict[str, Tool]) -> None:
        self._work, self._calls, self._tools = work, calls, tools
        self._journal, self._transcript = work.journal, work.transcript
        self._messages: list[ModelMessage] = []

    async def run(self) -> Json:
        answers, most = Answers(self._work.request.schema), self._work.agent.max_turns
        parts: list[ModelRequestPart] = [UserPromptPart(self._work.request.prompt)]
        for number in range(1, most + 1):
            response = await self._ask(str(number), parts)
            if response.finish_reason == "length":
                raise StepError("the model's answer was cut off at its limit. Raise the agent's `maxOutputTokens`")
            if response.finish_reason == "content_filter":
                raise StepError("the provider's content filter stopped the answer")
            if not response.tool_calls:
                try:
                    return await answers.read(response.text or "")
                except BadAnswer as fault:
                    self._transcript.note(str(fault))
                    parts = [UserPromptPart(str(fault))]
            elif number < most:
                parts = [await self._result(f"{number}.{at}", call) for at, call in enumerate(response.tool_calls)]
        raise StepError(f"the agent has not answered after {most} turns, which is its `maxTurns`")

    async def _ask(self, name: str, parts: list[ModelRequestPart]) -> ModelResponse:
        self._messages.append(ModelRequest(parts, instructions=self._work.instructions or None))
        if name not in self._journal.entries:
            fresh, charge = await self._calls.ask(self._messages)
            await self._journal.keep(name, ModelMessagesTypeAdapter.dump_python([fresh], mode="json"), charge)
            cost = "cost unknown" if charge.usd is None else f"${charge.usd:.6f}"
            self._transcript.note(
                f"Turn {name}: {charge.input_tokens:,} tokens in, {charge.output_tokens:,} out, {cost}"
            )
            if not fresh.usage.total_tokens:
                await self._work.check_budget(f"{charge.model} does not report its tokens")
        [response] = ModelMessagesTypeAdapter.validate_python(self._journal.entries[name])
        assert isinstance(response, ModelResponse)
        self._messages.append(response)
        return response

    async def _result(self, name: str, call: ToolCallPart) -> ToolReturnPart:
        if name not in self._journal.entries:
            self._transcript.excerpt(f"Tool {call.tool_name}", as_text(call.args))
            try:
                text = await self._call(name, call)
            except ToolError as error:
                text = f"Error: {error}"
            if len(text) > RESULT_CHARS:
                text = f"{text[:RESULT_CHARS]}\n[Cut here: the whole has {len(text):,} characters.]"
            text = text.encode(errors="replace").decode()
            await self._journal.keep(name, text)
            self._transcript.excerpt("Result", text)
        return ToolReturnPart(call.tool_name, self._journal.entries[name], call.tool_call_id)

    async def _call(self, name: str, call: ToolCallPart) -> str:
        if not (tool := self._tools.get(call.tool_name)):
            raise ToolError(f"there is no tool {call.tool_name} here. Your tools: {', '.join(self._tools) or 'none'}")
        try:
            arguments = parse(call.args or "{}") if isinstance(call.args, str) else call.args or {}
        except ValueError as error:
            raise ToolError(f"the arguments are not JSON: {error}") from None
        if not isinstance(arguments, dict):
            raise ToolError("the arguments must be a JSON object")
        if not tool.repeatable and not await self._journal.keep(f"{name}.begun", None):
            raise ToolError(CUT_SHORT)
        limit = self._work.agent.tool_timeout
        try:
            async with asyncio.timeout(parse_duration(limit) if tool.timed else None):
                return await tool.call(arguments, name)
        except TimeoutError:
            raise ToolError(f"it was stopped after {limit}, and may have had part of its effect") from None
