"""Bodies that put agents to work."""

from collections.abc import Iterator

from ...engine.bodies import Settings, body
from ...engine.context import StepContext
from ...engine.definition import Identifier
from ...engine.errors import Fault, StepError
from ...engine.jsondata import Json, as_text
from ..agents.ports import AgentDispatchPort, AgentRequest
from ..agents.spec import Mode, ModelName

SPACE_KEY = "pipeline_space_id"


def _check_who(settings: Settings) -> Iterator[Fault]:
    if settings.get("agentId") and settings.get("model"):
        yield Fault(("model",), "`model` stands in place of `agentId`.", "Remove one, or set the model on the agent.")


def _text(prompt: Json) -> str:
    if prompt is None or not (text := as_text(prompt)).strip():
        raise StepError("the prompt is empty", retry=False)
    return text


def _space(context: StepContext, given: str | None) -> str | None:
    found = given or context.read(SPACE_KEY)
    return as_text(found) if found else None


@body("conversation.promptAgent", reads=[SPACE_KEY], check=_check_who)
async def prompt_agent(
    context: StepContext,
    prompt: Json,
    agent_id: Identifier | None = None,
    model: ModelName | None = None,
    instructions: str | None = None,
    space_id: str | None = None,
    mode: Mode | None = None,
    conversation_title: str | None = None,
) -> Json:
    """Asks an agent, or a bare model. Gives its answer: text, or with `outputSchema` a checked value."""
    schema, space = context.step.output_schema, _space(context, space_id)
    request = AgentRequest(_text(prompt), agent_id, model, instructions, schema, space, mode, conversation_title)
    return await context.service(AgentDispatchPort).dispatch(request)
