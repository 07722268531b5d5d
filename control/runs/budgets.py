"""Budgets: a run's, which its retries and children draw on too, and a workspace's for each month."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import Connection

from ...store import costs, runs
from ...store.costs import to_nanos, to_usd
from ...store.tables.runs import PipelineRun
from ...store.versions import VersionCache

LARGEST_USD = 1e9
WORKSPACE_ACCOUNT = ""


@dataclass(frozen=True)
class Budget:
    scope: Literal["run", "workspace"]
    id: str
    account: str
    """The same for a run and its retries."""
    limit: int
    spent: int
    held: int

    @property
    def left(self) -> int:
        return self.limit - self.spent - self.held

    def __str__(self) -> str:
        return f"the {'budget' if self.scope == 'run' else 'monthly budget'} of {_dollars(self.limit)}"

    def refusal(self, needed: int = 0) -> str:
        if self.scope == "run":
            remedy = f"To go on, give a larger budgetUsd in all: `stepwell runs retry {self.id} --budget USD`"
        else:
            remedy = "To go on, raise it with `stepwell costs budget USD`, and retry the run"
        facts = [f"{_dollars(self.spent)} so far"]
        facts += [f"up to {_dollars(self.held)} more for calls that were cut off"] if self.held else []
        facts += [f"and the next call could cost {_dollars(needed)}"] if needed and self.left > 0 else []
        state = "too small" if self.left == self.limit > 0 else "spent"
        return f"{self} is {state} ({', '.join(facts)}). {remedy}"


def _dollars(nanos: int) -> str:
    whole, _, cents = f"{to_usd(nanos):,.{4 if nanos >= 10**7 else 9}f}".rstrip("0").partition(".")
    return f"${whole}.{cents:0<2}"


def this_month() -> str:
    return datetime.now(UTC).strftime("%Y-%m")


def account_of(run: PipelineRun) -> str:
    return f"{run.family}/{run.call_key or ''}"


def budget_of_run(connection: Connection, cache: VersionCache, run: PipelineRun) -> Budget | None:
    spent, held, limit = costs.account(connection, run)
    if limit is None:
        if (usd := cache.read(connection, run.workspace_id, run.digest).definition.budget_usd) is None:
            return None
        limit = _limit(usd)
    return Budget("run", run.id, account_of(run), limit, spent, held)


def _limit(usd: float) -> int:
    return max(to_nanos(min(usd, LARGEST_USD)), 1)


def spent_this_month(connection: Connection, workspace: str) -> int:
    return costs.of_month(connection, workspace, this_month())[0]


def budget_of_month(connection: Connection, workspace: str) -> Budget | None:
    if (limit := costs.monthly_limit(connection, workspace)) is None:
        return None
    return Budget(
        "workspace", workspace, WORKSPACE_ACCOUNT, limit, *costs.of_month(connection, workspace, this_month())
    )


def budgets_over(connection: Connection, cache: VersionCache, workspace: str, run_id: str) -> list[Budget]:
    of_runs = (budget_of_run(connection, cache, run) for run in runs.with_callers(connection, run_id))
    return [budget for budget in (*of_runs, budget_of_month(connection, workspace)) if budget]


def set_run_budget(connection: Connection, run: PipelineRun, usd: float) -> None:
    costs.set_run_limit(connection, run, _limit(usd))


def set_monthly_budget(connection: Connection, workspace: str, usd: float | None) -> None:
    costs.set_monthly_limit(connection, workspace, None if usd is None else to_nanos(usd))
