from stepwell import StepContext, body
from stepwell.features.activepieces.node.connections import connection_value
from stepwell.features.stored_values.key_values import KeyValues

# These stand for built-in bodies, which run in the worker and are known by their module.
__name__ = "stepwell.test_pieces"


@body("test.connection")
async def connection(context: StepContext, name: str):
    return await connection_value(context, name)


@body("test.count")
async def count(context: StepContext, key: str, scope: str):
    return await context.service(KeyValues).update(key, lambda so_far: (so_far or 0) + 1, scope)
