"""What the hourly Schedule starts: one activity, which deletes what has grown old."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

CLEANUP_WORKFLOW, CLEANUP_ACTIVITY = "Cleanup", "stepwell.cleanup"


@workflow.defn(name=CLEANUP_WORKFLOW, sandboxed=False)
class CleanupWorkflow:
    @workflow.run
    async def run(self) -> None:
        # After a failure, the next hour is soon enough.
        await workflow.execute_activity(
            CLEANUP_ACTIVITY, start_to_close_timeout=timedelta(minutes=45), retry_policy=RetryPolicy(maximum_attempts=1)
        )
