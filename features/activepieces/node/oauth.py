"""Refreshing an OAuth2 access token (RFC 6749, sections 4.4 and 6)."""

import asyncio
import base64
import time
from contextlib import suppress
from urllib.parse import urlencode

from ....engine import jsondata
from ....engine.errors import StepError
from ....engine.jsondata import Json

REFRESH_SECONDS = 30
_MARGIN_SECONDS = 15 * 60
_USUAL_LIFE_SECONDS = 3600
_TOKEN_FIELDS = ("access_token", "refresh_token", "expires_in", "token_type", "scope")


def check(name: str, value: dict[str, Json]) -> None:
    needed = ("token_url", "client_id") if _grant(value) else ("access_token",)
    if missing := [key for key in needed if not value.get(key)]:
        raise StepError(f"the connection {name} is OAUTH2, so it needs {' and '.join(missing)}", retry=False)
    for key in ("claimed_at", "expires_in"):
        try:
            float(value.get(key) or 0)
        except (TypeError, ValueError):
            raise StepError(f"the connection {name}: {key} must be a number of seconds", retry=False) from None


def is_due(value: dict[str, Json]) -> bool:
    """A token of unknown age is."""
    life = float(value.get("expires_in") or _USUAL_LIFE_SECONDS)
    good_until = float(value.get("claimed_at") or 0) + life - min(_MARGIN_SECONDS, life / 2)
    return bool(_grant(value)) and (not value.get("access_token") or time.time() >= good_until)


async def refresh(name: str, value: dict[str, Json]) -> dict[str, Json]:
    """The connection's next value."""
    failure = f"the connection {name} cannot be refreshed"
    try:
        async with asyncio.timeout(REFRESH_SECONDS):
            status, answer = await _ask_for_token(value)
    except (StepError, TimeoutError) as error:
        # Whatever became of this request, the step's own action has not begun.
        raise StepError(f"{failure}: {str(error) or 'the token server did not answer'}") from None
    if status >= 300 or not answer.get("access_token"):
        said = " ".join(str(answer[key]) for key in ("error", "error_description") if key in answer) or "with no token"
        raise StepError(f"{failure}: the token server answered {status} {said}", retry=status == 429 or status >= 500)
    fresh = {key: answer[key] for key in _TOKEN_FIELDS if answer.get(key)}
    data = (value.get("data") or {}) | {key: item for key, item in answer.items() if key not in _TOKEN_FIELDS}
    return value | fresh | {"data": data, "claimed_at": time.time()}


def _grant(value: dict[str, Json]) -> dict[str, str] | None:
    if value.get("grant_type") == "client_credentials":
        return {"grant_type": "client_credentials"} | ({"scope": value["scope"]} if value.get("scope") else {})
    token = value.get("refresh_token")
    return {"grant_type": "refresh_token", "refresh_token": token} if token else None


async def _ask_for_token(value: dict[str, Json]) -> tuple[int, dict[str, Json]]:
    from ....bodies.http.client import Exchange

    form = _grant(value) or {}
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    if str(value.get("authorization_method")).upper() == "HEADER":
        pair = f"{value['client_id']}:{value.get('client_secret', '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    else:
        form |= {key: value[key] for key in ("client_id", "client_secret") if value.get(key)}
    exchange = Exchange("POST", str(value["token_url"]), headers, urlencode(form).encode(), show_path=True)
    async with exchange.response(idempotent=False, patient=False, final=[]) as response:
        answer = None
        with suppress(ValueError):
            answer = jsondata.parse(await response.aread())
        return response.status_code, answer if isinstance(answer, dict) else {}
