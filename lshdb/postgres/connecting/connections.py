"""The interface through which the rest of lshdb gets a *session*, which is one connection while it is in use.

There are two kinds. ``pool`` has connections on which lshdb commits by itself, and may use several at once.
``callers`` has the caller's own connection, whose transaction lshdb joins.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import Semaphore, Thread
from types import TracebackType
from typing import Any

import psycopg

from lshdb.errors import DatabaseError, SchemaError
from lshdb.postgres.connecting import failures
from lshdb.postgres.session import Session
from lshdb.threads import Submit

_OLDEST_SERVER = 140000
_SECONDS_BETWEEN_LOOKS = 0.1  # of a wait that something else may have to end


class Connections(ABC):
    allows_threads = True  # whether lshdb may work in another thread while the caller's code runs
    long_jobs: Semaphore | None = None  # see ``place_for_a_long_job``

    def session(self) -> Lease:
        """A session for the length of a ``with`` block."""
        return Lease(self)

    @abstractmethod
    def acquire(self) -> Session: ...

    @abstractmethod
    def release(self, session: Session) -> None: ...

    @abstractmethod
    def background(self) -> AbstractContextManager[Submit]:
        """Gives the way to run functions, one after another, beside the caller. Ctrl-C ends their statements."""

    def wait_for(self, threads: Sequence[Thread], interrupt: bool = False) -> None:
        """Wait until these threads have ended. With ``interrupt``, or on Ctrl-C, their statements are ended first."""
        try:
            for thread in threads:
                while thread.is_alive():
                    if interrupt:
                        self.stop_statements(threads)
                    thread.join(_SECONDS_BETWEEN_LOOKS)
        except KeyboardInterrupt:
            if not interrupt:
                self.wait_for(threads, interrupt=True)
            raise

    def stop_statements(self, threads: Sequence[Thread]) -> None:  # noqa: B027
        """End the statements that these threads are running, and make their sessions refuse further ones."""

    def session_to_alter(self) -> AbstractContextManager[Session]:
        """A session whose settings may be changed. In a pool, its next user does not meet those changes."""
        return self.session()

    @contextmanager
    def place_for_a_long_job(self) -> Iterator[None]:
        """Limits how many jobs, such as rebuilds, keep one session while they ask for another.

        If all sessions were kept in that way, none of those jobs could go on.
        """
        with ExitStack() as stack:
            if self.long_jobs:
                while not self.long_jobs.acquire(timeout=_SECONDS_BETWEEN_LOOKS):
                    self.confirm_wanted()
                stack.callback(self.long_jobs.release)
            yield

    def confirm_wanted(self) -> None:  # noqa: B027
        """Raise if the caller has stopped waiting. Only an asynchronous one can."""

    @property
    def has_spare(self) -> bool:
        """Whether a further session could be had without a wait, and leave one for the caller's callbacks."""
        return False

    @contextmanager
    def spare(self) -> Iterator[Session | None]:
        """A further session for work that can do without one. None if the pool or the server has none left."""
        with ExitStack() as stack:
            try:
                spare = stack.enter_context(self.session()) if self.has_spare else None
            except DatabaseError:
                spare = None
            yield spare

    def has_room_for(self, sessions: int) -> bool:
        """Whether so many could be had at once. Only trying shows whether the server has them left."""
        with ExitStack() as stack:
            return all(stack.enter_context(self.spare()) for _ in range(sessions))

    @abstractmethod
    def later(self, task: Callable[[Session], bool]) -> None:
        """Do some upkeep that the caller does not wait for, unless some is under way. The task says if it succeeded."""

    @abstractmethod
    def require_own(self, job: str) -> None:
        """Refuse a job that must commit as it goes, unless lshdb may do so here."""

    def close_idle(self) -> None:  # noqa: B027
        """Close the connections that are lshdb's own, and not in use."""

    def close(self) -> None:  # noqa: B027
        """Close the connections that are lshdb's own."""

    def explain(self, error: psycopg.Error) -> DatabaseError:
        return failures.explain(error)


class Lease:
    """Turns the driver's errors into lshdb's. A class, because every search takes one and a generator is slower."""

    __slots__ = ("_connections", "_session")

    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def __enter__(self) -> Session:
        try:
            self._session = self._connections.acquire()
        except psycopg.Error as error:
            raise self._connections.explain(error) from error
        return self._session

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._connections.release(self._session)
        if isinstance(error, psycopg.Error):
            if isinstance(error.__context__, KeyboardInterrupt):  # the connection was cut to end the statement
                raise error.__context__ from None
            raise self._connections.explain(error) from error


def check_server(connection: psycopg.Connection[Any]) -> None:
    encoding = connection.info.parameter_status("server_encoding")
    if encoding != "UTF8":
        raise SchemaError(
            f"The database's encoding is {encoding}, and lshdb needs UTF8. "
            "Make one with: createdb -E UTF8 -T template0 NAME"
        )
    if connection.info.server_version < _OLDEST_SERVER:
        raise SchemaError("This server is too old: lshdb needs PostgreSQL 14 or later.")
