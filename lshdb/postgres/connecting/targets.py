"""From what the user names (a URL, a folder, an engine or a connection) to lshdb's connections."""

import os
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from lshdb.errors import UsageError
from lshdb.postgres.connecting import programs
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.connecting.lent import LentConnection
from lshdb.postgres.connecting.pool import Pool
from lshdb.postgres.connecting.private_server import PrivateServer
from lshdb.postgres.connecting.urls import checked_url, is_url, open_url


def connections_to(target: Any, size: int, prepare: bool) -> Connections:
    if target is None or isinstance(target, str | os.PathLike):
        place = locate(target)
        if isinstance(place, str):
            return Pool(partial(open_url, place), size, prepare)
        return Pool(place.connect, size, prepare, place.disk_is_full)
    if isinstance(target, psycopg.Connection):
        return LentConnection(lambda: target)
    from sqlalchemy import Connection, Engine

    from lshdb.postgres.connecting import engines

    if isinstance(target, Engine):
        return Pool(engines.opener(target), size, prepare)
    if isinstance(target, Connection) and target.dialect.driver == "psycopg":
        return LentConnection(partial(engines.joined, target))
    raise UsageError(
        "Connect with a URL, a folder, a psycopg 3 connection, a SQLAlchemy engine, or a SQLAlchemy "
        f"connection that uses postgresql+psycopg, not {type(target).__module__}.{type(target).__name__}."
    )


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
    return [programs.psql(), "--dbname", make_conninfo("", **parameters)], os.environ | password
