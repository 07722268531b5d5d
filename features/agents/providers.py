"""From an agent's record to a pydantic-ai model, with the right key and no other."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache
from typing import Any

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider_class

from ...bodies.http.encodings import decode_body
from ...engine.context import StepContext
from ...engine.errors import StepError
from .spec import AgentSpec

_NO_KEY = "none"
_TIMEOUT = httpx2.Timeout(600, connect=10)
_PROTOCOL_HEADERS = frozenset(
    {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
    | {"anthropic-version", "anthropic-beta"}
)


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
    except (UserError, ValueError, TypeError, ImportError) as error:
        raise StepError(f"the model {name} cannot be used: {error}", retry=False) from None


def _usual_provider(context: StepContext, kind: Any, key: str | None, name: str) -> Provider[Any]:
    """The key is the agent's own, else a secret named as the provider's variable is, else that variable."""
    variables = getattr(kind, "credential_env_vars", ())
    for variable in variables:
        with suppress(StepError):
            key = key or context.secret(variable).strip()
    try:
        provider: Provider[Any] = kind(api_key=key) if key else kind()
    except UserError:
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
