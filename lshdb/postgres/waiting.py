"""The one policy for waits and timeouts.

- Writers of a collection wait their turn for as long as it takes, and Ctrl-C ends the wait.
- A server's timeouts are meant for forgotten sessions, so lshdb lifts them in its own transactions.
- While a statement waits for a table's lock, everyone who comes later queues up behind it. Such a lock is
  therefore asked for in brief tries, with pauses that let the others through.
- Every wait but a writer's turn ends after ``PATIENCE_SECONDS``.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg

from lshdb.errors import DatabaseError
from lshdb.postgres.executor import Executor

T = TypeVar("T")

PATIENCE_SECONDS = 10.0
BRIEF_TRY = {"lock_timeout": "50ms"}
LIMITS_ON_WAITS = ("lock_timeout", "statement_timeout")
_PAUSE_SECONDS = 0.2
_HAS_TRANSACTION_TIMEOUT = 170000


def lifted_timeouts(connection: psycopg.Connection[Any]) -> dict[str, str]:
    """The settings that lift the server's timeouts. A limit in the connection's own ``options`` is meant, and stays."""
    names = [name for name in LIMITS_ON_WAITS if name not in connection.info.options]
    names.append("idle_in_transaction_session_timeout")
    if connection.info.server_version >= _HAS_TRANSACTION_TIMEOUT:
        names.append("transaction_timeout")
    return dict.fromkeys(names, "0")


def timeout_behind(executor: Executor, error: psycopg.Error, seconds: float) -> str | None:
    """The setting that ended a statement after so long; None if a person did."""
    name = "lock_timeout" if isinstance(error, psycopg.errors.LockNotAvailable) else "statement_timeout"
    limit = executor.value("SELECT date_part('epoch', current_setting(%(name)s)::interval)", name=name)
    return name if 0 < limit <= seconds else None


def in_brief_tries(attempt: Callable[[], T], tables: str) -> T:
    """Repeat a transaction that locks ``tables`` under ``BRIEF_TRY``, until it gets its locks."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return attempt()
        except psycopg.errors.LockNotAvailable as error:
            if time.monotonic() > deadline:
                raise DatabaseError(
                    f"Another transaction has been using {tables} for {PATIENCE_SECONDS:g} seconds, so lshdb gave up "
                    "rather than hold others up. Try again when it has ended; pg_stat_activity shows it."
                ) from error
        time.sleep(_PAUSE_SECONDS)


def until(condition: Callable[[], object]) -> bool:
    """Return whether the condition came true in time."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_PAUSE_SECONDS)
    return True
