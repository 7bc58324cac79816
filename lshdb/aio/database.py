"""``lshdb.Database``, awaited."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from functools import lru_cache, partial, wraps
from typing import Any, Concatenate, NoReturn, ParamSpec, Self, TypeVar, Unpack

from lshdb.aio.collection import Collection
from lshdb.aio.runner import Runner
from lshdb.database import Database as Blocking
from lshdb.database import pool_size
from lshdb.settings import Options

P = ParamSpec("P")
T = TypeVar("T")


def connect(target: Any = None, *, prepare: bool = True, max_connections: int = 20) -> Database:
    """As ``lshdb.connect``, for ``async with`` or ``await``.

    It takes a URL, a folder or an ``AsyncEngine``. On an ``AsyncConnection`` of psycopg or SQLAlchemy, or an
    ``AsyncSession``, lshdb joins the caller's transaction and never commits it.
    """
    return Database(Runner(target, pool_size(max_connections), prepare))


def _awaited(
    method: Callable[Concatenate[Blocking, P], T],
) -> Callable[Concatenate[Database, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def awaited(self: Database, /, *arguments: P.args, **options: P.kwargs) -> T:
        call = await self._runner.new_call()
        return await self._runner.run(call, lambda: method(Blocking(call), *arguments, **options))

    return awaited


class Database:
    """A database and its collections, from ``lshdb.aio.connect``. The tasks of one event loop may share it."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        # A handler that says db[name] in every request then looks it up only once.
        self._collection = lru_cache(1024)(partial(Collection, runner))

    async def __aenter__(self) -> Self:
        call = await self._runner.new_call()

        def try_a_connection() -> None:
            with call.session():
                pass

        await self._runner.run(call, try_a_connection)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def close(self) -> None:
        """Close lshdb's own connections. A private server keeps running."""
        await self._runner.close()

    def __getitem__(self, name: str) -> Collection:
        """A collection. If there is none of this name, its first use raises ``NotFoundError``."""
        return self._collection(name)

    async def __aiter__(self) -> AsyncIterator[str]:
        """The collections' names."""
        for info in await self.list():
            yield info.name

    def __iter__(self, *_: object) -> NoReturn:
        raise TypeError('"for" and "in" cannot wait. Use "async for", or "await db.list()".')

    __contains__ = __iter__

    async def create(self, name: str, *, exist_ok: bool = False, **options: Unpack[Options]) -> Collection:
        """Make a collection, and the schema if the database is empty.

        With ``exist_ok`` an existing one is opened, if it agrees with every option given.
        """
        await _awaited(Blocking.create)(self, name, exist_ok=exist_ok, **options)
        self._collection.cache_clear()
        return self[name]

    list = _awaited(Blocking.list)
    load = _awaited(Blocking.load)
    clean = _awaited(Blocking.clean)
    drop = _awaited(Blocking.drop)
    check = _awaited(Blocking.check)
    vacuum = _awaited(Blocking.vacuum)
    schema_status = _awaited(Blocking.schema_status)
    migrate = _awaited(Blocking.migrate)
    migration_sql = staticmethod(Blocking.migration_sql)
    grant = _awaited(Blocking.grant)
    distribute = _awaited(Blocking.distribute)
    sql = _awaited(Blocking.sql)
