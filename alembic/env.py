"""Runs lshdb's revisions, with a version table of its own so that a host application's is left alone.

``lshdb migrate`` calls this inside its own transaction, with a connection or for the SQL alone.
"""

from alembic import context

connection = context.config.attributes.get("connection")
if connection is None and not context.is_offline_mode():
    raise SystemExit("Run lshdb migrate, which also applies grants and Citus's distribution again.")
context.configure(
    connection=connection,
    dialect_name="postgresql",
    dialect_opts={"paramstyle": "named"},
    version_table_schema="lshdb",
    transactional_ddl=False,
)
context.run_migrations()
