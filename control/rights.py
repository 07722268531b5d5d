"""How far something reaches that others than the owner wrote, and the commands with which the owner widens that."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from ..engine.definition import PipelineDefinition
from ..engine.errors import Fault
from ..store import grants
from ..store.tables.access import Author, Authors
from .callers import DEFAULT


@dataclass(frozen=True)
class Rights:
    unconfined: bool
    """Whether it is the owner's, or that of editors whom the owner trusts. Then the rest does not apply."""
    variables: frozenset[str] = frozenset()
    """Of the worker's environment."""
    paths: tuple[Path, ...] = ()
    """That it may read and write, besides its run's directory."""
    untrusted: Authors = ()

    @property
    def whose(self) -> str:
        return " and ".join(dict.fromkeys(author.name for author in self.untrusted))

    def unlisted(self, variables: Iterable[str]) -> list[str]:
        return [] if self.unconfined else [name for name in dict.fromkeys(variables) if name not in self.variables]


OWNERS = Rights(unconfined=True)


def rights_of(connection: Connection, workspace: str, authors: Authors) -> Rights:
    """As they are now: a grant that is taken back holds from the next step, in open runs too."""
    if not authors:
        return OWNERS
    given = grants.of_workspace(connection, workspace)

    def values(kind: str) -> list[str]:
        return [grant.value for grant in given if grant.kind == kind]

    trusted = values(grants.EDITOR)
    if not (untrusted := tuple(author for author in authors if author.token not in trusted)):
        return OWNERS
    return Rights(False, frozenset(values(grants.VARIABLE)), tuple(map(Path, values(grants.PATH))), untrusted)


def trusted_tokens(connection: Connection, workspace: str) -> frozenset[str]:
    """For a list, which asks `is_confined` of many."""
    return frozenset(grant.value for grant in grants.of_workspace(connection, workspace) if grant.kind == grants.EDITOR)


def is_confined(authors: Authors, trusted: frozenset[str]) -> bool:
    return any(author.token not in trusted for author in authors)


def joined(*several: Iterable[Author]) -> Authors:
    return tuple(dict.fromkeys(author for authors in several for author in authors))


def command(workspace: str, *words: str) -> str:
    """A command of `stepwell`, as a refusal quotes it."""
    place = "" if workspace == DEFAULT else f"STEPWELL_WORKSPACE={shlex.quote(workspace)} "
    return f"`{place}{shlex.join(['stepwell', *words])}`"


def allowing(workspace: str, kind: str, values: Iterable[str]) -> str:
    return command(workspace, "trust", "allow", *(word for value in values for word in (f"--{kind}", value)))


def trusting(workspace: str, rights: Rights) -> str:
    return allowing(workspace, grants.EDITOR, dict.fromkeys(author.name for author in rights.untrusted))


def variables_refused(workspace: str, rights: Rights, names: list[str]) -> tuple[str, str]:
    """Why, and the remedy."""
    why = f"`passEnv` names {', '.join(names)}, which the owner has not listed for what {rights.whose} wrote"
    return why, f"Use a secret, or have the owner run {allowing(workspace, grants.VARIABLE, names)}"


def widening_refused(workspace: str, rights: Rights, sandbox: object, allow_hosts: object) -> tuple[str, str] | None:
    """Why a script may not have these settings, and the remedy."""
    if rights.unconfined or (sandbox is not False and allow_hosts is None):
        return None
    why = f"only the owner may say `{'sandbox: false' if sandbox is False else 'allowHosts'}`"
    remedy = f"Remove it, or have the owner publish this or run {trusting(workspace, rights)}"
    return f"{why}, and this is by {rights.whose}", remedy


def beyond_rights(workspace: str, rights: Rights, definition: PipelineDefinition) -> Iterator[Fault]:
    """What a pipeline asks for outright that its runs would be refused."""
    if unlisted := rights.unlisted(definition.pass_env):
        why, remedy = variables_refused(workspace, rights, unlisted)
        yield Fault(("passEnv",), f"{why}.", f"{remedy}.")
    for location, step in () if rights.unconfined else definition.walk():
        settings = step.settings if step.body_key in ("pipeline.bashScript", "pipeline.pythonScript") else {}
        if refused := widening_refused(workspace, rights, settings.get("sandbox"), settings.get("allowHosts")):
            yield Fault((*location, "with"), f"Step '{step.id}': {refused[0]}.", f"{refused[1]}.")
