"""Looking at, and hurrying, what a stack has to send."""

import time

from sqlalchemy import NullPool, create_engine, text

from support.waiting import wait_for


def sql(stack, statement, **values):
    with create_engine(stack.database_url, poolclass=NullPool).begin() as connection:
        result = connection.execute(text(statement), values)
        return result.all() if result.returns_rows else None


def hurry(stack, run, kind="plan"):
    """Its reminders, or whatever else of this kind is waiting for its time, are due now."""
    which = "run_id = :run AND kind = :kind AND due_at IS NOT NULL"
    sql(stack, f"UPDATE notifications SET due_at = 1 WHERE {which}", run=run["id"], kind=kind)


def logged(stack, run, words, count=1):
    """Waits until the run's log has these words so many times, and gives it."""
    return wait_for(lambda: (log := stack.logs(run)).count(words) >= count and log)


def settled(stack, run):
    """Waits until nothing more is to be sent, reminders aside."""

    def is_settled():
        rows = sql(stack, "SELECT kind, due_at FROM notifications WHERE run_id = :run", run=run["id"])
        return rows and all(due_at is None or (kind == "plan" and due_at > time.time()) for kind, due_at in rows)

    wait_for(is_settled)
