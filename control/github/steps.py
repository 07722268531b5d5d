"""The `GitHub` port, for one step."""

import asyncio
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from ...activities.agents.ports import Space, Spaces
from ...activities.agents.spec import WRITING_MODE
from ...activities.context import WorkerContext
from ...activities.github.ports import Worktree
from ...activities.github.site import Repository
from ...activities.refusals import failing_if_refused
from ...engine.errors import StepError
from ...engine.jsondata import Json, encode
from ...store import runs
from ...store.blobs import digest_of
from ..access import Caller
from ..agents import worktrees
from ..built_ins import PUBLISH_REVIEW, SEEDER
from ..hub import Hub
from ..secrets import secret_names
from ..seeding import prepared
from ..sources import Prepared, store_content
from ..starting import Start, start_run
from .settings import repository_named

_ASKING_SECONDS = 10
_NOT_ASKED_YET = ("queued", "running")


class GitHubOf:
    def __init__(self, hub: Hub, context: WorkerContext) -> None:
        self._hub, self._context, self._workspace = hub, context, context.workspace_id

    async def repository(self, name: str) -> Repository:
        values = self._context.scope.values

        def find(connection: Connection, hub: Hub) -> Repository:
            def secret(name: str) -> str | None:
                found = hub.vault.get_secrets(connection, self._workspace, [name])
                values.masker.add(found.values())
                return found.get(name)

            return repository_named(connection, self._workspace, name, secret)

        return await self._hub.look(find)

    def masked(self, text: str) -> str:
        return self._context.scope.for_history(text)

    def clone_of(self, repository: Repository, *, for_pulls: bool) -> Path:
        name = f"{repository.full_name.partition('/')[2]}-{digest_of(repository.clone_url.encode())[:12]}.git"
        return self._hub.settings.home / "repos" / self._workspace / ("pulls" if for_pulls else "github") / name

    async def check_out(self, space: Space, repository: Repository, clone: Path, commit: str) -> Space:
        source = worktrees.Source(repository.id, repository.full_name, clone, commit)
        await worktrees.add_worktree(self._hub, self._context, space.id, source, writable=space.mode == WRITING_MODE)
        return await self._context.service(Spaces).find(space.id)

    async def worktree(self, space_id: str, repository: Repository | None) -> Worktree:
        made = [
            one for one in await self._hub.database.read(worktrees.of_space, self._workspace, space_id) if one.ready
        ]
        if repository and len(made) > 1:
            made = [one for one in made if one.repo_name.casefold() == repository.full_name.casefold()]
        if len(made) != 1:
            of = f" of {repository.full_name}" if repository else ""
            raise StepError(f"the space {space_id} has {len(made)} checkouts{of}, and this needs one", retry=False)
        return Worktree(Path(made[0].path), Path(made[0].repository), made[0].base_commit)

    async def secrets(self) -> dict[str, str]:
        def read(connection: Connection, hub: Hub) -> dict[str, str]:
            names = [row.name for row in secret_names(connection, self._workspace)]
            return hub.vault.get_secrets(connection, self._workspace, names)

        return await self._hub.look(read)

    async def ask_to_publish(self, review: dict[str, Json]) -> str:
        pipeline = await asyncio.to_thread(prepared, self._hub, PUBLISH_REVIEW)
        with failing_if_refused():
            run_id = await self._hub.transact(self._start, pipeline, review)
        # So that whoever sees this step end finds the question in the inbox.
        with suppress(TimeoutError):
            async with asyncio.timeout(_ASKING_SECONDS):
                while (await self._hub.database.read(runs.find, self._workspace, run_id)).status in _NOT_ASKED_YET:
                    await asyncio.sleep(0.05)
        return run_id

    def _start(self, connection: Connection, hub: Hub, pipeline: Prepared, review: dict[str, Json]) -> str:
        run = runs.find(connection, self._workspace, self._context.run_id)
        digest = store_content(connection, Caller(self._workspace, SEEDER, "editor"), pipeline, {}).digest
        key = digest_of(encode([self._context.idempotency_key, review]))
        start = Start(f"run {run.id}", review, event_depth=run.event_depth + 1, dedupe_key=key)
        return str(start_run(connection, hub, self._workspace, pipeline.template_id, start, digest)[0].id)
