"""Runs statements on one connection. It knows nothing of transactions, which ``session`` adds."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from lshdb.errors import UsageError
from lshdb.postgres import adapters
from lshdb.postgres.libpq import ANSWER_SECONDS, OwnConnection
from lshdb.sketch.arrays.ragged import Int64s

# The server takes their types from the statement. A string is sent as text, and bytes in the binary format.
Values: TypeAlias = list[str | bytes | None]


class Executor:
    """Parameters are named, as ``%(name)s``, and may be NumPy arrays. Threads that share it take ``turns``."""

    def __init__(self, connection: psycopg.Connection[Any], turns: AbstractContextManager[Any] | None = None) -> None:
        self.connection = connection
        self.turns = turns or nullcontext()
        self.may_prepare = False
        self.is_stopped = False
        self.times_released = 0  # to its pool, after which it may be another thread's
        self._process = os.getpid()
        self._cursor = self.cursor()
        adapters.register(self._cursor.adapters)

    def cursor(self, is_raw: bool = False) -> psycopg.Cursor[tuple[Any, ...]]:
        """A raw one takes the server's placeholders, such as ``$1``."""
        return (psycopg.RawCursor if is_raw else psycopg.Cursor)(self.connection, row_factory=tuple_row)

    @cached_property
    def keeps_state(self) -> bool:
        """False behind a pooler, where the next transaction may run in another server process.

        A pooler gives itself away by making up its own process ids.
        """
        return bool(self.value("SELECT pg_backend_pid()") == self.connection.info.backend_pid)

    @cached_property
    def _raw_cursor(self) -> psycopg.Cursor[tuple[Any, ...]]:
        cursor = self.cursor(is_raw=True)
        adapters.register_untyped(cursor.adapters)
        return cursor

    @property
    def idle(self) -> bool:
        """Whether it is outside any transaction."""
        return self.connection.pgconn.transaction_status == TransactionStatus.IDLE

    @property
    def inherited(self) -> bool:
        """Whether this process is a fork of the one that opened it. The two share a socket, which is the parent's."""
        return self._process != os.getpid()

    def check_process(self) -> None:
        if self.inherited:
            raise UsageError("This iterator was begun before the process forked. Begin it again in this process.")

    def stop(self) -> None:
        """From any thread: end the running statement, and refuse further ones but for a ``script`` that rolls back."""
        self.is_stopped = True
        if isinstance(self.connection, OwnConnection):
            self.connection.abort()
        elif self.connection.pgconn.transaction_status == TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):
                self.connection.cancel_safe(timeout=ANSWER_SECONDS)

    def _check_usable(self) -> None:
        self.check_process()
        if self.is_stopped:
            raise psycopg.errors.QueryCanceled("the call was cancelled")

    def run(self, statement: Any, **parameters: Any) -> int:
        """Execute one statement, and return the number of rows affected."""
        self._check_usable()
        with self.turns:
            values = {name: adapters.parameter(value) for name, value in parameters.items()}
            return self._cursor.execute(statement, values, prepare=False, binary=True).rowcount

    def script(self, statements: Any) -> None:
        """Execute any number of statements, which take no parameters."""
        self.check_process()
        with self.turns:
            self._cursor.execute(statements, prepare=False)

    def set_for_session(self, name: str, value: str | None) -> None:
        """Change a setting beyond the current transaction. None resets it."""
        self.run("SELECT set_config(%(name)s, %(value)s, false)", name=name, value=value)

    def rows(self, statement: Any, **parameters: Any) -> list[tuple[Any, ...]]:
        self.run(statement, **parameters)
        return self._cursor.fetchall()

    def column(self, statement: Any, **parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(statement, **parameters)]

    def value(self, statement: Any, **parameters: Any) -> Any:
        """The first row's first column, or None if there is no row."""
        rows = self.rows(statement, **parameters)
        return rows[0][0] if rows else None

    def integers(self, statement: Any, **parameters: Any) -> Int64s:
        """Shape (columns, rows), so that it unpacks into columns."""
        rows = self.rows(statement, **parameters)
        width = self._cursor.pgresult.nfields if self._cursor.pgresult else 0
        return np.fromiter(chain.from_iterable(rows), np.int64, len(rows) * width).reshape(-1, width).T

    def call(self, statement: str, values: Values) -> list[tuple[Any, ...]]:
        """For the statements that run very often. They are prepared, and their parameters are numbered."""
        with self.turns:
            return self.send(statement, values).fetchall()

    def send(self, statement: str, values: Values) -> psycopg.Cursor[tuple[Any, ...]]:
        """The first half of ``call``. In a pipeline it does not wait for the rows."""
        self._check_usable()
        return self._raw_cursor.execute(statement, values, prepare=self.may_prepare, binary=True)

    def verbatim(self, statements: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The column names and rows of the last of a user's statements."""
        with self.turns, self.cursor() as cursor:
            adapters.keep_out_of_range_as_text(cursor.adapters)
            cursor.execute(statements.encode(), prepare=False)
            while cursor.nextset():
                pass
            columns = cursor.description
            return ([], []) if columns is None else ([column.name for column in columns], cursor.fetchall())
