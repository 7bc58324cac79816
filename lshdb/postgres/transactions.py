"""Transactions, and the settings that lshdb's statements run under.

psycopg's ``transaction()`` would take one more round trip for the settings, and its rollback in a forked child would
end the parent's transaction.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any

import psycopg
from psycopg import errors, sql

from lshdb.postgres import topologies, waiting
from lshdb.postgres.executor import Executor, Values

# lshdb's statements are index look-ups with large arrays. A table that is still loading has no statistics,
# and the planner would scan all of it for every batch.
_NO_SCANS = dict.fromkeys(["enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin"], "off")
_PLANNING = _NO_SCANS | {"jit": "off", "max_parallel_workers_per_gather": "0"}


class Transactions:
    """On a connection of lshdb's own, where lshdb begins and commits."""

    independent = True  # a read has a snapshot of its own, and a write its own commit

    def __init__(self, executor: Executor) -> None:
        self.is_writing = False
        self._executor = executor

    @cached_property
    def topology(self) -> topologies.SingleServer:
        return topologies.detect(self._executor)

    def reading(self, snapshot: str | None = None) -> AbstractContextManager[None]:
        """One snapshot for several statements: a new one, or one that another connection has exported."""
        if not self._executor.idle:
            return nullcontext()
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        return self._transaction(f"{begin}; SET TRANSACTION SNAPSHOT {sql.quote(snapshot)}" if snapshot else begin)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All or nothing. Inside another ``writing`` it is part of that one."""
        if self.is_writing:
            yield
            return
        with self._executor.turns, self._atomically():
            self.is_writing = True
            try:
                yield
            finally:
                self.is_writing = False

    def write_at_once(self, statement: str, values: Values) -> list[tuple[Any, ...]]:
        """A write of one statement, which is its own transaction and so takes one round trip.

        It first runs under the server's own timeouts and isolation level. If it loses to those, or to another
        writer, it runs again under lshdb's.
        """
        executor = self._executor
        started = time.monotonic()
        try:
            return executor.call(statement, values)
        except (errors.QueryCanceled, errors.LockNotAvailable) as error:
            if waiting.timeout_behind(executor, error, time.monotonic() - started) not in self._lifted:
                raise
        except (errors.SerializationFailure, errors.DeadlockDetected):
            pass
        while True:
            with suppress(errors.DeadlockDetected), self.writing():
                return executor.call(statement, values)

    def looking_up(self) -> AbstractContextManager[None]:
        """For finding out which collections there are, which leaves no transaction open that was not open before."""
        return nullcontext()

    def enclosed(self) -> AbstractContextManager[None]:
        """For a read that needs ``settings``, which last only inside a transaction."""
        return self.reading()

    def scanning(self) -> AbstractContextManager[None]:
        """Inside ``reading`` or ``writing``: let the planner choose freely, for statements on whole tables."""
        return self.settings(dict.fromkeys(_NO_SCANS, "on") | {"max_parallel_workers_per_gather": "2"})

    @contextmanager
    def settings(self, values: Mapping[str, str]) -> Iterator[None]:
        """Inside a transaction. After an error it is the rollback that restores them."""
        executor = self._executor
        before = executor.rows("SELECT name, current_setting(name) FROM unnest(%(names)s) AS name", names=[*values])
        self.topology.set_local(values)
        yield
        self.topology.set_local(dict(before))

    def _atomically(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED")

    @cached_property
    def _planning(self) -> dict[str, str]:
        return _PLANNING | self.topology.settings

    @cached_property
    def _own_settings(self) -> dict[str, str]:
        return self._planning | self._lifted

    @property
    def _lifted(self) -> dict[str, str]:
        """The settings that switch the server's timeouts off. ``waiting`` says why."""
        return waiting.lifted_timeouts(self._executor.connection)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self._undone_by("ROLLBACK"):
            self.topology.set_local(self._own_settings, after=f"{begin};")
            yield
        self._executor.script("COMMIT")

    @contextmanager
    def _undone_by(self, rollback: str) -> Iterator[None]:
        try:
            yield
        except BaseException:
            if not self._executor.inherited:
                with suppress(psycopg.Error):
                    self._executor.script(rollback)
            raise
