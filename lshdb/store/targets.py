"""From what the user names (a URL, a folder, an engine) to a way of opening connections."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from lshdb.errors import UsageError
from lshdb.store import programs
from lshdb.store.server import PrivateServer
from lshdb.urls import checked_url, explain_connecting, is_url, open_url

Opener: TypeAlias = Callable[[], psycopg.Connection[Any]]


def locate(target: str | os.PathLike[str] | None) -> str | PrivateServer:
    """A connection string, or the private server of a folder. None means LSHDB_DB, else the user's folder."""
    if target is None:
        target = os.environ.get("LSHDB_DB") or None
    if isinstance(target, str) and is_url(target):
        return checked_url(target)
    if target == "":
        raise UsageError("The database is an empty string. Give a PostgreSQL URL or a folder.")
    return PrivateServer(target)


def opener(place: str | PrivateServer) -> Opener:
    return partial(open_url, place) if isinstance(place, str) else place.connect


def engine_opener(engine: Any) -> Opener:
    """Connections made as a SQLAlchemy engine makes them, which are then lshdb's to keep."""
    if engine.dialect.name != "postgresql":
        raise UsageError(f"lshdb needs PostgreSQL, and this engine is for {engine.dialect.name}.")
    if engine.dialect.driver != "psycopg":
        return opener(checked_url(engine.url.render_as_string(hide_password=False)))

    def open_connection() -> psycopg.Connection[Any]:
        from sqlalchemy.exc import DBAPIError

        try:
            pooled = engine.raw_connection()
        except (DBAPIError, psycopg.Error) as error:
            raise explain_connecting(getattr(error, "orig", error)) from error  # type: ignore[arg-type]
        connection: psycopg.Connection[Any] = pooled.driver_connection
        pooled.detach()
        connection.rollback()
        connection.autocommit = True
        connection.lshdb_wrapper = pooled  # type: ignore[attr-defined]  # it closes the connection when collected
        return connection

    return open_connection


def psql_command(target: str | None) -> tuple[list[str], dict[str, str]]:
    """The arguments and environment that open psql. The password stays out of the process list."""
    place = locate(target)
    parameters = conninfo_to_dict(place if isinstance(place, str) else place.start())
    password = {"PGPASSWORD": str(parameters.pop("password"))} if "password" in parameters else {}
    return [programs.psql(), "--dbname", make_conninfo("", **parameters)], os.environ | password
