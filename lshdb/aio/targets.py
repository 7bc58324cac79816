"""From what an asynchronous program names to connections that the blocking classes can use."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Executor
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any

import psycopg

from lshdb.aio.errands import SharedPool
from lshdb.errors import DatabaseError, UsageError
from lshdb.postgres import waiting
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.connecting.lent import LentConnection
from lshdb.postgres.connecting.targets import connections_to
from lshdb.postgres.connecting.urls import explain_connecting


class _Twin(psycopg.Connection[Any]):
    """A blocking connection on the same socket as an asynchronous one, and in the same state."""

    def __init__(self, original: psycopg.AsyncConnection[Any]) -> None:
        vars(self).update(vars(original), lock=threading.Lock(), original=original)

    def __del__(self, *_: object) -> None:
        """The socket is the original's."""


class Loan(LentConnection):
    """The caller's connection, which lshdb may use only inside ``turn``."""

    def __init__(self, target: Any) -> None:
        super().__init__(lambda: self._twin)
        self._target, self._joining = target, asyncio.Lock()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._joining:
            self._original = await _joined(self._target)
            async with self._original.lock:
                self._twin = _Twin(self._original)
                yield

    @asynccontextmanager
    async def given_back(self) -> AsyncIterator[None]:
        """Inside ``turn``, while the caller's source of documents runs, which may read through the connection."""
        self._original.lock.release()
        try:
            yield
        finally:
            await self._original.lock.acquire()


async def connections_for(target: Any, size: int, prepare: bool, threads: Executor) -> Connections:
    loop = asyncio.get_running_loop()
    if target is None or isinstance(target, str | os.PathLike):
        return await loop.run_in_executor(threads, connections_to, target, size, prepare, SharedPool)
    if isinstance(target, psycopg.AsyncConnection):
        return Loan(target)
    if type(target).__module__.startswith("sqlalchemy") or hasattr(target, "sync_session"):
        from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, AsyncSession, async_scoped_session

        if isinstance(target, AsyncEngine):
            return SharedPool(await _opener(target), size, prepare)
        if isinstance(target, AsyncConnection | AsyncSession | async_scoped_session):
            return Loan(target)
    raise UsageError(
        "Connect with a URL, a folder, psycopg's AsyncConnection, or SQLAlchemy's AsyncEngine, AsyncConnection or "
        f"AsyncSession, not {type(target).__module__}.{type(target).__name__}. For blocking code, use lshdb.connect."
    )


async def _joined(target: Any) -> psycopg.AsyncConnection[Any]:
    if isinstance(target, psycopg.AsyncConnection):
        return target
    from lshdb.postgres.connecting import engines

    connection = target if hasattr(target, "sync_connection") else await target.connection()
    joined: psycopg.AsyncConnection[Any] = await connection.run_sync(engines.joined)
    return joined


async def _opener(engine: Any) -> Callable[[], psycopg.Connection[Any]]:
    """What ``engines.opener`` gives for a blocking engine. It is called in threads."""
    from lshdb.postgres.connecting import engines

    engines.require_postgresql(engine.sync_engine)
    if engine.dialect.driver != "psycopg":
        with _explained():
            async with engine.connect() as connection:
                identity = (await connection.exec_driver_sql(engines.IDENTITY)).scalar()
        return partial(engines.open_like, engine.sync_engine, identity)
    loop = asyncio.get_running_loop()

    def take_over() -> psycopg.Connection[Any]:
        if loop.is_running():
            taking = asyncio.run_coroutine_threadsafe(_taken_over(engine), loop)
            while loop.is_running():
                with suppress(TimeoutError):
                    return taking.result(waiting.PATIENCE_SECONDS / 10)
        raise DatabaseError("The engine's event loop has ended. Close the database object before it does.")

    return take_over


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each driver has its own
        raise explain_connecting(getattr(error, "orig", error)) from error


async def _taken_over(engine: Any) -> psycopg.Connection[Any]:
    with _explained():
        pooled = await engine.raw_connection()
    original = pooled.driver_connection
    pooled.detach()
    await original.rollback()
    await original.set_autocommit(True)
    return _Twin(original)
