"""Finds out, before any step runs, whether the code and the pieces of a pipeline can."""

import asyncio
from collections.abc import Awaitable, Iterable

from ...engine.context import StepContext
from ...engine.errors import StepError
from .code import compiler
from .connections import read_connection
from .packages import dependencies_of, installed
from .pieces import load_piece
from .ports import ConnectionSecrets

_AT_ONCE = 4


async def prepare(
    context: StepContext,
    *,
    pieces: Iterable[tuple[str, str, str]] = (),
    packages: Iterable[str] = (),
    connections: Iterable[str] = (),
) -> None:
    """Installs each (piece, version, action) and each packageJson. Raises a StepError that names every fault."""
    room = asyncio.Semaphore(_AT_ONCE)

    async def check_piece(name: str, version: str, action: str) -> None:
        (await load_piece(context.workspace_id, name, version, context.write)).find("action", action)

    async def check_package(package_json: str) -> None:
        await installed(dependencies_of(package_json), context.log)
        await compiler(context.log)

    async def fault_of(check: Awaitable[object]) -> StepError | None:
        async with room:
            try:
                await check
            except StepError as error:
                return error
        return None

    checks: list[Awaitable[object]] = [check_piece(*one) for one in dict.fromkeys(map(tuple, pieces))]
    checks += map(check_package, dict.fromkeys(packages))
    checks += (read_connection(context.service(ConnectionSecrets), name) for name in dict.fromkeys(connections))
    if faults := [fault for fault in await asyncio.gather(*map(fault_of, checks)) if fault]:
        raise StepError("\n".join(dict.fromkeys(map(str, faults))), retry=all(fault.retry for fault in faults))
