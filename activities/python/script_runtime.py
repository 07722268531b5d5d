"""The little of `stepwell` that a script's process has, whatever its environment holds, and how that one is started."""

import compileall
import hashlib
import sys
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

from ..processes.launcher import Fork
from .fork_server import Forked, ForkServer

PYTHON = str(Path(sys.executable).resolve())
"""The worker's, without the packages of the worker's environment."""

_COPIED = (
    *(f"engine/{name}.py" for name in ("errors", "limits")),
    *(f"activities/python/{name}.py" for name in ("forks", "protocol", "remote", "script_host", "script_output")),
)
_PACKAGE = b'''"""What a script may import of Stepwell."""

def __getattr__(name):
    if name == "StepContext":
        from .activities.python.script_host import StepContext
        return StepContext
    if name == "StepError":
        from .engine.errors import StepError
        return StepError
    raise AttributeError(f"a script has only StepContext and StepError of stepwell, and not {name}")
'''
_LOADER = "import sys;sys.path.insert(0,sys.argv.pop(1));from stepwell.activities.python.script_host import main;main()"
_READ_AT_START = ("PYTHON", "LD_", "DYLD_", "LC_", "LANG", "MALLOC_", "GLIBC_")
"""Variables that would come too late for a process that is already warm."""

_top = Path(__file__).parents[2]
# Read now, since the files may be upgraded under a worker that runs.
_FILES = {name: (_top / name).read_bytes() for name in _COPIED} | {"__init__.py": _PACKAGE}
RUNTIME = "runtime-" + hashlib.sha256(repr((_FILES, sys.version)).encode()).hexdigest()[:16]
"""The name of its folder."""


def write_runtime(folder: Path) -> None:
    for name, content in _FILES.items():
        (path := folder / "stepwell" / name).parent.mkdir(parents=True, exist_ok=True)
        path.with_name("__init__.py").touch()
        path.write_bytes(content)
    compileall.compile_dir(folder, quiet=2)


def command_for(runtime: Path) -> list[str]:
    return [PYTHON, "-S", "-P", "-c", _LOADER, str(runtime)]


@cache
def fork_server(runtime: Path) -> ForkServer:
    """One for all environments, since it has loaded nothing of any. It has none of the worker's own variables."""
    return ForkServer(command_for(runtime), None, {})


def fork_for(runtime: Path, variables: Mapping[str, str]) -> Fork | None:
    """None if the script needs a fresh process."""
    return None if any(name.startswith(_READ_AT_START) for name in variables) else partial(Forked, fork_server(runtime))
