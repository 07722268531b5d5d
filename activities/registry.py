"""Finds the bodies: the built-in ones, installed packages', and those named in STEPWELL_BODIES."""

import hashlib
import pkgutil
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from ..engine.bodies import PipelineBodyRegistry
from ..engine.errors import Refused
from . import bodies


def load_registry(sources: Iterable[str] = ()) -> PipelineBodyRegistry:
    registry = PipelineBodyRegistry()
    for module in pkgutil.iter_modules(bodies.__path__, f"{bodies.__name__}."):
        registry.add(import_module(module.name))
    for entry in entry_points(group="stepwell.bodies"):
        registry.add(entry.load())
    for source in sources:
        try:
            loaded = _load_file(Path(source)) if source.endswith(".py") else import_module(source)
        except Exception as error:
            raise Refused(f"STEPWELL_BODIES: cannot load {source}: {type(error).__name__}: {error}") from error
        if not registry.add(loaded):
            raise Refused(f"STEPWELL_BODIES: {source} has no function marked with @body.")
    return registry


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
