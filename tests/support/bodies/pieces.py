from stepwell import StepContext, body
from stepwell.activities.node.connections import connection_value
from stepwell.activities.node.ports import KeyValues
from stepwell.activities.node.preparing import prepare


@body("test.connection")
async def connection(context: StepContext, name: str):
    return await connection_value(context, name)


@body("test.count")
async def count(context: StepContext, key: str, scope: str):
    return await context.service(KeyValues).update(key, lambda so_far: (so_far or 0) + 1, scope)


@body("test.prepare")
async def prepare_all(context: StepContext, pieces: list, packages: list, connections: list):
    await prepare(context, pieces=pieces, packages=packages, connections=connections)
