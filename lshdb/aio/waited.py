"""How lshdb's threads use an application's asynchronous objects: each call runs on the loop, and the thread waits."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, Awaitable, Iterator
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from lshdb.errors import DatabaseError
from lshdb.postgres.session import Session

_ITEMS_AT_A_TIME = 1024
_SECONDS_BETWEEN_LOOKS = 1  # at whether the loop still runs


class Waited:
    """A blocking view of an asynchronous object. The asynchronous objects that its methods return are viewed too."""

    def __init__(self, original: Any, loop: asyncio.AbstractEventLoop) -> None:
        self.original, self.loop = original, loop

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.original, name)
        if not inspect.ismethod(member):
            return member

        def call(*arguments: Any, **options: Any) -> Any:
            result = member(*arguments, **options)
            return self._view(self._wait(result) if inspect.isawaitable(result) else result)

        return call

    def __enter__(self) -> Any:
        return self._view(self._wait(self.original.__aenter__()))

    def __exit__(self, *failure: object) -> Any:
        return self._wait(self.original.__aexit__(*failure))

    def _view(self, value: Any) -> Any:
        if inspect.isasyncgen(value):
            return self._items(value)
        return Waited(value, self.loop) if hasattr(value, "__aenter__") else value

    def _items(self, generator: AsyncGenerator[Any, Any]) -> Iterator[Any]:
        async def next_items() -> list[Any]:
            items: list[Any] = []
            with suppress(StopAsyncIteration):
                while len(items) < _ITEMS_AT_A_TIME:
                    items.append(await anext(generator))
            return items

        try:
            while items := self._wait(next_items()):
                yield from items
        finally:
            self._wait(generator.aclose())

    def _wait(self, awaitable: Awaitable[Any]) -> Any:
        async def outcome() -> Any:
            return await awaitable

        if self.loop.is_running():
            running = asyncio.run_coroutine_threadsafe(outcome(), self.loop)
            while self.loop.is_running() or running.done():
                with suppress(TimeoutError):
                    running.exception(_SECONDS_BETWEEN_LOOKS)
                    break
            if running.done():
                return running.result()
        raise DatabaseError("The event loop has ended. Close the database object before it does.")


class WaitedSession(Session):
    """Its connection is a ``Waited`` view of psycopg's ``AsyncConnection``."""

    connection: Any

    def cursor(self, is_raw: bool = False) -> Any:
        kind: Any = psycopg.AsyncRawCursor if is_raw else psycopg.AsyncCursor
        return Waited(kind(self.connection.original, row_factory=tuple_row), self.connection.loop)
