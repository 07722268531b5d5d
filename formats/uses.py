"""The agents and secrets that a pipeline names."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..engine.errors import TemplateError
from ..engine.jsondata import Json
from ..engine.templates.analysis import needs_of, templates_in


def agents_in(settings: Mapping[str, Json]) -> Iterator[str]:
    """Those that one step's settings name outright, and not through a template."""
    for key in ("agentId", "agentIds"):
        for name in settings[key] if isinstance(settings.get(key), list) else [settings.get(key)]:
            if isinstance(name, str) and name and not any(templates_in(name)):
                yield name


def uses_in_faulty(data: Json) -> tuple[set[str], set[str]]:
    """The secrets and the agents of a document with errors, as far as they can be told."""
    secrets: set[str] = set()
    for _, source in templates_in(data):
        with suppress(TemplateError):
            secrets.update(needs_of(source).secrets)
    return secrets, {name for settings in _settings_in(data) for name in agents_in(settings)}


def _settings_in(holder: Json) -> Iterator[Mapping[str, Json]]:
    if isinstance(holder, dict):
        if isinstance(holder.get("with"), dict):
            yield holder["with"]
        for steps in (holder.get("steps"), holder.get("finally")):
            for step in steps if isinstance(steps, list) else ():
                yield from _settings_in(step)
