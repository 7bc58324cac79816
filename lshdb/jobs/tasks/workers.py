"""Where tasks run: in this process, on a pool of processes, on a Dask cluster, or on the caller's own executor.

The pool is loky's. Unlike the standard library's it neither forks, which is unsafe beside threads, nor runs the
caller's script again. It starts with its first task, and no worker outlives the process that started it.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack, suppress
from functools import cache
from threading import Thread
from typing import Any, Generic, NamedTuple, Self, TypeVar

from lshdb import spelling
from lshdb.errors import LshdbError, UsageError, needing_extra
from lshdb.settings import check_count
from lshdb.spelling import option

T = TypeVar("T")

MOST_WORKERS = 100_000
# Work is measured in bytes of plain text, of which one core sketches about 30 million a second.
WORK_WORTH_A_POOL = 24 << 20  # Starting the processes takes about as long as 10 million.
_TASKS_AHEAD_FOR_EACH_WORKER = 8
_RESULTS_HELD_FOR_EACH_WORKER = 32
_SECONDS_TO_REACH_A_SCHEDULER = 10
_SECONDS_BETWEEN_LOOKS_AT_THE_PARENT = 0.2
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # lshdb does no linear algebra, and starting that library's threads takes time.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e12",  # A worker that has met a large document is not leaking.
}
_M_TRIM_THRESHOLD = -1  # These two are parameters of glibc's ``mallopt``.
_M_MMAP_THRESHOLD = -3


class Outcome(NamedTuple, Generic[T]):
    """A task's own error comes back as a value, so any that its future raises is a failure of the executor."""

    result: T | None
    error: Exception | None


class Workers:
    """``count`` is the most processes to use. None stands for every core, if the work is large enough to pay for them.

    With an ``executor`` or a ``scheduler``, it only says for how many workers the job is to be cut up.
    """

    def __init__(self, count: int | None = 1, executor: Executor | None = None, scheduler: str | None = None) -> None:
        if (executor is not None and not callable(getattr(executor, "shutdown", None))) or hasattr(executor, "gather"):
            raise UsageError("executor takes a concurrent.futures.Executor. For Dask, give client.get_executor().")
        if executor is not None and scheduler is not None:
            raise UsageError("Give executor or scheduler, not both.")
        self._asked = None if count is None else check_count(option("workers"), count, 1, MOST_WORKERS)
        self._executor = executor
        self._scheduler = scheduler
        self.are_foreign = executor is not None or scheduler is not None  # They may be on other machines.
        self._unfinished: set[Future[Any]] = set()
        self._closing = ExitStack()
        self.count = 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """No task goes on after this, as far as the executor allows. lshdb's own pool is simply killed."""
        with self._closing:
            if self.are_foreign:
                wait([future for future in self._unfinished.copy() if not future.cancel()])

    @property
    def are_in_this_process(self) -> bool:
        return self.count == 1 and not self.are_foreign

    @property
    def are_ruled_out(self) -> bool:
        """Whether they will be in this process however much work comes."""
        return self._asked == 1 and not self.are_foreign

    @property
    def have_started(self) -> bool:
        return self._executor is not None

    @property
    def backlog(self) -> int:
        """How many small tasks keep them busy while their results are taken in order."""
        return _TASKS_AHEAD_FOR_EACH_WORKER * self.count

    def expect(self, work: int, worthwhile: range = range(1, MOST_WORKERS)) -> None:
        """Settle ``count`` for so much work. It may be called again, as more work comes into view.

        Unless the user has asked for a number, it is one of the ``worthwhile`` ones, or else 1.
        """
        if self._scheduler is not None and self._executor is None:
            self._connect(self._scheduler)
        elif self._asked is not None and (self._asked > 1 or not self.are_foreign):
            self.count = self._asked
        elif self.count == 1 and (self.are_foreign or work >= WORK_WORTH_A_POOL):
            self.count = min(_cores(), worthwhile[-1]) if _cores() >= worthwhile[0] else 1

    def map(self, function: Callable[..., T], calls: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """The results of small tasks, in order. Behind a slow one the others go on, but only a bounded way."""
        unsent = deque(calls)
        sent: deque[Future[Outcome[T]]] = deque()
        while unsent or sent:
            running = [future for future in sent if not future.done()]
            while unsent and len(running) < self.backlog and len(sent) < _RESULTS_HELD_FOR_EACH_WORKER * self.count:
                sent.append(self.submit(function, *unsent.popleft()))
                running.append(sent[-1])
            if sent[0].done():
                yield self.result_of(sent.popleft())
            else:
                wait(running, return_when=FIRST_COMPLETED)

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[Outcome[T]]:
        """Not for ``are_in_this_process``, where the caller simply calls the function."""
        try:
            if self._executor is None:
                self._executor = self._start_pool()
            future = self._executor.submit(_run, function, arguments, spelling.is_for_the_command_line())
        except Exception as error:
            raise _lost(error) from error
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    @staticmethod
    def result_of(future: Future[Outcome[T]]) -> T:
        """Wait for it. The task's error is raised as it would be in this process."""
        try:
            outcome = future.result()
        except Exception as error:
            raise _lost(error) from error
        if outcome.error:
            raise outcome.error
        return outcome.result  # type: ignore[return-value]

    def _start_pool(self) -> Executor:
        from loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(self.count, initializer=_begin_worker, initargs=(os.getpid(),), env=_ENVIRONMENT)
        self._closing.callback(lambda: pool.shutdown(kill_workers=True))
        # Ctrl-C reaches all the processes of a terminal, and only this one should answer it. The workers start with
        # the first task, and inherit this mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            pool.submit(int)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return pool  # type: ignore[no-any-return]

    def _connect(self, scheduler: str) -> None:
        with needing_extra("dask"):
            from distributed import Client
        try:
            client = Client(scheduler, timeout=_SECONDS_TO_REACH_A_SCHEDULER, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise LshdbError(
                f"Cannot reach a Dask scheduler at {scheduler} ({error}). Check its address, and that it is running."
            ) from error
        self._closing.enter_context(client)
        self._executor = client.get_executor(pure=False)
        self.count = max(sum(client.nthreads().values()), self._asked or 1)


@cache
def _cores() -> int:
    from loky import cpu_count  # It minds a container's quota, and the cores that the process is bound to.

    return int(cpu_count())


def _lost(error: Exception) -> LshdbError:
    return LshdbError(
        f"A worker was lost ({type(error).__name__}). The usual cause is a lack of memory. "
        f"Run this again, with more memory or fewer {option('workers')}."
    )


def _run(function: Callable[..., T], arguments: tuple[Any, ...], is_command_line: bool) -> Outcome[T]:
    spelling.follow_caller(is_command_line)
    if "distributed.nanny" in sys.modules and "MALLOC_TRIM_THRESHOLD_" in os.environ:
        _keep_freed_memory()
    try:
        return Outcome(function(*arguments), None)
    except Exception as error:
        if not isinstance(error, LshdbError):  # Its traceback would not survive the way back.
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
        return Outcome(None, error)


def _keep_freed_memory() -> None:
    """Dask has its workers give freed memory back at once, and fetching it again slows ``clean`` by about a tenth."""
    with suppress(AttributeError):  # Only glibc has this.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def _begin_worker(parent: int) -> None:
    def end_with_the_parent() -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS_AT_THE_PARENT)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=end_with_the_parent, daemon=True).start()
