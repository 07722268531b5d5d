"""Calls to Slack, whose SDK blocks. A failure is a StepError that names the cause and holds no token."""

import asyncio
import logging
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from typing import TYPE_CHECKING, Any, TypeVar

from ....engine.errors import StepError
from ....engine.jsondata import Json
from ....settings import Settings

if TYPE_CHECKING:
    from slack_sdk import WebClient

T = TypeVar("T")

BOT_TOKEN, APP_TOKEN = "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"

_SECONDS = 15
_PASSING = {"ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout"}
_OF_THE_TOKEN = {
    "invalid_auth",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "missing_scope",
    "not_allowed_token_type",
}
_REMEDIES = {
    "channel_not_found": "check the name, and invite the app if the channel is private",
    "not_in_channel": "invite the app to the channel",
}
_THREADS = ThreadPoolExecutor(64, "slack")

sdk_logger = logging.getLogger("slack_sdk")
# It logs each failure that it also raises, with addresses that hold a ticket.
sdk_logger.setLevel(logging.CRITICAL)


class BadToken(StepError):
    """It is tried again, so that what was due while a token was being replaced is sent with the new one."""


def web_client(settings: Settings) -> "WebClient":
    from slack_sdk import WebClient

    return WebClient(base_url=settings.slack_api_url, timeout=_SECONDS, retry_handlers=[], logger=sdk_logger)


async def in_thread(work: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)


async def call(settings: Settings, token: str, method: str, **arguments: Json) -> Json:
    return await in_thread(lambda: call_now(settings, token, method, **arguments))


def call_now(settings: Settings, token: str, method: str, **arguments: Json) -> Json:
    from slack_sdk.errors import SlackApiError

    if not re.fullmatch(r"[!-~]+", token):
        raise BadToken(f"the token for {method} is empty, or holds a space or another sign that no token has")
    client = web_client(settings)
    client.token = token
    try:
        # Only the methods that write take JSON.
        writes = method.startswith("chat.")
        return client.api_call(method, json=arguments if writes else None, params=None if writes else arguments).data
    except SlackApiError as error:
        raise _explained(method, error.response) from None
    except (OSError, HTTPException) as error:
        raise StepError(f"Slack did not answer {method}: {getattr(error, 'reason', error)}") from None


def _explained(method: str, response: Any) -> StepError:
    status, data = response.status_code, response.data if isinstance(response.data, dict) else {}
    code = str(data.get("error"))
    if not re.fullmatch(r"\w{1,80}", code) or "error" not in data:
        code = f"HTTP {status}"
    remedy = f"add the scope {data['needed']}" if data.get("needed") else _REMEDIES.get(code)
    wait = str(response.headers.get("Retry-After", ""))
    return (BadToken if code in _OF_THE_TOKEN else StepError)(
        f"Slack answered {method} with {code}{f': {remedy}' if remedy else ''}",
        retry=status == 429 or status >= 500 or code in _PASSING | _OF_THE_TOKEN,
        retry_after=int(wait) if wait.isdecimal() else None,
    )


async def reply_privately(response_url: str, content: dict[str, Json]) -> None:
    """To whoever clicked. It needs no token, so it also works for a message that no workspace knows."""

    def send() -> None:
        from slack_sdk.webhook import WebhookClient

        client = WebhookClient(response_url, timeout=_SECONDS, logger=sdk_logger)
        answer = client.send_dict({**content, "response_type": "ephemeral", "replace_original": False})
        if answer.status_code != 200:
            raise StepError(f"Slack answered a private reply with HTTP {answer.status_code}")

    await in_thread(send)
