"""`Hub`: everything that one process needs to serve the API or to run a worker."""

import asyncio
import gc
import secrets
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from ..activities.registry import load_registry
from ..activities.resources import Resources
from ..activities.shell.watchdog import WATCHDOG
from ..activities.values import ValueStore
from ..engine.errors import Refused
from ..settings import Settings
from ..store import schema
from ..store.database import Database
from ..store.plans import Plans
from ..store.runlog import RunLog
from ..store.vault import Vault, create_private_file
from .audit import write_audited
from .changes import Changes
from .home import tie_to_home
from .rush import Rush
from .workspaces import DEFAULT, ensure_default_workspace

if TYPE_CHECKING:
    from temporalio.client import Client

P = ParamSpec("P")
T = TypeVar("T")

_OPENS_BETWEEN_RETENTIONS = 100
# The later two are low since a run that leaves the worker's cache is old garbage, and 300 MB of that would pile up.
_COLLECTION_THRESHOLDS = 30_000, 1, 1


class Hub(Resources):
    def __init__(self, settings: Settings) -> None:
        settings.make_home()
        registry = load_registry(settings.bodies)
        database, vault = Database(settings.database_url), Vault(settings.home / "secret.key")
        self.changes = Changes()
        log = RunLog(database, self.changes.notify)
        super().__init__(settings, database, registry, Plans(database), vault, ValueStore(database, vault), log)
        self.admin_token = create_private_file(settings.token_file, f"sw_{secrets.token_urlsafe(32)}".encode()).decode()
        self.url: str | None = None
        self.temporal_ui_url: str | None = None
        self.client: Client | None = None
        self.outbox_filled = asyncio.Event()
        self.retention_due = asyncio.Event()
        self.piece_work_due = asyncio.Event()
        self.rush = Rush()
        self.runs_opened = 0
        self._tasks: set[asyncio.Task[None]] = set()

    @classmethod
    def open(cls, settings: Settings) -> Self:
        hub = cls(settings)
        try:
            hub.database.write_now(schema.upgrade)
            hub.database.write_now(tie_to_home, settings)
            hub.database.write_now(ensure_default_workspace, hub)
        except OperationalError as error:
            hub.database.close()
            raise Refused(f"The database cannot be opened: {error.orig}") from None
        return hub

    async def connect(self, address: str | None, *, fire_triggers: bool = True) -> None:
        """Until this is called, starts and signals wait in the outbox."""
        from .background import background_work
        from .temporal import connect

        self.client = client = await connect(self, address)
        for work in background_work(self, client, fire_triggers=fire_triggers):
            self.spawn(work)
        # A wide loop makes objects far faster than it makes cycles, and as Python comes, a third of its time goes to
        # looking through all of them, and through every module, again and again.
        gc.freeze()
        gc.set_threshold(*_COLLECTION_THRESHOLDS)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs something until it ends or the hub closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def transact(
        self, change: Callable[Concatenate[Connection, "Hub", P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Runs a use case in one transaction, and then has what it put in the outbox sent."""
        result = await write_audited(self.database, change, self, *args, **kwargs)
        self.outbox_filled.set()
        if self.runs_opened >= _OPENS_BETWEEN_RETENTIONS:
            self.runs_opened = 0
            self.retention_due.set()
        return result

    async def look(self, query: Callable[Concatenate[Connection, "Hub", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.database.read(query, self, *args, **kwargs)

    @property
    def base_url(self) -> str:
        """Where people and services reach the API. Empty in a worker that has not been told."""
        return (self.settings.public_url or self.url or "").rstrip("/")

    def run_url(self, workspace: str, run_id: str) -> str | None:
        prefix = "" if workspace == DEFAULT else f"/w/{workspace}"
        return f"{self.base_url}{prefix}/runs/{run_id}" if self.base_url else None

    def stop_waiters(self) -> None:
        self.changes.close()

    async def close(self) -> None:
        self.stop_waiters()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.to_thread(WATCHDOG.close)
        await self.log.flush()
        await asyncio.to_thread(self.database.close)
