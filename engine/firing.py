"""The input that a trigger gives a run."""

from .definition import PipelineDefinition, PipelineTrigger
from .errors import Refused, TemplateError
from .jsondata import Json
from .templates.renderer import TemplateRenderer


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
