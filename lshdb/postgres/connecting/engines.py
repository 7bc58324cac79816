"""Connections from SQLAlchemy on psycopg. They stay the engine's: lshdb borrows one, and gives it back as it came."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psycopg
from sqlalchemy import Connection, Engine, QueuePool, SingletonThreadPool, StaticPool, exc

from lshdb.errors import DatabaseError, UsageError
from lshdb.postgres import libpq
from lshdb.postgres.connecting.connections import check_server
from lshdb.postgres.connecting.pool import Pool
from lshdb.postgres.connecting.urls import explain_connecting
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.postgres.transactions import Transactions
from lshdb.threads import Submit, run_at_once

SQL = Statements(__file__)
_SIZE_FOR_THREADS = 4  # for three threads of lshdb's, and one connection for the application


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


class _HungUp(Exception):
    """The server closed a connection while it lay in the pool."""


class EnginePool(Pool):
    def __init__(self, engine: Any, size: int, prepare: bool) -> None:
        self._engine = engine
        self._returns: dict[Session, ExitStack] = {}  # for each session in use, what undoes its borrowing
        self._altered: set[Session] = set()
        if isinstance(engine.pool, StaticPool | SingletonThreadPool):
            raise UsageError(
                f"The users of a {type(engine.pool).__name__} share one connection, so lshdb would end their "
                "transactions. Give lshdb a connection of this engine, or an engine with another pool."
            )
        super().__init__(size, prepare, sure_size=engine.pool.size() if isinstance(engine.pool, QueuePool) else None)

    def _start(self) -> None:
        super()._start()
        # It tells this pool's sessions from those that another pool, event loop or process left on a connection.
        self._mark = object()

    @contextmanager
    def background(self) -> Iterator[Submit]:
        """In a small pool, threads that waited for each other's connection could run into the engine's timeout."""
        with super().background() as submit:
            yield submit if self._sure_size >= _SIZE_FOR_THREADS else run_at_once

    @property
    def has_spare(self) -> bool:
        pool = self._engine.pool
        return isinstance(pool, QueuePool) and pool.size() - pool.checkedout() > 1 and super().has_spare

    @contextmanager
    def session_to_alter(self) -> Iterator[Session]:
        """The engine is told to replace the connection afterwards.

        An engine on psycopg_pool only hands it back to that pool, so its settings are restored as well.
        """
        with self.session() as session:
            self._altered.add(session)
            if session.keeps_state:
                settings = dict(session.rows(SQL.settings))
                self._returns[session].callback(_restore_settings, session, settings)
            yield session

    def _session_on(self, borrowed: Any) -> Session:
        return Session(borrowed.connection.driver_connection, Transactions)

    def _take(self) -> Session:
        while True:
            returning = ExitStack()
            try:
                session = self._borrow(returning)
            except BaseException as error:
                with suppress(psycopg.Error):
                    returning.close()
                if not isinstance(error, _HungUp):
                    raise
            else:
                self._returns[session] = returning
                return session

    def _give_back(self, session: Session) -> None:
        session.is_stopped = False
        # A step fails if the connection has been lost. The others are still taken.
        with suppress(psycopg.Error), self._returns.pop(session):
            if not session.idle:
                session.connection.rollback()

    def _borrow(self, returning: ExitStack) -> Session:
        """``returning`` is given the steps that give the connection back."""
        borrowed = self._connect()
        returning.callback(borrowed.close)
        # SQLAlchemy keeps ``info`` as long as the driver's connection, so the next borrowing reuses the session.
        mark, session = borrowed.info.get("lshdb", (None, None))
        if mark is not self._mark:
            session = self._session_on(borrowed)
            borrowed.info["lshdb"] = self._mark, session
        assert isinstance(session, Session)
        connection = session.connection
        returning.callback(self._invalidate_if_unfit, borrowed, session)
        check_server(connection)
        if not session.idle:
            _commit_what_events_have_set(session)
        if not connection.autocommit:
            connection.set_autocommit(True)
            returning.callback(connection.set_autocommit, False)
        if libpq.has_input(connection):
            try:
                session.script("SELECT")
            except psycopg.OperationalError as error:
                raise _HungUp from error
        encoding = connection.info.parameter_status("client_encoding")
        if encoding != "UTF8":
            session.script("SET client_encoding = 'UTF8'")
            returning.callback(session.set_for_session, "client_encoding", encoding)
        session.may_prepare = self._prepare and session.keeps_state
        return session

    def _invalidate_if_unfit(self, borrowed: Any, session: Session) -> None:
        if session.connection.closed or session in self._altered:
            self._altered.discard(session)
            borrowed.invalidate()

    def _connect(self) -> Any:
        try:
            return self._engine.connect()
        except exc.TimeoutError as error:
            raise DatabaseError(
                "The engine's pool had no free connection in time. Each call of lshdb and each open iterator needs "
                "one: close what is open, or give the engine a larger pool."
            ) from error
        except (exc.DBAPIError, psycopg.Error) as error:
            raise explain_connecting(getattr(error, "orig", error)) from error


def _commit_what_events_have_set(session: Session) -> None:
    """An event of the engine has begun a transaction. It may have chosen a role, which must hold for lshdb too."""
    role = session.value("SELECT current_user")
    session.connection.commit()
    is_kept = session.value("SELECT current_user") == role
    session.connection.rollback()
    if not is_kept:
        raise UsageError(
            "This engine sets its role for one transaction only, and lshdb runs several. Use SET ROLE without LOCAL, "
            "or give lshdb a connection of the engine."
        )


def _restore_settings(session: Session, before: dict[str, str]) -> None:
    for name, value in session.rows(SQL.settings):
        if before.get(name, value) != value:
            session.set_for_session(name, before[name])
