"""Spaces: a conversation, a mode, and the worktrees that its agents see."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, delete, select

from ...activities.context import WorkerContext
from ...activities.refusals import failing_if_refused
from ...control.events.emitting import emit
from ...control.services import Services
from ...engine.errors import Conflict, NotFound, StepError
from ...engine.jsondata import Json
from ...engine.results import shorten
from ...store import runs
from ...store.database import advisory_lock, insert
from ..agents import service as records
from ..agents.spec import WRITING_MODE, Mode
from ..agents.tables import agents
from . import repo_rows as repos
from . import worktrees
from .models import Space
from .tables import space_messages, space_uses, spaces

_DEFAULT_MODE: Mode = "review"
_PREVIEW_CHARS = 200


@dataclass(frozen=True)
class Message:
    sender: str
    content: str
    conversation: str | None = None
    from_agent: bool = False
    dedupe_key: str | None = None
    run_id: str | None = None


def find_space(connection: Connection, workspace: str, space_id: str) -> Row[Any]:
    query = select(spaces).filter_by(workspace_id=workspace, id=space_id)
    if space_id.isprintable() and (space := connection.execute(query).first()):
        return space
    raise NotFound(f"There is no space '{space_id}'. A messaging.createSpace step opens one.")


def space_page(connection: Connection, workspace: str, before: int | None, limit: int) -> Sequence[Row[Any]]:
    query = select(spaces).filter_by(workspace_id=workspace).order_by(spaces.c.number.desc()).limit(limit)
    return connection.execute(query if before is None else query.where(spaces.c.number < before)).all()


def message_page(connection: Connection, workspace: str, space_id: str, after: int, limit: int) -> Sequence[Row[Any]]:
    find_space(connection, workspace, space_id)
    query = select(space_messages).filter_by(workspace_id=workspace, space_id=space_id)
    return connection.execute(query.where(space_messages.c.id > after).order_by(space_messages.c.id).limit(limit)).all()


def add_message(
    connection: Connection, services: Services, workspace: str, space_id: str, message: Message
) -> Row[Any] | None:
    """None if its key has been used."""
    find_space(connection, workspace, space_id)
    row = {**vars(message), "workspace_id": workspace, "space_id": space_id, "created_at": time.time()}
    statement = insert(connection, space_messages).values(row).on_conflict_do_nothing()
    return connection.execute(statement.returning(space_messages)).first()


def post_message(
    connection: Connection, services: Services, workspace: str, space_id: str, message: Message, depth: int = 0
) -> Row[Any] | None:
    if posted := add_message(connection, services, workspace, space_id, message):
        payload: dict[str, Json] = {
            "space_id": space_id,
            "message_id": str(posted.id),
            "sender_name": message.sender,
            "content_preview": message.content[:_PREVIEW_CHARS],
            "is_agent_message": message.from_agent,
        }
        emit(connection, services, workspace, "MessageReceived", payload, depth=depth)
    return posted


def delete_space(connection: Connection, services: Services, workspace: str, space_id: str) -> None:
    """Its worktrees stay, with their records, since they may hold work."""
    space = find_space(connection, workspace, space_id)
    run = runs.by_id(connection, space.opened_by_run) if space.opened_by_run else None
    if run and run.finished_at is None:
        raise Conflict(f"The run {run.id}, which opened this space, has not ended.")
    connection.execute(delete(space_messages).filter_by(workspace_id=workspace, space_id=space_id))
    connection.execute(delete(spaces).filter_by(number=space.number))
    emit(connection, services, workspace, "SpaceDeleted", {"workspace_id": workspace, "space_id": space_id})


class SpaceService:
    def __init__(self, services: Services, context: WorkerContext) -> None:
        self._services, self._context, self._workspace = services, context, context.workspace_id

    async def open(
        self,
        space_id: str | None,
        name: str | None,
        mode: Mode | None,
        agent_ids: list[str],
        repo_names: list[str],
        all_repos: bool,
    ) -> Space:
        services, context = self._services, self._context
        space_id = space_id or context.idempotency_key[:16]
        sources = [await worktrees.source_named(services, context, text) for text in repo_names]
        if len({(one.repository, one.commit) for one in sources}) > len({one.repository for one in sources}):
            raise StepError("a space has one worktree of a repository. Open a space for each branch", retry=False)
        for repo in await services.database.read(repos.all_repos, self._workspace) if all_repos else ():
            if all(source.repo_id != repo.id for source in sources):
                sources.append(await worktrees.source_of(services, context, repo))
        with failing_if_refused():
            space = await services.transact(self._add, services, space_id, name, mode, agent_ids)
        if mode and mode != space.mode:
            if space.mode == WRITING_MODE:
                remedy = f"Give its agent steps `mode: {mode}`, or open another space"
                raise StepError(f"the space {space_id} may write, and its mode is fixed. {remedy}", retry=False)
            context.log(f"The space {space_id} keeps its mode, {space.mode}.")
        for source in sources:
            await worktrees.add_worktree(services, context, space_id, source, writable=space.mode == WRITING_MODE)
        return await self.find(space_id)

    def _add(
        self,
        connection: Connection,
        services: Services,
        space_id: str,
        name: str | None,
        mode: Mode | None,
        agent_ids: list[str],
    ) -> Row[Any]:
        definition = self._context.plan.definition
        for agent_id in agent_ids:
            records.find(connection, agents, self._workspace, agent_id)
        row = {
            "workspace_id": self._workspace,
            "id": space_id,
            "name": self._label(name or definition.name or definition.id),
            "mode": mode or _DEFAULT_MODE,
            "agent_ids": agent_ids,
            "opened_by_run": self._context.run_id,
            "created_at": time.time(),
        }
        connection.execute(insert(connection, spaces).values(row).on_conflict_do_nothing())
        self._use(connection, space_id)
        return find_space(connection, self._workspace, space_id)

    def _use(self, connection: Connection, space_id: str) -> None:
        """Keeps `repos.cleanup` away from the space's worktrees until this run has ended."""
        advisory_lock(connection, "space", self._workspace, space_id)
        row = {"workspace_id": self._workspace, "space_id": space_id, "run_id": self._context.run_id}
        connection.execute(insert(connection, space_uses).values(row).on_conflict_do_nothing())

    async def find(self, space_id: str) -> Space:
        def read(connection: Connection) -> Space:
            mode = find_space(connection, self._workspace, space_id).mode
            self._use(connection, space_id)
            made = [one for one in worktrees.of_space(connection, self._workspace, space_id) if one.ready]
            checkouts = {one.repo_name: Path(one.path) for one in made}
            return Space(space_id, mode, checkouts, {Path(one.path): Path(one.repository) for one in made})

        with failing_if_refused():
            return await self._services.database.write(read)

    async def record(self, space_id: str, conversation: str, key: str, agent: str | None, content: str) -> None:
        context = self._context
        sender = agent or context.plan.definition.id
        message = Message(sender, self._mask(content), self._label(conversation), bool(agent), key, context.run_id)
        with failing_if_refused():
            await self._services.transact(add_message, self._services, self._workspace, space_id, message)

    async def post(self, space_id: str | None, conversation: str | None, content: str) -> str:
        context, title = self._context, conversation and self._label(conversation)
        message = Message(context.plan.definition.id, self._mask(content), title, True, context.idempotency_key)

        def post(connection: Connection, services: Services, space_id: str) -> None:
            depth = runs.find(connection, self._workspace, context.run_id).event_depth + 1
            post_message(connection, services, self._workspace, space_id, message, depth)

        if space_id:
            with failing_if_refused():
                await self._services.transact(post, self._services, space_id)
        return message.content

    def _mask(self, text: str) -> str:
        return self._context.scope.values.masker.text(text)

    def _label(self, text: str) -> str:
        return shorten(self._mask(text))
