"""For the features that still import these two from `spaces.models`."""

from ..spaces import models
from .dispatch import AgentDispatchPort
from .service import AgentRecords

PORTS = {models.AgentDispatchPort: AgentDispatchPort, models.AgentRecords: AgentRecords}
