"""What a pipeline file format provides. A feature adds one to the registry."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from ..engine.definition import PipelineDefinition
from ..engine.errors import Fault, InvalidPipeline
from ..engine.validation.subjects import DefinitionRegistry

NATIVE = "native"


@dataclass(frozen=True)
class ReadPipeline:
    definition: PipelineDefinition | None
    """None if there are errors."""
    faults: list[Fault]
    """Errors and warnings. `read_pipeline` gives them their file, and puts them in line order."""
    id: str | None = None
    """Known even for most files with errors."""
    format: str = NATIVE
    """Set by `read_pipeline`."""
    secrets: Collection[str] = ()
    """Those that it uses without naming them in a template, such as connections."""
    agents: Collection[str] = ()
    """Those that it uses without an `agentId` or `agentIds` setting."""

    def require(self) -> PipelineDefinition:
        if self.definition is None:
            raise InvalidPipeline(self.faults)
        return self.definition


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[str], bool]
    """Gets the text of any file, unparsed and however deeply nested. It must be quick, and must not raise."""
    read: Callable[[str, DefinitionRegistry], ReadPipeline]
    """May raise InvalidPipeline in place of returning faults."""
    export: Callable[[PipelineDefinition, bytes | None], bytes]
    """Gets the stored source too, if the version came in this format. Raises Refused if it cannot be expressed."""
