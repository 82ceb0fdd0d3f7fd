"""Alembic runs this file, on a connection whose transaction the caller holds."""

from alembic import context

if __name__ == "env_py":  # Alembic loads this file under that name. An ordinary import does nothing.
    context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
    context.run_migrations()
