"""What a trigger makes of a payload: whether it wants it, and the input that it gives the run."""

from .definition import PipelineDefinition, PipelineTrigger
from .errors import Refused, TemplateError
from .jsondata import Json, encode
from .matching import first_mismatch
from .templates.renderer import TemplateRenderer


def why_no_match(trigger: PipelineTrigger, payload: dict[str, Json], *, to_author: bool = False) -> str | None:
    """A sender is told the reason too, and must not learn a value that it had to know."""
    if (path := first_mismatch(trigger.match, payload)) is None:
        return None
    wanted = encode(trigger.match[path]).decode() if to_author else "another value"
    return f"`match` wants '{path}' to be {wanted}."


def why_own_ending(trigger: PipelineTrigger, ending: dict[str, Json]) -> str | None:
    """For the ending of a run that the trigger's own pipeline led to. A `templateId` in `match` has the last word."""
    if "templateId" in trigger.match:
        return None
    return (
        "A pipeline is not started by its own ending, or by that of a run which it led to. "
        f"To allow it, name '{ending['templateId']}' as the `templateId` in `match`."
    )


def why_unwanted_event(trigger: PipelineTrigger, delivery: dict[str, Json]) -> str | None:
    """`events` names an event, as `pull_request`, or an event and its action, as `pull_request.opened`."""
    if not trigger.events:
        # GitHub sends one when the webhook is added. A flow has no `events`, and takes every request.
        is_ping = isinstance(headers := delivery.get("headers"), dict) and headers.get("x-github-event") == "ping"
        return "GitHub's `ping` starts a run only if `events` names it." if is_ping and not trigger.catch else None
    event, payload = str(delivery.get("event") or ""), delivery.get("payload")
    action = payload.get("action") if isinstance(payload, dict) else None
    full = f"{event}.{action}" if isinstance(action, str) else event
    if {event.casefold(), full.casefold()} & {wanted.strip().casefold() for wanted in trigger.events}:
        return None
    found = f"this is '{full}'" if event else "this has no X-GitHub-Event or X-Event-Type header"
    return f"`events` wants {', '.join(trigger.events)}, and {found}."


def triggers_input(
    definition: PipelineDefinition, trigger: PipelineTrigger, given: dict[str, Json], workspace: str
) -> dict[str, Json]:
    """The trigger's `input`, rendered over the payload and laid over it. Raises Refused."""
    payload = {one.key: one.default for one in definition.inputs if one.default is not None} | given
    try:
        laid = TemplateRenderer({"input": payload, "payload": payload, **payload, "workspace_id": workspace}).render(
            trigger.input
        )
    except TemplateError as error:
        raise Refused(f"The trigger's input: {error}.") from None
    return {**payload, **laid}
