"""Imports what holds users' bodies: a file, a module, or an entry point's `module:function`."""

import hashlib
import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name


def load_source(source: str, text: bytes | None) -> object:
    """A file comes with its text as it was first read, so that each process runs the same code."""
    if text is None:
        return resolve_name(source) if ":" in source else import_module(source)
    path = Path(source)
    # Two files may share a name, and neither may replace a real module such as `json`.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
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
