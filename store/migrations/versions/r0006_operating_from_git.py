"""Adds operating from git."""

import time
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "deleted_templates",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("built_in", sa.Boolean(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("digest", sa.String(), nullable=True),
        sa.Column("revision", sa.String(), server_default="0", nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("deleted_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "id"),
    )
    op.create_table(
        "deleted_triggers",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("template_id", sa.String(), nullable=False),
        sa.Column("event", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("spec", sa.LargeBinary(), nullable=False),
        sa.Column("token_digest", sa.String(), nullable=True),
        sa.Column("sealed_token", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("workspace_id", "template_id", "event"),
    )
    op.create_table(
        "origins",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("path", sa.String(), nullable=False),
        sa.Column("commit", sa.String(), nullable=True),
        sa.Column("stamp", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "kind", "name"),
    )
    op.create_table(
        "pauses",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("template_id", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=True),
        sa.Column("paused_by", sa.String(), nullable=False),
        sa.Column("paused_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "template_id"),
    )
    op.create_table(
        "search_bitmaps",
        sa.Column("block", sa.BigInteger(), nullable=False),
        sa.Column("row", sa.Integer(), nullable=False),
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("bitmaps", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("block", "row"),
    )
    op.create_table(
        "search_blocks",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("first_text", sa.BigInteger(), nullable=False),
        sa.Column("texts", sa.LargeBinary(), nullable=False),
        sa.Column("run_numbers", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    with op.batch_alter_table("search_blocks", recreate="never") as batch_op:
        batch_op.create_index(batch_op.f("ix_search_blocks_workspace_id_id"), ["workspace_id", "id"], unique=False)

    op.create_table(
        "search_texts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("run_number", sa.BigInteger(), nullable=False),
        sa.Column("text", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("search_texts", recreate="never") as batch_op:
        batch_op.create_index(batch_op.f("ix_search_texts_run_number"), ["run_number"], unique=False)
        batch_op.create_index(batch_op.f("ix_search_texts_workspace_id_id"), ["workspace_id", "id"], unique=False)

    op.create_table(
        "silences",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("template_id", sa.String(), nullable=False),
        sa.Column("last_success_at", sa.Double(), nullable=True),
        sa.Column("digest", sa.String(), nullable=True),
        sa.Column("expected_every", sa.Double(), nullable=True),
        sa.Column("expected_since", sa.Double(), nullable=True),
        sa.Column("announced_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("workspace_id", "template_id"),
    )
    op.create_table(
        "slots",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("template_id", sa.String(), nullable=False),
        sa.Column("planned_at", sa.Double(), nullable=False),
        sa.Column("repo", sa.String(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("ending", sa.String(), nullable=True),
        sa.Column("is_backfill", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "template_id", "planned_at", "repo"),
    )
    with op.batch_alter_table("slots", recreate="never") as batch_op:
        batch_op.create_index(batch_op.f("ix_slots_run_id"), ["run_id"], unique=False)

    op.create_table(
        "trigger_failures",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("outcome", sa.String(), nullable=False),
        sa.Column("template_id", sa.String(), nullable=True),
        sa.Column("event", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("is_over", sa.Boolean(), nullable=False),
        sa.Column("first_at", sa.Double(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.Column("announce_at", sa.Double(), nullable=True),
        sa.Column("announced_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("workspace_id", "source", "outcome"),
    )
    with op.batch_alter_table("trigger_failures", recreate="never") as batch_op:
        batch_op.create_index(batch_op.f("ix_trigger_failures_announce_at"), ["announce_at"], unique=False)

    op.create_table(
        "unknown_slots",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("template_id", sa.String(), nullable=False),
        sa.Column("first_at", sa.Double(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "template_id"),
    )
    op.create_table(
        "variables",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=True),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("updated_by", sa.String(), nullable=False),
        sa.Column("authors", sa.LargeBinary(), server_default='[["someone unknown",""]]', nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "name"),
    )
    op.create_table(
        "waiting_slots",
        sa.Column("workspace_id", sa.String(), nullable=False),
        sa.Column("template_id", sa.String(), nullable=False),
        sa.Column("planned_at", sa.Double(), nullable=False),
        sa.Column("repo", sa.String(), nullable=False),
        sa.Column("rerun", sa.String(), nullable=False),
        sa.Column("parallel", sa.Integer(), nullable=False),
        sa.Column("started_by", sa.String(), nullable=False),
        sa.Column("starters", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "template_id", "planned_at", "repo"),
    )
    with op.batch_alter_table("outbox", recreate="never") as batch_op:
        batch_op.add_column(sa.Column("held", sa.Boolean(), server_default=sa.false(), nullable=False))
        batch_op.drop_index(
            batch_op.f("ix_outbox_not_fired"), sqlite_where=sa.text("coalesce(argument, '') <> 'fired'")
        )
        batch_op.create_index(batch_op.f("ix_outbox_held_id"), ["held", "id"], unique=False)
        batch_op.create_index(
            "ix_outbox_urgent",
            ["id"],
            unique=False,
            sqlite_where=sa.text("coalesce(argument, '') NOT IN ('fired', 'backlog')"),
            postgresql_where=sa.text("coalesce(argument, '') NOT IN ('fired', 'backlog')"),
        )

    with op.batch_alter_table("run_data", recreate="never") as batch_op:
        batch_op.add_column(sa.Column("variables", sa.LargeBinary(), nullable=True))
        batch_op.add_column(sa.Column("retry", sa.LargeBinary(), nullable=True))

    with op.batch_alter_table("runs", recreate="never") as batch_op:
        batch_op.add_column(sa.Column("is_backfill", sa.Boolean(), server_default=sa.false(), nullable=False))
        batch_op.add_column(sa.Column("was_paused", sa.Boolean(), server_default=sa.false(), nullable=False))
        batch_op.add_column(sa.Column("supersedes", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("superseded_by", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("title", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("labels", sa.LargeBinary(), nullable=True))
        batch_op.add_column(sa.Column("title_error", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("searchable", sa.Integer(), server_default=sa.text("0"), nullable=False))
        batch_op.create_index(
            batch_op.f("ix_runs_directory_number"),
            ["directory", "number"],
            unique=False,
            sqlite_where=sa.text("retry_of IS NOT NULL"),
            postgresql_where=sa.text("retry_of IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_runs_workspace_id_searchable_number"),
            ["workspace_id", "searchable", "number"],
            unique=False,
            sqlite_where=sa.text("(searchable = 0 OR (searchable = 1 AND error IS NOT NULL))"),
            postgresql_where=sa.text("(searchable = 0 OR (searchable = 1 AND error IS NOT NULL))"),
        )

    with op.batch_alter_table("schedules", recreate="never") as batch_op:
        batch_op.add_column(sa.Column("backlog", sa.Integer(), server_default="0", nullable=False))

    _note_last_successes()
    _note_unknown_slots()
    _keep_maps_literal()


def _note_last_successes() -> None:
    op.execute(
        "INSERT INTO silences (workspace_id, template_id, last_success_at)"
        " SELECT workspace_id, template_id, max(finished_at) FROM runs"
        " WHERE status = 'completed' AND template_version IS NOT NULL AND NOT dry_run"
        " GROUP BY workspace_id, template_id"
    )


def _note_unknown_slots() -> None:
    """No record was kept of which slots ran."""
    statement = sa.text(
        "INSERT INTO unknown_slots SELECT triggers.workspace_id, template_id, created_at,"
        " CASE WHEN next_at <= :now THEN next_at - 1 ELSE :now END"
        " FROM triggers JOIN schedules ON schedules.trigger_id = triggers.id"
    )
    op.execute(statement.bindparams(now=time.time()))


def _keep_maps_literal() -> None:
    """A map in `match` whose keys are now operators goes on meaning that map, in open waits and published triggers."""

    def literal(wanted: Any) -> Any:
        options = wanted if isinstance(wanted, list) else [wanted]
        kept = [
            {"is": one} if isinstance(one, dict) and one and one.keys() <= {"not", "like", "is"} else one
            for one in options
        ]
        return kept if isinstance(wanted, list) else kept[0]

    connection = op.get_bind()
    for table, column, which in (("waits", "details", "WHERE open AND kind = 'event'"), ("triggers", "spec", "")):
        for key, packed in connection.execute(sa.text(f"SELECT id, {column} FROM {table} {which}")).all():
            data = msgspec.json.decode(packed or b"{}")
            match = data if table == "waits" else data.get("match", {})
            if (kept := {path: literal(wanted) for path, wanted in match.items()}) != match:
                match.update(kept)
                change = sa.text(f"UPDATE {table} SET {column} = :data WHERE id = :key")
                connection.execute(change, {"data": msgspec.json.encode(data), "key": key})
