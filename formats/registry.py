"""`Registry`: the bodies, trigger kinds, event types and formats that pipeline files are read with."""

import hashlib
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from ..engine.errors import Refused
from ..engine.event_types import CORE_EVENT_TYPES
from ..engine.triggers import CORE_KINDS
from ..engine.validation.registry import DefinitionRegistry
from . import native
from .feature_event_types import OF_FEATURES
from .format import NATIVE, Format


class Registry(DefinitionRegistry):
    def __init__(self, *holders: object) -> None:
        super().__init__(*holders)
        for kind in CORE_KINDS:
            self.add_trigger_kind(kind)
        self.add_event_types(*CORE_EVENT_TYPES, *OF_FEATURES)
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
