"""Runs the calls of the blocking classes for tasks, each in a thread."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from lshdb.aio import targets
from lshdb.aio.calls import Call
from lshdb.aio.targets import CallersAsyncConnection
from lshdb.errors import UsageError
from lshdb.postgres import waiting
from lshdb.postgres.connecting.pool import Pool, all_in_use

T = TypeVar("T")
_SECONDS_BETWEEN_INTERRUPTS = 0.1
_KEPT_FROM_STREAMS = 2  # connections, so that a loop over a stream can make other calls
# The semaphore or lock that the enclosing call has acquired. An add's source of documents may call lshdb again. That
# inner call must not acquire it too: if all the outer calls did so at once, none could go on.
_in_hand: ContextVar[asyncio.Lock | asyncio.Semaphore | None] = ContextVar("in_hand", default=None)


class Runner:
    """At most ``size`` calls run at a time, and the others wait without a thread or a connection."""

    def __init__(self, target: Any, size: int, prepare: bool) -> None:
        self._target, self._size, self._prepare = target, size, prepare
        # Each has one thread, and the one that was used last is used next. One executor would go round its threads,
        # and waking a cold one makes a search up to a quarter slower.
        self._idle_threads: list[ThreadPoolExecutor] = []
        self._call_places, self._stream_places = asyncio.Semaphore(size), asyncio.Semaphore(size - _KEPT_FROM_STREAMS)
        self._opening = asyncio.Lock()
        self._source: Pool | CallersAsyncConnection | None = None
        self._is_closed, self._pages_read = False, 0
        self._tidying: set[asyncio.Task[None]] = set()

    async def new_call(self) -> Call:
        if self._is_closed:
            raise UsageError("This database object is closed. Call lshdb.aio.connect again.")
        if self._source is None:
            self._loop = asyncio.get_running_loop()
            async with self._opening:
                self._source = self._source or await targets.open_target(self._target, self._size, self._prepare)
        return await self._source.new_call() if isinstance(self._source, CallersAsyncConnection) else Call(self._source)

    async def run(self, call: Call, work: Callable[[], T]) -> T:
        gate = call.turn or self._call_places
        if _in_hand.get() is gate:
            return await self._in_a_thread(call, work)
        async with gate:
            token = _in_hand.set(gate)
            try:
                return await self._in_a_thread(call, work)
            finally:
                _in_hand.reset(token)

    async def open_stream(self) -> None:
        """Wait for a stream's place, while the open streams are still being read."""
        pages_read = None
        while pages_read != self._pages_read:
            pages_read = self._pages_read
            with suppress(TimeoutError):
                async with asyncio.timeout(waiting.PATIENCE_SECONDS):
                    await self._stream_places.acquire()
                    return
        raise all_in_use(self._size)

    async def read_stream(self, call: Call, work: Callable[[], None]) -> None:
        """An open stream has its connection. So it does not queue behind calls, which may be waiting for that."""
        await (self.run if call.turn else self._in_a_thread)(call, work)
        self._pages_read += 1

    def close_stream(self) -> None:
        self._stream_places.release()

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
        if source and not isinstance(source, CallersAsyncConnection):
            await asyncio.to_thread(source.close)
        self._idle_threads.clear()

    async def _in_a_thread(self, call: Call, work: Callable[[], T]) -> T:
        """If the task is cancelled, so is the statement, and no other runs after the task has ended."""
        thread = self._take_thread()
        working = thread.submit(copy_context().run, work)
        try:
            return await asyncio.wrap_future(working)
        except asyncio.CancelledError:
            call.is_cancelled = True
            ending = asyncio.wrap_future(self._take_thread().submit(_end, call, working))
            while not ending.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.shield(ending)
            raise
        finally:
            if working.done():
                self._idle_threads.append(thread)

    def _take_thread(self) -> ThreadPoolExecutor:
        """One that is not put back ends by itself when its work is done."""
        return self._idle_threads.pop() if self._idle_threads else ThreadPoolExecutor(1, "lshdb-aio")


def _end(call: Call, working: Future[Any]) -> None:
    """It interrupts again and again, since a statement may begin just after one try.

    It does not wait for work that is itself waiting for a connection. That will give the connection back unused.
    """
    while not (working.done() or call.only_waits):
        call.interrupt()
        wait([working], _SECONDS_BETWEEN_INTERRUPTS)


def blocking(documents: AsyncIterable[T], call: Call) -> Iterator[T]:
    """An iterator for a thread. Make it on the loop."""
    loop, source, end = asyncio.get_running_loop(), aiter(documents), object()

    async def pull() -> Any:
        coming = asyncio.ensure_future(anext(source, end))
        while not (await asyncio.wait([coming], timeout=_SECONDS_BETWEEN_INTERRUPTS))[0]:
            if call.is_cancelled:
                coming.cancel()
        return end if call.is_cancelled else coming.result()

    def items() -> Iterator[T]:
        while (item := asyncio.run_coroutine_threadsafe(pull(), loop).result()) is not end:
            yield item
        call.confirm_wanted()  # sync must not take a cancellation for the end of the source

    return items()
