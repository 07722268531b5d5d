"""The text by which runs are found, and its index. `store/search.py` has the design."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, Table

from . import Packed, Serial, metadata, workspace_column

search_texts = Table(
    "search_texts",
    metadata,
    Column("id", Serial, primary_key=True),
    workspace_column(),
    Column("run_number", BigInteger, nullable=False, index=True),
    Column("text", LargeBinary, nullable=False),
    Index(None, "workspace_id", "id"),
    sqlite_autoincrement=True,
)

search_blocks = Table(
    "search_blocks",
    metadata,
    # That of its last text.
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    workspace_column(),
    Column("first_text", BigInteger, nullable=False),
    # The ids of its texts, and the numbers of their runs, in the order of the bits.
    Column("texts", Packed(list[int]), nullable=False),
    Column("run_numbers", Packed(list[int]), nullable=False),
    Index(None, "workspace_id", "id"),
)

search_bitmaps = Table(
    "search_bitmaps",
    metadata,
    Column("block", BigInteger, primary_key=True),
    Column("row", Integer, primary_key=True),
    workspace_column(),
    Column("bitmaps", LargeBinary, nullable=False),
)
