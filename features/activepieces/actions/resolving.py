"""Gathers what a step's expressions name, and resolves them."""

import asyncio

from ....engine.context import StepContext
from ....engine.jsondata import Json
from ..format.catalogue import state_key
from ..format.tokens import secrets_in
from ..node.connections import connection_value
from .expressions import Resolver


async def resolved(context: StepContext, data: Json, steps: list[str]) -> Json:
    secrets: dict[tuple[str, str], Json] = {}
    for kind, name in dict.fromkeys((found.kind, found.name) for found in secrets_in(data)):
        is_variable = kind == "variables"
        secrets[kind, name] = await (
            asyncio.to_thread(context.secret, name) if is_variable else connection_value(context, name)
        )

    def resolve() -> Json:
        known = {name: value for name in steps if (value := context.read(state_key(name))) is not None}
        return Resolver(known, secrets).resolve(data)

    return await asyncio.to_thread(resolve)
