"""Flushes and merges postings beside the writes, on another connection."""

from concurrent.futures import Future

from lshdb.index.generations import Generation, Lock
from lshdb.index.postings import merging
from lshdb.index.postings.run_cache import RunCache
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.threads import Submit

_MOST_UNMERGED = 4  # runs that are written while a merge goes on
_SECONDS_FOR_THE_LOCK = 0.3


def flush_later(connections: Connections, generation: Generation) -> None:
    """For small writes, which leave their postings pending."""

    def task(session: Session) -> bool:
        return merging.flush_pending(session, generation, _SECONDS_FOR_THE_LOCK) and merging.compact(
            session, generation
        )

    connections.later(task)


class Upkeep:
    def __init__(self, connections: Connections, cache: RunCache) -> None:
        self._connections, self._cache = connections, cache
        self._merging: Future[None] | None = None
        self._unmerged = 0

    def after_commit(self, lock: Lock, submit: Submit) -> None:
        """Call it without a connection in hand, since it may wait for a merge that needs one."""
        if not merging.may_be_due(lock):
            return
        self._unmerged += 1
        if self._merging:
            if not self._merging.done() and self._unmerged <= _MOST_UNMERGED:
                return
            self._merging.result()
        elif self._unmerged == 1:  # a load of one batch needs no thread
            return
        self._merging, self._unmerged = submit(self._compact, lock.generation, True), 0

    def finish(self, generation: Generation, written: int) -> bool:
        """Return whether any merge may have been due."""
        if self._merging:
            self._merging.result()
        if may_be_due := bool(self._merging or self._unmerged):
            self._compact(generation, False, written)
        return may_be_due

    def _compact(self, generation: Generation, more_to_come: bool, written: int = 0) -> None:
        with self._connections.session() as session:
            spare = None if more_to_come else self._connections  # until the end, the load keeps the cores busy
            merging.compact(session, generation, more_to_come, written, cache=self._cache, spare=spare)
