"""Runs a chain of stages, each of which may have a thread with a short queue before it.

A stage is a function from one message to any number of messages for the next stage. A stage that has no thread runs
in the thread of the stage before it, so the same chain also works with no threads at all.

An error travels down the chain like a message. Whatever was ahead of it is thus finished first, and the caller meets
the errors in the order of the work.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from queue import SimpleQueue
from threading import Event, Lock, Semaphore, Thread
from typing import Any, NamedTuple, Self

from lshdb.postgres.connecting.connections import Connections
from lshdb.threads import try_to_start

_END = object()  # It follows the last message down the chain.
_CLOSE = object()  # It ends one stage's thread.


class _Failure(NamedTuple):
    error: BaseException


class Stage:
    """``backlog`` is how many messages may wait for its thread.

    With none, a sender waits until its message is taken.
    """

    def __init__(self, work: Callable[[Any], Iterable[Any]], backlog: int = 0) -> None:
        self.thread: Thread | None = None
        self._work = work
        self._queue: SimpleQueue[Any] = SimpleQueue()
        self._room = Semaphore(backlog)
        self._is_done = False

    def connect(self, pass_on: Callable[[Any], None], abandoned: Event) -> None:
        self._pass_on = pass_on
        self._abandoned = abandoned

    def start_thread(self) -> None:
        """It may be called while messages flow. If no thread can be had, the stage goes on without one."""
        if self.thread is None:
            thread = Thread(target=self._serve, name="lshdb-stage", daemon=True)
            if try_to_start(thread):
                self.thread = thread

    def put(self, message: Any) -> None:
        if self.thread is None:
            self._handle(message)
            return
        self._queue.put(message)
        if not self._abandoned.is_set():
            self._room.acquire()

    def close(self) -> None:
        """Once the work is abandoned: end its thread after the present message, and free a sender that waits."""
        self._queue.put(_CLOSE)
        self._room.release()

    def _serve(self) -> None:
        while self._handle_next():
            pass

    def _handle_next(self) -> bool:
        """Return whether to go on. No reference to the message outlives this call, since a message may be large."""
        message = self._queue.get()
        self._room.release()
        if message is _CLOSE:
            return False
        self._handle(message)
        return True

    def _handle(self, message: Any) -> None:
        """After an error or the end, later messages are dropped."""
        if message is _END or isinstance(message, _Failure):
            self._is_done = True
            self._pass_on(message)
        elif not (self._is_done or self._abandoned.is_set()):
            try:
                for result in self._work(message):
                    self._pass_on(result)
            except (KeyboardInterrupt, SystemExit):
                raise  # A signal is raised in the caller's thread, and must not wait behind the queued work.
            except BaseException as error:
                self._is_done = True
                self._pass_on(_Failure(error))


class Pipeline:
    """The caller puts messages into the first stage, and takes the last stage's results in its own thread.

    Leaving the ``with`` block abandons the work that is still queued. After Ctrl-C it also ends running statements.
    """

    def __init__(self, stages: Sequence[Stage], connections: Connections) -> None:
        self._stages = stages
        self._connections = connections
        self._results: SimpleQueue[Any] = SimpleQueue()
        self._abandoned = Event()
        self._timer: Thread | None = None
        self._putting = Lock()  # The caller and the timer take turns.
        self._last_put = time.monotonic()
        for stage, following in pairwise(stages):
            stage.connect(following.put, self._abandoned)
        stages[-1].connect(self._results.put, self._abandoned)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._abandoned.set()
        # Each stage is closed directly, since the one before it may be stuck in a statement.
        for stage in self._stages:
            stage.close()
        threads = [self._timer, *(stage.thread for stage in self._stages)]
        self._connections.wait_for(list(filter(None, threads)), interrupt=isinstance(error, KeyboardInterrupt))

    def put(self, message: Any) -> None:
        with self._putting:
            self._stages[0].put(message)
            self._last_put = time.monotonic()

    def put_when_idle(self, message: Any, seconds: float) -> None:
        """From now on, put this message in whenever the caller has put none for so long. A thread watches for that."""

        def watch() -> None:
            while not self._abandoned.wait(max(self._last_put + seconds - time.monotonic(), 0)):
                with self._putting:
                    if time.monotonic() >= self._last_put + seconds:
                        self._stages[0].put(message)
                        self._last_put = time.monotonic()

        timer = Thread(target=watch, name="lshdb-timer", daemon=True)
        if try_to_start(timer):
            self._timer = timer

    def has_results(self) -> bool:
        return not self._results.empty()

    def results_so_far(self) -> Iterator[Any]:
        """It raises a stage's error."""
        while self.has_results():
            yield self._checked(self._results.get())

    def remaining_results(self) -> Iterator[Any]:
        """Wait for the results of all that was put in. Nothing can be put in afterwards."""
        self.put(_END)
        while not self._abandoned.is_set() and (result := self._results.get()) is not _END:
            yield self._checked(result)

    def _checked(self, result: Any) -> Any:
        if isinstance(result, _Failure):
            self._abandoned.set()
            raise result.error
        return result
