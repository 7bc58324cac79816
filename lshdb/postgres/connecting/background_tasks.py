"""Upkeep of the index in a thread of its own, so that the write which makes it due is not kept waiting."""

import logging
import time
from collections.abc import Callable
from threading import Lock, Thread

from lshdb.errors import LshdbError
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.threads import try_to_start

_REST_SECONDS = 5  # after one that gave up or failed


class BackgroundTasks:
    """One at a time. A task is safe to kill and to leave out, since a later write asks for it again."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._starting = Lock()
        self._resting_until = 0.0
        self._thread: Thread | None = None

    def start(self, task: Callable[[Session], bool]) -> None:
        """The task returns False if it gave up. Nothing is started while another runs, or just after one has failed."""
        with self._starting:
            if time.monotonic() >= self._resting_until and not (self._thread and self._thread.is_alive()):
                # No daemon: a short program that ended first would leave the work undone every time.
                self._thread = Thread(target=self._run, args=[task], name="lshdb-upkeep", daemon=False)
                try_to_start(self._thread)

    def finish(self) -> None:
        if self._thread and self._thread.is_alive():
            self._thread.join()

    def _run(self, task: Callable[[Session], bool]) -> None:
        try:
            with self._connections.session() as session:
                if task(session):
                    return
        except LshdbError as error:
            logging.getLogger("lshdb").warning("Upkeep is put off. %s", error)
        self._resting_until = time.monotonic() + _REST_SECONDS
