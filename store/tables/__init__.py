"""The core's tables, one module a subject. Every row belongs to a workspace."""

from typing import Any, get_args, get_type_hints

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    TypeDecorator,
)
from sqlalchemy.schema import SchemaItem

metadata = MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s"})

Serial = BigInteger().with_variant(Integer, "sqlite")


class Packed(TypeDecorator[Any]):
    """JSON kept as bytes: Postgres's own JSON types refuse NUL and reorder keys."""

    impl = LargeBinary
    cache_ok = True

    def __init__(self, shape: Any = Any) -> None:
        super().__init__()
        self.shape = shape
        self._decoder = msgspec.json.Decoder(shape)

    def process_bind_param(self, value: Any, dialect: Dialect) -> bytes | None:
        return None if value is None else msgspec.json.encode(value)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Any:
        return None if value is None else self._decoder.decode(value)


_PLAIN: dict[Any, Any] = {str: String, int: Integer, float: Double, bool: Boolean, bytes: LargeBinary}


def table_of(name: str, row: type[tuple[Any, ...]], *items: SchemaItem, **options: Any) -> Table:
    """A table with a column for each field of the NamedTuple that its rows are read as.

    A field of a plain type needs no more. `items` has the other columns, keys among them, and the indexes.
    """
    given = {item.name: item for item in items if isinstance(item, Column)}
    columns = []
    for field, hint in get_type_hints(row).items():
        kind, *may_be_none = get_args(hint) or [hint]
        columns.append(given.pop(field) if field in given else Column(field, _PLAIN[kind], nullable=bool(may_be_none)))
    assert not given, f"{row.__name__} has no field for the columns {list(given)}"
    indexes = (item for item in items if not isinstance(item, Column))
    return Table(name, metadata, *columns, *indexes, info={"row": row}, **options)


def workspace_column(*, primary_key: bool = False) -> Column[str]:
    return Column("workspace_id", String, primary_key=primary_key, nullable=False)
