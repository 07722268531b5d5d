"""A pipeline as a file that Activepieces imports."""

from ....engine.definition import PipelineDefinition
from ....formats.documents import text_of
from . import deep_json
from .reading import load
from .wrappers import wrapped


def export(definition: PipelineDefinition, source: bytes | None) -> bytes:
    """A flow that was imported goes back as it came, not migrated: Activepieces does that itself."""
    if source is not None:
        return deep_json.dumps(wrapped(load(text_of(source))))
    from .from_native import flow_of

    return deep_json.dumps(wrapped(flow_of(definition)))
