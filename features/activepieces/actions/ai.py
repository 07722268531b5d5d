"""The AI piece's text actions, answered by the workspace's agents."""

from ....engine.bodies import StepContext
from ....engine.errors import StepError
from ....engine.jsondata import Json
from ...agents.models import AgentRequest
from ...stored_values.key_values import KeyValues
from .javascript import Props, text_of

_PROVIDERS = ("openai", "anthropic", "google", "openrouter", "azure", "mistral", "groq", "deepseek")
_EXCHANGES_REMEMBERED = 20


async def who_answers(context: StepContext, props: Props) -> tuple[str | None, str | None]:
    """An agent or a model: the step's `agentId`, else an agent named as its provider is, else its own model.

    With neither, it is the worker's default model.
    """
    from ...agents.service import AgentRecords

    records, given = context.service(AgentRecords), props.raw("provider")
    if props.has("agentId"):
        await records.agent(props.text("agentId"))
        return props.text("agentId"), None
    provider = (props.fields("provider") if isinstance(given, dict) else props).text("provider", "").lower()
    if await records.has_agent(provider):
        await records.agent(provider)
        return provider, None
    return None, f"{provider}:{props.text('model')}" if provider in _PROVIDERS else None


async def _answer(
    context: StepContext, props: Props, prompt: str, instructions: str | None, schema: Json = None
) -> Json:
    from ...agents.dispatch import AgentDispatchPort

    if not prompt.strip():
        raise StepError("the text for the model is empty")
    request = AgentRequest(prompt, *await who_answers(context, props), instructions=instructions, schema=schema)
    return await context.service(AgentDispatchPort).dispatch(request)


async def _ask(context: StepContext, props: Props) -> Json:
    prompt = props.text("prompt")
    if not props.has("conversationKey"):
        return await _answer(context, props, prompt, None)
    store, key = context.service(KeyValues), f"conversation:{props.text('conversationKey')}"
    # Exchanges are kept by their step's key, so that one repeated after a crash is not there twice.
    own = context.idempotency_key
    earlier = [text for name, text in (await store.get(key) or {}).items() if name != own]
    history = "\n\n".join(["The conversation so far:", *earlier, "The next message:"] if earlier else [])
    answer = await _answer(context, props, f"{history}\n\n{prompt}".lstrip(), None)
    said = {own: f"User: {prompt}\nAssistant: {text_of(answer)}"}
    await store.update(key, lambda kept: dict(list(((kept or {}) | said).items())[-_EXCHANGES_REMEMBERED:]))
    return answer


async def _summarize(context: StepContext, props: Props) -> Json:
    return await _answer(context, props, props.text("text"), props.text("prompt", "Summarize the text."))


async def _classify(context: StepContext, props: Props) -> Json:
    categories = [text_of(one) for one in props.items("categories")] or props.refuse("categories", "a list of names")
    schema = {"type": "object", "properties": {"category": {"enum": categories}}, "required": ["category"]}
    return (await _answer(context, props, props.text("text"), "Say which category the text is in.", schema))["category"]


ACTIONS = {
    **dict.fromkeys((("ai", "askAi"), ("text-ai", "askAi")), _ask),
    **dict.fromkeys((("ai", "summarizeText"), ("text-ai", "summarizeText")), _summarize),
    **dict.fromkeys((("ai", "classifyText"), ("utility-ai", "classifyText")), _classify),
}
