"""A piece's action, as a step."""

from collections.abc import Mapping

from ...engine.context import StepContext, StepResult
from ...engine.errors import StepError
from ...engine.jsondata import Json
from .pieces import Caller, completed, load_piece
from .ports import ConnectionSecrets, KeyValues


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
    """Raises `host.Thrown` with what the action throws.

    With `complete`, props that are left out take their defaults, and a missing or unknown one is refused.
    """
    loaded = await load_piece(context.workspace_id, piece, version, context.write)
    declared = loaded.find("action", action)
    store, secrets = context.service(KeyValues), context.service(ConnectionSecrets)
    caller = Caller(context.workspace_id, context.step.id, context.run_dir, context.write, store, secrets)
    request = {
        "call": "action",
        "action": action,
        "props": completed(declared, props) if complete else dict(props),
        "propertySettings": property_settings,
        "run": context.run_id,
    }
    done = await loaded.call(caller, declared, connection, request)
    if done.get("pause"):
        remedy = "Wait with flow.sleep, flow.waitForEvent or human.gate instead"
        raise StepError(f"{action} of {loaded} pauses the run, which a piece cannot do here. {remedy}", retry=False)
    return StepResult(done.get("output"), stop=done["stop"])
