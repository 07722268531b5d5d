"""The port of the orchestration bodies. It has no way to approve."""

from ...activities.step_services import StepService
from ...engine.context import StepResult
from ...engine.jsondata import Json
from . import steps
from .models import Orchestration, Phase, Proposal, Terms
from .service import propose
from .staffing import roster
from .status import find_plan
from .views import plan_summary


class OrchestrationOf(StepService):
    async def roster(self, agent_ids: list[str] | None) -> dict[str, str]:
        return await self.act(lambda connection, _, by: roster(connection, by.workspace, agent_ids))

    async def propose(self, plan: Proposal, terms: Terms) -> dict[str, Json]:
        shown = Proposal.model_validate(self.masked(plan.model_dump(mode="json", exclude_none=True)))
        plan_id = await self.act(propose, shown, terms)
        return dict(plan_summary(await self.services.database.read(find_plan, self.context.workspace_id, plan_id)))

    async def await_approval(self, plan_id: str, node_key: str) -> StepResult:
        return await self.act(steps.await_approval, self.context, plan_id, node_key)

    async def mark_phase(self, plan_id: str, phase: Phase) -> None:
        await self.act(steps.mark_phase, self.context.run_id, plan_id, phase)

    async def persist_deliverable(self, plan_id: str, deliverable: Json, failed_parts: list[str]) -> None:
        await self.act(steps.persist_deliverable, self.context.run_id, plan_id, self.masked(deliverable), failed_parts)


PORTS = {Orchestration: OrchestrationOf}
