"""Alembic's entry point. `State` passes the connection in."""

from alembic import context

from sap_assets.state.upgrade import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
