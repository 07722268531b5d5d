"""The core's tables and their rows, and what any table is made with. Every row belongs to a workspace."""

from typing import Any

import msgspec
from sqlalchemy import BigInteger, Column, Dialect, Integer, LargeBinary, MetaData, String, TypeDecorator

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


def workspace_column(*, primary_key: bool = False) -> Column[str]:
    return Column("workspace_id", String, primary_key=primary_key, nullable=False)
