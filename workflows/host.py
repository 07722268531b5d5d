"""The little that a workflow gets from the process that it runs in. None of it can change what a replay does."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

from temporalio import workflow
from temporalio.worker import Interceptor, WorkflowInterceptorClassInput

from ..engine.bodies import PipelineBodyRegistry
from ..engine.plan import Plan
from ..store.runlog import Entry

_NAME = "stepwell.host"


@dataclass
class WorkflowHost(Interceptor):
    plan: Callable[[str, str], Plan]
    """By workspace and digest. What a digest names never changes."""
    log: Callable[[str, Entry], None]
    """An append to a queue in memory."""
    registry: PipelineBodyRegistry
    """Only for the built-in bodies that run inline."""
    hosted: set[str] = field(default_factory=set)
    """Where the process is told which runs it interprets."""

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[_NAME] = lambda: self


def current_host() -> WorkflowHost:
    return cast(WorkflowHost, workflow.extern_functions()[_NAME]())
