"""Pipeline files of every format: bytes go in, and a definition or every fault comes out; and the way back."""

from dataclasses import replace

from ..engine.definition import PipelineDefinition
from ..engine.errors import InvalidPipeline, Refused
from ..engine.validation.wording import listed
from .documents import text_of
from .format import NATIVE, Format, ReadPipeline
from .registry import Registry


def read_pipeline(source: bytes, registry: Registry, *, file: str | None = None) -> ReadPipeline:
    """Raises TooLarge past the size limit, and nothing else for a bad file."""
    name = NATIVE
    try:
        text = text_of(source)
        format = next(format for format in registry.formats if format.recognises(text))
        name = format.name
        read = format.read(text, registry)
    except InvalidPipeline as error:
        read = ReadPipeline(None, error.faults)
    faults = sorted((replace(fault, file=file) for fault in read.faults), key=lambda fault: fault.line or 0)
    return replace(read, faults=faults, format=name, id=read.definition.id if read.definition else read.id)


def format_named(formats: list[Format], name: str) -> Format:
    """However it is spelt: `control-center`, `ControlCenter` and `control_center` are one."""
    for format in formats:
        if _letters(format.name) == _letters(name):
            return format
    raise Refused(f"There is no format {name[:100]!r}. Choose {listed([one.name for one in formats], 'or')}.")


def export_pipeline(
    formats: list[Format], definition: PipelineDefinition, source: bytes, came_as: str, wanted: str
) -> bytes:
    format = format_named(formats, wanted)
    return format.export(definition, source if format.name == came_as else None)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
