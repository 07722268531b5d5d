"""Claims on attempts that are not idempotent: made before the body runs, and given its result before it returns."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, select, update

from ..engine.results import Result
from .database import first_row, insert
from .leases import new_expiry
from .runs import keep_from_cancel
from .tables.runs import Claim, claims, runs
from .versions import VersionCache
from .waits import reason_to_stop

_TAKEN = claims.c.owner.is_not(None)


def _row(workspace: str, run_id: str, claim_id: str, owner: str | None) -> dict[str, object]:
    return {"id": claim_id, "workspace_id": workspace, "run_id": run_id, "owner": owner, "lease_until": new_expiry()}


def take(connection: Connection, workspace: str, run_id: str, claim_id: str, owner: str | None) -> Claim | None:
    """None if the claim is now the owner's; else the claim as it stands. With no owner, nobody may run it."""
    statement = insert(connection, claims).values(**_row(workspace, run_id, claim_id, owner), interruptions=0)
    if connection.scalar(statement.on_conflict_do_nothing().returning(claims.c.id)):
        return None
    return by_id(connection, claim_id) or take(connection, workspace, run_id, claim_id, owner)


def take_unless_cancelled(
    connection: Connection, cache: VersionCache, workspace: str, run_id: str, step_id: str, claim_id: str, owner: str
) -> Claim | None:
    """As `take`. Once a cancel is stored, an attempt that nobody has begun is settled as cancelled."""
    keep_from_cancel(connection, run_id)
    if not (reason := reason_to_stop(connection, cache, run_id, step_id)):
        return take(connection, workspace, run_id, claim_id, owner)
    if take(connection, workspace, run_id, claim_id, None) is None:
        settle(connection, claim_id, Result(cancelled=True, run_cancelled=reason))
    return by_id(connection, claim_id)


def by_id(connection: Connection, claim_id: str) -> Claim | None:
    return first_row(connection, Claim, select(claims).filter_by(id=claim_id))


def give_back(connection: Connection, claim_id: str) -> None:
    """For an attempt whose body never began."""
    connection.execute(delete(claims).filter_by(id=claim_id, result=None))


def renew(connection: Connection, claim_ids: Collection[str]) -> None:
    connection.execute(update(claims).where(claims.c.id.in_(claim_ids)).values(lease_until=new_expiry()))


def settle(connection: Connection, claim_id: str, result: Result) -> Result:
    """The first result stored stands."""
    connection.execute(update(claims).filter_by(id=claim_id, result=None).values(result=result))
    return connection.scalar(select(claims.c.result).filter_by(id=claim_id)) or result


def begun(connection: Connection, run_id: str) -> dict[int, bool]:
    """The nodes of a run with an attempt that has had its effect, or may have; and whether all those failed."""
    found: dict[int, bool] = {}
    for claim_id, result in connection.execute(
        select(claims.c.id, claims.c.result).filter_by(run_id=run_id).where(_TAKEN)
    ):
        if _has_begun(result):
            seq, has_failed = int(claim_id.split(".")[1]), bool(result and result.failure and not result.failure.fatal)
            found[seq] = found.get(seq, True) and has_failed
    return found


def calls_with_effects(connection: Connection, family: str) -> set[str]:
    """The keys of the calls in which, at any depth, such an attempt has begun."""
    of_family = runs.c.family == family
    tree = {
        row.id: row
        for row in connection.execute(select(runs.c.id, runs.c.parent_run_id, runs.c.call_key).where(of_family))
    }
    taken = select(claims.c.run_id, claims.c.result).join(runs, runs.c.id == claims.c.run_id).where(of_family, _TAKEN)
    keys = set()
    for run_id in {run_id for run_id, result in connection.execute(taken) if _has_begun(result)}:
        while (run := tree.get(run_id)) and run.call_key:
            keys.add(run.call_key)
            run_id = run.parent_run_id
    return keys


def any_taken(connection: Connection, family: str) -> bool:
    """Whether a step that is not idempotent has begun in this tree of retries and children."""
    taken = select(claims.c.id).join(runs, runs.c.id == claims.c.run_id).where(runs.c.family == family, _TAKEN)
    return connection.scalar(taken.limit(1)) is not None


def _has_begun(result: Result | None) -> bool:
    return result is None or not (result.did_nothing or (result.cancelled and not result.failure))


def count_interruption(connection: Connection, workspace: str, run_id: str, claim_id: str) -> int:
    """For an idempotent attempt: how often it has now been interrupted."""
    statement = insert(connection, claims).values(**_row(workspace, run_id, claim_id, None), interruptions=1)
    counted = statement.on_conflict_do_update(
        index_elements=claims.primary_key, set_={"interruptions": claims.c.interruptions + 1}
    )
    return int(connection.execute(counted.returning(claims.c.interruptions)).scalar_one())
