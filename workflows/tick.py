"""What a Temporal Schedule starts: a look at whether a trigger's slot is due."""

from temporalio import workflow

from . import calls

TICK_WORKFLOW, TICK_ACTIVITY = "ScheduleTick", "stepwell.tick"


@workflow.defn(name=TICK_WORKFLOW, sandboxed=False)
class ScheduleTick:
    @workflow.run
    async def run(self, trigger_id: str) -> str:
        outcome: str = await calls.local(TICK_ACTIVITY, trigger_id, workflow.time(), result=str)
        return outcome
