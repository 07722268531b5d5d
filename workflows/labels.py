"""What makes a run read like its pipeline in Temporal's UI, and how its workflow is started."""

from datetime import timedelta
from typing import Any

from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDReusePolicy,
)

from .messages import RunStart

WORKFLOW = "PipelineRun"
TEMPLATE = SearchAttributeKey.for_keyword("StepwellTemplate")
WORKSPACE = SearchAttributeKey.for_keyword("StepwellWorkspace")

_SUMMARY_BYTES = 200
_TASK_TIMEOUT = timedelta(seconds=10)


def summary(text: str) -> str:
    """Within Temporal's limit for one, even once it is escaped as JSON."""
    return " ".join(text.split()).encode()[:_SUMMARY_BYTES].decode(errors="ignore").replace('"', "'").replace("\\", "/")


def start_options(start: RunStart) -> dict[str, Any]:
    """The same for a client and for a parent workflow."""
    pairs = [SearchAttributePair(TEMPLATE, start.template), SearchAttributePair(WORKSPACE, start.run.workspace)]
    details = f"Pipeline `{start.template}`, version `{start.run.digest[:12]}`, started by `{summary(start.event)}`."
    return {
        "id": start.run.id,
        "id_reuse_policy": WorkflowIDReusePolicy.REJECT_DUPLICATE,
        "task_timeout": _TASK_TIMEOUT,
        "static_summary": summary(start.name),
        "static_details": details + (f" [Open in Stepwell]({start.url})" if start.url else ""),
        "search_attributes": TypedSearchAttributes(pairs),
    }
