"""The connections of one awaited call, through which it can be cancelled."""

from __future__ import annotations

from asyncio import get_running_loop
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from functools import partial
from typing import TypeVar, TypeVarTuple

import psycopg

from lshdb.aio import bridge
from lshdb.errors import DatabaseError
from lshdb.postgres import interrupts
from lshdb.postgres.connecting.connections import Connections, Submit
from lshdb.postgres.connecting.pool import Pool
from lshdb.postgres.session import Session

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Abandoned(BaseException):
    """Ends the blocking side of a call that was cancelled."""


class SharedPool(Pool):
    """Tasks do not keep to one thread, and come in bursts."""

    most_idle = 10_000

    def _caller_holds_all(self) -> bool:
        return False

    def _connect(self) -> Session:
        return bridge.adapt(super()._connect())

    def _reuse(self) -> Session | None:
        if (session := super()._reuse()) is None and bridge.is_on_loop():
            raise BlockingIOError
        return session

    def _await_permit(self) -> None:
        if bridge.is_on_loop():
            raise BlockingIOError
        super()._await_permit()


class Errand(Connections):
    def __init__(self, source: Connections, threads: Executor) -> None:
        self.source, self._threads, self.allows_threads = source, threads, source.allows_threads
        self._held: set[Session] = set()
        self.is_cancelled = False

    def acquire(self) -> Session:
        if self.is_cancelled:
            raise Abandoned
        try:
            session = self.source.acquire()
        except BlockingIOError:
            return self.aside(self.acquire)
        self._held.add(session if isinstance(self.source, SharedPool) else bridge.adapt(session))
        if self.is_cancelled:
            self.release(session)
            raise Abandoned
        return session

    def release(self, session: Session) -> None:
        self._held.discard(session)
        if self.is_cancelled:  # the request to cancel could still reach its next statement
            self.source.discard(session)
        self.source.release(session)

    def interrupt(self) -> None:
        """End its running statements. It blocks. A connection of lshdb's own is cut too, in case none has begun."""
        for session in self._held.copy():
            (interrupts.abort if isinstance(self.source, SharedPool) else interrupts.cancel)(session.connection)

    def aside(self, heavy: Callable[[*Ts], T], *arguments: *Ts) -> T:
        if not bridge.is_on_loop():
            return heavy(*arguments)
        return bridge.wait_for(get_running_loop().run_in_executor(self._threads, partial(heavy, *arguments)))

    def background(self) -> AbstractContextManager[Submit]:
        return self.source.background()

    @property
    def has_spare(self) -> bool:
        return self.source.has_spare

    def later(self, chore: Callable[[Session], bool]) -> None:
        self.source.later(chore)

    def require_own(self, job: str) -> None:
        self.source.require_own(job)

    def discard(self, session: Session | None = None) -> None:
        self.source.discard(session)

    def close(self) -> None:
        self.source.close()

    def explain(self, error: psycopg.Error) -> DatabaseError:
        return self.source.explain(error)
