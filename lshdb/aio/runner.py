"""Runs a call of the blocking classes for a task: on the loop if it is light, and otherwise in a thread."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from contextvars import copy_context
from typing import Any, TypeVar

from lshdb.aio import bridge, targets
from lshdb.aio.errands import Abandoned, Errand
from lshdb.aio.targets import Loan
from lshdb.errors import UsageError
from lshdb.postgres.connecting.connections import Connections

T = TypeVar("T")
_SECONDS_BETWEEN_INTERRUPTS = 0.1


class Runner:
    """At most ``size`` calls run at a time, and the others wait without a thread or a connection."""

    def __init__(self, target: Any, size: int, prepare: bool) -> None:
        self._target, self._size, self._prepare = target, size, prepare
        # Each call may need a second thread, to cancel the first.
        self._threads = ThreadPoolExecutor(2 * size, "lshdb-aio")
        self._places, self._opening = asyncio.Semaphore(size), asyncio.Lock()
        self._source: Connections | None = None
        self._is_closed = False
        self._tidying: set[asyncio.Task[None]] = set()

    async def errand(self) -> Errand:
        if self._is_closed:
            raise UsageError("This database object is closed. Call lshdb.aio.connect again.")
        if self._source is None:
            async with self._opening:
                self._source = self._source or await targets.connections_for(
                    self._target, self._size, self._prepare, self._threads
                )
        return Errand(self._source, self._threads)

    async def run(self, errand: Errand, work: Callable[[], T], is_light: bool) -> T:
        """If the task is cancelled, so is the statement, and the work has ended before the task does."""
        loop = self._loop = asyncio.get_running_loop()
        async with self._places, errand.source.turn() if isinstance(errand.source, Loan) else nullcontext():
            working: asyncio.Future[T]
            if is_light:
                working = loop.create_task(bridge.run(work))
            else:
                working = loop.run_in_executor(self._threads, copy_context().run, work)
            try:
                return await asyncio.shield(working)
            except asyncio.CancelledError:
                errand.is_cancelled = True
                ending = loop.create_task(self._end(errand, working))
                while not ending.done():
                    with suppress(asyncio.CancelledError):
                        await asyncio.shield(ending)
                raise

    def later(self, tidy: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """For a finaliser, which may run in any thread."""

        def start() -> None:
            self._tidying.add(task := asyncio.create_task(tidy()))
            task.add_done_callback(self._tidying.discard)

        with suppress(RuntimeError):  # the loop has been closed
            self._loop.call_soon_threadsafe(start)

    async def close(self) -> None:
        await asyncio.sleep(0)  # for streams that were dropped just now
        await asyncio.gather(*self._tidying, return_exceptions=True)
        source, self._source, self._is_closed = self._source, None, True
        if source and not isinstance(source, Loan):
            await asyncio.get_running_loop().run_in_executor(self._threads, source.close)

    async def _end(self, errand: Errand, working: asyncio.Future[Any]) -> None:
        while not working.done():
            await asyncio.get_running_loop().run_in_executor(self._threads, errand.interrupt)
            await asyncio.wait([working], timeout=_SECONDS_BETWEEN_INTERRUPTS)
        if not working.cancelled():
            working.exception()  # or asyncio would log it


def blocking(documents: AsyncIterable[T], errand: Errand) -> Iterator[T]:
    """An iterator for a thread. Make it on the loop."""
    loop, source, end = asyncio.get_running_loop(), aiter(documents), object()

    async def pull(iterator: AsyncIterator[T]) -> Any:
        async with errand.source.given_back() if isinstance(errand.source, Loan) else nullcontext():
            coming = asyncio.ensure_future(anext(iterator, end))
            while not (await asyncio.wait([coming], timeout=_SECONDS_BETWEEN_INTERRUPTS))[0]:
                if errand.is_cancelled:
                    coming.cancel()
            return end if errand.is_cancelled else coming.result()

    def items() -> Iterator[T]:
        while (item := asyncio.run_coroutine_threadsafe(pull(source), loop).result()) is not end:
            yield item
        if errand.is_cancelled:  # sync must not take this for the end of the source
            raise Abandoned

    return items()
