"""The little that a workflow gets from the process that it runs in. A replay gets the same from any process."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

from temporalio import workflow
from temporalio.worker import Interceptor, WorkflowInterceptorClassInput

from ..engine.bodies import PipelineBodyRegistry
from ..engine.plan import Plan
from ..engine.scheduler.progress import Node
from ..store.runlog import Entry

_NAME = "stepwell.host"


@dataclass
class WorkflowHost(Interceptor):
    plan: Callable[[str, str], Plan]
    """By workspace and digest. What a digest names never changes."""
    log: Callable[[str, Entry], None]
    """An append to a queue in memory."""
    logged: Callable[[str, range], list[Node]]
    """A run's stored nodes, by number. Only for histories from before inline results were recorded."""
    registry: PipelineBodyRegistry
    """Only for the built-in bodies that run inline."""
    hosted: set[str] = field(default_factory=set)
    """Where the process is told which runs it interprets."""

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[_NAME] = lambda: self


def current_host() -> WorkflowHost:
    return cast(WorkflowHost, workflow.extern_functions()[_NAME]())
