"""The ports of the bodies that run pieces."""

from ...activities.context import WorkerContext
from ...activities.node.ports import ConnectionSecrets, KeyValues, Pauses
from ..connections import StoredConnections
from ..hub import Hub
from ..key_values import ValuesOfRun
from ..pauses import PausesOf


def _key_values(hub: Hub, context: WorkerContext) -> KeyValues:
    scope = context.scope
    return ValuesOfRun(hub, scope.run, scope.plan.definition.id, scope.values.masker)


def _connections(hub: Hub, context: WorkerContext) -> ConnectionSecrets:
    return StoredConnections(hub, context.workspace_id, context.scope.values.masker)


PORTS = {KeyValues: _key_values, ConnectionSecrets: _connections, Pauses: PausesOf}
