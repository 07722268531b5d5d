"""Reads a pipeline file: its bytes go in, and a definition or every fault comes out."""

from dataclasses import dataclass, replace

from ..engine.bodies import PipelineBodyRegistry
from ..engine.definition import PipelineDefinition
from ..engine.errors import Fault, InvalidPipeline
from .documents import load_document
from .native import read_native


@dataclass(frozen=True)
class ReadPipeline:
    definition: PipelineDefinition | None
    """None if there are errors."""
    faults: list[Fault]
    """Errors and warnings, in line order."""
    id: str | None = None
    """Known even for most files with errors."""
    format: str = "native"

    def require(self) -> PipelineDefinition:
        if self.definition is None:
            raise InvalidPipeline(self.faults)
        return self.definition


def read_pipeline(source: bytes, registry: PipelineBodyRegistry, *, file: str | None = None) -> ReadPipeline:
    """Raises TooLarge past the size limit, and nothing else for a bad file."""
    try:
        document = load_document(source)
    except InvalidPipeline as error:
        return ReadPipeline(None, _in_line_order(error.faults, file))
    definition, faults = read_native(document.data, registry)
    placed = [replace(fault, line=document.line_of(fault.location)) for fault in faults]
    named = document.data.get("id") if isinstance(document.data, dict) else None
    return ReadPipeline(definition, _in_line_order(placed, file), named if isinstance(named, str) else None)


def _in_line_order(faults: list[Fault], file: str | None) -> list[Fault]:
    return sorted((replace(fault, file=file) for fault in faults), key=lambda fault: fault.line or 0)
