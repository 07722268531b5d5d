"""`Registry`, and reading and exporting pipeline files in each format that it knows."""

from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

from ..engine.definition import PipelineDefinition, Spec
from ..engine.errors import InvalidPipeline, Refused
from ..engine.event_types import CORE_EVENT_TYPES
from ..engine.triggers import CORE_KINDS
from ..engine.validation.subjects import DefinitionRegistry, letters
from ..engine.validation.wording import listed
from . import native
from .documents import text_of
from .format import NATIVE, Format, ReadPipeline
from .sources import load_source


class Registry(DefinitionRegistry):
    def __init__(self, *holders: object) -> None:
        super().__init__(*holders)
        for kind in CORE_KINDS:
            self.add_trigger_kind(kind)
        self.add_event_types(*CORE_EVENT_TYPES)
        self.formats = [Format(NATIVE, lambda text: True, native.read_text, native.export)]
        """The first that recognises a file reads it."""
        self.body_sources: dict[str, str] = {}
        """Where each of the users' bodies comes from, by its key."""
        self.body_files: dict[str, bytes] = {}
        self.record_models: dict[str, type[Spec]] = {}
        """What a file `NAME.KIND.yaml` holds, by its kind."""

    def add_format(self, format: Format) -> None:
        self.formats.insert(-1, format)

    def add_users_bodies(self, sources: Iterable[str]) -> None:
        """Those of installed packages, and those in these files or modules."""
        for entry in entry_points(group="stepwell.bodies"):
            self._add_from(":".join(filter(None, (entry.module, entry.attr))), entry.load())
        for given in sources:
            try:
                source = given
                if given.endswith(".py"):
                    source = str(path := Path(given).expanduser().resolve(strict=True))
                    self.body_files[source] = path.read_bytes()
                loaded = load_source(source, self.body_files.get(source))
            except Exception as error:
                raise Refused(f"STEPWELL_BODIES: cannot load {given}: {type(error).__name__}: {error}") from error
            if not self._add_from(source, loaded):
                raise Refused(f"STEPWELL_BODIES: {given} has no function marked with @body.")

    def _add_from(self, source: str, holder: object) -> int:
        known, found = set(self), self.add(holder)
        self.body_sources |= {key: source for key, body in self.items() if key not in known and not body.built_in}
        return found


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
