"""Runs lshdb's revisions, with a version table of its own so that a host application's is left alone.

lshdb itself uses the offline mode and executes the SQL. ``alembic upgrade head`` in a checkout
connects to the database that LSHDB_DB names.
"""

from alembic import context
from sqlalchemy import Connection, NullPool, create_engine

from lshdb.store.revisions import run_sql
from lshdb.store.schema import metadata
from lshdb.store.targets import locate, opener

# IF NOT EXISTS would still ask for the right to create schemas, which the owner of a ready-made one may lack.
CREATE_SCHEMA = "DO $$ BEGIN IF to_regnamespace('lshdb') IS NULL THEN CREATE SCHEMA lshdb; END IF; END $$"


def migrate(connection: Connection | None) -> None:
    context.configure(
        connection=connection,
        dialect_name="postgresql",
        dialect_opts={"paramstyle": "named"},
        target_metadata=metadata,
        version_table_schema="lshdb",
        include_schemas=True,
        include_name=lambda name, kind, _: kind != "schema" or name == "lshdb",
        transactional_ddl=context.config.attributes.get("own_transaction", True),
    )
    with context.begin_transaction():
        run_sql(CREATE_SCHEMA)
        context.run_migrations()


if context.is_offline_mode():
    migrate(None)
else:
    with create_engine("postgresql+psycopg://", creator=opener(locate(None)), poolclass=NullPool).begin() as connection:
        connection.connection.driver_connection.autocommit = False  # type: ignore[union-attr]
        migrate(connection)
