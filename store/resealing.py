"""Encrypting again, with the newest key, everything that is stored encrypted."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, LargeBinary, func, select, tuple_, update

from .blobs import PIPELINE_FILES
from .database import Database
from .tables import metadata
from .tables.runs import blobs, runs
from .vault import Vault, WrongKey

_KEYS_A_QUERY = 1000
# How every Fernet token begins, and no JSON does.
_SEALED_START = b"gAAAAA"


class Resealed(NamedTuple):
    done: int
    unreadable: int


def reseal_all(database: Database, vault: Vault) -> Resealed:
    """One value a transaction, so that runs go on meanwhile. It may be interrupted, and run again."""
    done = unreadable = 0
    for column, is_sealed in _sealed_columns():
        after: tuple[Any, ...] | None = None
        while keys := database.read_now(_keys_after, column, is_sealed, after):
            for key in keys:
                try:
                    done += database.write_now(_reseal, vault, column, key)
                except WrongKey:
                    unreadable += 1
            after = keys[-1]
    return Resealed(done, unreadable)


def _sealed_columns() -> Iterator[tuple[Column[Any], ColumnElement[bool]]]:
    """Any other column that holds what `Vault.seal` gives is found by its name, which must start with `sealed`."""
    looks_sealed = func.substr(blobs.c.data, 1, len(_SEALED_START), type_=LargeBinary) == _SEALED_START
    yield blobs.c.data, (blobs.c.family != PIPELINE_FILES) & looks_sealed
    yield runs.c.environment, runs.c.environment.is_not(None)
    for table in metadata.tables.values():
        for column in table.c:
            if column.name.startswith("sealed") and isinstance(column.type, LargeBinary):
                yield column, column.is_not(None)


def _keys_after(
    connection: Connection, column: Column[Any], is_sealed: ColumnElement[bool], after: tuple[Any, ...] | None
) -> list[tuple[Any, ...]]:
    key = list(column.table.primary_key)
    query = select(*key).where(is_sealed).order_by(*key).limit(_KEYS_A_QUERY)
    return [tuple(row) for row in connection.execute(query.where(tuple_(*key) > after) if after else query)]


def _reseal(connection: Connection, vault: Vault, column: Column[Any], key: tuple[Any, ...]) -> bool:
    """False if it has gone meanwhile."""
    is_the_row = tuple_(*column.table.primary_key) == key
    if sealed := connection.scalar(select(column).where(is_the_row).with_for_update()):
        connection.execute(update(column.table).where(is_the_row).values({column: vault.seal(vault.open(sealed))}))
    return bool(sealed)
