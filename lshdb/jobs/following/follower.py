"""The long-running half of ``follow``: it applies the queue of changed keys, sleeps until woken, and reconnects.

A trigger on the user's table fills that queue. Where a trigger is missing or does not always fire, changes can be
missed. The follower then compares every row from time to time.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg

from lshdb.errors import DatabaseError, LshdbError, SchemaError
from lshdb.index import generations
from lshdb.index.follow import queue, rows, tables, triggers
from lshdb.index.follow.tables import Follow
from lshdb.index.generations import Generation
from lshdb.index.load_cache import LoadCache
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.results import SyncResult

logger = logging.getLogger("lshdb")
# Notifications do not pass a pooler, and Citus turns them off, so the queue is also polled.
_POLL_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 5
_SECONDS_BETWEEN_REPORTS = 5
# The beginnings of the SQLSTATEs that are worth another try.
_PASSING_FAULTS = (
    "08",  # The connection was lost.
    "25P03",  # It was idle for too long.
    "40",  # Two transactions conflicted.
    "53",  # The server ran out of some resource.
    "55P03",  # A lock did not come in time.
    "57",  # The server is shutting down.
)
# After comparing every row, it rests for twenty times as long as that took, and for at least five seconds.
_REST_FACTOR = 20
_SHORTEST_REST_SECONDS = 5


class Follower:
    """It runs until ``stop`` is set; or with ``once``, until the queue is empty."""

    def __init__(
        self,
        connections: Connections,
        name: str,
        once: bool,
        stop: threading.Event,
        on_change: Callable[[SyncResult], None] | None,
    ) -> None:
        self._connections = connections
        self._name = name
        self._once = once
        self._stop = stop
        self._on_change = on_change
        self._total = SyncResult(0, 0, 0, 0)
        self._retry_seconds = _POLL_SECONDS
        self._next_report = 0.0
        self._cache = LoadCache()
        self._comparisons = _Comparisons()

    def run(self) -> SyncResult:
        while not self._stop.is_set():
            try:
                self._follow_while_connected()
                break
            except DatabaseError as error:
                if self._once or not _may_pass(error):
                    raise
                first_sentence, _, _ = str(error).partition(". ")
                logger.warning("%s. Trying again.", first_sentence)
                self._stop.wait(self._retry_seconds)
                self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)
        return self._total

    def _follow_while_connected(self) -> None:
        with self._connections.session() as session, self._listening(session) as wait_for_a_change:
            while not self._stop.is_set():
                if self._step(session):
                    continue
                if self._once:
                    break
                wait_for_a_change()
            queue.report(session, self._name, is_running=None if self._once else False)

    def _report(self, session: Session) -> None:
        """For the view ``lshdb.health``. A run with ``once`` does not say whether another follower is running."""
        if time.monotonic() >= self._next_report:
            queue.report(session, self._name, is_running=None if self._once else True)
            self._next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS

    def _step(self, session: Session) -> bool:
        """Apply some of the queue, in one transaction. Return whether there was anything to do."""
        generation = generations.live(session, self._name)
        follow = tables.find(session, generation.follow)
        if follow is None:
            raise LshdbError(f'The collection "{self._name}" no longer follows a table.')
        self._report(session)
        is_due = self._comparisons.is_due
        unwatched_tables = triggers.watch(session, follow, mend=is_due)
        if unwatched_tables and is_due:
            self._comparisons.begin(session, follow, unwatched_tables[0])

        result = self._apply_some(session, generation, follow)
        self._retry_seconds = _POLL_SECONDS
        if result:
            self._total = SyncResult(*map(sum, zip(self._total, result, strict=True)))
            if self._on_change and (result.added or result.updated or result.removed or result.rejected):
                self._on_change(result)
        # A busy table's queue is never empty, so there a comparison counts as done once the queue is short.
        if self._comparisons.is_running and (not result or (not self._once and queue.is_short(session, follow.id))):
            self._comparisons.end()
        return result is not None

    def _apply_some(self, session: Session, generation: Generation, follow: Follow) -> SyncResult | None:
        """The cache lasts only from one large and successful step to the next, so an idle follower holds no memory."""
        cache = self._cache
        self._cache = LoadCache()
        cache.postings.blooms.refresh(session, generation)
        with self._connections.background() as submit:
            result = queue.apply_some(session, self._name, follow.id, cache, submit)
        written = result.added + result.updated if result else 0
        if written > rows.KEYS_AT_A_TIME // 2:
            cache.postings.blooms.expect(written, fraction_read=None)
            self._cache = cache
        return result

    @contextmanager
    def _listening(self, session: Session) -> Iterator[Callable[[], object]]:
        """Gives the function that waits for a change, or for the next poll."""
        if self._once or not session.keeps_state:
            yield lambda: self._stop.wait(_POLL_SECONDS)
            return
        session.script(f"LISTEN {triggers.CHANNEL}")
        try:
            yield lambda: list(session.connection.notifies(timeout=_POLL_SECONDS, stop_after=1))
        finally:
            with suppress(psycopg.Error):
                session.script(f"UNLISTEN {triggers.CHANNEL}")


def _may_pass(error: DatabaseError) -> bool:
    """An error without an SQLSTATE comes from the client's side, as when the server cannot be reached."""
    state = getattr(error.__cause__, "sqlstate", None)
    return not isinstance(error, SchemaError) and (not state or state.startswith(_PASSING_FAULTS))


class _Comparisons:
    """When to compare every row. That is done by queueing them all, so it ends some steps later."""

    def __init__(self) -> None:
        self._began: float | None = None
        self._next_at = 0.0
        self._has_warned = False

    @property
    def is_running(self) -> bool:
        return self._began is not None

    @property
    def is_due(self) -> bool:
        return not self.is_running and time.monotonic() > self._next_at

    def begin(self, session: Session, follow: Follow, unwatched_table: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "The trigger lshdb_follow_%d on %s is missing or does not always fire, so every row is compared now "
                "and then. To spare that, follow once as the owner of both the table and lshdb's schema, with the "
                "trigger enabled.",
                follow.id,
                unwatched_table,
            )
        queue.request_resync(session, follow.id)
        self._began = time.monotonic()

    def end(self) -> None:
        now = time.monotonic()
        took = now - (self._began or now)
        self._next_at = now + max(_REST_FACTOR * took, _SHORTEST_REST_SECONDS)
        self._began = None
