"""From what an asynchronous program names to connections that the blocking classes can use."""

from __future__ import annotations

import asyncio
import os
from typing import Any
from weakref import WeakKeyDictionary

import psycopg

from lshdb.aio.calls import Call
from lshdb.aio.waited import Waited, WaitedSession
from lshdb.errors import UsageError
from lshdb.postgres.connecting.callers import CallersConnection, CallersTransaction
from lshdb.postgres.connecting.pool import Pool
from lshdb.postgres.connecting.targets import pool_at
from lshdb.postgres.session import Session


class CallersAsyncConnection:
    """The caller's connection. A scoped session gives each task one of its own."""

    def __init__(self, target: Any) -> None:
        self._target, self._joining = target, asyncio.Lock()
        self._turns: WeakKeyDictionary[Any, asyncio.Lock] = WeakKeyDictionary()

    async def new_call(self) -> Call:
        async with self._joining:
            connection = await self._joined()
        view: Any = Waited(connection, asyncio.get_running_loop())
        return Call(_WaitedConnection(lambda: view), self._turns.setdefault(connection, asyncio.Lock()))

    async def _joined(self) -> Any:
        if isinstance(target := self._target, psycopg.AsyncConnection):
            return target
        from lshdb.postgres.connecting import engines

        connection = target if hasattr(target, "sync_connection") else await target.connection()
        return await connection.run_sync(engines.joined)


class _WaitedConnection(CallersConnection):
    def _session_on(self, connection: Any) -> Session:
        return WaitedSession(connection, CallersTransaction)


async def open_target(target: Any, size: int, prepare: bool) -> Pool | CallersAsyncConnection:
    if target is None or isinstance(target, str | os.PathLike):
        return _for_tasks(await asyncio.to_thread(pool_at, target, size, prepare))
    if isinstance(target, psycopg.AsyncConnection):
        return CallersAsyncConnection(target)
    if type(target).__module__.startswith("sqlalchemy") or hasattr(target, "sync_session"):
        from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, AsyncSession, async_scoped_session

        from lshdb.aio import engines

        if isinstance(target, AsyncEngine):
            return _for_tasks(await engines.pool_on(target, size, prepare))
        if isinstance(target, AsyncConnection | AsyncSession | async_scoped_session):
            return CallersAsyncConnection(target)
    raise UsageError(
        "Connect with a URL, a folder, psycopg's AsyncConnection, or SQLAlchemy's AsyncEngine, AsyncConnection or "
        f"AsyncSession, not {type(target).__module__}.{type(target).__name__}. For blocking code, use lshdb.connect."
    )


def _for_tasks(pool: Pool) -> Pool:
    pool.serves_tasks = True
    return pool
