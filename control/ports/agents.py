"""The ports of agent steps."""

from ...activities.agents.dispatch import Dispatcher
from ...activities.agents.ports import AgentDispatchPort, AgentRecords, Spending
from ...activities.context import WorkerContext
from ..agents.records import AgentRecordsOf
from ..agents.spending import SpendingOf
from ..hub import Hub


def _dispatcher(hub: Hub, context: WorkerContext) -> AgentDispatchPort:
    return Dispatcher(context, hub.settings.model)


PORTS = {AgentDispatchPort: _dispatcher, AgentRecords: AgentRecordsOf, Spending: SpendingOf}
