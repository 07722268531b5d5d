"""Finds out, before any step runs, whether the code and the pieces of a pipeline can."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from ....engine.errors import StepError
from ....engine.jsondata import Json
from .code import compiler
from .packages import dependencies_of, installed

_AT_ONCE = 4


async def install_for_code(package_json: Json, log: Callable[[str], object]) -> None:
    await installed(dependencies_of(package_json), log)
    await compiler(log)


async def errors_of(checks: Iterable[Callable[[], Awaitable[object]]]) -> list[StepError | None]:
    """What each check raised, in their order. A few run at a time."""
    room = asyncio.Semaphore(_AT_ONCE)

    async def error_of(check: Callable[[], Awaitable[object]]) -> StepError | None:
        async with room:
            try:
                await check()
            except StepError as error:
                return error
        return None

    return await asyncio.gather(*map(error_of, checks))
