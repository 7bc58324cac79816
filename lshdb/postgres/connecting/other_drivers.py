"""For a SQLAlchemy engine whose driver is not psycopg 3, lshdb opens connections of its own.

It needs psycopg's binary COPY, so it cannot borrow the engine's. But the engine's URL may not tell where its
connections really lead, since it may have its own way to connect. So both sides are asked for their ``IDENTITY``, and
lshdb goes on only if it has reached the same server, database and role.
"""

from contextlib import closing, suppress
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from lshdb.errors import DatabaseError, UsageError
from lshdb.postgres.connecting.urls import checked_url, explain_connecting, open_url
from lshdb.postgres.libpq import OwnConnection

IDENTITY = """SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database(),
    session_user, current_user)"""


def imitate(engine: Engine) -> OwnConnection:
    """For a blocking engine. psycopg2 can say how it has really connected."""
    with closing(_connect(engine)) as theirs, closing(theirs.cursor()) as cursor:
        cursor.execute(IDENTITY)
        (identity,) = cursor.fetchone()
        url = None
        if engine.dialect.driver == "psycopg2":
            info = theirs.driver_connection.info
            url = make_conninfo(theirs.driver_connection.dsn, password=info.password or "")
    return open_like(engine, identity, url)


def open_like(engine: Engine, identity: str, url: str | None = None) -> OwnConnection:
    """Connect by the given URL, or by the engine's, and check that it leads to this identity."""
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
