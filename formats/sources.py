"""Imports what holds users' bodies: a file, a module, or an entry point's `module:function`."""

import hashlib
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name


class BodyFiles:
    """A finder for `sys.meta_path`, by which a process that `multiprocessing` spawns imports a file of bodies."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        files = (Path(folder, f"{name.rpartition('_')[0]}.py") for folder in sys.path)
        return next((spec_from_file_location(name, file) for file in files if _module_name(file) == name), None)


def _module_name(path: Path) -> str:
    """Two files may share a name, and neither may replace a real module such as `json`."""
    return f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"


def load_source(source: str, text: bytes | None) -> object:
    """A file comes with its text as it was first read, so that each process runs the same code."""
    if text is None:
        return resolve_name(source) if ":" in source else import_module(source)
    path = Path(source)
    if (name := _module_name(path)) not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = sys.modules[name] = module_from_spec(spec)
        try:
            exec(compile(text, source, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
