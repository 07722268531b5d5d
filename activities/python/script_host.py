"""The process of one Python script. It is forked from a warm one, or started afresh in a sandbox.

It is never used twice. Its stdin is the channel to the worker, and it runs from a copy of `stepwell` that has only
the modules which `script_runtime` lists.
"""

import atexit
import faulthandler
import gc
import os
import signal
import site
import socket
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

from .protocol import Channel
from .remote import RemoteCall, RemoteContext
from .script_output import NotJson, encoded

# pathlib is slow to import, and a confined script would wait for it.
# ruff: noqa: PTH118, PTH120

CONTEXT_NAMES = ("context", "ctx")

_MODULE = "__script__"
_TAKES_ANY = 0x08
"""The flag of a function's code for `**keywords`."""
_MOST_DESCRIPTORS = 8
_OWN_FOLDER = __file__.rsplit(os.sep, 3)[0]


class StepContext(RemoteContext):
    @property
    def step(self) -> SimpleNamespace:
        return SimpleNamespace(**self._call.ask("step"))


class _Stopped(BaseException):
    """Raised on SIGTERM, so that the script's `finally` and `with` blocks end in order."""


class _OwnModules:
    """Finds the version's own modules and no other file of the run's directory, where a stranger's may have come."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def main() -> None:
    """With a descriptor for its argument, it is the fork server."""
    if len(sys.argv) == 1:
        _run()
    # What most scripts or their failures need, and what holds nothing that two of them must not share.
    for name in ("csv", "dataclasses", "datetime", "decimal", "pathlib", "subprocess", "traceback"):
        __import__(name)
    from ...engine import errors  # noqa: F401
    from .forks import serve_forks

    serve_forks(socket.socket(fileno=int(sys.argv[1])), _run_forked, in_groups=False)


def _run_forked(connection: socket.socket) -> None:
    """Becomes what `Popen` would have started."""
    os.setsid()
    descriptors = socket.recv_fds(connection, 1, _MOST_DESCRIPTORS)[1]
    if not descriptors:
        return
    channel = Channel(connection)
    variables, folder = channel.receive()
    for number, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
    time.tzset()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        os.chdir(folder)
    except OSError as error:
        channel.send(error.errno, error.strerror, folder)
        return
    channel.send()
    channel.close()
    _run()


def _run() -> NoReturn:
    channel, pid = Channel(socket.socket(fileno=os.dup(0))), os.getpid()
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    streams = [open(number, "w", 1, "utf-8", "backslashreplace", closefd=False) for number in (1, 2)]  # noqa: SIM115
    sys.stdout, sys.stderr = streams
    faulthandler.enable(2, all_threads=False)
    call = RemoteCall(channel, channel.receive()[0])
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    signal.signal(signal.SIGTERM, _stop)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    ending = _ending(call, module)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if os.getpid() == pid:
        _wind_up(module, call.request["modules"])
    for stream in (sys.stdout, sys.stderr, *streams):
        with suppress(Exception):
            stream.flush()
    # A child that the script has forked may come here too, and does not speak for the step.
    if os.getpid() == pid:
        if ending is None:
            signal.raise_signal(signal.SIGTERM)
        else:
            call.end(*ending)
    os._exit(0)


def _stop(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    raise _Stopped


def _ending(call: RemoteCall, module: ModuleType) -> tuple[str, Any] | None:
    """None if it was stopped."""
    request, has_begun = call.request, False
    try:
        _enter_environment(request)
        module.__file__ = os.path.join(request["directory"], request["name"])
        exec(_compiled(request), vars(module))
        function = getattr(module, "main", None)
        arguments = _arguments(function, request.pop("args"), StepContext(call))
        has_begun = call.tell("began")
        output = module.main(**arguments)
        if isinstance(output, Coroutine):
            import asyncio

            output = asyncio.run(output)
        try:
            text = encoded(output)
        except NotJson as error:
            call.tell("returned")
            _refuse(f"the output cannot be kept as JSON: {error}")
        return "result", text
    except _Stopped as error:
        call.tell("write", "log", f"It was stopped at:\n{_traceback(error, request, frames_only=True)}\n")
        return None
    except SystemExit as error:
        if error.code in (None, 0) and has_begun:
            return "result", "null"
        return "exit", int(error.code or 0) if isinstance(error.code, int | None) else str(error.code)
    except BaseException as error:
        from ...engine.errors import StepError

        shown = None if isinstance(error, StepError) else _traceback(error, request)
        failure = call.failure(error, shown)
        if shown and (place := _last_own_line(error, request)):
            failure["error"]["message"] += f" ({place})"
        return "failure", failure


def _refuse(cause: str) -> NoReturn:
    from ...engine.errors import StepError

    raise StepError(cause, retry=False) from None


def _enter_environment(request: dict[str, Any]) -> None:
    """As if the environment's own Python had been started."""
    sys.prefix = sys.exec_prefix = os.environ["VIRTUAL_ENV"] = request["environment"]
    sys.executable = os.path.join(sys.prefix, "bin", "python")
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    sys.argv[:] = [request["name"]]
    # Nothing is to be left in the run's directory, nor in an environment that others use.
    sys.dont_write_bytecode = True
    site.main()
    if request["modules"]:
        sys.meta_path.insert(0, _OwnModules(request["modules"]))
    if request["watched"]:
        sys.addaudithook(_guard(*request["watched"]))


def _compiled(request: dict[str, Any]) -> CodeType:
    import linecache

    name, source = request["name"], request["source"]
    # With no time of a file, the entry is never taken for stale.
    linecache.cache[name] = len(source), None, [f"{line}\n" for line in source.split("\n")], name
    return compile(source, name, "exec", dont_inherit=True)


def _guard(top: str, test: list[str], complaint: str) -> Callable[[str, tuple[Any, ...]], None]:
    """For a folder that a script works out as it runs, when it is too late to confine it."""

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        folder = arguments[0] if event == "os.chdir" else arguments[2] if event == "subprocess.Popen" else None
        if folder is not None and not isinstance(folder, int):
            real = os.path.realpath(os.fsdecode(folder))
            if (
                real.startswith(top + os.sep)
                and not os.waitpid(os.posix_spawn(test[0], [*test, real], os.environ), 0)[1]
            ):
                _refuse(f"{real} {complaint}")

    return check


def _arguments(function: Any, given: dict[str, Any], context: StepContext) -> dict[str, Any]:
    """Validation has looked too, but could not see `args` that are one placeholder, nor a `main` that is imported."""
    if not callable(function):
        _refuse("the script has no function `main`")
    inner = function
    while hasattr(inner, "__wrapped__"):
        inner = inner.__wrapped__
    if not isinstance(inner, FunctionType):
        return given
    code, arguments = inner.__code__, dict(given)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for name in names:
        if name not in given and (name in CONTEXT_NAMES or "StepContext" in str(inner.__annotations__.get(name))):
            arguments[name] = context
    # A decorator may take arguments of its own, or supply some.
    if inner is function:
        optional = {*names[code.co_argcount - len(inner.__defaults__ or ()) : code.co_argcount]}
        optional.update(inner.__kwdefaults__ or ())
        if not code.co_flags & _TAKES_ANY and (unknown := [name for name in given if name not in names]):
            _refuse(f"`main` has no parameter {unknown[0]!r:.100}, which `args` gives")
        if missing := [name for name in names if name not in arguments and name not in optional]:
            _refuse(f"`main` needs {missing[0]!r}, which `args` does not give")
    return arguments


def _traceback(error: BaseException, request: dict[str, Any], *, frames_only: bool = False) -> str:
    """From the script's own frame down, with its files named as the pipeline names them."""
    import traceback

    described = traceback.TracebackException.from_exception(error)
    names = [frame.filename for frame in described.stack]
    first = names.index(request["name"]) if request["name"] in names else 0
    described.stack[:] = [frame for frame in described.stack[first:] if not frame.filename.startswith(_OWN_FOLDER)]
    text = "".join(described.stack.format() if frames_only else described.format())
    return text.replace(f'File "{request["directory"]}{os.sep}', 'File "').rstrip()


def _last_own_line(error: BaseException, request: dict[str, Any]) -> str | None:
    place, frames, inside = None, error.__traceback__, request["directory"] + os.sep
    while frames:
        if (file := frames.tb_frame.f_code.co_filename) == request["name"] or file.startswith(inside):
            place = f"{file.removeprefix(inside)}, line {frames.tb_lineno}"
        frames = frames.tb_next
    return place


def _wind_up(module: ModuleType, own: dict[str, str]) -> None:
    """What matters of Python's own exit, which takes longer than a quick script: threads, `atexit` and open files."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for one in (module, *(one for name, one in list(sys.modules.items()) if name.partition(".")[0] in own)):
        names = getattr(one, "__dict__", {})
        # The latest first, so that a writer is closed before the file beneath it.
        for name in reversed(list(names)):
            names.pop(name, None)
    gc.collect()
