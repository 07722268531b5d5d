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
        "bash": lambda _: shutil.which("bash") or _fail(Refused("not on PATH, so no script can run")),
        "git": lambda _: shutil.which("git") or _fail(_Note("not on PATH; agents need it for checkouts")),
        "model": lambda settings: (
            settings.model or _fail(_Note("STEPWELL_MODEL is not set, so each agent needs its own"))
        ),
    }
    for subject, check in checks.items():
        try:
            yield Finding(subject, "ok", check(settings))
        except _Note as note:
            yield Finding(subject, "note", str(note))
        except (StepwellError, OSError) as error:
            yield Finding(subject, "problem", str(error))


def _fail(error: Exception) -> str:
    raise error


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
        enabled = {template["id"]: template for template in api.items("/templates")}
        stranded = {
            trigger["templateId"]
            for trigger in api.items("/triggers")
            if trigger["enabled"] and trigger["type"] != "manual"
            if not (enabled[trigger["templateId"]]["enabled"] or enabled[trigger["templateId"]]["builtIn"])
        }
        if stranded:
            raise _Note(f"these are disabled, so their triggers start nothing: {', '.join(sorted(stranded))}")
        if api.server.idle:
            raise _Note(
                f"{counted(len(enabled), 'pipeline')}, but no stack runs, so no trigger fires. Start `stepwell up`."
            )
        return f"answers, with {counted(len(enabled), 'pipeline')}"


def _temporal(settings: Settings) -> str:
    stack = StackRecord.read(settings)
    address = stack.temporal_address if stack else settings.temporal_address
    if not address:
        return shutil.which("temporal") or "embedded; it is installed from conda-forge if it is not in your cache"
    from ..control.temporal import check_reachable

    asyncio.run(check_reachable(settings, address, _TEMPORAL_SECONDS))
    return f"answers at {address}"
