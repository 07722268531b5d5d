"""A piece's action, as a step."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from ....engine.context import StepContext, StepResult
from ....engine.jsondata import Json
from .pieces import Caller, completed, load_piece
from .ports import ConnectionSecrets, KeyValues, Pauses


class Done(NamedTuple):
    output: Json
    stop: bool
    pauses: bool
    until: float | None
    """With none, a pause lasts until the piece is called back."""


class ActionCall(msgspec.Struct):
    """All that it takes to make the call again, as an action that has paused expects."""

    piece: str
    version: str
    action: str
    props: dict[str, Json]
    connection: str | None
    property_settings: dict[str, Json]
    complete: bool
    resumed_under: str | None
    run_id: str
    callback_url: str

    async def make(self, caller: Caller, resume_payload: Json = None) -> Done:
        piece = await load_piece(caller.workspace, self.piece, self.version, caller.write)
        declared = piece.find("action", self.action)
        request = {
            "call": "action",
            "action": self.action,
            "props": completed(declared, self.props) if self.complete else self.props,
            "propertySettings": self.property_settings,
            "run": self.run_id,
            "resumeUrl": self.callback_url,
            "resumePayload": resume_payload,
        }
        done = await piece.call(caller, declared, self.connection, request)
        return Done(done.get("output"), done["stop"], "pause" in done, done.get("pause", {}).get("until"))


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
    resumed_under: str | None = "output",
) -> StepResult:
    """Raises `host.Thrown` with what the action throws.

    With `complete`, props that are left out take their defaults, and a missing or unknown one is refused.
    An action that pauses suspends the step, whose output is then the action's last: in a map under the key
    `resumed_under`, as an imported flow keeps it, or with None as it is.
    """
    store, secrets, pauses = context.service(KeyValues), context.service(ConnectionSecrets), context.service(Pauses)
    caller = Caller(context.workspace_id, context.step.id, context.run_dir, context.write, store, secrets)
    settings = piece, version, action, dict(props), connection, dict(property_settings or {}), complete, resumed_under
    call = ActionCall(*settings, context.run_id, pauses.callback_url())
    done = await call.make(caller)
    if done.pauses:
        return StepResult(suspend=await pauses.pause(call, done.until))
    return StepResult(done.output, stop=done.stop)
