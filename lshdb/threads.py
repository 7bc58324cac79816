"""Work beside the caller, in a thread if one can be had.

``concurrent.futures`` refuses work once the main thread has ended. lshdb may still be called then, from ``atexit`` or
from a thread that outlives the main one.
"""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any, TypeAlias

# Starts a function with its arguments, as ``Executor.submit`` does.
Submit: TypeAlias = Callable[..., Future[Any]]


def try_to_start(thread: Thread) -> bool:
    """From Python 3.12 on, no thread starts while the interpreter shuts down."""
    try:
        thread.start()
    except RuntimeError:
        return False
    return True


def run_at_once(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """A ``Submit`` that uses no thread."""
    done: Future[Any] = Future()
    done.set_result(function(*arguments))
    return done


class Worker:
    """Runs functions one after another. Each has a thread, which first waits for the thread before it."""

    def __init__(self) -> None:
        self.threads: list[Thread] = []  # those that may still be running
        self._is_abandoned = False

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        earlier = [thread for thread in self.threads if thread.is_alive()]

        def run() -> None:
            for thread in earlier:
                thread.join()
            try:
                future.set_result(None if self._is_abandoned else function(*arguments))
            except BaseException as error:
                future.set_exception(error)

        thread = Thread(target=run, name="lshdb")
        self.threads = [*earlier, thread]
        if not try_to_start(thread):
            run()
        return future

    def abandon(self) -> None:
        """Skip the functions that have not begun."""
        self._is_abandoned = True
