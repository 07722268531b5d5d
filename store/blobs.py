"""Bytes under their own digest: large values, pipelines' files, and payloads too large for Temporal."""

import hashlib

from sqlalchemy import Connection, func, select

from ..engine.errors import StepError
from .database import insert
from .tables.runs import blobs

PIPELINE_FILES = "files"
"""The family of files stored with a version, which outlive runs."""


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def put(
    connection: Connection, workspace: str, family: str, key: str, data: bytes, masked: bytes | None = None
) -> None:
    row = {"workspace_id": workspace, "family": family, "key": key, "data": data, "masked": masked}
    connection.execute(insert(connection, blobs).on_conflict_do_nothing(), row)


def get(connection: Connection, workspace: str, family: str, key: str, *, masked: bool = False) -> tuple[bytes, bool]:
    """The bytes, and whether the blob is sealed. Of a sealed one, `masked` gives the copy that people may see."""
    data = func.coalesce(blobs.c.masked, blobs.c.data) if masked else blobs.c.data
    query = select(data, blobs.c.masked.is_not(None)).select_from(blobs)
    row = connection.execute(query.filter_by(workspace_id=workspace, family=family, key=key)).first()
    if row is None:
        raise StepError(f"the stored value {key[:12]} is gone from the database", retry=False)
    return row[0], bool(row[1])
