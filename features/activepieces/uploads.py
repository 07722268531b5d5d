"""What a user's upload gets besides `sources.prepare`: its credentials are put away, and its pieces looked at."""

import asyncio
import json
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from ...control.services import Services
from ...control.sources import Prepared, prepare, with_faults
from ...engine.definition import Step
from ...engine.errors import Fault, Location, StepError
from ...engine.jsondata import as_text
from ...engine.templates.analysis import is_template
from ...formats.documents import text_of
from ...store.vault import secret_names
from .format.reading import ACTIVEPIECES

if TYPE_CHECKING:
    from ...activities.processes.confined_tools import Confined

_PIECE, _CODE = "activepieces.piece", "activepieces.code"
_CHECK_SECONDS = 90
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_AUTH_FIELDS = re.compile(rf'"authFields"\s*+:\s*+\{{(?:{_STRING}|[^"{{}}]++)*+')
_CREDENTIAL = re.compile(rf'("(?:password|headerValue|hmacSecret|token)"\s*+:\s*+)({_STRING}|[0-9]++(?![.eE]))')


async def examine_upload(services: Services, workspace: str, prepared: Prepared) -> Prepared:
    if prepared.read.format == ACTIVEPIECES:
        # A flow checks its pieces itself, in its first step.
        return await asyncio.to_thread(_without_credentials, services, workspace, prepared)
    faults = await _faults_of_packages(services, workspace, prepared)
    return await asyncio.to_thread(with_faults, prepared, faults) if faults else prepared


def _without_credentials(services: Services, workspace: str, prepared: Prepared) -> Prepared:
    """A secret is never overwritten, so a draft or a trial run cannot change the key of the published version."""
    prefix, text = f"{prepared.template_id[:100]}.key-", text_of(prepared.upload.source)
    if _with_credentials_as_variables(text, lambda _: "") == text:
        return prepared

    def kept(connection: Connection) -> dict[str, str]:
        names = [row.name for row in secret_names(connection, workspace) if row.name.startswith(prefix)]
        return services.vault.get_secrets(connection, workspace, names)

    names = {value: name for name, value in services.database.read_now(kept).items()}
    new_secrets: dict[str, str] = {}

    def variable_for(value: str) -> str:
        if value not in names:
            names[value] = prefix + secrets.token_hex(6)
            new_secrets[names[value]] = value
        return names[value]

    upload = replace(prepared.upload, source=_with_credentials_as_variables(text, variable_for).encode())
    prepared = replace(prepare(services.registry, upload, prepared.template_id), new_secrets=new_secrets)
    message = "The flow spells out a password or a key, which is kept as the secret {} and not in the file."
    return with_faults(prepared, [Fault((), message.format(name), severity="warning") for name in new_secrets])


def _with_credentials_as_variables(text: str, variable_for: Callable[[str], str]) -> str:
    """`variable_for` is given each credential, and names the variable that takes its place.

    They are found in the text, so that the rest of the file and its lines stay as they are, even in a broken draft.
    """

    def replaced(found: re.Match[str]) -> str:
        with suppress(ValueError):
            value = json.loads(found[2], parse_int=str)
            # Half of a surrogate pair does not encode, and is for validation to report.
            if value.strip() and "{{" not in value and value.encode():
                return found[1] + json.dumps(f"{{{{variables['{variable_for(value)}']}}}}", ensure_ascii=False)
        return found[0]

    return _AUTH_FIELDS.sub(lambda fields: _CREDENTIAL.sub(replaced, fields[0]), text)


async def _faults_of_packages(services: Services, workspace: str, prepared: Prepared) -> list[Fault]:
    """A step on a queue of its own is left out: its worker may have another registry."""
    definition = prepared.read.definition
    steps = [(at, step) for at, step in definition.walk() if _installs(step) and not step.queue] if definition else []
    if not steps:
        return []
    from ...activities.processes.confined_tools import confined_outside_runs
    from .node.code import errors_of

    confined = await confined_outside_runs(services, workspace, prepared.authors, lambda _: None)
    deadline = asyncio.get_running_loop().time() + _CHECK_SECONDS
    errors = await errors_of(partial(_check, workspace, confined, step, deadline) for _, step in steps)
    return [_fault(at, step, error) for (at, step), error in zip(steps, errors, strict=True) if error]


def _installs(step: Step) -> bool:
    return step.body_key == _PIECE or (step.body_key == _CODE and bool(step.settings.get("dependencies")))


async def _check(workspace: str, confined: "Confined | None", step: Step, deadline: float) -> None:
    from ...activities.processes.npm import installed
    from .node.pieces import built_in, completed, load_piece

    given = step.settings
    name, version, action = (as_text(given.get(key)) for key in ("piece", "version", "action"))
    own = built_in(name, version, action, given.get("props")) if step.body_key == _PIECE else None
    if not own and confined and (refusal := await confined.refusal()):
        # The worker may be on another machine.
        raise StepError(refusal)
    try:
        async with asyncio.timeout_at(deadline):
            if step.body_key == _CODE:
                await installed(given["dependencies"], lambda _: None, confined=confined)
                return
            piece = own or await load_piece(workspace, name, version, lambda *_: None, confined)
    except TimeoutError:
        raise StepError(f"npm did not finish in {_CHECK_SECONDS} s") from None
    if not is_template(action):
        declared = piece.find("action", action)
        if isinstance(props := given.get("props") or {}, dict):
            completed(declared, props)


def _fault(at: Location, step: Step, error: StepError) -> Fault:
    """An error that another try could mend, such as the network's, says nothing against the file."""
    cause = str(error).rstrip()
    message = f"Step {step.id!r}: {cause}{'' if cause.endswith(('.', '?')) else '.'}"
    if error.retry:
        return Fault((*at, "with"), message, "So it is checked only when it runs.", "warning")
    return Fault((*at, "with"), message)
