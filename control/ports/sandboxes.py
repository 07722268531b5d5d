"""The port that confines programs in a space."""

from ...activities.agents.sandbox import Sandboxes
from ...activities.context import WorkerContext
from ..hub import Hub


def _sandboxes(hub: Hub, context: WorkerContext) -> Sandboxes:
    return Sandboxes(hub.settings, context.workspace_id)


PORTS = {Sandboxes: _sandboxes}
