"""A piece from npm: what it declares, and calling into it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from cachetools import LRUCache

from ....activities.processes.confined_tools import Confined, confined_step
from ....activities.processes.npm import installed
from ....engine.bodies import StepContext, StepResult
from ....engine.errors import StepError, suggestion
from ....engine.jsondata import Json
from ...stored_values.key_values import KeyValues, StoredValues
from ..catalogue import package_of, pinned
from ..service import Pauses
from .connections import StepConnections, StoredConnections
from .host import POOL, Thrown, Write

Declared: TypeAlias = dict[str, Json]
"""An action or a trigger, as the piece describes it."""

_ONLY_FOR_THE_EDITOR = "MARKDOWN"

_descriptions: LRUCache[Path, dict[str, Json]] = LRUCache(64)


@dataclass(frozen=True)
class Caller:
    """The step or the trigger on whose behalf a piece runs."""

    workspace: str
    name: str
    directory: Path
    write: Write
    store: StoredValues
    secrets: StoredConnections


@dataclass(frozen=True)
class Piece:
    name: str
    version: str
    folder: Path
    description: dict[str, Json]
    confined: Confined | None

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"

    def find(self, kind: Literal["action", "trigger"], name: str) -> Declared:
        known: dict[str, Declared] = self.description[f"{kind}s"]
        if name not in known:
            hint = suggestion(name, known) or f"`stepwell pieces show {self}` lists those that it has."
            raise StepError(f"{self} has no {kind} '{name}'. {hint}", retry=False)
        return known[name]

    async def call(self, caller: Caller, declared: Declared, connection: str | None, request: dict[str, Json]) -> Json:
        async def connection_named(name: str) -> Json:
            return (await caller.secrets.open(name)).value

        store = caller.store
        callbacks = {"get": store.get, "put": store.put, "delete": store.delete, "connection": connection_named}
        place = {"folder": str(self.folder), "name": self.name, "directory": str(caller.directory.absolute())}
        who = {"workspace": caller.workspace, "flow": store.flow_id, "step": caller.name}
        async with POOL.host((caller.workspace, self.folder), self.confined, self.folder, caller.directory) as host:
            # Only now, since a token could run out during the wait for a process.
            auth = await self._auth(caller, declared, connection, request["props"].get("auth"))
            return await host.call(request | place | who | {"auth": auth}, caller.write, callbacks)  # type: ignore[arg-type]

    async def _auth(self, caller: Caller, declared: Declared, connection: str | None, written_out: Json) -> Json:
        accepted = self.description["auth"]
        if connection and accepted:
            opened = await caller.secrets.open(connection)
            return opened.auth_for(accepted, typed=self.description["typedAuth"])
        if not written_out and declared.get("requireAuth", True) and any(auth.get("required") for auth in accepted):
            remedy = "Put its credentials in a secret, and name that in `connection`"
            raise StepError(f"{self} needs a connection for {declared['name']}. {remedy}", retry=False)
        return written_out or None


async def load_piece(workspace: str, piece: str, version: str, write: Write, confined: Confined | None) -> Piece:
    """Installs it if need be."""
    try:
        name, version = package_of(piece), pinned(version)
    except ValueError as error:
        raise StepError(str(error), retry=False) from None
    folder = await installed({name: version}, lambda line: write("log", f"{line}\n"), confined=confined)
    if not (description := _descriptions.get(folder)):
        async with POOL.host((workspace, folder), confined, folder) as host:
            try:
                description = await host.call({"call": "describe", "folder": str(folder), "name": name}, write, {})
            except Thrown as error:
                raise StepError(f"{name}@{version} cannot be loaded: {error}", retry=False) from None
        _descriptions[folder] = description
    return Piece(name, version, folder, description, confined)


async def run_action(
    context: StepContext,
    *,
    piece: str,
    version: str,
    action: str,
    props: Mapping[str, Json],
    connection: str | None = None,
    property_settings: Mapping[str, Json] | None = None,
    complete: bool = False,
) -> StepResult:
    """Raises `host.Thrown` with what the action throws. One that pauses suspends the step, and is called again.

    With `complete`, props that are left out take their defaults, and a missing or unknown one is refused.
    """
    store, secrets, pauses = context.service(KeyValues), context.service(StepConnections), context.service(Pauses)
    caller = Caller(context.workspace_id, context.step.id, context.run_dir, context.write, store, secrets)
    loaded = await load_piece(context.workspace_id, piece, version, context.write, await confined_step(context))
    declared = loaded.find("action", action)
    request = {
        "call": "action",
        "action": action,
        "props": completed(declared, props) if complete else dict(props),
        "propertySettings": dict(property_settings or {}),
        "run": context.run_id,
        "resumeUrl": pauses.callback_url,
        "resumePayload": await pauses.resume_payload(),
    }
    done = await loaded.call(caller, declared, connection, request)
    if "pause" in done:
        return StepResult(suspend=pauses.pause(done["pause"].get("until")))
    return StepResult(done.get("output"), stop=done["stop"])


def settings_of(declared: Declared) -> dict[str, Json]:
    props = declared.get("props") or {}
    return {name: prop for name, prop in props.items() if prop and prop.get("type") != _ONLY_FOR_THE_EDITOR}


def completed(declared: Declared, props: Mapping[str, Json]) -> dict[str, Json]:
    """Does for props that were typed by hand what Activepieces' editor does: checks the names and fills in defaults."""
    settings, owner = settings_of(declared), declared["name"]
    blank: dict[str, Json] = {name: {} for name, prop in settings.items() if prop["type"] == "DYNAMIC"}
    given = (
        blank | {name: prop["defaultValue"] for name, prop in settings.items() if "defaultValue" in prop} | {**props}
    )
    faults = [
        f"{owner} has no prop `{name}`. {suggestion(name, settings)}".strip()
        for name in props
        if name not in (declared.get("props") or {}) and name != "auth"
    ]
    faults += [
        f"{owner} needs the prop `{name}`."
        for name, prop in settings.items()
        if prop.get("required") and name not in given
    ]
    if faults:
        raise StepError(" ".join(faults), retry=False)
    return given
