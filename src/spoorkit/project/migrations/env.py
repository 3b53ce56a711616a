"""Alembic's entry point. The caller passes an open connection."""

from alembic import context

from spoorkit.project.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
with context.begin_transaction():
    context.run_migrations()
