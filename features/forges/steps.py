"""The `GitHub` port, for one step."""

import asyncio
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from ...activities.context import WorkerContext
from ...activities.refusals import failing_if_refused
from ...control.access.secrets import secret_names
from ...control.callers import Caller
from ...control.runs.starting import Start, start_run
from ...control.services import Services
from ...control.sources import Prepared, store_content
from ...engine.errors import StepError
from ...engine.jsondata import Json, encode
from ...store import runs
from ...store.blobs import digest_of
from ...store.versions import SEEDER
from ..agents.spec import WRITING_MODE
from ..built_ins.files import PUBLISH_REVIEW
from ..built_ins.service import prepared
from ..spaces import worktrees
from ..spaces.models import Space, Spaces
from .github.site import Repository
from .models import Worktree
from .service import repository_named

_ASKING_SECONDS = 10
_NOT_ASKED_YET = ("queued", "running")


class GitHubOf:
    def __init__(self, services: Services, context: WorkerContext) -> None:
        self._services, self._context, self._workspace = services, context, context.workspace_id

    async def repository(self, name: str) -> Repository:
        values = self._context.scope.values

        def find(connection: Connection, services: Services) -> Repository:
            def secret(name: str) -> str | None:
                found = services.vault.get_secrets(connection, self._workspace, [name])
                values.masker.add(found.values())
                return found.get(name)

            return repository_named(connection, self._workspace, name, secret)

        return await self._services.database.read(find, self._services)

    def masked(self, text: str) -> str:
        return self._context.scope.for_history(text)

    def clone_of(self, repository: Repository, *, for_pulls: bool) -> Path:
        name = f"{repository.full_name.partition('/')[2]}-{digest_of(repository.clone_url.encode())[:12]}.git"
        return self._services.settings.home / "repos" / self._workspace / ("pulls" if for_pulls else "github") / name

    async def check_out(self, space: Space, repository: Repository, clone: Path, commit: str) -> Space:
        source = worktrees.Source(repository.id, repository.full_name, clone, commit)
        await worktrees.add_worktree(
            self._services, self._context, space.id, source, writable=space.mode == WRITING_MODE
        )
        return await self._context.service(Spaces).find(space.id)

    async def worktree(self, space_id: str, repository: Repository | None) -> Worktree:
        made = [
            one
            for one in await self._services.database.read(worktrees.of_space, self._workspace, space_id)
            if one.ready
        ]
        if repository and len(made) > 1:
            made = [one for one in made if one.repo_name.casefold() == repository.full_name.casefold()]
        if len(made) != 1:
            of = f" of {repository.full_name}" if repository else ""
            raise StepError(f"the space {space_id} has {len(made)} checkouts{of}, and this needs one", retry=False)
        return Worktree(Path(made[0].path), Path(made[0].repository), made[0].base_commit)

    async def secrets(self) -> dict[str, str]:
        def read(connection: Connection, services: Services) -> dict[str, str]:
            names = [row.name for row in secret_names(connection, self._workspace)]
            return services.vault.get_secrets(connection, self._workspace, names)

        return await self._services.database.read(read, self._services)

    async def ask_to_publish(self, review: dict[str, Json]) -> str:
        pipeline = await asyncio.to_thread(prepared, self._services, PUBLISH_REVIEW)
        with failing_if_refused():
            run_id = await self._services.transact(self._start, self._services, pipeline, review)
        # So that whoever sees this step end finds the question in the inbox.
        with suppress(TimeoutError):
            async with asyncio.timeout(_ASKING_SECONDS):
                while (await self._services.database.read(runs.find, self._workspace, run_id)).status in _NOT_ASKED_YET:
                    await asyncio.sleep(0.05)
        return run_id

    def _start(self, connection: Connection, services: Services, pipeline: Prepared, review: dict[str, Json]) -> str:
        run = runs.find(connection, self._workspace, self._context.run_id)
        digest = store_content(connection, Caller(self._workspace, SEEDER, "editor"), pipeline, {}).digest
        key = digest_of(encode([self._context.idempotency_key, review]))
        start = Start(f"run {run.id}", review, event_depth=run.event_depth + 1, dedupe_key=key)
        return str(start_run(connection, services, self._workspace, pipeline.template_id, start, digest)[0].id)
