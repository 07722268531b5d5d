"""The port of imported flows."""

from .actions.ports import FlowRuns
from .service import FlowRunsOf

PORTS = {FlowRuns: FlowRunsOf}
