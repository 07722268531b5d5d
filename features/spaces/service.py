"""Registering repositories; and spaces: a conversation, a mode, and the checkouts that its agents see."""

from pathlib import Path

from sqlalchemy import Connection

from ...activities.step_services import StepService, failing_if_refused
from ...control.callers import Actor
from ...control.events.emitting import emit
from ...control.services import Services
from ...engine.errors import Conflict, NotFound, StepError
from ...engine.inputs import KnownRepo
from ...engine.jsondata import Json
from ...engine.results import shorten
from ...engine.secret_names import refuse_keys
from ...store import runs
from ...store.database import advisory_lock
from ...store.tables.access import Authors
from . import tables
from .checkouts import Checkouts
from .models import WRITING_MODE, Message, Mode, RepoSpec, Space
from .sources import Sources
from .tables import Repo, StoredMessage, StoredSpace

_DEFAULT_MODE: Mode = "review"
_PREVIEW_CHARS = 200


def put_repo(
    connection: Connection,
    services: Services,
    workspace: str,
    repo_id: str,
    spec: RepoSpec,
    by: Authors,
    senders: Authors = (),
) -> Repo:
    refuse_keys(spec.model_dump())
    advisory_lock(connection, "repos", workspace)
    columns = spec.model_dump(by_alias=False) | {"full_name": spec.full_name or repo_id}
    for name in (repo_id, columns["full_name"]):
        if (other := tables.repo_by_name(connection, workspace, name)) and other.id != repo_id:
            raise Conflict(f"The name '{name}' is taken by the repository '{other.id}'.")
    if tables.save_repo(connection, workspace, repo_id, {**columns, "authors": by}):
        payload = {"repo_id": repo_id, "repo_local_path": spec.local_path, "repo_name": columns["full_name"]}
        emit(connection, services, workspace, "RepoAdded", {"workspace_id": workspace, **payload}, senders=senders)
    return find_repo(connection, workspace, repo_id)


def find_repo(connection: Connection, workspace: str, name: str) -> Repo:
    if repo := tables.repo_by_name(connection, workspace, name):
        return repo
    raise NotFound(f"There is no repository '{name}'. Add it with `stepwell repos add`.")


def delete_repo(connection: Connection, workspace: str, name: str) -> None:
    """Its files and checkouts stay."""
    tables.delete_repo(connection, find_repo(connection, workspace, name))


def known_repo(connection: Connection, workspace: str, name: str) -> KnownRepo | None:
    repo = tables.repo_by_name(connection, workspace, name)
    return KnownRepo(repo.id, repo.full_name, repo.local_path) if repo else None


def find_space(connection: Connection, workspace: str, space_id: str) -> StoredSpace:
    if space := tables.space_by_id(connection, workspace, space_id):
        return space
    raise NotFound(f"There is no space '{space_id}'. A messaging.createSpace step opens one.")


def message_page(connection: Connection, workspace: str, space_id: str, after: int, limit: int) -> list[StoredMessage]:
    return tables.message_page(connection, find_space(connection, workspace, space_id), after, limit)


def add_message(connection: Connection, workspace: str, space_id: str, message: Message) -> StoredMessage | None:
    """None if its key has been used."""
    return tables.add_message(connection, find_space(connection, workspace, space_id), message)


def post_message(
    connection: Connection, services: Services, by: Actor, space_id: str, message: Message
) -> StoredMessage | None:
    if posted := add_message(connection, by.workspace, space_id, message):
        payload: dict[str, Json] = {
            "space_id": space_id,
            "message_id": str(posted.id),
            "sender_name": message.sender,
            "content_preview": message.content[:_PREVIEW_CHARS],
            "is_agent_message": message.from_agent,
        }
        emit(connection, services, by.workspace, "MessageReceived", payload, depth=by.event_depth, senders=by.starters)
    return posted


def delete_space(connection: Connection, services: Services, by: Actor, space_id: str) -> None:
    """Its checkouts stay, with their records, since they may hold work."""
    space = find_space(connection, by.workspace, space_id)
    run = runs.by_id(connection, space.opened_by_run) if space.opened_by_run else None
    if run and run.finished_at is None:
        raise Conflict(f"The run {run.id}, which opened this space, has not ended.")
    tables.delete_space(connection, space)
    payload = {"workspace_id": by.workspace, "space_id": space_id}
    emit(connection, services, by.workspace, "SpaceDeleted", payload, senders=by.starters)


class SpaceService(StepService):
    async def open(
        self,
        space_id: str | None,
        name: str | None,
        mode: Mode | None,
        agent_ids: list[str],
        repo_names: list[str],
        all_repos: bool,
    ) -> Space:
        """Makes the space and its checkouts, or as much of them as is missing. With no id, it is this step's own."""
        services, context, finder = self.services, self.context, self.context.service(Sources)
        space_id = space_id or context.idempotency_key[:16]
        sources = [await finder.named(text) for text in repo_names]
        if len({(one.repository, one.commit) for one in sources}) > len({one.repository for one in sources}):
            raise StepError("a space has one checkout of a repository. Open a space for each branch", retry=False)
        for repo in await services.database.read(tables.all_repos, context.workspace_id) if all_repos else ():
            if all(source.repo_id != repo.id for source in sources):
                sources.append(await finder.of(repo))
        with failing_if_refused():
            space = await services.transact(self._add, space_id, name, mode, agent_ids)
        if mode and mode != space.mode:
            if space.mode == WRITING_MODE:
                remedy = f"Give its agent steps `mode: {mode}`, or open another space"
                raise StepError(f"the space {space_id} may write, and its mode is fixed. {remedy}", retry=False)
            context.log(f"The space {space_id} keeps its mode, {space.mode}.")
        for source in sources:
            await context.service(Checkouts).add(space_id, source, writable=space.mode == WRITING_MODE)
        return await self.find(space_id)

    def _add(
        self, connection: Connection, space_id: str, name: str | None, mode: Mode | None, agent_ids: list[str]
    ) -> StoredSpace:
        workspace, run_id, definition = self.context.workspace_id, self.context.run_id, self.context.compiled.definition
        name = self._label(name or definition.name or definition.id)
        fields = {"name": name, "mode": mode or _DEFAULT_MODE, "agent_ids": agent_ids, "opened_by_run": run_id}
        tables.add_space(connection, workspace_id=workspace, id=space_id, **fields)
        tables.add_use(connection, workspace, space_id, run_id)
        return find_space(connection, workspace, space_id)

    async def find(self, space_id: str) -> Space:
        def read(connection: Connection) -> Space:
            mode = find_space(connection, self.context.workspace_id, space_id).mode
            tables.add_use(connection, self.context.workspace_id, space_id, self.context.run_id)
            made = tables.ready_worktrees(connection, self.context.workspace_id, space_id)
            return Space(space_id, mode, {one.repo_name: Path(one.path) for one in made})

        with failing_if_refused():
            return await self.services.database.write(read)

    async def record(self, space_id: str, conversation: str, key: str, agent: str | None, content: str) -> None:
        """Adds a prompt, or an agent's answer, once for its key."""
        context = self.context
        sender = agent or context.compiled.definition.id
        message = Message(sender, self._mask(content), self._label(conversation), bool(agent), key, context.run_id)
        with failing_if_refused():
            await self.services.transact(add_message, self.context.workspace_id, space_id, message)

    async def post(self, space_id: str | None, conversation: str | None, content: str) -> str:
        """Once, however often the step is repeated. Gives the text as people may see it."""
        context, title = self.context, conversation and self._label(conversation)
        message = Message(context.compiled.definition.id, self._mask(content), title, True, context.idempotency_key)

        def post(connection: Connection, services: Services, by: Actor, space_id: str) -> None:
            post_message(connection, services, by, space_id, message)

        if space_id:
            await self.act(post, space_id)
        return message.content

    def _mask(self, text: str) -> str:
        return self.context.scope.values.masker.text(text)

    def _label(self, text: str) -> str:
        return shorten(self._mask(text))
