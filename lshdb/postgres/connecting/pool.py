"""Connections on which lshdb commits by itself: one for each call or iterator in progress, up to a limit.

``Pool`` keeps that limit. ``OwnPool`` opens the connections, and ``engines.EnginePool`` borrows them.
"""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from threading import Semaphore, Thread, get_ident
from typing import TypeAlias

import psycopg

from lshdb.errors import DatabaseError, UsageError
from lshdb.postgres import libpq, waiting
from lshdb.postgres.connecting import failures
from lshdb.postgres.connecting.background_tasks import BackgroundTasks
from lshdb.postgres.connecting.connections import Connections, check_server
from lshdb.postgres.libpq import OwnConnection
from lshdb.postgres.session import Session
from lshdb.postgres.transactions import Transactions
from lshdb.threads import Submit, Worker

Opener: TypeAlias = Callable[[], OwnConnection]


class Pool(Connections):
    """``sure_size`` is how many connections it can count on having at once, if that is fewer than ``size``."""

    # Whether asyncio's tasks use it. Their iterators move from thread to thread, and their calls come in bursts.
    serves_tasks = False

    def __init__(self, size: int, prepare: bool, sure_size: int | None = None) -> None:
        self._size = size
        self._sure_size = min(size, sure_size or size)
        self._prepare = prepare  # whether statements may be prepared on the server
        self._closed = False
        self._start()

    @abstractmethod
    def _take(self) -> Session: ...

    @abstractmethod
    def _give_back(self, session: Session) -> None: ...

    def _start(self) -> None:
        self._process = os.getpid()
        self._releases = 0
        self._background_tasks = BackgroundTasks(self)
        self.long_jobs = Semaphore(max(self._sure_size // 2, 1))  # see Connections.place_for_a_long_job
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
            session = self._take()
        except BaseException:
            self._permits.put(None)
            raise
        self._users[session] = get_ident()
        return session

    def release(self, session: Session) -> None:
        if session.inherited:
            return
        del self._users[session]
        session.times_released += 1
        try:
            self._give_back(session)
        finally:
            self._releases += 1
            self._permits.put(None)

    @contextmanager
    def background(self) -> Iterator[Submit]:
        worker = Worker()
        try:
            yield worker.submit
        except KeyboardInterrupt:
            worker.abandon()
            self.wait_for(worker.threads, interrupt=True)
            raise
        except BaseException:
            self.wait_for(worker.threads)
            raise
        self.wait_for(worker.threads)

    def stop_statements(self, threads: Sequence[Thread]) -> None:
        running = [thread.ident for thread in threads if thread.is_alive()]
        for session, user in self._users.copy().items():
            if user in running and not session.is_stopped:
                session.stop()

    @property
    def has_spare(self) -> bool:
        return self._sure_size - len(self._users) > 1

    def later(self, task: Callable[[Session], bool]) -> None:
        self._background_tasks.start(task)

    def require_own(self, job: str) -> None:
        """lshdb may commit on these."""

    def close(self) -> None:
        self._background_tasks.finish()
        self._closed = True
        self.close_idle()

    def _await_permit(self) -> None:
        """Wait while other threads keep giving sessions back. If this thread holds them all, none will come."""
        releases = None
        while releases != self._releases and not self._caller_holds_all():
            releases = self._releases
            with suppress(Empty):
                return self._permits.get(timeout=waiting.PATIENCE_SECONDS)
        raise all_in_use(self._size)

    def _caller_holds_all(self) -> bool:
        return not self.serves_tasks and list(self._users.values()) == [get_ident()] * self._size


def all_in_use(size: int) -> DatabaseError:
    return DatabaseError(
        f"All {size} connections of this database object's pool are in use. An open iterator, such as that "
        "of pairs(), holds one: read it to its end, close it, or give lshdb.connect a higher max_connections."
    )


class OwnPool(Pool):
    """``disk_is_full`` is asked when a connection is lost, since a server with no room for its log just stops.

    psycopg_pool tests a connection with a round trip, which is a sixth of a search, and reports a wrong password as a
    time-out. Here a look at the socket is the test.
    """

    _MOST_IDLE = 8  # but tasks come in bursts, so all of theirs are kept

    def __init__(
        self, opener: Opener, size: int, prepare: bool, disk_is_full: Callable[[], bool] = lambda: False
    ) -> None:
        self._opener = opener
        self._disk_is_full = disk_is_full
        super().__init__(size, prepare)

    def _start(self) -> None:
        super()._start()
        self._idle: list[Session] = []

    def _take(self) -> Session:
        while True:
            try:
                session = self._idle.pop()
            except IndexError:
                return self._connect()
            if not libpq.has_input(session.connection):
                return session
            session.connection.close()

    def _give_back(self, session: Session) -> None:
        has_room = self.serves_tasks or len(self._idle) < self._MOST_IDLE
        if session.idle and has_room and not (self._closed or session.is_stopped):
            self._idle.append(session)
        else:
            session.connection.close()

    @contextmanager
    def session_to_alter(self) -> Iterator[Session]:
        with self.session() as session:
            try:
                yield session
            finally:
                session.connection.close()

    def close_idle(self) -> None:
        idle, self._idle = self._idle, []
        for unused in idle:
            if not unused.inherited:
                unused.connection.close()

    def explain(self, error: psycopg.Error) -> DatabaseError:
        return failures.explain(error, self._disk_is_full())

    def _connect(self) -> Session:
        connection = self._opener()
        session = Session(connection, Transactions)
        try:
            check_server(connection)
            if session.keeps_state:
                session.script("SET idle_session_timeout = 0")
                session.may_prepare = self._prepare
        except BaseException:
            connection.close()
            raise
        return session
