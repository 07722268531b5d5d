"""Alembic runs this with the connection that `schema` hands it."""

from alembic import context

from stepwell.store.schema import full_metadata

if hasattr(context, "config"):
    context.configure(context.config.attributes["connection"], target_metadata=full_metadata(), render_as_batch=True)
    context.run_migrations()
