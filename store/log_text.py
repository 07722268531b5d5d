"""How the log's text is stored: compressed if it repeats itself, and only up to a limit for each run."""

import threading
import zlib
from base64 import b64decode, b64encode
from typing import Any

from cachetools import LRUCache
from sqlalchemy import Connection, Row, bindparam, func, select

from ..engine.limits import MB, RUN_LOG_BYTES
from .tables.runs import StoredChunk, log_chunks

ENTRY_BYTES = 200
"""About what a piece of text costs beside its letters."""
_COMPRESSED = "+zlib"
"""After the stream's name. A mark in the text itself could be printed by a step."""
_FOR_OLDER_READERS = b"\n[This text is compressed. Upgrade Stepwell to read it.] "
_SAMPLE_BYTES = 4096
_LEAST_GAIN = 8
"""Ordinary text gains less, and stays readable in the database and to older processes."""
_ADDED_SINCE = select(func.max(log_chunks.c.id), func.sum(func.length(log_chunks.c.text) + ENTRY_BYTES)).where(
    log_chunks.c.run_id == bindparam("run"), log_chunks.c.id > bindparam("after")
)

_counted: LRUCache[str, tuple[int, int]] = LRUCache(10_000)
"""For a run, the last chunk that has been counted and the bytes up to it."""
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


def within_limit(
    connection: Connection, run_id: str, rows: list[dict[str, Any]], *, again: bool
) -> list[dict[str, Any]]:
    """The new rows that the run has room for, and a line for each attempt that has none. The run must be locked."""
    room, kept, told = RUN_LOG_BYTES - _stored_bytes(connection, run_id), [], set()
    for row in rows:
        # What has no step is Stepwell's own word on the run.
        if room > 0 or not row["seq"]:
            room -= len(row["text"]) + ENTRY_BYTES
            kept.append(row)
            continue
        attempt = run_id, row["seq"], row["attempt"]
        with _lock:
            is_told, _told[attempt] = attempt in told or (attempt in _told and not again), True
        if not is_told:
            told.add(attempt)
            line = f"\nThe log of this run has reached its limit of {RUN_LOG_BYTES // MB} MB, so no more is kept.\n"
            kept.append(row | {"stream": "log", "text": line.encode()})
    return kept


def _stored_bytes(connection: Connection, run_id: str) -> int:
    """From the store, since several workers write one run's log."""
    with _lock:
        last, size = _counted.get(run_id, (0, 0))
    newest, added = connection.execute(_ADDED_SINCE, {"run": run_id, "after": last}).one()
    if newest is not None:
        size += int(added)
        with _lock:
            _counted[run_id] = newest, size
    return size
