"""What Temporal's Schedules start: a look at whether a trigger's slot is due, and the hourly cleanup."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from . import calls

TICK_WORKFLOW, TICK_ACTIVITY = "ScheduleTick", "stepwell.tick"
CLEANUP_WORKFLOW, CLEANUP_ACTIVITY = "Cleanup", "stepwell.cleanup"


@workflow.defn(name=TICK_WORKFLOW, sandboxed=False)
class ScheduleTick:
    @workflow.run
    async def run(self, trigger_id: str) -> str:
        outcome: str = await calls.local(TICK_ACTIVITY, trigger_id, workflow.time(), result=str)
        return outcome


@workflow.defn(name=CLEANUP_WORKFLOW, sandboxed=False)
class CleanupWorkflow:
    @workflow.run
    async def run(self) -> None:
        # After a failure, the next hour is soon enough.
        await workflow.execute_activity(
            CLEANUP_ACTIVITY, start_to_close_timeout=timedelta(minutes=45), retry_policy=RetryPolicy(maximum_attempts=1)
        )
