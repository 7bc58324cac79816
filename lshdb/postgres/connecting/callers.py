"""The caller's connection. lshdb joins its transaction, and neither commits nor closes it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from psycopg.errors import PipelineAborted

from lshdb.errors import UsageError
from lshdb.postgres import waiting
from lshdb.postgres.connecting.connections import Connections, check_server
from lshdb.postgres.executor import Values
from lshdb.postgres.session import Session
from lshdb.postgres.transactions import Transactions
from lshdb.threads import Submit, run_at_once

_UNDO = "ROLLBACK TO lshdb; RELEASE lshdb"


class CallersConnection(Connections):
    allows_threads = False  # the caller's source of documents may be reading through the same connection

    def __init__(self, join: Callable[[], psycopg.Connection[Any]]) -> None:
        self._join = join
        # A scoped Session, and Django, give each thread a connection of its own.
        self._turns: WeakKeyDictionary[psycopg.Connection[Any], threading.RLock] = WeakKeyDictionary()

    def acquire(self) -> Session:
        connection = self._join()
        check_server(connection)
        if connection.info.encoding != "utf-8":
            raise UsageError("The caller's connection must use client_encoding UTF8.")
        return self._session_on(connection)

    def _session_on(self, connection: psycopg.Connection[Any]) -> Session:
        return Session(connection, CallersTransaction, self._turns.setdefault(connection, threading.RLock()))

    def background(self) -> AbstractContextManager[Submit]:
        return nullcontext(run_at_once)

    def later(self, task: Callable[[Session], bool]) -> None:
        """A task would hold its locks until the caller commits, so it is left to other writers."""

    def require_own(self, job: str) -> None:
        raise UsageError(f"The caller's connection is never committed, so it cannot run {job}. Connect with a URL.")

    def release(self, session: Session) -> None:
        """The connection stays with its owner."""


class CallersTransaction(Transactions):
    """Reads have the caller's isolation level and timeouts, and a write is a savepoint."""

    independent = False

    def reading(self, snapshot: str | None = None) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def looking_up(self) -> Iterator[None]:
        """An application opens its collection once, at its start, and does not think of that as a query.

        If the transaction that this begins stayed open, psycopg would take the application's ``transaction()`` blocks
        for savepoints, and none of them would commit.
        """
        executor = self._executor
        with executor.turns:
            was_idle = executor.idle
            with self._undone_by("ROLLBACK") if was_idle else nullcontext():
                yield
            if was_idle and not executor.idle:
                executor.script("COMMIT")

    def enclosed(self) -> AbstractContextManager[None]:
        return self.writing()

    def scanning(self) -> AbstractContextManager[None]:
        return super().scanning() if self.is_writing else nullcontext()

    def write_at_once(self, statement: str, values: Values) -> list[tuple[Any, ...]]:
        executor = self._executor
        with executor.turns:
            if self._in_autocommit:
                return super().write_at_once(statement, values)
            with self._undone_by(_UNDO):
                return self._in_one_trip(statement, values)

    def _in_one_trip(self, statement: str, values: Values) -> list[tuple[Any, ...]]:
        executor = self._executor
        failure = None
        # An error that left the block would make psycopg log the pipeline's own as well.
        with suppress(PipelineAborted), executor.connection.pipeline():
            try:
                executor.script("SAVEPOINT lshdb")
                cursor = executor.send(statement, values)
                executor.script("RELEASE lshdb")
            except psycopg.Error as error:
                failure = error
        if failure:
            raise failure
        return cursor.fetchall()

    @property
    def _lifted(self) -> dict[str, str]:
        """The caller's limits on waiting stay."""
        return {name: value for name, value in super()._lifted.items() if name not in waiting.LIMITS_ON_WAITS}

    @property
    def _in_autocommit(self) -> bool:
        return self._executor.connection.autocommit and self._executor.idle

    def _atomically(self) -> AbstractContextManager[None]:
        return super()._atomically() if self._in_autocommit else self._savepoint()

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        self._executor.script("SAVEPOINT lshdb")
        with self._undone_by(_UNDO), self.settings(self._planning):
            yield
        self._executor.script("RELEASE lshdb")
