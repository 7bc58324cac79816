"""The connections of one awaited call, through which it can be cancelled."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import RLock, Thread, get_ident
from typing import Any

import psycopg

from lshdb.errors import DatabaseError
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.threads import Submit


class Abandoned(BaseException):
    """Ends the blocking side of a call that was cancelled."""


class Call(Connections):
    """``turn`` is the lock of the caller's connection, which one call uses at a time."""

    def __init__(self, source: Connections, turn: Any = None) -> None:
        self._source, self.turn = source, turn
        self.allows_threads, self.long_jobs = source.allows_threads, source.long_jobs
        self.is_cancelled = False
        self._held: set[Session] = set()
        self._waiting: set[int] = set()  # the threads that wait for a connection
        self._stopping = RLock()  # a session that is being stopped must not pass to its next user

    def interrupt(self) -> None:
        """End its running statements. It blocks."""
        with self._stopping:
            for session in self._held.copy():
                session.stop()

    def confirm_wanted(self) -> None:
        if self.is_cancelled:
            raise Abandoned

    @property
    def only_waits(self) -> bool:
        """Whether it is waiting for a connection, and has none."""
        return bool(self._waiting) and not self._held

    def acquire(self) -> Session:
        with self._waiting_for_a_connection():
            session = self._source.acquire()
        self._held.add(session)
        if self.is_cancelled:
            self.release(session)
            raise Abandoned
        return session

    def release(self, session: Session) -> None:
        self._let_go(session)
        self._source.release(session)

    @contextmanager
    def session_to_alter(self) -> Iterator[Session]:
        with ExitStack() as stack:
            with self._waiting_for_a_connection():
                session = stack.enter_context(self._source.session_to_alter())
            self._held.add(session)
            stack.callback(self._let_go, session)
            self.confirm_wanted()
            yield session

    @contextmanager
    def _waiting_for_a_connection(self) -> Iterator[None]:
        self.confirm_wanted()
        self._waiting.add(get_ident())
        try:
            yield
        finally:
            self._waiting.discard(get_ident())

    def _let_go(self, session: Session) -> None:
        with self._stopping:
            self._held.discard(session)

    def background(self) -> AbstractContextManager[Submit]:
        return self._source.background()

    def stop_statements(self, threads: Sequence[Thread]) -> None:
        self._source.stop_statements(threads)

    @property
    def has_spare(self) -> bool:
        return self._source.has_spare

    def later(self, task: Callable[[Session], bool]) -> None:
        self._source.later(task)

    def require_own(self, job: str) -> None:
        self._source.require_own(job)

    def close_idle(self) -> None:
        self._source.close_idle()

    def explain(self, error: psycopg.Error) -> DatabaseError:
        return self._source.explain(error)
