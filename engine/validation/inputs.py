"""The inputs that a pipeline declares."""

from ..definition import PipelineDefinition
from ..inputs import converted
from .findings import Findings


def check_inputs(definition: PipelineDefinition, findings: Findings) -> None:
    keys = set()
    for index, declared in enumerate(definition.inputs):
        at, name = ("inputs", index), f"Input {declared.key!r}"
        if declared.key in keys:
            findings.error((*at, "key"), f"{name} is declared twice.", "Keep one of them.")
        keys.add(declared.key)
        if findings.is_unread((*at, "type")) or findings.is_unread((*at, "options")):
            continue
        if declared.type == "select" and not declared.options:
            findings.error(at, f"{name} is a select with no `options`.", "List them, as in `options: [dev, prod]`.")
        elif declared.type != "select" and declared.options is not None:
            findings.error((*at, "options"), f"{name} has `options`, but is no select.", "Set `type: select`.")
        elif declared.default is not None:
            try:
                converted(declared, declared.default)
            except ValueError as error:
                findings.error((*at, "default"), f"{name}: its `default` {error}.", "Change `default` or `type`.")
