"""How the log's text is stored: compressed if it repeats itself, and up to a limit for each tree of runs."""

import threading
import zlib
from base64 import b64decode, b64encode
from typing import Any

from cachetools import LRUCache
from sqlalchemy import Connection, Row, bindparam, func, select

from ..engine.limits import MB, RUN_LOG_BYTES
from .tables.runs import StoredChunk, log_chunks, runs

ENTRY_BYTES = 200
"""About what a piece of text costs beside its letters."""
_COMPRESSED = "+zlib"
"""After the stream's name. A mark in the text itself could be printed by a step."""
_FOR_OLDER_READERS = b"\n[This text is compressed. Upgrade Stepwell to read it.] "
_SAMPLE_BYTES = 4096
_LEAST_GAIN = 8
"""Ordinary text gains less, and stays readable in the database and to older processes."""
_RECOUNTS = 32
"""Several workers write the logs of one tree. Each asks the store again once it has added this share of the limit."""

_tree = select(runs.c.id).where(runs.c.id == bindparam("root")).cte(recursive=True)
_tree = _tree.union_all(select(runs.c.id).where(runs.c.parent_run_id == _tree.c.id))
_STORED = select(func.sum(func.length(log_chunks.c.text) + ENTRY_BYTES)).where(
    log_chunks.c.run_id.in_(select(_tree.c.id))
)
_PARENT = select(runs.c.parent_run_id).where(runs.c.id == bindparam("run"))

_counted: LRUCache[str, tuple[int, int]] = LRUCache(10_000)
"""For the first run of a tree, the bytes that the store had, and those that this process has added since."""
_told: LRUCache[tuple[str, int, int], bool] = LRUCache(10_000)
"""The attempts whose log says that the run's is full."""
_lock = threading.Lock()


def as_stored(stream: str, text: bytes) -> dict[str, Any]:
    """The columns `stream` and `text`."""
    if len(text) >= _SAMPLE_BYTES and len(zlib.compress(text[:_SAMPLE_BYTES], 1)) * _LEAST_GAIN < _SAMPLE_BYTES:
        short = _FOR_OLDER_READERS + b64encode(zlib.compress(text, 4))
        if len(short) < len(text):
            return {"stream": stream + _COMPRESSED, "text": short}
    return {"stream": stream, "text": text}


def as_written(row: Row[Any]) -> StoredChunk:
    chunk = StoredChunk._make(row)
    if not chunk.stream.endswith(_COMPRESSED):
        return chunk
    text = zlib.decompress(b64decode(chunk.text.removeprefix(_FOR_OLDER_READERS)))
    return chunk._replace(stream=chunk.stream.removesuffix(_COMPRESSED), text=text)


def root_of(connection: Connection, run_id: str, parent: str | None) -> str:
    while parent:
        run_id, parent = parent, connection.scalar(_PARENT, {"run": parent})
    return run_id


def within_limit(connection: Connection, root: str, rows: list[dict[str, Any]], *, again: bool) -> list[dict[str, Any]]:
    """The new rows that a tree of runs has room for, and a line for each attempt that has none."""
    (stored, added), kept, told = _count(connection, root), [], set()
    for row in rows:
        # What has no step is Stepwell's own word on the run.
        if stored + added < RUN_LOG_BYTES or not row["seq"]:
            added += len(row["text"]) + ENTRY_BYTES
            kept.append(row)
            continue
        attempt = row["run_id"], row["seq"], row["attempt"]
        with _lock:
            is_told, _told[attempt] = attempt in told or (attempt in _told and not again), True
        if not is_told:
            told.add(attempt)
            limit = f"its limit of {RUN_LOG_BYTES // MB} MB, which it shares with its parent and child runs"
            line = f"\nThe log of this run has reached {limit}, so no more is kept.\n"
            kept.append(row | {"stream": "log", "text": line.encode()})
    with _lock:
        _counted[root] = stored, added
    return kept


def _count(connection: Connection, root: str) -> tuple[int, int]:
    with _lock:
        stored, added = _counted.get(root, (0, RUN_LOG_BYTES))
    # Only the store's word makes a log full, since what was added may have been rolled back.
    if added * _RECOUNTS >= RUN_LOG_BYTES or stored < RUN_LOG_BYTES <= stored + added:
        return int(connection.scalar(_STORED, {"root": root}) or 0), 0
    return stored, added
