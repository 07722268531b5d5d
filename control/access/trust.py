"""`Trust`: whose the running step is, and so which variables, paths and addresses it may reach."""

import asyncio
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from ...engine.errors import StepError
from ...settings import Settings
from ...store import grants
from ...store.database import Database
from ...store.tables.access import Authors
from ..rights import OWNERS, Rights, allowing, joined, rights_of, trusting

if TYPE_CHECKING:
    from httpx2 import Request

_DEFAULT_PORTS = {"http": 80, "https": 443}
_FOLDERS_OF_A_WORKSPACE = ("spaces", "skills")


class OutOfReach(Protocol):
    """What confined code is kept from. It blocks."""

    def hides(self, path: Path, mounts: Iterable[Any]) -> bool: ...


class _Shown(NamedTuple):
    path: Path


class ServicesUsed(Protocol):
    settings: Settings
    database: Database
    run_authors: grants.RunAuthors
    sandboxes: Callable[[Any], OutOfReach]
    closed_ports: Callable[[], Collection[int]]


class RunningStep(Protocol):
    workspace_id: str
    run_id: str
    other_authors: Authors

    @property
    def run_dir(self) -> Path: ...


class Trust:
    """Made as `context.service(Trust)`. Each check raises StepError, and passes everything for the owner."""

    def __init__(self, services: ServicesUsed, context: RunningStep) -> None:
        self._services, self._context, self._workspace = services, context, context.workspace_id

    async def authors(self) -> Authors:
        """Those of the run, and of the records that the step has taken on."""
        known, run_id = self._services.run_authors, self._context.run_id
        if (authors := known.known(run_id)) is None:
            authors = await self._services.database.read(known.read, run_id)
        return joined(authors, self._context.other_authors)

    async def rights(self) -> Rights:
        if not (authors := await self.authors()):
            return OWNERS
        return await self._services.database.read_inline(rights_of, self._workspace, authors)

    def rights_now(self) -> Rights:
        """For a body that runs in a thread."""
        database, known, run_id = self._services.database, self._services.run_authors, self._context.run_id
        if (authors := known.known(run_id)) is None:
            authors = database.read_now(known.read, run_id)
        authors = joined(authors, self._context.other_authors)
        return database.read_now(rights_of, self._workspace, authors) if authors else OWNERS

    async def take_on(self, authors: Authors) -> None:
        """The step is about to act on a record by these, so from here on it may do no more than they."""
        self._context.other_authors = joined(self._context.other_authors, authors)

    async def check_path(self, path: str | Path, *, writing: bool) -> Path:
        """Gives it with its links resolved. A relative one is in the run's directory."""
        return await asyncio.to_thread(self.check_path_now, path, writing=writing)

    def check_path_now(self, path: str | Path, *, writing: bool) -> Path:
        """For a body that runs in a thread."""
        real = Path(os.path.realpath(self._context.run_dir / path))
        if (rights := self.rights_now()).unconfined:
            return real
        home = self._services.settings.home
        shared = () if writing else (home / name / self._workspace for name in _FOLDERS_OF_A_WORKSPACE)
        if any(real.is_relative_to(os.path.realpath(own)) for own in (self._context.run_dir, *shared)):
            return real
        listed = [_Shown(one) for one in rights.paths if real.is_relative_to(one)]
        # To list a folder is not to list the logins that lie below it.
        if listed and not self._services.sandboxes(self._context).hides(real, listed):
            return real
        # As it was written: where a link leads is not for this step to learn.
        named = os.path.normpath(self._context.run_dir / path)
        # A file that is written may not be there yet, and is replaced by way of a draft beside it.
        named = str(Path(named).parent) if writing and not real.is_dir() else named
        can_be_listed = not (Path(named).is_relative_to(home) or home.is_relative_to(named))
        remedy = allowing(self._workspace, grants.PATH, [named]) if can_be_listed else trusting(self._workspace, rights)
        raise StepError(
            f"a step by {rights.whose} may not {'write' if writing else 'read'} {path}, which leads outside the run's "
            f"directory and the paths that the owner has listed. The owner can allow it with {remedy}",
            retry=False,
        )

    async def check_url(self, url: str) -> None:
        """By its port alone, so that no other spelling of Temporal's host passes, nor a name that points at it."""
        if (rights := await self.rights()).unconfined:
            return
        try:
            parts = urlsplit(url.strip())
            port = parts.port or _DEFAULT_PORTS[parts.scheme]
        except (ValueError, KeyError):
            port = None
        if port is None or parts.scheme not in _DEFAULT_PORTS:
            raise StepError(f"a step by {rights.whose} may reach only http:// and https:// addresses", retry=False)
        if port in await asyncio.to_thread(self._services.closed_ports):
            raise self._closed(rights, port)

    def check_port_now(self, port: int) -> None:
        """For a body that runs in a thread."""
        if not (rights := self.rights_now()).unconfined and port in self._services.closed_ports():
            raise self._closed(rights, port)

    def require_owner_now(self, deed: str) -> None:
        """For what cannot be confined. `deed` goes on from "may not"."""
        if not (rights := self.rights_now()).unconfined:
            raise self._refusal(rights, deed)

    def _closed(self, rights: Rights, port: int) -> StepError:
        return self._refusal(rights, f"reach port {port}, which is Temporal's or otherwise closed")

    def _refusal(self, rights: Rights, deed: str) -> StepError:
        remedy = f"The owner can allow it with {trusting(self._workspace, rights)}"
        return StepError(f"a step by {rights.whose} may not {deed}. {remedy}", retry=False)

    async def check_request(self, request: "Request") -> None:
        """A `request` hook for an httpx2 client, which calls it for each redirect too."""
        url = request.url
        await self.check_url(f"{url.scheme}://host:{url.port}" if url.port else f"{url.scheme}://host")
