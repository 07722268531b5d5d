"""The ports of the bodies that run pieces."""

from ...activities.context import WorkerContext
from ...activities.node.ports import ConnectionSecrets, KeyValues, Scope
from ..connections import StoredConnections
from ..hub import Hub
from ..key_values import StoredValues


def _key_values(hub: Hub, context: WorkerContext) -> KeyValues:
    scope = context.scope
    owners: dict[Scope, str] = {"COLLECTION": "", "FLOW": scope.plan.definition.id, "RUN": scope.run.directory}
    return StoredValues(hub, context.workspace_id, owners, scope.values.masker)


def _connections(hub: Hub, context: WorkerContext) -> ConnectionSecrets:
    return StoredConnections(hub, context.workspace_id, context.scope.values.masker)


PORTS = {KeyValues: _key_values, ConnectionSecrets: _connections}
