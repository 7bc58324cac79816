"""lshdb's own connections: one for each call or iterator in progress, up to a limit.

psycopg_pool tests a connection with a round trip, which is a sixth of a search, and reports a wrong password as a
time-out. Here a look at the socket is the test.
"""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from threading import get_ident
from typing import Any, TypeAlias

import psycopg

from lshdb.errors import DatabaseError, UsageError
from lshdb.postgres import interrupts, waiting
from lshdb.postgres.connecting import failures
from lshdb.postgres.connecting.chores import Chores
from lshdb.postgres.connecting.connections import Connections, Submit, check_server
from lshdb.postgres.session import Session
from lshdb.postgres.transactions import Transactions

Opener: TypeAlias = Callable[[], psycopg.Connection[Any]]

_SEND_BUFFER_BYTES = 2 << 20


class Pool(Connections):
    """``disk_is_full`` is asked when a connection is lost, since a server with no room for its log just stops."""

    most_idle = 8

    def __init__(self, opener: Opener, size: int, prepare: bool, disk_is_full: Callable[[], bool] = bool) -> None:
        self._opener, self._size, self._prepare, self._disk_is_full = opener, size, prepare, disk_is_full
        self._closed = False
        self._start()

    def _start(self) -> None:
        self._process, self._releases = os.getpid(), 0
        self._chores = Chores(self)
        self._idle: list[Session] = []
        self._users: dict[Session, int] = {}  # the thread that took each session in use
        # A semaphore that is safe to release from a finaliser, as an abandoned iterator does.
        self._permits: SimpleQueue[None] = SimpleQueue()
        for _ in range(self._size):
            self._permits.put(None)

    def acquire(self) -> Session:
        if self._closed:
            raise UsageError("This database object is closed. Call lshdb.connect again.")
        if self._process != os.getpid():  # forked: those sockets are the parent's
            self._start()
        try:
            self._permits.get_nowait()
        except Empty:
            self._await_permit()
        try:
            session = self._reuse() or self._connect()
        except BaseException:
            self._permits.put(None)
            raise
        self._users[session] = get_ident()
        return session

    def release(self, session: Session) -> None:
        if session.inherited:
            return
        del self._users[session]
        if session.idle and not self._closed and len(self._idle) < self.most_idle:
            self._idle.append(session)
        else:
            session.connection.close()
        self._releases += 1
        self._permits.put(None)

    @contextmanager
    def background(self) -> Iterator[Submit]:
        threads: list[int] = []
        with ThreadPoolExecutor(1, "lshdb", lambda: threads.append(get_ident())) as executor:
            try:
                yield executor.submit
                executor.shutdown()
            except KeyboardInterrupt:
                executor.shutdown(wait=False, cancel_futures=True)
                self.abort(threads)
                raise

    @property
    def has_spare(self) -> bool:
        return self._permits.qsize() > 1

    def abort(self, threads: list[int]) -> None:
        for session, user in self._users.copy().items():
            if user in threads:
                interrupts.abort(session.connection)

    def later(self, chore: Callable[[Session], bool]) -> None:
        self._chores.start(chore)

    def require_own(self, job: str) -> None:
        """These are lshdb's own."""

    def discard(self, session: Session | None = None) -> None:
        if session:
            session.connection.close()
            return
        idle, self._idle = self._idle, []
        for unused in idle:
            if not unused.inherited:
                unused.connection.close()

    def close(self) -> None:
        self._chores.finish()
        self._closed = True
        self.discard()

    def explain(self, error: psycopg.Error) -> DatabaseError:
        return failures.explain(error, self._disk_is_full())

    def _await_permit(self) -> None:
        """Wait while other threads keep giving sessions back. If this thread holds them all, none will come."""
        releases = None
        while releases != self._releases and not self._caller_holds_all():
            releases = self._releases
            with suppress(Empty):
                return self._permits.get(timeout=waiting.PATIENCE_SECONDS)
        raise DatabaseError(
            f"All {self._size} connections of this database object's pool are in use. An open iterator, such as that "
            "of pairs(), holds one: read it to its end, close it, or give lshdb.connect a higher max_connections."
        )

    def _caller_holds_all(self) -> bool:
        return list(self._users.values()) == [get_ident()] * self._size

    def _reuse(self) -> Session | None:
        with suppress(IndexError):
            while (session := self._idle.pop()).libpq.hung_up():
                session.connection.close()
            return session
        return None

    def _connect(self) -> Session:
        session = Session(self._opener(), Transactions)
        try:
            check_server(session.connection)
            interrupts.end_promptly(session.connection)
            _widen(session.connection)
            # A pooler makes up its own process ids. Without one, the idle timeout is lifted on the way.
            session.keeps_state = bool(
                session.value(
                    "SELECT set_config('idle_session_timeout', '0', false) WHERE pg_backend_pid() = %(told)s",
                    told=session.connection.info.backend_pid,
                )
            )
        except BaseException:
            session.connection.close()
            raise
        session.may_prepare = self._prepare and session.keeps_state
        return session


def _widen(connection: psycopg.Connection[Any]) -> None:
    """Give COPY a reserve, so that the server has rows to read while the sender waits for the GIL.

    TCP sizes its own buffer. The system may grant less, or refuse.
    """
    with suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as copy:
        if copy.family == socket.AF_UNIX:
            copy.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
