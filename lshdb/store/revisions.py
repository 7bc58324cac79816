"""Alembic's part of a migration. It is slow to import, so only ``migrating`` loads it, and only on need."""

import io
from pathlib import Path

from alembic import command, context
from alembic.config import Config
from sqlalchemy import text


def upgrade_script(current: str | None, own_transaction: bool) -> str:
    """The SQL that takes a database from the ``current`` revision to the latest."""
    package = Path(__file__).parents[1]
    root = package / "_migrations" if (package / "_migrations").is_dir() else package.parent  # wheel or checkout
    script = io.StringIO()
    config = Config(output_buffer=script, attributes={"own_transaction": own_transaction})
    config.set_main_option("path_separator", "newline")
    for option, folder in [("script_location", "alembic"), ("version_locations", "migrations")]:
        config.set_main_option(option, str(root / folder).replace("%", "%%"))
    command.upgrade(config, f"{current}:head" if current else "head", sql=True)
    return script.getvalue()


def run_sql(statements: str) -> None:
    """For revisions: execute SQL as it is written, where ``op.execute`` would read ``:name`` as a parameter."""
    context.execute(text(statements.strip().removesuffix(";").replace(":", r"\:")))
