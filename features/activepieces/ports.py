"""The ports of the bodies that run pieces."""

from ...activities.context import WorkerContext
from ...control.services import Services
from .connections import StoredConnections
from .key_values import ValuesOfRun
from .node.ports import ConnectionSecrets, KeyValues, Pauses
from .pauses import PausesOf


def _key_values(services: Services, context: WorkerContext) -> KeyValues:
    scope = context.scope
    return ValuesOfRun(services, scope.run, scope.plan.definition.id, scope.values.masker)


def _connections(services: Services, context: WorkerContext) -> ConnectionSecrets:
    return StoredConnections(services, context.workspace_id, context.scope.values.masker)


PORTS = {KeyValues: _key_values, ConnectionSecrets: _connections, Pauses: PausesOf}
