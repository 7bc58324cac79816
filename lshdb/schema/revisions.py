"""Alembic's part of a migration. It is slow to import, so ``migrating`` loads it only on need."""

import io
import threading
from pathlib import Path
from typing import Any

import psycopg
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import StaticPool, create_engine
from sqlalchemy.exc import DBAPIError

from lshdb.errors import SchemaError
from lshdb.postgres.session import Session

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "_migrations" if (_PACKAGE / "_migrations").is_dir() else _PACKAGE.parent  # wheel or checkout
FOLDERS = [_ROOT / "migrations"]
_alembic = threading.Lock()  # its context is global


def upgrade(session: Session) -> None:
    """Run the revisions that are due, in the session's open transaction. They may query it, for a backfill."""
    engine = create_engine(
        "postgresql+psycopg://", creator=lambda: _Borrowed(session), poolclass=StaticPool, use_native_hstore=False
    )
    try:
        with _alembic, engine.connect() as borrowed:
            command.upgrade(_config(connection=borrowed), "head")
    except DBAPIError as error:
        raise error.orig or error from None
    except CommandError as error:
        raise _unknown_revision(error) from error


def upgrade_script(since: str | None) -> str:
    """The SQL of the revisions after ``since``."""
    config, script = _config(), io.StringIO()
    config.output_buffer = script
    try:
        with _alembic:
            command.upgrade(config, f"{since}:head" if since else "head", sql=True)
    except CommandError as error:
        raise _unknown_revision(error) from error
    return script.getvalue()


def _config(**attributes: Any) -> Config:
    config = Config(attributes=attributes)
    config.set_main_option("path_separator", "newline")
    for option, folders in [("script_location", [_ROOT / "alembic"]), ("version_locations", FOLDERS)]:
        config.set_main_option(option, "\n".join(map(str, folders)).replace("%", "%%"))
    return config


def _unknown_revision(error: CommandError) -> SchemaError:
    return SchemaError(f"No release of lshdb made that schema ({error}).")


class _Borrowed:
    """A connection as SQLAlchemy sees it, whose transaction stays lshdb's, or the caller's, to end."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session.connection, name)

    def cursor(self) -> psycopg.Cursor[Any]:
        return self._session.cursor()

    def _ignore(self, *arguments: Any) -> None:
        pass

    commit = rollback = close = add_notice_handler = _ignore
