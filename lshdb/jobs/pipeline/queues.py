"""Runs a chain of stages, each of which may have a thread with a short queue before it.

A stage is a function from one message to any number of messages for the next stage. A stage that has no thread runs
in the thread of the stage before it, so the same chain also works with no threads at all.

An error travels down the chain like a message. Whatever was ahead of it is thus finished first, and the caller meets
the errors in the order of the work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from queue import Empty, SimpleQueue
from threading import Event, Semaphore, Thread
from typing import Any, NamedTuple, Self

from lshdb.postgres.connecting.connections import Connections
from lshdb.threads import try_to_start

IDLE = object()  # the message that a stage gets when its ``idle_seconds`` have passed without another
_CLOSE = object()  # the last message


class _Failure(NamedTuple):
    error: BaseException


class Stage:
    """``backlog`` is how many messages may wait for its thread.

    With none, a sender waits until its message is taken.
    """

    def __init__(
        self, work: Callable[[Any], Iterable[Any]], backlog: int = 0, idle_seconds: float | None = None
    ) -> None:
        self.thread: Thread | None = None
        self._work = work
        self._idle_seconds = idle_seconds
        self._queue: SimpleQueue[Any] = SimpleQueue()
        self._room = Semaphore(backlog)
        self._has_failed = False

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
        if message is not _CLOSE:
            self._room.acquire()

    def _serve(self) -> None:
        while self._handle(self._next_message()):
            pass

    def _next_message(self) -> Any:
        try:
            message = self._queue.get(timeout=self._idle_seconds)
        except Empty:
            return IDLE
        self._room.release()
        return message

    def _handle(self, message: Any) -> bool:
        """Return whether more messages will come.

        After an error they are dropped, so that no sender is left waiting.
        """
        if message is _CLOSE or isinstance(message, _Failure):
            self._has_failed = True
            self._pass_on(message)
        elif not (self._has_failed or self._abandoned.is_set()):
            try:
                for result in self._work(message):
                    self._pass_on(result)
            except BaseException as error:
                self._has_failed = True
                self._pass_on(_Failure(error))
        return message is not _CLOSE


class Pipeline:
    """The caller puts messages into the first stage, and takes the last stage's results in its own thread.

    Leaving the ``with`` block abandons the work that is still queued. After Ctrl-C it also ends running statements.
    """

    def __init__(self, stages: Sequence[Stage], connections: Connections) -> None:
        self._stages = stages
        self._connections = connections
        self._results: SimpleQueue[Any] = SimpleQueue()
        self._abandoned = Event()
        self._is_closed = False
        for stage, following in pairwise(stages):
            stage.connect(following.put, self._abandoned)
        stages[-1].connect(self._results.put, self._abandoned)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._abandoned.set()
        self._close()
        threads = [stage.thread for stage in self._stages if stage.thread]
        self._connections.wait_for(threads, interrupt=isinstance(error, KeyboardInterrupt))

    def put(self, message: Any) -> None:
        self._stages[0].put(message)

    def has_results(self) -> bool:
        return not self._results.empty()

    def results_so_far(self) -> Iterator[Any]:
        """It raises a stage's error."""
        while self.has_results():
            yield self._checked(self._results.get())

    def remaining_results(self) -> Iterator[Any]:
        """Wait for the results of all that was put in. Nothing can be put in afterwards."""
        self._close()
        while not self._abandoned.is_set() and (result := self._results.get()) is not _CLOSE:
            yield self._checked(result)

    def _checked(self, result: Any) -> Any:
        if isinstance(result, _Failure):
            self._abandoned.set()
            raise result.error
        return result

    def _close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self.put(_CLOSE)
