"""Alembic's entry point. `matins.db.schema.migrate` supplies the open transaction."""

from alembic import context

from matins.db.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
