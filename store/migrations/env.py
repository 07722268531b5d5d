"""Alembic runs this with the connection that `upgrade_schema` hands it."""

from alembic import context

if hasattr(context, "config"):
    context.configure(context.config.attributes["connection"], render_as_batch=True)
    context.run_migrations()
