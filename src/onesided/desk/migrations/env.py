"""Alembic runs this file, on a connection whose transaction the caller holds."""

from alembic import context

if __name__ == "env_py":  # Alembic's name for it. A mere import does nothing.
    context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
    context.run_migrations()
