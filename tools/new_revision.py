"""Writes the next schema revision, from what `store/tables` has and the revisions so far lack.

Usage: uv run python tools/new_revision.py WHAT_IT_ADDS
"""

import subprocess
import sys
from pathlib import Path

from alembic.autogenerate import produce_migrations, render_python_code
from alembic.command import upgrade
from alembic.migration import MigrationContext
from sqlalchemy import False_, True_, create_engine

from stepwell.app import full_metadata
from stepwell.store.database import alembic_config
from stepwell.store.tables import Packed, Serial

VERSIONS = Path(__file__).parent.parent / "store" / "migrations" / "versions"


def plain_type(kind: str, item: object, context: object) -> str | bool:
    """A revision must not import types that later releases may change."""
    if kind == "type" and isinstance(item, Packed):
        return "sa.LargeBinary()"
    # Rendered for SQLite they would be 0 and 1, which Postgres refuses for a boolean.
    if kind == "server_default" and isinstance(default := getattr(item, "arg", None), False_ | True_):
        return f"sa.{default}()"
    return 'sa.BigInteger().with_variant(sa.Integer(), "sqlite")' if item is Serial else False


def main(what: str) -> None:
    last = max((path.name[1:5] for path in VERSIONS.glob("r*.py")), default=None)
    metadata = full_metadata()
    for table in metadata.tables.values():
        # Alembic would write the table's row type into the revision.
        table.info.clear()
    with create_engine("sqlite://").begin() as connection:
        upgrade(alembic_config(connection), "head")
        changes = produce_migrations(MigrationContext.configure(connection), metadata).upgrade_ops
    assert changes and not changes.is_empty(), "the revisions already match the tables"
    code = render_python_code(changes, render_item=plain_type, render_as_batch=last is not None)
    body = "\n".join(line for line in code.splitlines() if "###" not in line)
    # A table that SQLite rebuilds loses AUTOINCREMENT, and would then give a deleted row's id to a new one.
    body = body.replace("schema=None) as batch_op", 'recreate="never") as batch_op')
    number = f"{int(last or 0) + 1:04}"
    path = VERSIONS / f"r{number}_{what}.py"
    path.write_text(
        f'"""Adds {what.replace("_", " ")}."""\n\nimport sqlalchemy as sa\nfrom alembic import op\n\n'
        f"revision = {number!r}\ndown_revision = {last!r}\n\n\ndef upgrade() -> None:\n{body}\n"
    )
    subprocess.run([sys.executable, "-m", "ruff", "format", path], check=True)


if __name__ == "__main__":
    main(sys.argv[1])
