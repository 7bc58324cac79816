"""Connections from SQLAlchemy, which reach the same database as the same role as the application's do."""

from contextlib import closing, suppress
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from lshdb.errors import DatabaseError, UsageError
from lshdb.postgres.connecting.pool import Opener
from lshdb.postgres.connecting.urls import checked_url, explain_connecting, open_url

IDENTITY = """SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database(),
    session_user, current_user)"""


def opener(engine: Engine) -> Opener:
    require_postgresql(engine)
    return partial(_take_over if engine.dialect.driver == "psycopg" else _imitate, engine)


def require_postgresql(engine: Engine) -> None:
    if engine.dialect.name != "postgresql":
        raise UsageError(f"lshdb needs PostgreSQL, and this engine is for {engine.dialect.name}.")


def joined(connection: Connection) -> Any:
    """The psycopg connection under a SQLAlchemy one, whose commit() does nothing unless it knows of a transaction."""
    if connection.dialect.driver != "psycopg":
        raise UsageError(
            f"lshdb cannot join a transaction of {connection.dialect.driver}. Use postgresql+psycopg; or give the "
            "engine, and lshdb commits by itself; or call lshdb.add in SQL."
        )
    if not connection.in_transaction():
        connection.begin()
    return connection.connection.driver_connection


def _take_over(engine: Engine) -> psycopg.Connection[Any]:
    pooled = _connect(engine)
    connection: psycopg.Connection[Any] = pooled.driver_connection
    pooled.detach()
    connection.rollback()
    connection.autocommit = True
    connection.lshdb_wrapper = pooled  # type: ignore[attr-defined]  # it closes the connection when collected
    return connection


def _imitate(engine: Engine) -> psycopg.Connection[Any]:
    with closing(_connect(engine)) as theirs, closing(theirs.cursor()) as cursor:
        cursor.execute(IDENTITY)
        (identity,) = cursor.fetchone()
        url = None
        if engine.dialect.driver == "psycopg2":
            info = theirs.driver_connection.info
            url = make_conninfo(theirs.driver_connection.dsn, password=info.password or "")
    return open_like(engine, identity, url)


def open_like(engine: Engine, identity: str, url: str | None = None) -> psycopg.Connection[Any]:
    """Another driver's connection cannot be used. Its URL may not tell where it leads, so the two are compared."""
    if not url and (engine.url.host or engine.url.query):
        url = engine.url.render_as_string(hide_password=False)
    cause = None
    try:
        if url:
            ours = open_url(checked_url(url))
            with suppress(psycopg.Error):
                if ours.execute(IDENTITY).fetchone() == (identity,):
                    return ours
            ours.close()
    except (DatabaseError, UsageError) as error:
        cause = error
    raise UsageError(
        f"lshdb cannot use {engine.dialect.driver}'s connections, and this engine's URL does not lead to the same "
        "database as the same role. Give lshdb.connect a URL, or an engine that uses postgresql+psycopg."
    ) from cause


def _connect(engine: Engine) -> Any:
    try:
        return engine.raw_connection()
    except (DBAPIError, engine.dialect.loaded_dbapi.Error) as error:
        raise explain_connecting(getattr(error, "orig", error)) from error
