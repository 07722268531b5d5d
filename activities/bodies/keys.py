"""`pipeline.get`."""

from ...engine.bodies import body
from ...engine.context import StepContext
from ...engine.definition import Key
from ...engine.jsondata import Json, as_text


@body("pipeline.get", pure=True, inline=True, reads=lambda settings: [as_text(settings.get("key"))])
def get(context: StepContext, key: Key) -> Json:
    """Gives the value of a key that a template cannot spell, such as `pr.title` or `2fa`; null if there is none."""
    return context.read(key)
