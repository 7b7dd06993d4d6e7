"""Alembic's entry point. `matins.store.schema.migrate` supplies the open transaction."""

from alembic import context

from matins.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
