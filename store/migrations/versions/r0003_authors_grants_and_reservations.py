"""Adds authors, grants and reservations, and works out the authors of what is stored from who made it."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_OWNERS = b"[]"


def upgrade() -> None:
    op.create_table(
        "grants",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("value", sa.String(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "kind", "value"),
    )
    for table in ("agents", "drafts", "orchestrations", "plans", "repos", "runs", "teams", "versions"):
        unknown = '[["someone unknown",""]]'
        op.add_column(table, sa.Column("authors", sa.LargeBinary(), server_default=unknown, nullable=False))
    _authors_of_pipelines()
    _authors_of_runs()
    _authors_of_records()
    _add_reservations()
    _forget_reports_cost()


def _run(statement: str, **values: object) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), values)


def _by_name(table: str, name: str, at: str, only: str = "1 = 1") -> None:
    """`name` and `at` are SQL for who made a row and when. A name means the token that had it then."""
    _run(f"UPDATE {table} SET authors = :owners WHERE {only} AND {name} IN ('admin', '(built in)')", owners=_OWNERS)
    for token in _run("SELECT workspace_id, name, digest, created_at FROM tokens ORDER BY created_at").all():
        _run(
            f"UPDATE {table} SET authors = :authors "
            f"WHERE {only} AND workspace_id = :workspace AND {name} = :name AND {at} >= :since",
            authors=json.dumps([[token.name, token.digest]]).encode(),
            workspace=token.workspace_id,
            name=token.name,
            since=token.created_at,
        )


def _copy(table: str, source: str, only: str = "1 = 1") -> None:
    """`source` is the FROM and WHERE of a query for rows `other`, of which the owner's comes first."""
    first = f"SELECT other.authors FROM {source} ORDER BY length(other.authors) LIMIT 1"
    _run(f"UPDATE {table} SET authors = ({first}) WHERE {only} AND EXISTS (SELECT 1 FROM {source})")


def _authors_of_pipelines() -> None:
    for table in ("drafts", "versions"):
        _by_name(table, "created_by", "created_at")
        same = f"{table} other WHERE other.workspace_id = plans.workspace_id AND other.digest = plans.digest"
        _copy("plans", same, "length(authors) > 2")


def _authors_of_runs() -> None:
    same_pipeline = (
        "versions other WHERE other.workspace_id = runs.workspace_id AND other.template_id = runs.template_id"
    )
    _copy("runs", f"{same_pipeline} AND other.number = runs.template_version")
    first_try = "template_version IS NULL AND retry_of IS NULL"
    _by_name("runs", "started_by", "created_at", first_try)
    # A run starts an unlisted one in two ways: a flow starts a published one, and a review asks to be posted.
    by_a_run = f"{first_try} AND started_by LIKE 'run %'"
    _run(f"UPDATE runs SET authors = :owners WHERE {by_a_run} AND template_id = 'publish_review'", owners=_OWNERS)
    _copy("runs", f"{same_pipeline} AND other.digest = runs.digest", by_a_run)
    _copy("runs", "runs other WHERE other.id = runs.directory", "template_version IS NULL AND retry_of IS NOT NULL")
    _by_name("orchestrations", "proposed_by", "proposed_at")
    _copy("orchestrations", "runs other WHERE other.id = substr(orchestrations.proposed_by, 5)")
    # A plan's pipeline was published under the name of whoever approved it.
    for table in ("versions", "runs"):
        plan = f"other.workspace_id = {table}.workspace_id AND other.id = substr({table}.template_id, 15)"
        is_compiled = f"{'number' if table == 'versions' else 'template_version'} = 1"
        compiled = f"orchestrations other WHERE {plan} AND other.run_id IS NOT NULL"
        _copy(table, compiled, f"template_id LIKE 'orchestration_%' AND {is_compiled}")


def _authors_of_records() -> None:
    """Only the audit log says who wrote one. One that it does not name was shipped, or hired for a plan."""
    for table, action in (("agents", "put_agent"), ("repos", "put_repo"), ("teams", "put_team")):
        _run(f"UPDATE {table} SET authors = :owners", owners=_OWNERS)
        last = (
            f"FROM audit WHERE audit.workspace_id = {table}.workspace_id AND audit.action = '{action}' "
            f"AND audit.subject = '{table}/' || {table}.id ORDER BY audit.id DESC LIMIT 1"
        )
        _by_name(table, f"(SELECT audit.actor {last})", f"(SELECT audit.at {last})")
    _copy("agents", "orchestrations other WHERE other.id = substr(agents.id, 1, 14)")


def _add_reservations() -> None:
    op.create_table(
        "reservations",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("accounts", sa.LargeBinary(), nullable=False),
        sa.Column("nanos", sa.BigInteger(), nullable=False),
        sa.Column("payer", sa.LargeBinary(), nullable=False),
        sa.Column("estimate", sa.LargeBinary(), nullable=False),
        sa.Column("holder", sa.String(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    with op.batch_alter_table("month_totals", schema=None) as batch_op:
        batch_op.add_column(sa.Column("held_nanos", sa.BigInteger(), server_default="0", nullable=False))

    with op.batch_alter_table("run_budgets", schema=None) as batch_op:
        batch_op.add_column(sa.Column("held_nanos", sa.BigInteger(), server_default="0", nullable=False))


def _forget_reports_cost() -> None:
    """No budget rests on an agent's own word."""
    store, query = op.get_bind(), sa.text("UPDATE agents SET spec = :spec WHERE workspace_id = :workspace AND id = :id")
    for workspace, agent_id, packed in store.execute(sa.text("SELECT workspace_id, id, spec FROM agents")).all():
        if (spec := json.loads(bytes(packed))).pop("reportsCost", None) is not None:
            store.execute(query, {"spec": json.dumps(spec).encode(), "workspace": workspace, "id": agent_id})
