"""Alembic's entry point. `state.schema` gives it a connection that is already in a transaction."""

from alembic import context

context.configure(context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
