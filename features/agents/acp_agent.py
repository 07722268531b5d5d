"""The back end for coding agents: a program that speaks the Agent Client Protocol on its stdin and stdout."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, aclosing, suppress
from decimal import Decimal
from itertools import count
from typing import Any, TypeVar

from acp import PROTOCOL_VERSION, RequestError, connect_to_agent, schema
from pydantic import BaseModel

from ...activities.excerpts import tail
from ...activities.processes.launcher import Process, open_process
from ...control.spending import Charge, Spending
from ...engine.errors import StepError
from ...engine.jsondata import Json
from .answers import Answers, BadAnswer
from .assignment import Assignment
from .checkout import check_paths
from .models import ToolError
from .pricing import at_price

T = TypeVar("T")

_START_SECONDS = 120
_EXIT_SECONDS = 1.5
_READ_ONLY_MODES = ("read-only", "ask", "default")
_AUTH_REQUIRED = RequestError.auth_required().code
_INTERRUPTED = "A restart interrupted your work on this. Check what is done already, and repeat nothing that is."
_GROUPS = {"read": "read", "search": "search", "edit": "edit", "delete": "edit", "move": "edit", "execute": "run"}
_CHANGING = ("edit", "run")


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
        priced = work.agent.price
        self._unpriced = None if priced else "the agent's cost is unknown. Give it a `price`"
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


class AcpClient:
    """Stepwell's side of the protocol: what a coding agent asks is answered from the space's mode."""

    def __init__(self, work: Assignment) -> None:
        self._work = work
        self.meter = Meter(work)
        self.said: list[str] = []
        self.listening = False
        """False while a session that is being loaded tells its past again."""
        self.stop_error: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        """Why the agent must be stopped."""
        self._calls: dict[str, dict[str, Any]] = {}
        self._refused: set[str] = set()

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        call = self._merged(tool_call)
        try:
            self._check(call)
            # Never `allow_always` where a later call would have to be judged by its own paths.
            kinds = ["allow_once"] if self._work.read_only else ["allow_once", "allow_always"]
        except ToolError as error:
            self._work.transcript.note(f"Refused {call.get('title', 'a tool call')}: {error}.")
            self._refused.add(tool_call.tool_call_id)
            kinds = ["reject_once", "reject_always"]
        chosen = next((option for kind in kinds for option in options if option.kind == kind), None)
        outcome = schema.AllowedOutcome(option_id=chosen.option_id) if chosen else schema.DeniedOutcome()
        return schema.RequestPermissionResponse(outcome=outcome)

    def _merged(self, update: BaseModel) -> dict[str, Any]:
        """A later message about a call has only what has changed."""
        fields = update.model_dump(
            include={"tool_call_id", "title", "kind", "locations", "raw_input"}, exclude_none=True
        )
        call = self._calls.setdefault(fields["tool_call_id"], {})
        call |= fields
        return call

    def _check(self, call: dict[str, Any]) -> None:
        work, group = self._work, _GROUPS.get(call.get("kind", ""))
        if group and group not in work.agent.tools:
            raise ToolError(f"the agent's `tools` do not have {group}")
        if call.get("kind") == "think":
            return
        if work.read_only and group not in ("read", "search"):
            raise ToolError("this space is read-only")
        if work.checkout is None:
            raise ToolError("there is no checkout here")
        if work.read_only:
            if call.get("kind") == "read" and not call.get("locations") and not call.get("raw_input"):
                raise ToolError("it does not say what it reads")
            check_paths(call.get("raw_input"), work.checkout)
        if work.read_only or group != "run":
            check_paths(call.get("locations"), work.checkout)

    async def read_text_file(
        self, session_id: str, path: str, line: int | None = None, limit: int | None = None, **_: Any
    ) -> schema.ReadTextFileResponse:
        lines = self._on_files("read", lambda checkout: checkout.read(path)).splitlines(keepends=True)
        return schema.ReadTextFileResponse(content="".join(lines[max(line or 1, 1) - 1 :][:limit]))

    async def write_text_file(self, session_id: str, path: str, content: str, **_: Any) -> schema.WriteTextFileResponse:
        self._on_files("edit", lambda checkout: checkout.write(path, content))
        return schema.WriteTextFileResponse()

    def _on_files(self, group: str, action: Callable[[Any], T]) -> T:
        try:
            if self._work.checkout is None or group not in self._work.agent.tools:
                raise ToolError(f"this agent may not {group} files here")
            return action(self._work.checkout)
        except ToolError as error:
            self._work.transcript.note(f"Refused: {error}.")
            raise RequestError(-32602, str(error)) from None

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if not self.listening:
            return
        try:
            if isinstance(update, schema.AgentMessageChunk) and isinstance(update.content, schema.TextContentBlock):
                self.said.append(update.content.text)
                self._work.transcript.say(update.content.text)
            elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
                await self._tool_called(session_id, update)
            elif isinstance(update, schema.UsageUpdate):
                await self.meter.read(session_id, update)
        except Exception as error:
            # The library would only log it.
            if not self.stop_error.done():
                self.stop_error.set_result(error)

    async def _tool_called(self, session_id: str, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        work, call = self._work, self._merged(update)
        title, changes = call.get("title", "a tool"), _GROUPS.get(call.get("kind", "")) in _CHANGING
        if isinstance(update, schema.ToolCallStart):
            # The answer is what it says after its last tool call.
            self.said.clear()
            work.transcript.excerpt("Tool", title)
        if update.status == "completed" and changes and update.tool_call_id not in self._refused and work.read_only:
            raise StepError(f"the agent did '{title}' in a read-only space, without asking", retry=False)
        if update.status in ("completed", "failed"):
            await work.journal.keep(f"ended/{session_id}/{update.tool_call_id}", update.status)
        if isinstance(update, schema.ToolCallStart):
            await work.journal.keep(f"call/{session_id}/{update.tool_call_id}", [len(self._calls), title])


class Meter:
    """Charges for a coding agent, which reports running totals for its session."""

    def __init__(self, work: Assignment) -> None:
        self._work = work
        self._usd, self._input, self._output = Decimal(0), 0, 0
        self._priced = False

    def resume(self, session_id: str) -> None:
        """What was charged before a crash is part of the totals that a loaded session reports."""
        for name, totals in self._work.journal.entries.items():
            if name.startswith(f"spent/{session_id}/"):
                self._raise_to(Decimal(totals[0]), totals[1], totals[2])

    async def read(self, session_id: str, update: schema.UsageUpdate) -> None:
        work, usage, price = self._work, update.cumulative_usage, self._work.agent.price
        output = (usage.output_tokens or 0) if usage else 0
        input, usd = usage.total_tokens - output if usage else 0, None
        if usage and price:
            usd = at_price(price, input, output, usage.cached_read_tokens or 0, usage.cached_write_tokens or 0)
        elif update.cost and update.cost.currency.upper() == "USD":
            usd = Decimal(str(update.cost.amount))
        self._priced |= usd is not None
        charge = self._raise_to(usd or Decimal(0), input, output)
        if charge.usd or charge.input_tokens or charge.output_tokens:
            totals = [str(self._usd), self._input, self._output]
            await work.journal.keep(f"spent/{session_id}/{totals}", totals, charge)
            await work.check_budget()

    def end_prompt(self) -> Charge | None:
        """A charge of unknown size, if nothing has said what this prompt cost."""
        priced, self._priced = self._priced, False
        return None if priced else self._charge(None, 0, 0)

    def _raise_to(self, usd: Decimal, input: int, output: int) -> Charge:
        usd, input, output = max(usd, self._usd), max(input, self._input), max(output, self._output)
        added = self._charge(usd - self._usd, input - self._input, output - self._output)
        self._usd, self._input, self._output = usd, input, output
        return added

    def _charge(self, usd: Decimal | None, input: int, output: int) -> Charge:
        return Charge(usd, input, output, self._work.acp_model, self._work.request.agent_id)
