"""The back end for coding agents: a program that speaks the Agent Client Protocol on its stdin and stdout."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack, aclosing, suppress
from itertools import count
from typing import Any, TypeVar

from acp import PROTOCOL_VERSION, RequestError, connect_to_agent, schema

from ...activities.excerpts import tail
from ...activities.processes.launcher import Process, open_process
from ...control.spending import Spending
from ...engine.errors import StepError
from ...engine.jsondata import Json
from .acp_client import AcpClient
from .answers import Answers, BadAnswer
from .assignment import Assignment

T = TypeVar("T")

_START_SECONDS = 120
_EXIT_SECONDS = 1.5
_READ_ONLY_MODES = ("read-only", "ask", "default")
_AUTH_REQUIRED = RequestError.auth_required().code
_INTERRUPTED = "A restart interrupted your work on this. Check what is done already, and repeat nothing that is."


async def run_acp_agent(work: Assignment) -> Json:
    answers, prompt = Answers(work.request.schema), work.request.prompt
    folder = str(work.checkout.root) if work.checkout else work.confinement.empty_folder()
    async with aclosing(_Session(work, folder)) as session:
        for number in count(1):
            if (name := f"answer/{number}") not in work.journal.entries:
                await session.ask(name, prompt)
            text, stop = work.journal.entries[name]
            if stop != "end_turn":
                raise StepError(f"the agent stopped before it had answered: {stop}")
            try:
                return await answers.read(text)
            except BadAnswer as fault:
                work.transcript.note(prompt := str(fault))
    raise AssertionError("Answers ends the loop")


class _Session:
    """The program is started with the first prompt that the journal has no answer to."""

    def __init__(self, work: Assignment, folder: str) -> None:
        self._work, self._folder = work, folder
        priced = work.agent.price or work.agent.reports_cost
        self._unpriced = None if priced else "the agent's cost is unknown. Give it a `price`, or `reportsCost: true`"
        self._client = AcpClient(work)
        self._process: Process | None = None
        self._closing = AsyncExitStack()
        self._errors = self._closing.enter_context(work.confinement.log_file())
        self._connection: Any = None
        self._id = ""

    async def ask(self, name: str, prompt: str) -> None:
        work, client = self._work, self._client
        await work.check_budget(self._unpriced)
        if not self._process:
            prompt = await self._start(prompt)
        client.said.clear()
        client.listening = True
        blocks = [schema.TextContentBlock(type="text", text=prompt)]
        try:
            response = await self._answered(self._connection.prompt(session_id=self._id, prompt=blocks))
        except BaseException:
            # It may have spent any amount before it failed or was stopped.
            if unknown := client.meter.end_prompt():
                await asyncio.shield(asyncio.to_thread(work.context.service(Spending).add, unknown))
            raise
        charge = client.meter.end_prompt()
        await work.journal.keep(name, ["".join(client.said), response.stop_reason], charge)
        if charge:
            await work.check_budget("the agent reported neither its cost nor tokens to which its `price` applies")

    async def _start(self, prompt: str) -> str:
        """Gives what to say first: after a crash, it goes on in the same session if the agent can load one."""
        work = self._work
        await self._spawn()
        files = schema.FileSystemCapabilities(read_text_file=bool(work.checkout), write_text_file=not work.read_only)
        hello = self._connection.initialize(PROTOCOL_VERSION, schema.ClientCapabilities(fs=files))
        able = (await self._answered(hello, _START_SECONDS)).agent_capabilities
        place = {"cwd": self._folder, "mcp_servers": await self._mcp_servers()}
        earlier = sum(name.startswith("session/") for name in work.journal.entries)
        again = [] if prompt == work.request.prompt else [prompt]
        if earlier and able and able.load_session:
            self._id = work.journal.entries[f"session/{earlier}"]
            with suppress(StepError):
                loading = self._connection.load_session(session_id=self._id, **place)
                await self._set_mode(await self._answered(loading, _START_SECONDS))
                self._client.meter.resume(self._id)
                return "\n\n".join([self._so_far(), f"The task was:\n{self._task()}", *again])
        opened = await self._answered(self._connection.new_session(**place), _START_SECONDS)
        self._id = opened.session_id
        await self._set_mode(opened)
        await work.journal.keep(f"session/{earlier + 1}", self._id)
        return "\n\n".join([self._task(), *([self._so_far()] if earlier else []), *again])

    def _task(self) -> str:
        return "\n\n".join(filter(None, (self._work.instructions, self._work.request.prompt)))

    def _so_far(self) -> str:
        entries = self._work.journal.entries
        calls = sorted((call, name.removeprefix("call/")) for name, call in entries.items() if name.startswith("call/"))
        lines = (
            f"- {title}: {entries.get(f'ended/{key}', 'cut short, with unknown effect')}" for (_, title), key in calls
        )
        return "\n".join([_INTERRUPTED, *lines])

    async def _set_mode(self, opened: Any) -> None:
        """Its own settings may let it act without asking, so in a read-only space it is put in a mode that asks."""
        modes = opened.modes if opened else None
        offered = {mode.id for mode in modes.available_modes} if modes and self._work.read_only else set()
        if wanted := next((mode for mode in _READ_ONLY_MODES if mode in offered), None):
            await self._answered(self._connection.set_session_mode(session_id=self._id, mode_id=wanted), _START_SECONDS)

    async def _mcp_servers(self) -> list[schema.HttpMcpServer | schema.McpServerStdio]:
        """None in a read-only space: the agent would call them itself, out of our sight."""
        work = self._work
        servers: list[schema.HttpMcpServer | schema.McpServerStdio] = []
        for name, server in () if work.read_only else work.agent.mcp_servers.items():
            if server.url:
                token = server.token_secret and await work.secret(server.token_secret)
                headers = [schema.HttpHeader(name="Authorization", value=f"Bearer {token}")] if token else []
                servers.append(schema.HttpMcpServer(name=name, url=server.url, headers=headers))
            else:
                command, *args = work.command_of(server, self._folder)
                variables = await work.variables_of(server)
                env = [schema.EnvVariable(name=variable, value=value) for variable, value in variables.items()]
                servers.append(schema.McpServerStdio(name=name, command=command, args=args, env=env))
        return servers

    async def _spawn(self) -> None:
        work = self._work
        command = work.command_of(work.agent, self._folder)
        launch = await work.confinement.program(command, await work.variables_of(work.agent))
        # Not in the checkout, where `npx` would run whatever a pull request put there. The session names that.
        folder = work.confinement.empty_folder()
        try:
            self._process, stdin, stdout = await self._closing.enter_async_context(
                open_process(launch.command, env=launch.environment, cwd=folder, stderr=self._errors)
            )
        except StepError as error:
            raise StepError(str(error), retry=False) from None
        client: Any = self._client
        self._connection = connect_to_agent(client, stdin, stdout)

    async def _answered(self, request: Coroutine[Any, Any, T], seconds: float | None = None) -> T:
        assert self._process
        answer, exit = asyncio.create_task(request), asyncio.create_task(self._process.exited())
        stop_error = self._client.stop_error
        try:
            endings: list[asyncio.Future[Any]] = [answer, exit, stop_error]
            await asyncio.wait(endings, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if exit.done():
                await asyncio.wait([answer], timeout=_EXIT_SECONDS)
            if stop_error.done():
                raise stop_error.result()
            if answer.done() and not (error := answer.exception()):
                return answer.result()
            if answer.done() and isinstance(error, RequestError):
                needs_key = error.code == _AUTH_REQUIRED
                said = f"{error}{f' ({error.data})' if error.data else ''}"
                remedy = ". Give it its key in `secretEnv`" if needs_key else ""
                raise StepError(f"the agent refused: {said}{remedy}", retry=not needs_key)
            await asyncio.wait([exit], timeout=_EXIT_SECONDS)
            cause = f"exited with code {exit.result()}" if exit.done() else "gave no answer in the protocol"
            self._errors.seek(0)
            raise StepError(f"the agent {cause}\n{tail(self._errors.read(), 1500)}".strip())
        finally:
            answer.cancel()
            exit.cancel()

    async def aclose(self) -> None:
        try:
            await self._closing.aclose()
        finally:
            if self._connection:
                with suppress(Exception):
                    await self._connection.close()
