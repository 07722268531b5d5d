"""Decides whether a script, in bash or in Python, is confined, and to what."""

import asyncio
import re
import shlex
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...activities.processes.sandbox import Confinement, Launch, Mount
from ...activities.step_services import StepService
from ...control.access.trust import Trust
from ...control.hooks import Checkout, CheckoutFinder, Writer
from ...control.rights import Rights, widening_refused
from ...engine.errors import StepError
from ...engine.jsondata import Json
from .mentions import Mentions
from .quoting import Compiled

_WROTE: dict[Writer, str] = {
    "stranger": "which holds a pull request's code",
    "agent": "where an agent may have written",
    "script": "where a confined script may have written",
    "editor": "where someone other than the owner may have written",
}
_OF_EVERY_STEP = [f"STEPWELL_{name}" for name in ("RUN_ID", "RUN_DIR", "STEP_ID", "ATTEMPT", "IDEMPOTENCY_KEY")]
_CHANGES_FOLDER = re.compile(r"(?<![\w-])(cd|pushd)\s")
STRAYED = (
    "is in a checkout that someone else may have written, and this script is not confined. "
    "Give it that path in `cwd` or {}, or set `sandbox`."
)
# For a folder that a script works out as it runs, when it is too late to confine it. A `cd` that fails says what it
# always says.
_GUARD = r"""
    __stepwell_enter() {
        builtin "$@" 2>/dev/null || {
            set -- "$1" "$(builtin "$@" 2>&1 || :)";
            printf '%s\n' "$0: line ${BASH_LINENO[1]}: $1: ${2#*line *: "$1": }" >&2;
            return 1;
        };
        if (builtin cd -P . && __stepwell_is_others "$PWD") >/dev/null 2>&1; then
            printf '%s\n' "$0: $PWD $__stepwell_strayed" >&2;
            exit 126;
        fi;
    };
    cd() { __stepwell_enter cd "$@"; };
    pushd() { __stepwell_enter pushd "$@"; };
"""


@dataclass(frozen=True)
class Script:
    compiled: Compiled
    values: Mapping[str, Json]
    """Of its placeholders, by their source."""
    variables: dict[str, str]
    directory: Path
    sandbox: bool | None
    allow_hosts: Sequence[str] | None
    space_id: str | None
    """Whose checkouts it gets without naming them."""
    needs: Sequence[Path] = ()
    """Folders that it must be able to read, such as its packages."""


class Start(NamedTuple):
    launch: Launch
    hint: str = ""
    """To end a failure's message with."""


class ScriptStarter(StepService):
    @asynccontextmanager
    async def prepared(
        self, script: Script, command: Callable[[CheckoutFinder | None], list[str]]
    ) -> AsyncIterator[Start]:
        """The script must end within the block. `command` gets the checkouts, if it has to keep out of others' ones."""
        rights = await self.context.service(Trust).rights()
        if refused := widening_refused(self.context.workspace_id, rights, script.sandbox, script.allow_hosts):
            raise StepError(". ".join(refused), retry=False)
        finder = self.services.hooks.checkouts(self.context)
        finder = finder if finder and (script.space_id or finder.folder.exists()) else None
        checkouts, links = await self._checkouts(script, finder, rights) if finder else ([], {})
        if self.context.step.artifacts:
            self.context.artifact_places += await asyncio.to_thread(_places_in, checkouts, script.directory)
        async with AsyncExitStack() as stack:
            if script.sandbox is False or (
                rights.unconfined
                and not script.sandbox
                and script.allow_hosts is None
                and await _are_the_owners(checkouts, stack)
            ):
                for checkout in checkouts:
                    await stack.enter_async_context(checkout.written_by(None))
                is_watched = finder and script.sandbox is None and Confinement(self.context, ()).is_confined
                yield Start(Launch(command(finder if is_watched else None), script.variables))
            else:
                yield await self._confined(script, command(None), rights, checkouts, links, stack)

    async def _checkouts(
        self, script: Script, finder: CheckoutFinder, rights: Rights
    ) -> tuple[list[Checkout], dict[Path, Path]]:
        """Those that it is in, and the links by which the owner leads it there."""
        mentions = await asyncio.to_thread(self._mentioned, script, finder.folder)
        paths = mentions.found
        found = await finder.for_script(paths, script.space_id) if paths or script.space_id else ()
        checkouts = [one for one in found if rights.unconfined or one.workspace_id == self.context.workspace_id]
        for checkout in checkouts:
            await checkout.prepare()
        return checkouts, mentions.links if rights.unconfined else {}

    def _mentioned(self, script: Script, top: Path) -> Mentions:
        mentions = Mentions(top, script.directory, self.context.run_dir, script.variables)
        values = {slot.variable: script.values[slot.source] for slot in script.compiled.slots}
        mentions.in_code(
            script.compiled.text, {name: str(one) for name, one in values.items() if isinstance(one, str | int)}
        )
        for value in script.values.values():
            mentions.in_value(value)
        for name, text in script.variables.items():
            # A variable may be a command, which is how a script is handed one.
            if name not in _OF_EVERY_STEP:
                mentions.in_code(text)
                mentions.in_value(text)
        return mentions

    async def _confined(
        self,
        script: Script,
        command: list[str],
        rights: Rights,
        checkouts: list[Checkout],
        links: dict[Path, Path],
        stack: AsyncExitStack,
    ) -> Start:
        context = self.context
        if other := next((one for one in checkouts if one.workspace_id != context.workspace_id), None):
            cause = f"the script names {other.path}, a checkout of another workspace, which no sandbox here can have"
            raise StepError(f"{cause}. To run it unconfined, set `sandbox: false`", retry=False)
        why = _why_closed(script, rights, checkouts)
        mounts = [Mount(context.run_dir.absolute(), writable=why is None), *(Mount(one, False) for one in script.needs)]
        for one in checkouts:
            mounts += [Mount(one.path, one.writable), Mount(one.borrowed, False)]
            mounts += [Mount(link, one.writable) for link, to in links.items() if to.is_relative_to(one.path.resolve())]
        places = [str(one.path) for one in checkouts if one.writable]
        if why is None:
            mounts += [Mount(path, True) for path in rights.paths]
            why, network = f"it is by {rights.whose}", "reach all but Temporal"
            places = ["the run's directory", *map(str, rights.paths), *places]
            confinement = Confinement(context, mounts, home_name="scripts", open_network=True)
        else:
            hosts = "the package registries" if script.allow_hosts is None else ", ".join(script.allow_hosts)
            network = f"reach only {hosts}" if hosts else "reach no host"
            # What one space's code leaves in a HOME must not run in another's tests.
            home = " ".join(["checkouts", *sorted({one.space_id for one in checkouts})])
            confinement = Confinement(context, mounts, home_name=home, allow_hosts=script.allow_hosts)
        is_open = mounts[0].writable
        await stack.enter_async_context(aclosing(confinement))
        if refusal := await confinement.refusal():
            or_else = " To run this one script unconfined, set `sandbox: false`." if rights.unconfined else ""
            raise StepError(
                f"the script must be confined, since {why}, but {refusal.rstrip('.')}.{or_else}", retry=False
            )
        for checkout in checkouts:
            if checkout.writable:
                await stack.enter_async_context(checkout.written_by("editor" if is_open else "script"))
        launch = await confinement.program(command, script.variables)
        if not confinement.is_confined:
            return Start(launch)
        limits = f"It can write only {', '.join([*places, '$HOME'])} and $TMPDIR, and {network}"
        context.log(f"Confined, since {why}. {limits}.")
        remedy = "`stepwell trust allow --path PATH`" if is_open else "`allowHosts` or `sandbox: false`"
        hint = f"\nIt ran confined, since {why}. {limits}. Other files of the account's are hidden"
        report = (
            " To keep a report, write it in the checkout and name it in `artifacts`." if places and not is_open else ""
        )
        return Start(launch, f"{hint}. The owner can widen that with {remedy}.{report}")


def _places_in(checkouts: list[Checkout], directory: Path) -> list[tuple[Path, Path]]:
    """Each checkout, with the folder in it from which the script's `artifacts` are looked for."""
    tops, start = [one.path.parent.resolve() / one.path.name for one in checkouts], directory.resolve()
    return [(top, start if start.is_relative_to(top) else top) for top in tops]


def bash_guard(finder: CheckoutFinder, script: str) -> str:
    """On one line, so that the script's lines keep their numbers."""
    if not _CHANGES_FOLDER.search(script):
        return ""
    strayed = shlex.quote(STRAYED.format("a placeholder"))
    given = f"__stepwell_strayed={strayed}; __stepwell_is_others() {{ {finder.shell_test()}; }};"
    return " ".join([given, *_GUARD.split(), ""])


async def _are_the_owners(checkouts: list[Checkout], stack: AsyncExitStack) -> bool:
    """If they are, they stay so for as long as the stack is open."""
    async with AsyncExitStack() as held:
        for checkout in checkouts:
            if not await held.enter_async_context(checkout.kept_from_others()):
                return False
        stack.push_async_exit(held.pop_all())
    return True


def _why_closed(script: Script, rights: Rights, checkouts: list[Checkout]) -> str | None:
    """Why it gets the sandbox of agents. None if it is confined only for who published it."""
    for checkout in checkouts:
        for writer in checkout.writers():
            if writer != "editor" or rights.unconfined:
                return f"it works in the space {checkout.space_id}, {_WROTE[writer]}"
    if script.sandbox:
        return "it has `sandbox: true`"
    return None if script.allow_hosts is None else "it has `allowHosts`"
