"""The port that confines programs in a space."""

from ...activities.context import WorkerContext
from ...activities.processes.sandbox import Sandboxes
from ...control.services import Services


def _sandboxes(services: Services, context: WorkerContext) -> Sandboxes:
    return Sandboxes(services.settings, context.workspace_id)


PORTS = {Sandboxes: _sandboxes}
