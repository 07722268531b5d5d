"""Sums of money and tokens."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Select, Table, bindparam, func, select

from .database import insert
from .tables.costs import charges, cost_totals

WHOLE_RUN = ""
ALL_ATTEMPTS = 0

_NANOS = 10**9
_TOTALS: Select[Any] = select(cost_totals)
_OF_RUN = _TOTALS.filter_by(run_id=bindparam("run"), path=WHOLE_RUN, attempt=ALL_ATTEMPTS)


def to_nanos(usd: float | Decimal) -> int:
    return round(Decimal(str(usd)) * _NANOS)


def to_usd(nanos: int) -> float:
    return nanos / _NANOS


class Spent(NamedTuple):
    usd: float | None = 0
    """None if the price of some part is unknown."""
    tokens: int = 0


NOTHING = Spent()


def _spent(total: Row[Any]) -> Spent:
    return Spent(None if total.unpriced else to_usd(total.nanos), total.tokens)


def add_to(connection: Connection, table: Table, row: dict[str, Any], **amounts: int) -> Row[Any]:
    """Adds to a row's counters, making the row if need be. Gives the row as it then is."""
    sums = {name: table.c[name] + amount for name, amount in amounts.items()}
    statement = insert(connection, table).values(**row, **amounts)
    upsert = statement.on_conflict_do_update(index_elements=table.primary_key, set_=sums)
    return connection.execute(upsert.returning(table)).one()


def of_run(connection: Connection, run_id: str) -> Spent:
    total = connection.execute(_OF_RUN, {"run": run_id}).first()
    return _spent(total) if total else NOTHING


def of_runs(connection: Connection, run_ids: Collection[str]) -> dict[str, Spent]:
    query = _TOTALS.filter_by(path=WHOLE_RUN, attempt=ALL_ATTEMPTS).where(cost_totals.c.run_id.in_(run_ids))
    return {total.run_id: _spent(total) for total in connection.execute(query)}


def of_paths(connection: Connection, run_id: str, paths: Collection[str]) -> dict[str, Spent]:
    if not paths or of_run(connection, run_id) is NOTHING:
        return {}
    query = _TOTALS.filter_by(run_id=run_id, attempt=ALL_ATTEMPTS).where(cost_totals.c.path.in_(paths))
    return {total.path: _spent(total) for total in connection.execute(query)}


def of_attempts(connection: Connection, run_id: str, path: str) -> dict[int, Spent]:
    return {total.attempt: _spent(total) for total in connection.execute(_TOTALS.filter_by(run_id=run_id, path=path))}


def grouped(
    connection: Connection, workspace: str, columns: Sequence[str], first_day: str, last_day: str
) -> Sequence[Row[Any]]:
    groups = [charges.c[name] for name in columns]
    sums = (func.sum(charges.c[name]).label(name) for name in ("nanos", "input_tokens", "output_tokens"))
    query: Select[Any] = select(
        *groups, *sums, func.count().label("calls"), func.count(charges.c.nanos).label("priced")
    )
    chosen = query.where(charges.c.workspace_id == workspace, charges.c.day.between(first_day, last_day))
    return connection.execute(chosen.group_by(*groups).order_by(*(group.nulls_last() for group in groups))).all()
