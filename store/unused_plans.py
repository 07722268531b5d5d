"""Forgetting the plans of replaced drafts and of unlisted versions, with the files that only they had."""

from sqlalchemy import Connection, delete, select

from .blobs import PIPELINE_FILES
from .database import advisory_lock
from .tables.runs import blobs, runs
from .tables.templates import drafts, plans, versions

_PLANS_A_TRANSACTION = 100


def forget_some(connection: Connection, workspace: str, before: float) -> int:
    """Of those last used before then, which no draft, version or run names. Gives how many went."""
    advisory_lock(connection, PIPELINE_FILES, workspace)
    is_old = (plans.c.workspace_id == workspace) & (plans.c.used_at < before)
    unused = select(plans.c.digest).where(is_old)
    for table in (drafts, versions, runs):
        named = select(table.c.digest).where(table.c.workspace_id == workspace, table.c.digest.is_not(None))
        unused = unused.where(plans.c.digest.not_in(named))
    digests = connection.scalars(unused.limit(_PLANS_A_TRANSACTION)).all()
    gone = connection.scalars(delete(plans).where(is_old, plans.c.digest.in_(digests)).returning(plans.c.locked)).all()
    if keys := {file.key for locked in gone for file in locked.files.values()}:
        _forget_files(connection, workspace, keys)
    return len(gone)


def _forget_files(connection: Connection, workspace: str, keys: set[str]) -> None:
    for column in (plans.c.locked, drafts.c.derived, versions.c.derived):
        query = select(column).filter_by(workspace_id=workspace).execution_options(yield_per=20)
        for holder in connection.scalars(query):
            keys -= {file.key for file in holder.files.values()}
    for key in keys:
        connection.execute(delete(blobs).filter_by(workspace_id=workspace, family=PIPELINE_FILES, key=key))
