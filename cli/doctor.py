"""What `stepwell doctor` looks at. It starts no run and installs nothing."""

import asyncio
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Literal, NamedTuple

from ..app import features, load_registry
from ..engine.errors import Refused, StepwellError
from ..engine.limits import MB
from ..settings import Settings
from .client import route
from .connection import connect, is_remote
from .output import counted
from .stack.home_locks import StackRecord

_LITTLE_ROOM = 1024 * MB
_TEMPORAL_SECONDS = 10


class Finding(NamedTuple):
    subject: str
    verdict: Literal["ok", "note", "problem"]
    detail: str


class _Note(Exception):
    """Worth knowing, and no fault."""


class _Problems(Exception):
    """Each argument is one."""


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
        "published steps": _published_steps,
        "Temporal": _temporal,
        "bash": _bash,
        "sandbox": _sandbox,
    }
    for subject, check in checks.items():
        try:
            yield Finding(subject, "ok", check(settings))
        except _Note as note:
            yield Finding(subject, "note", str(note))
        except _Problems as problems:
            yield from (Finding(subject, "problem", detail) for detail in problems.args)
        except (StepwellError, OSError) as error:
            yield Finding(subject, "problem", str(error))
    if (old := settings.home / "agent-homes").is_dir():
        advice = "An agent's HOME now belongs to its run. Take out what you need, and delete it"
        yield Finding("agents' homes", "note", f"{old} is no longer used, and no sandbox shows it. {advice}")
    yield from (Finding(*check) for feature in features().values() for check in feature.checks(settings))


def _bash(_: Settings) -> str:
    if not (program := shutil.which("bash")):
        raise Refused("not on PATH, so no script can run")
    return program


def _sandbox(settings: Settings) -> str:
    """No problem where it is missing, since the owner's own steps do not need it."""
    from ..activities.processes.probe import condition

    if (found := condition(settings)).state != "on":
        raise _Note(f"{found.state}: {found.detail}")
    return found.detail


def _home(settings: Settings) -> str:
    from ..control.shortages import shortage

    settings.make_home()
    home, free = settings.home, shutil.disk_usage(settings.home).free
    if not os.access(home, os.W_OK):
        raise Refused(f"{home} cannot be written. Set STEPWELL_HOME to a folder of yours.")
    if short := shortage(settings):
        raise Refused(f"Steps wait, since {short}. {home} has {free // MB} MB free.")
    if free < _LITTLE_ROOM:
        raise Refused(f"{home} has only {free // MB} MB free.")
    if home.stat().st_mode & 0o007:
        raise _Note(f"other users may look into {home}. `chmod 700` it.")
    return f"{home}, with {free // _LITTLE_ROOM} GB free"


def _api(settings: Settings) -> str:
    with connect() as api:
        if not api.server.idle:
            api.get("/healthz")
        pipelines = list(api.items("/templates"))
        listening = api.listening()
        is_idle = api.server.idle
    if stranded := [
        one["id"] for one in pipelines if one["id"] in listening and not (one["enabled"] or one["builtIn"])
    ]:
        raise _Note(f"these are disabled, so their triggers start nothing: {', '.join(stranded)}")
    count = counted(len(pipelines), "pipeline")
    if is_idle:
        raise _Note(f"{count}, but no stack runs, so no trigger fires. Start `stepwell up`.")
    return f"answers, with {count}"


def _published_steps(settings: Settings) -> str:
    try:
        with connect() as api:
            paths = [route("api", "workspaces", one["id"], "outdated-steps") for one in api.items("/api/workspaces")]
            found = [step["message"] for path in paths for step in api.items(path)]
        found = found or [f"After a restart: {message}" for message in _outdated_after_restart(settings)]
    except StepwellError as error:
        raise _Note(f"not checked. {error}") from None
    if found:
        raise _Problems(*found)
    return "all fit their bodies"


def _outdated_after_restart(settings: Settings) -> list[str]:
    """A running stack has the bodies that it started with, and their files may have changed since."""
    if not (settings.bodies and StackRecord.read(settings)) or is_remote(settings):
        return []
    if settings.has_own_database and not settings.database_file.exists():
        return []
    from ..control.pipelines.outdated_steps import outdated_steps
    from ..store.database import Database

    with closing(Database(settings.database_url)) as database:
        return [step["message"] for step in database.read_now(outdated_steps, load_registry(settings.bodies))]


def _temporal(settings: Settings) -> str:
    stack = StackRecord.read(settings)
    address = stack.temporal_address if stack else settings.temporal_address
    if not address:
        return shutil.which("temporal") or "embedded; it is installed from conda-forge if it is not in your cache"
    from ..control.temporal import check_reachable

    asyncio.run(check_reachable(settings, address, _TEMPORAL_SECONDS))
    return f"answers at {address}"
