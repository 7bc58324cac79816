"""Connections from SQLAlchemy's ``AsyncEngine``."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from lshdb.aio.waited import Waited, WaitedSession
from lshdb.postgres.connecting import engines, other_drivers
from lshdb.postgres.connecting.pool import OwnPool, Pool
from lshdb.postgres.connecting.urls import explain_connecting
from lshdb.postgres.session import Session
from lshdb.postgres.transactions import Transactions


class _AsyncEnginePool(engines.EnginePool):
    def _session_on(self, borrowed: Any) -> Session:
        view: Any = Waited(borrowed.get_raw_connection().driver_connection, borrowed.loop)
        return WaitedSession(view, Transactions)


async def pool_on(engine: AsyncEngine, size: int, prepare: bool) -> Pool:
    engines.require_postgresql(engine.sync_engine)
    if engine.dialect.driver == "psycopg":
        return _AsyncEnginePool(Waited(engine, asyncio.get_running_loop()), size, prepare)
    try:
        async with engine.connect() as connection:
            identity = (await connection.exec_driver_sql(other_drivers.IDENTITY)).scalar_one()
    except Exception as error:  # each driver has its own
        raise explain_connecting(getattr(error, "orig", error)) from error
    return OwnPool(partial(other_drivers.open_like, engine.sync_engine, identity), size, prepare)
