"""The ports of agent steps."""

from ...activities.agents.dispatch import Dispatcher
from ...activities.agents.git import Git, GitProgram
from ...activities.agents.ports import AgentDispatchPort, AgentRecords, Spaces, Spending
from ...activities.context import WorkerContext
from ..agents.records import AgentRecordsOf
from ..agents.spaces import SpacesOf
from ..agents.spending import SpendingOf
from ..hub import Hub


def _dispatcher(hub: Hub, context: WorkerContext) -> AgentDispatchPort:
    return Dispatcher(context, hub.settings.model)


def _git(hub: Hub, context: WorkerContext) -> Git:
    return GitProgram(hub.settings.home / "repos" / ".locks")


PORTS = {
    AgentDispatchPort: _dispatcher,
    AgentRecords: AgentRecordsOf,
    Spending: SpendingOf,
    Spaces: SpacesOf,
    Git: _git,
}
