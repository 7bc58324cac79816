"""From what the user passes to ``lshdb.connect`` to lshdb's source of connections.

With a URL, a folder or an engine, lshdb has a pool and commits by itself. With a connection or a session, it joins the
caller's transaction. A folder means a private server there. SQLAlchemy is imported only if the target may be its own.
"""

import os
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from lshdb.errors import UsageError
from lshdb.postgres.connecting import machine
from lshdb.postgres.connecting.callers import CallersConnection
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.connecting.pool import OwnPool
from lshdb.postgres.connecting.private_server import PrivateServer
from lshdb.postgres.connecting.urls import checked_url, is_url, open_url


def connections_to(target: Any, size: int, prepare: bool) -> Connections:
    if target is None or isinstance(target, str | os.PathLike):
        return pool_at(target, size, prepare)
    if isinstance(target, psycopg.Connection):
        return CallersConnection(lambda: target)
    if hasattr(target, "ensure_connection"):  # Django's connection
        return CallersConnection(partial(_djangos, target))
    from sqlalchemy import Connection, Engine
    from sqlalchemy.orm import Session, scoped_session

    from lshdb.postgres.connecting import engines, other_drivers

    if isinstance(target, Engine):
        engines.require_postgresql(target)
        if target.dialect.driver == "psycopg":
            return engines.EnginePool(target, size, prepare)
        return OwnPool(partial(other_drivers.imitate, target), size, prepare)
    if isinstance(target, Connection):
        return CallersConnection(partial(engines.joined, target))
    if isinstance(target, Session | scoped_session):
        return CallersConnection(lambda: engines.joined(target.connection()))
    raise UsageError(
        "Connect with a URL, a folder, a psycopg 3 connection, Django's connection, or SQLAlchemy's engine, connection "
        f"or session, not {type(target).__module__}.{type(target).__name__}. For asyncio, use lshdb.aio.connect."
    )


def pool_at(target: str | os.PathLike[str] | None, size: int, prepare: bool) -> OwnPool:
    place = locate(target)
    if isinstance(place, str):
        return OwnPool(partial(open_url, place), size, prepare)
    return OwnPool(place.connect, size, prepare, place.disk_is_full)


def _djangos(wrapper: Any) -> psycopg.Connection[Any]:
    wrapper.ensure_connection()
    if not isinstance(wrapper.connection, psycopg.Connection):
        raise UsageError("lshdb can join Django's transactions only on PostgreSQL, through psycopg 3. Install that.")
    return wrapper.connection


def locate(target: str | os.PathLike[str] | None) -> str | PrivateServer:
    """A connection string, or the private server of a folder. None means LSHDB_DB, else the user's folder."""
    if target is None:
        target = os.environ.get("LSHDB_DB") or None
    if isinstance(target, str) and is_url(target):
        return checked_url(target)
    if target == "":
        raise UsageError("The database is an empty string. Give a PostgreSQL URL or a folder.")
    return PrivateServer(target)


def psql_command(target: str | None) -> tuple[list[str], dict[str, str]]:
    """The arguments and environment that open psql. The password stays out of the process list."""
    place = locate(target)
    if not isinstance(place, str):
        place.start()
    parameters = conninfo_to_dict(place if isinstance(place, str) else place.conninfo)
    password = {"PGPASSWORD": str(parameters.pop("password"))} if "password" in parameters else {}
    return [machine.psql(), "--dbname", make_conninfo("", **parameters)], os.environ | password
