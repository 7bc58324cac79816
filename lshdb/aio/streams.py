"""A blocking iterator, read from a task a page at a time."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterator
from functools import partial
from typing import Any, Generic, Self, TypeVar

from lshdb.aio.calls import Call
from lshdb.aio.runner import Runner

T = TypeVar("T")
_ROWS_IN_A_PAGE = 1024
_SECONDS_FOR_A_PAGE = 0.005


class Stream(Generic[T]):
    """Rows for ``async for``; ``await`` gives them all as a list. Nothing runs before either.

    It holds a connection until its last row, ``aclose()``, or the end of ``async with``.
    """

    def __init__(self, runner: Runner, begin: Callable[[], Awaitable[tuple[Call, Iterator[T]]]]) -> None:
        self._runner, self._begin, self._has_ended = runner, begin, False
        self._open: tuple[Call, Iterator[T]] | None = None
        self._page: deque[T] = deque()
        self._failure: Exception | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if not (self._page or self._has_ended):
            try:
                call, rows = self._open or await self._start()
                await self._runner.read_stream(call, lambda: self._read(rows))
                if self._has_ended:
                    await self._give_back()
            except BaseException:
                await self.aclose()
                raise
        if self._page:
            return self._page.popleft()
        failure, self._failure = self._failure, None
        raise failure or StopAsyncIteration

    def __await__(self) -> Generator[Any, None, list[T]]:
        async def gathered() -> list[T]:
            return [row async for row in self]

        return gathered().__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Give its connection back, without reading the other rows."""
        self._has_ended = True
        self._page.clear()
        await self._give_back()

    def __del__(self) -> None:
        if self._open:
            self._runner.later(partial(_close, self._runner, *self._open))

    async def _start(self) -> tuple[Call, Iterator[T]]:
        await self._runner.open_stream()
        try:
            self._open = await self._begin()
        except BaseException:
            self._runner.close_stream()
            raise
        return self._open

    async def _give_back(self) -> None:
        was_open, self._open = self._open, None
        if was_open:
            await _close(self._runner, *was_open)

    def _read(self, rows: Iterator[T]) -> None:
        deadline = time.monotonic() + _SECONDS_FOR_A_PAGE
        try:
            for row in rows:
                self._page.append(row)
                if len(self._page) == _ROWS_IN_A_PAGE or time.monotonic() > deadline:
                    return
        except Exception as error:  # it comes after the rows before it
            self._failure = error
        self._has_ended = True


async def _close(runner: Runner, call: Call, rows: Iterator[Any]) -> None:
    try:
        if close := getattr(rows, "close", None):
            await runner.read_stream(call, close)
    finally:
        runner.close_stream()
