"""Budgets: a run's, which its retries and children draw on too, and a workspace's for each month."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import Connection, delete, select

from ...store import runs
from ...store.costs import to_nanos, to_usd
from ...store.database import insert
from ...store.runs import PipelineRun
from ...store.tables.costs import month_totals, monthly_budgets, run_budgets
from ..services import Services

LARGEST_USD = 1e9


@dataclass(frozen=True)
class Budget:
    scope: Literal["run", "workspace"]
    id: str
    limit: int
    spent: int

    def __str__(self) -> str:
        return f"the {'budget' if self.scope == 'run' else 'monthly budget'} of {_dollars(self.limit)}"

    def refusal(self) -> str:
        if self.scope == "run":
            remedy = f"To go on, retry the run {self.id} with a larger budgetUsd, which counts what is spent already"
        else:
            remedy = "To go on, raise it with `stepwell costs budget USD`, and retry the run"
        return f"{self} is spent ({_dollars(self.spent)} so far). {remedy}"


def _dollars(nanos: int) -> str:
    whole, _, cents = f"{to_usd(nanos):,.9f}".rstrip("0").partition(".")
    return f"${whole}.{cents:0<2}"


def this_month() -> str:
    return datetime.now(UTC).strftime("%Y-%m")


def with_callers(connection: Connection, run_id: str) -> Iterator[PipelineRun]:
    """The run, the run that called it, and so on up."""
    above: str | None = run_id
    while above and (run := runs.by_id(connection, above)):
        yield run
        above = run.parent_run_id


def account_of(run: PipelineRun) -> dict[str, str]:
    """The row that a run shares with its retries, and a child with every other call by the same step."""
    return {"run_id": run.family, "call_key": run.call_key or "", "workspace_id": run.workspace_id}


def budget_of_run(connection: Connection, services: Services, run: PipelineRun) -> Budget | None:
    account = connection.execute(select(run_budgets).filter_by(**account_of(run))).first()
    limit = account.limit_nanos if account else None
    if limit is None:
        if (usd := services.plans.read(connection, run.workspace_id, run.digest).definition.budget_usd) is None:
            return None
        limit = _limit(usd)
    return Budget("run", run.id, limit, account.nanos if account else 0)


def _limit(usd: float) -> int:
    return max(to_nanos(min(usd, LARGEST_USD)), 1)


def spent_this_month(connection: Connection, workspace: str) -> int:
    return connection.scalar(select(month_totals.c.nanos).filter_by(workspace_id=workspace, month=this_month())) or 0


def budget_of_month(connection: Connection, workspace: str) -> Budget | None:
    limit = connection.scalar(select(monthly_budgets.c.limit_nanos).filter_by(workspace_id=workspace))
    return None if limit is None else Budget("workspace", workspace, limit, spent_this_month(connection, workspace))


def budgets_over(connection: Connection, services: Services, workspace: str, run_id: str) -> list[Budget]:
    of_runs = (budget_of_run(connection, services, run) for run in with_callers(connection, run_id))
    return [budget for budget in (*of_runs, budget_of_month(connection, workspace)) if budget]


def set_run_budget(connection: Connection, run: PipelineRun, usd: float) -> None:
    changed = {"limit_nanos": _limit(usd)}
    statement = insert(connection, run_budgets).values(**account_of(run), nanos=0, **changed)
    connection.execute(statement.on_conflict_do_update(index_elements=run_budgets.primary_key, set_=changed))


def set_monthly_budget(connection: Connection, services: Services, workspace: str, usd: float | None) -> None:
    if usd is None:
        connection.execute(delete(monthly_budgets).filter_by(workspace_id=workspace))
        return
    changed = {"limit_nanos": to_nanos(usd)}
    statement = insert(connection, monthly_budgets).values(workspace_id=workspace, **changed)
    connection.execute(statement.on_conflict_do_update(index_elements=monthly_budgets.primary_key, set_=changed))
