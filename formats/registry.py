"""`Registry`, and reading and exporting pipeline files in each format that it knows."""

import hashlib
import sys
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from ..engine.definition import PipelineDefinition
from ..engine.errors import InvalidPipeline, Refused
from ..engine.event_types import CORE_EVENT_TYPES
from ..engine.triggers import CORE_KINDS
from ..engine.validation.subjects import DefinitionRegistry, letters
from ..engine.validation.wording import listed
from . import native
from .documents import text_of
from .format import NATIVE, Format, ReadPipeline


class Registry(DefinitionRegistry):
    def __init__(self, *holders: object) -> None:
        super().__init__(*holders)
        for kind in CORE_KINDS:
            self.add_trigger_kind(kind)
        self.add_event_types(*CORE_EVENT_TYPES)
        self.formats = [Format(NATIVE, lambda text: True, native.read_text, native.export)]
        """The first that recognises a file reads it."""

    def add_format(self, format: Format) -> None:
        self.formats.insert(-1, format)

    def add_users_bodies(self, sources: Iterable[str]) -> None:
        """Those of installed packages, and those in these files or modules."""
        for entry in entry_points(group="stepwell.bodies"):
            self.add(entry.load())
        for source in sources:
            try:
                loaded = _load_file(Path(source)) if source.endswith(".py") else import_module(source)
            except Exception as error:
                raise Refused(f"STEPWELL_BODIES: cannot load {source}: {type(error).__name__}: {error}") from error
            if not self.add(loaded):
                raise Refused(f"STEPWELL_BODIES: {source} has no function marked with @body.")


def _load_file(path: Path) -> ModuleType:
    path = path.expanduser().resolve(strict=True)
    # Two files may share a name, and neither may replace a real module such as `json`.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.path.append(str(path.parent))
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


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
        if letters(format.name) == letters(name):
            return format
    raise Refused(f"There is no format {name[:100]!r}. Choose {listed([one.name for one in formats], 'or')}.")


def export_pipeline(
    formats: list[Format], definition: PipelineDefinition, source: bytes, came_as: str, wanted: str
) -> bytes:
    format = format_named(formats, wanted)
    return format.export(definition, source if format.name == came_as else None)
