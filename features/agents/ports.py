"""The ports of agent steps."""

from ...activities.context import WorkerContext
from ...control.services import Services
from ..spaces.git import Git, GitProgram
from ..spaces.models import AgentDispatchPort, AgentRecords, Spaces
from ..spaces.service import SpaceService
from .dispatch import Dispatcher
from .service import AgentRecordsOf


def _dispatcher(services: Services, context: WorkerContext) -> AgentDispatchPort:
    return Dispatcher(context, services.settings.model)


def _git(services: Services, context: WorkerContext) -> Git:
    return GitProgram(services.settings.home / "repos" / ".locks")


PORTS = {
    AgentDispatchPort: _dispatcher,
    AgentRecords: AgentRecordsOf,
    Spaces: SpaceService,
    Git: _git,
}
