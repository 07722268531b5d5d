"""What `stepwell doctor` looks at. It starts no run and installs nothing."""

import asyncio
import os
import shutil
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from ..activities.registry import load_registry
from ..engine.errors import Refused, StepwellError
from ..engine.limits import MB
from ..settings import Settings
from .connection import connect
from .output import counted
from .stack.presence import StackRecord

_LITTLE_ROOM = 1024 * MB
_TEMPORAL_SECONDS = 10


class Finding(NamedTuple):
    subject: str
    verdict: Literal["ok", "note", "problem"]
    detail: str


class _Note(Exception):
    """Worth knowing, and no fault."""


def findings() -> Iterator[Finding]:
    try:
        settings = Settings.from_environment()
    except Refused as error:
        yield Finding("settings", "problem", str(error))
        return
    checks: dict[str, Callable[[Settings], str]] = {
        "home": _home,
        "bodies": lambda settings: f"{len(load_registry(settings.bodies))} loaded",
        "API and database": _api,
        "Temporal": _temporal,
        "bash": _bash,
        "git": _git,
        "model": _model,
    }
    for subject, check in checks.items():
        try:
            yield Finding(subject, "ok", check(settings))
        except _Note as note:
            yield Finding(subject, "note", str(note))
        except (StepwellError, OSError) as error:
            yield Finding(subject, "problem", str(error))


def _bash(_: Settings) -> str:
    if not (program := shutil.which("bash")):
        raise Refused("not on PATH, so no script can run")
    return program


def _git(_: Settings) -> str:
    if not (program := shutil.which("git")):
        raise _Note("not on PATH; agents need it for checkouts")
    return program


def _model(settings: Settings) -> str:
    if not settings.model:
        raise _Note("STEPWELL_MODEL is not set, so each agent needs its own")
    return settings.model


def _home(settings: Settings) -> str:
    settings.make_home()
    home, free = settings.home, shutil.disk_usage(settings.home).free
    if not os.access(home, os.W_OK):
        raise Refused(f"{home} cannot be written. Set STEPWELL_HOME to a folder of yours.")
    if free < _LITTLE_ROOM:
        raise Refused(f"{home} has only {free // MB} MB free.")
    if home.stat().st_mode & 0o007:
        raise _Note(f"other users may look into {home}. `chmod 700` it.")
    return f"{home}, with {free // _LITTLE_ROOM} GB free"


def _api(settings: Settings) -> str:
    with connect() as api:
        templates = list(api.items("/templates"))
        listening = api.listening()
        is_idle = api.server.idle
    if stranded := [
        one["id"] for one in templates if one["id"] in listening and not (one["enabled"] or one["builtIn"])
    ]:
        raise _Note(f"these are disabled, so their triggers start nothing: {', '.join(stranded)}")
    pipelines = counted(len(templates), "pipeline")
    if is_idle:
        raise _Note(f"{pipelines}, but no stack runs, so no trigger fires. Start `stepwell up`.")
    return f"answers, with {pipelines}"


def _temporal(settings: Settings) -> str:
    stack = StackRecord.read(settings)
    address = stack.temporal_address if stack else settings.temporal_address
    if not address:
        return shutil.which("temporal") or "embedded; it is installed from conda-forge if it is not in your cache"
    from ..control.temporal import check_reachable

    asyncio.run(check_reachable(settings, address, _TEMPORAL_SECONDS))
    return f"answers at {address}"
