"""Asking an OAuth server for a token, and telling when one has run out. A value is a connection's JSON."""

import asyncio
import base64
import time
from contextlib import suppress
from urllib.parse import urlencode

from ....engine import jsondata
from ....engine.errors import StepError
from ....engine.jsondata import Json
from ....store.due import is_too_far_ahead

TOKEN_SECONDS = 30
_MARGIN_SECONDS = 15 * 60
_USUAL_LIFE_SECONDS = 3600
_TOKEN_FIELDS = ("access_token", "refresh_token", "expires_in", "token_type", "scope")


class GrantRefused(StepError):
    """The server has turned down the grant or the client, so asking again would not help."""


def renewal_of(value: dict[str, Json]) -> dict[str, str] | None:
    """The grant that gets its next token."""
    if value.get("grant_type") == "client_credentials":
        return {"grant_type": "client_credentials"} | ({"scope": value["scope"]} if value.get("scope") else {})
    token = value.get("refresh_token")
    return {"grant_type": "refresh_token", "refresh_token": token} if token else None


def is_due(value: dict[str, Json]) -> bool:
    """A token of unknown age is."""
    life = float(value.get("expires_in") or _USUAL_LIFE_SECONDS)
    claimed_at = float(value.get("claimed_at") or 0)
    good_until = (0 if is_too_far_ahead(claimed_at, 0) else claimed_at) + life - min(_MARGIN_SECONDS, life / 2)
    return bool(renewal_of(value)) and (not value.get("access_token") or time.time() >= good_until)


def has_lapsed(value: dict[str, Json]) -> bool:
    """Its token has expired, and nothing can get another."""
    if value["type"] != "OAUTH2" or renewal_of(value) or not (value.get("expires_in") and value.get("claimed_at")):
        return False
    return time.time() >= float(value["claimed_at"]) + float(value["expires_in"])


async def granted(value: dict[str, Json], grant: dict[str, str]) -> dict[str, Json]:
    """The value with the token that this grant gets."""
    try:
        async with asyncio.timeout(TOKEN_SECONDS):
            status, answer = await _ask_for_token(value, grant)
    except (StepError, TimeoutError) as error:
        # Whatever became of this request, the step's own action has not begun.
        raise StepError(str(error) or "the token server did not answer") from None
    if status >= 300 or not answer.get("access_token"):
        said = " ".join(str(answer[key]) for key in ("error", "error_description") if key in answer) or "with no token"
        message, may_pass = f"the token server answered {status} {said}", status == 429 or status >= 500
        is_refusal = not may_pass and ("error" in answer or status in (400, 401))
        raise (GrantRefused if is_refusal else StepError)(message, retry=may_pass)
    fresh = {key: answer[key] for key in _TOKEN_FIELDS if answer.get(key)}
    data = (value.get("data") or {}) | {key: item for key, item in answer.items() if key not in _TOKEN_FIELDS}
    return value | fresh | {"data": data, "claimed_at": time.time()}


async def _ask_for_token(value: dict[str, Json], form: dict[str, str]) -> tuple[int, dict[str, Json]]:
    from ....bodies.http.client import Exchange

    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    if str(value.get("authorization_method")).upper() == "HEADER":
        pair = f"{value['client_id']}:{value.get('client_secret', '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    else:
        form = form | {key: value[key] for key in ("client_id", "client_secret") if value.get(key)}
    exchange = Exchange("POST", str(value["token_url"]), headers, urlencode(form).encode(), show_path=True)
    async with exchange.response(idempotent=False, patient=False, final=[]) as response:
        answer = None
        with suppress(ValueError):
            answer = jsondata.parse(await response.aread())
        return response.status_code, answer if isinstance(answer, dict) else {}
