"""One turn of an agent step, taken out of its pipeline for an eval: with no space, and only tools that read."""

from typing import Any, Literal

from ...engine.bodies import StepContext, body
from ...engine.errors import StepError
from ...engine.jsondata import Json

AskingBody = Literal["conversation.promptAgent", "flow.forEach", "team.dispatch"]
_PROMPTS = "prompts"


class _TrialContext:
    """What the tried body sees: its own `outputSchema`, no state but its prompts, and a dispatcher for trials."""

    def __init__(self, context: StepContext, schema: Json, prompts: Json, dispatcher: object) -> None:
        self._context, self._prompts, self._dispatcher = context, prompts, dispatcher
        self.step = context.step.model_copy(update={"output_schema": schema})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def read(self, name: str, default: Json = None) -> Json:
        return self._prompts if name == _PROMPTS else default

    def service(self, kind: type[Any]) -> Any:
        return self._dispatcher if isinstance(self._dispatcher, kind) else self._context.service(kind)


@body("agent.trial")
async def try_step(
    context: StepContext,
    body_key: AskingBody,
    settings: dict[str, Json],
    output_schema: dict[str, Json] | None = None,
    model: str | None = None,
) -> dict[str, Json]:
    """Takes one turn of an agent step for `stepwell eval`. Gives `answer`, or `error` and whether it is `blocked`."""
    from .trial_dispatch import TrialDispatch

    dispatcher = context.service(TrialDispatch)
    tried = dispatcher.services.registry[body_key]
    dispatcher.other_model = model
    prompts = settings.get("prompt")
    if body_key == "flow.forEach":
        settings = settings | {"prompt": "{{ item }}", "iterableKey": _PROMPTS, "itemKey": "item"}
    inner = _TrialContext(context, output_schema, prompts, dispatcher)
    try:
        return {"answer": await tried.function(inner, **tried.arguments(settings))}
    except StepError as error:
        # A spent budget, a missing key or an outage says nothing of the prompt.
        return {"error": str(error), "blocked": error.fatal or not error.retry or dispatcher.met_outage}
