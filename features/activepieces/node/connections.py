"""A connection is the workspace secret of that name: plain text, or JSON as Activepieces keeps it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ....activities.cancellation import to_the_end
from ....engine import jsondata
from ....engine.context import StepContext
from ....engine.errors import StepError
from ....engine.jsondata import Json
from ....engine.secret_names import why_not_set
from ..connections import StepConnections, StoredConnections
from . import oauth

_FIELDS_BY_TYPE: dict[str, dict[str, type]] = {
    "SECRET_TEXT": {"secret_text": str},
    "CUSTOM_AUTH": {"props": dict},
    "BASIC_AUTH": {"username": str, "password": str},
    "OAUTH2": {},
}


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


async def connection_value(context: StepContext, name: str) -> dict[str, Json]:
    """The value with its `type`: {secret_text}, {props}, {username, password} or a live {access_token, ...}."""
    return (await open_connection(context.service(StepConnections), name)).value


async def open_connection(secrets: StoredConnections, name: str) -> Connection:
    connection = await read_connection(secrets, name)
    if connection.value["type"] != "OAUTH2":
        return connection
    if oauth.is_due(connection.value):
        # A token that has been spent is lost unless its successor is stored.
        connection = await to_the_end(_refreshed(secrets, connection))
    for_pieces = {key: item for key, item in connection.value.items() if key not in ("refresh_token", "client_secret")}
    return Connection(name, "", {"data": {}, "props": {}, **for_pieces})


async def read_connection(secrets: StoredConnections, name: str) -> Connection:
    """As it is stored, with nothing refreshed."""
    if (text := await secrets.read(name)) is None:
        raise StepError(why_not_set(name, "connection"), retry=False)
    return Connection(name, text, _typed(name, text))


async def _refreshed(secrets: StoredConnections, seen: Connection) -> Connection:
    """A refresh token may be good for one use, so only one step spends it, and the others take what that one stored."""
    async with secrets.exclusively(seen.name):
        current = await read_connection(secrets, seen.name)
        if current.value["type"] != "OAUTH2" or not oauth.is_due(current.value):
            return current
        value = await oauth.refresh(current.name, current.value)
        text = jsondata.encode(value).decode()
        secrets.mask([text])
        await secrets.replace(current.name, current.text, text)
        return Connection(current.name, text, value)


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
        oauth.check(name, value)
    return value | {"type": kind}
