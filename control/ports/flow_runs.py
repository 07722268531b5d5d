"""The port of imported flows."""

from ...activities.activepieces.ports import FlowRuns
from ..flow_runs import FlowRunsOf

PORTS = {FlowRuns: FlowRunsOf}
