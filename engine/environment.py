"""A pipeline's `env`, laid beneath that of each of its scripts."""

from collections.abc import Collection

from .definition import PipelineDefinition, Step
from .jsondata import Json

ENV = "env"
MOST_IN_ENV = 100
"""Each is checked and rendered for every script."""


def with_env(definition: PipelineDefinition, scripts: Collection[str]) -> PipelineDefinition:
    """`scripts` are the ids of the steps that take it."""

    def given(step: Step) -> Step:
        if step.steps:
            return step.model_copy(update={"steps": list(map(given, step.steps))})
        if step.id not in scripts:
            return step
        own = step.settings.get(ENV)
        # Which names a placeholder gives is known only once it is rendered, so until then the two stay apart.
        env = [definition.env, own] if isinstance(own, str) else definition.env | own if own else definition.env
        return step.model_copy(update={"settings": step.settings | {ENV: env}})

    if not scripts:
        return definition
    steps, closing = list(map(given, definition.steps)), list(map(given, definition.finally_steps))
    return definition.model_copy(update={"steps": steps, "finally_steps": closing})


def with_env_joined(settings: dict[str, Json]) -> dict[str, Json]:
    """Rendered settings, with the parts that `with_env` kept apart as one. What is no map is the body's to refuse."""
    match settings.get(ENV):
        case [dict(shared), own]:
            return settings | {ENV: shared | (own or {}) if isinstance(own, dict | None) else own}
    return settings
