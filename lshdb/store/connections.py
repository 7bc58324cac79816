"""Where sessions come from: lshdb's own connections, or one that the caller lends."""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any

import psycopg

from lshdb.errors import SchemaError, UsageError
from lshdb.store.failures import explain
from lshdb.store.server import PrivateServer
from lshdb.store.session import Session
from lshdb.store.targets import Opener, engine_opener, locate, opener

_OLDEST_SERVER = 140000
_IDLE_CONNECTIONS = 8
_SEND_BUFFER_BYTES = 2 << 20


class Connections:
    """lshdb's own connections, one for each call in progress.

    psycopg's pool connects in the background and reports a wrong password as a time-out, so this keeps
    its own short list of idle ones.
    """

    lent = False
    server: PrivateServer | None = None

    def __init__(self, open_connection: Opener, prepare: bool, server: PrivateServer | None = None) -> None:
        self._open, self._prepare, self.server = open_connection, prepare, server
        self._idle: list[Session] = []
        self._process, self._closed = os.getpid(), False

    def session(self) -> Lease:
        return Lease(self)

    def acquire(self) -> Session:
        if self._closed:
            raise UsageError("This database object is closed. Call lshdb.connect again.")
        if self._process != os.getpid():  # forked: those sockets are the parent's
            self._idle, self._process = [], os.getpid()
        while self._idle:
            try:
                session = self._idle.pop()
            except IndexError:  # another thread took the last
                break
            if not session.hung_up():
                return session
            session.connection.close()
        return self._connect()

    def _connect(self) -> Session:
        session = Session(self._open())
        try:
            _check_server(session.connection)
            _widen(session.connection)
            # A pooler makes up its own process ids, and may not keep prepared statements.
            session.direct = session.value("SELECT pg_backend_pid()") == session.connection.info.backend_pid
        except BaseException:
            session.connection.close()
            raise
        session.may_prepare = self._prepare and session.direct
        return session

    def release(self, session: Session) -> None:
        if session.idle and not self._closed and len(self._idle) < _IDLE_CONNECTIONS:
            self._idle.append(session)
        else:
            session.connection.close()

    def spoil(self, session: Session) -> None:
        """Never use this session again."""
        if not self.lent:
            session.connection.close()

    def close(self) -> None:
        self._closed = True
        self.forget_idle()

    def forget_idle(self) -> None:
        idle, self._idle = self._idle, []
        for session in idle if self._process == os.getpid() else ():
            session.connection.close()


class LentConnection(Connections):
    """The caller's connection: lshdb joins its transaction, and neither commits nor closes it."""

    lent = True

    def __init__(self, join: Callable[[], psycopg.Connection[Any]]) -> None:
        self._join, self._guard = join, threading.RLock()

    def acquire(self) -> Session:
        connection = self._join()
        _check_server(connection)
        if connection.info.encoding != "utf-8":
            raise UsageError("The lent connection must use client_encoding UTF8.")
        return Session(connection, self._guard)

    def release(self, session: Session) -> None:
        """The connection stays with its owner."""

    def close(self) -> None:
        """The connection stays with its owner."""


class Lease:
    """A session for the length of a ``with`` block, which also explains the driver's errors."""

    __slots__ = ("_connections", "_session")

    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def __enter__(self) -> Session:
        try:
            self._session = self._connections.acquire()
        except psycopg.Error as error:
            raise explain(error) from error
        return self._session

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._connections.release(self._session)
        if isinstance(error, psycopg.Error):
            server = self._connections.server
            raise explain(error, disk_full=bool(server and server.disk_is_full())) from error


def connections_to(target: Any, prepare: bool) -> Connections:
    if target is None or isinstance(target, str | os.PathLike):
        place = locate(target)
        return Connections(opener(place), prepare, None if isinstance(place, str) else place)
    if isinstance(target, psycopg.Connection):
        return LentConnection(lambda: target)
    from sqlalchemy import Connection, Engine

    if isinstance(target, Engine):
        return Connections(engine_opener(target), prepare)
    if isinstance(target, Connection) and target.dialect.driver == "psycopg":
        return LentConnection(lambda: _joined(target))
    raise UsageError(
        "Connect with a URL, a folder, a psycopg 3 connection, a SQLAlchemy engine, or a SQLAlchemy "
        f"connection that uses postgresql+psycopg, not {type(target).__module__}.{type(target).__name__}."
    )


def _joined(connection: Any) -> Any:
    # SQLAlchemy's commit() does nothing unless it knows that a transaction has begun.
    if not connection.in_transaction():
        connection.begin()
    return connection.connection.driver_connection


def _widen(connection: psycopg.Connection[Any]) -> None:
    """Give COPY a reserve, so that the server has rows to read while the sender waits for the GIL.

    TCP sizes its own buffer. The system may grant less, or refuse.
    """
    with suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as copy:
        if copy.family == socket.AF_UNIX:
            copy.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)


def _check_server(connection: psycopg.Connection[Any]) -> None:
    encoding = connection.info.parameter_status("server_encoding")
    if encoding != "UTF8":
        raise SchemaError(
            f"The database's encoding is {encoding}, and lshdb needs UTF8. "
            "Make one with: createdb -E UTF8 -T template0 NAME"
        )
    if connection.info.server_version < _OLDEST_SERVER:
        raise SchemaError("This server is too old: lshdb needs PostgreSQL 14 or later.")
