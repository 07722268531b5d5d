"""A connection is the workspace secret of that name: plain text, or JSON as Activepieces keeps it."""

import asyncio
import base64
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode

import sqlalchemy

from ....activities.cancellation import to_the_end
from ....activities.context import WorkerContext
from ....control.services import Services
from ....engine import jsondata
from ....engine.bodies import StepContext
from ....engine.errors import StepError
from ....engine.jsondata import Json
from ....engine.masking.masker import Masker
from ....engine.secret_names import why_not_set
from ....store.due import is_too_far_ahead
from ....store.leases import leased
from ..tables import locked_secret

_FIELDS_BY_TYPE: dict[str, dict[str, type]] = {
    "SECRET_TEXT": {"secret_text": str},
    "CUSTOM_AUTH": {"props": dict},
    "BASIC_AUTH": {"username": str, "password": str},
    "OAUTH2": {},
}
REFRESH_SECONDS = 30
_MARGIN_SECONDS = 15 * 60
_USUAL_LIFE_SECONDS = 3600
_TOKEN_FIELDS = ("access_token", "refresh_token", "expires_in", "token_type", "scope")


@dataclass(frozen=True)
class Connection:
    name: str
    text: str
    value: dict[str, Json]
    """With its `type`."""

    def auth_for(self, accepted: Sequence[dict[str, Json]], *, typed: bool) -> Json:
        """As a piece that declares these kinds of auth takes it. Early pieces take the bare secret or props."""
        kinds, value = {auth["type"]: auth for auth in accepted}, self.value
        if value["type"] not in kinds:
            value = self._as_another(list(kinds))
        if value["type"] == "CUSTOM_AUTH":
            value = value | {"props": self._complete(value["props"], kinds["CUSTOM_AUTH"].get("props") or {})}
        bare = {"SECRET_TEXT": "secret_text", "CUSTOM_AUTH": "props"}.get(value["type"])
        return value if typed or not bare else value[bare]

    def _as_another(self, kinds: list[str]) -> dict[str, Json]:
        kind, props = self.value["type"], self.value.get("props") or {}
        if kind == "SECRET_TEXT" and "OAUTH2" in kinds:
            return {"type": "OAUTH2", "access_token": self.value["secret_text"], "data": {}, "props": {}}
        if kind == "CUSTOM_AUTH" and "BASIC_AUTH" in kinds and {"username", "password"} <= props.keys():
            return {**props, "type": "BASIC_AUTH"}
        if kind == "CUSTOM_AUTH" and "OAUTH2" in kinds and "access_token" in props:
            return {"data": {}, "props": {}, **props, "type": "OAUTH2"}
        if kind == "CUSTOM_AUTH" and "SECRET_TEXT" in kinds and props == jsondata.parse(self.text):
            return {"type": "SECRET_TEXT", "secret_text": self.text}
        raise StepError(
            f"the connection {self.name} is {kind}, and the piece takes {' or '.join(kinds)}. "
            "`stepwell pieces show` lists its fields",
            retry=False,
        )

    def _complete(self, props: dict[str, Json], declared: dict[str, Json]) -> dict[str, Json]:
        props = {key: prop["defaultValue"] for key, prop in declared.items() if "defaultValue" in prop} | props
        if missing := [key for key, prop in declared.items() if prop.get("required") and key not in props]:
            raise StepError(f"the connection {self.name} lacks {', '.join(missing)}", retry=False)
        return props


class StoredConnections:
    """A workspace's. What is read is masked from then on."""

    def __init__(self, services: Services, workspace: str, masker: Masker) -> None:
        self._database, self._vault = services.database, services.vault
        self._workspace, self._masker = workspace, masker

    async def read(self, name: str) -> Connection:
        """As it is stored, with nothing refreshed."""
        found = await self._database.read(self._vault.get_secrets, self._workspace, [name])
        self._masker.add(found.values())
        if name not in found:
            raise StepError(why_not_set(name, "connection"), retry=False)
        return Connection(name, found[name], _typed(name, found[name]))

    async def open(self, name: str) -> Connection:
        connection = await self.read(name)
        if connection.value["type"] != "OAUTH2":
            return connection
        if _is_due(connection.value):
            # A token that has been spent is lost unless its successor is stored.
            connection = await to_the_end(self._refreshed(name))
        given = {key: item for key, item in connection.value.items() if key not in ("refresh_token", "client_secret")}
        return Connection(name, "", {"data": {}, "props": {}, **given})

    async def _refreshed(self, name: str) -> Connection:
        """A refresh token may be good for one use, so only one step spends it, and the others take what it stored."""
        async with leased(self._database, self._workspace, f"connection {name}"):
            current = await self.read(name)
            if current.value["type"] != "OAUTH2" or not _is_due(current.value):
                return current
            value = await _refresh(name, current.value)
            text = jsondata.encode(value).decode()
            self._masker.add([text])
            await self._database.write(self._replace, name, current.text, text)
            return Connection(name, text, value)

    def _replace(self, connection: sqlalchemy.Connection, name: str, old: str, new: str) -> None:
        """Does nothing if someone has set or deleted the secret since it was `old`."""
        if (sealed := locked_secret(connection, self._workspace, name)) and self._vault.open(sealed).decode() == old:
            self._vault.put_secret(connection, self._workspace, name, new)


class StepConnections(StoredConnections):
    def __init__(self, services: Services, context: WorkerContext) -> None:
        super().__init__(services, context.workspace_id, context.scope.values.masker)


async def connection_value(context: StepContext, name: str) -> dict[str, Json]:
    """The value with its `type`: {secret_text}, {props}, {username, password} or a live {access_token, ...}."""
    return (await context.service(StepConnections).open(name)).value


def _typed(name: str, text: str) -> dict[str, Json]:
    value = None
    with suppress(ValueError):
        value = jsondata.parse(text)
    if not isinstance(value, dict):
        if text.lstrip("\ufeff \t\r\n").startswith('{"'):
            raise StepError(f"the connection {name} starts as JSON does, but is not valid JSON", retry=False)
        return {"type": "SECRET_TEXT", "secret_text": text.strip("\ufeff\r\n")}
    kind = str(value.get("type")).upper().removeprefix("CLOUD_").removeprefix("PLATFORM_")
    if kind not in _FIELDS_BY_TYPE:
        return {"type": "CUSTOM_AUTH", "props": value}
    if missing := [key for key, shape in _FIELDS_BY_TYPE[kind].items() if not isinstance(value.get(key), shape)]:
        raise StepError(f"the connection {name} is {kind}, so it needs {' and '.join(missing)}", retry=False)
    if kind == "OAUTH2":
        _check_oauth(name, value)
    return value | {"type": kind}


def _check_oauth(name: str, value: dict[str, Json]) -> None:
    needed = ("token_url", "client_id") if _grant(value) else ("access_token",)
    if missing := [key for key in needed if not value.get(key)]:
        raise StepError(f"the connection {name} is OAUTH2, so it needs {' and '.join(missing)}", retry=False)
    for key in ("claimed_at", "expires_in"):
        try:
            float(value.get(key) or 0)
        except (TypeError, ValueError):
            raise StepError(f"the connection {name}: {key} must be a number of seconds", retry=False) from None


def _is_due(value: dict[str, Json]) -> bool:
    """A token of unknown age is."""
    life = float(value.get("expires_in") or _USUAL_LIFE_SECONDS)
    claimed_at = float(value.get("claimed_at") or 0)
    good_until = (0 if is_too_far_ahead(claimed_at, 0) else claimed_at) + life - min(_MARGIN_SECONDS, life / 2)
    return bool(_grant(value)) and (not value.get("access_token") or time.time() >= good_until)


async def _refresh(name: str, value: dict[str, Json]) -> dict[str, Json]:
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
