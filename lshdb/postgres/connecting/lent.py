"""A connection that the caller lends. lshdb joins its transaction, and neither commits nor closes it."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import psycopg

from lshdb.errors import UsageError
from lshdb.postgres.connecting.connections import Connections, Submit, check_server
from lshdb.postgres.session import Session
from lshdb.postgres.transactions import Transactions


class LentConnection(Connections):
    allows_threads = False  # the caller's source of documents may be reading through the same connection

    def __init__(self, join: Callable[[], psycopg.Connection[Any]]) -> None:
        self._join, self._turns = join, threading.RLock()

    def acquire(self) -> Session:
        connection = self._join()
        check_server(connection)
        if connection.info.encoding != "utf-8":
            raise UsageError("The lent connection must use client_encoding UTF8.")
        return Session(connection, _CallersTransaction, self._turns)

    def background(self) -> AbstractContextManager[Submit]:
        return nullcontext(run_at_once)

    def require_own(self, job: str) -> None:
        raise UsageError(f"A lent connection is never committed, so it cannot run {job}. Connect with a URL.")

    def release(self, session: Session) -> None:
        """The connection stays with its owner."""

    def discard(self, session: Session | None = None) -> None:
        """The connection stays with its owner."""

    def close(self) -> None:
        """The connection stays with its owner."""


def run_at_once(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """A ``Submit`` that uses no thread."""
    done: Future[Any] = Future()
    done.set_result(function(*arguments))
    return done


class _CallersTransaction(Transactions):
    """Reads have the caller's isolation level and timeouts, and a write is a savepoint."""

    independent = False

    def reading(self) -> AbstractContextManager[None]:
        return nullcontext()

    def enclosed(self) -> AbstractContextManager[None]:
        return self.writing()

    def scanning(self) -> AbstractContextManager[None]:
        return super().scanning() if self._writing else nullcontext()

    def _atomically(self) -> AbstractContextManager[None]:
        in_autocommit = self._session.connection.autocommit and self._session.idle
        return super()._atomically() if in_autocommit else self._savepoint()

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        self._session.script("SAVEPOINT lshdb")
        with self._undone_by("ROLLBACK TO lshdb; RELEASE lshdb"), self.settings(self._planning):
            yield
        self._session.script("RELEASE lshdb")
