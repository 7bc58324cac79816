"""One connection in use, and the statements run on it."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from lshdb.errors import UsageError
from lshdb.postgres import topologies, wire
from lshdb.postgres.dates import keep_out_of_range_as_text
from lshdb.postgres.libpq import Libpq, Prepared
from lshdb.postgres.transactions import Transactions
from lshdb.sketch.arrays.ragged import Array


class Session:
    """Parameters are named, as ``%(name)s``, and may be NumPy arrays. Threads that share it take ``turns``."""

    def __init__(
        self,
        connection: psycopg.Connection[Any],
        transactions: Callable[[Session], Transactions],
        turns: AbstractContextManager[Any] | None = None,
    ) -> None:
        self.connection, self.turns, self._process = connection, turns or nullcontext(), os.getpid()
        self.transactions = transactions(self)
        # Both stay False behind a pooler, where the next transaction may run in another server process.
        self.keeps_state = self.may_prepare = False
        self._cursor = psycopg.Cursor(connection, row_factory=tuple_row)
        wire.register(self._cursor.adapters)

    @cached_property
    def topology(self) -> topologies.SingleServer:
        return topologies.detect(self)

    @cached_property
    def libpq(self) -> Libpq:
        return Libpq(self.connection)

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

    def run(self, statement: Any, **parameters: Any) -> int:
        """Execute one statement, and return the number of rows affected."""
        self.check_process()
        with self.turns:
            values = {name: wire.parameter(value) for name, value in parameters.items()}
            return self._cursor.execute(statement, values, prepare=False, binary=True).rowcount

    def script(self, statements: Any) -> None:
        """Execute any number of statements, which take no parameters."""
        self.check_process()
        with self.turns:
            self._cursor.execute(statements, prepare=False)

    def rows(self, statement: Any, **parameters: Any) -> list[tuple[Any, ...]]:
        self.run(statement, **parameters)
        return self._cursor.fetchall()

    def column(self, statement: Any, **parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(statement, **parameters)]

    def value(self, statement: Any, **parameters: Any) -> Any:
        """The first row's first column, or None if there is no row."""
        rows = self.rows(statement, **parameters)
        return rows[0][0] if rows else None

    def integers(self, statement: Any, **parameters: Any) -> Array:
        """Shape (columns, rows), so that it unpacks into columns."""
        rows = self.rows(statement, **parameters)
        width = self._cursor.pgresult.nfields if self._cursor.pgresult else 0
        return np.fromiter(chain.from_iterable(rows), np.int64, len(rows) * width).reshape(-1, width).T

    def call(self, statement: Prepared, values: list[bytes | None]) -> list[tuple[Any, ...]]:
        """For statements that run very often. Prepared and sent through libpq, a search takes a third less time."""
        if self.may_prepare:
            return self.libpq.execute(statement, values)
        with self.turns:
            return self.send(statement, values).fetchall()

    def send(self, statement: Prepared, values: list[bytes | None]) -> psycopg.RawCursor[tuple[Any, ...]]:
        """``call`` without a prepared statement. In a pipeline it does not wait for the rows."""
        self.check_process()
        cursor = psycopg.RawCursor(self.connection, row_factory=tuple_row)
        wire.register(cursor.adapters)
        typed = [
            None if value is None else wire.Untyped(value) if binary else value.decode()
            for value, binary in zip(values, statement.formats, strict=True)
        ]
        return cursor.execute(statement.text, typed, prepare=False, binary=True)

    def verbatim(self, statements: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The column names and rows of the last of a user's statements."""
        keep_out_of_range_as_text(self._cursor.adapters)
        self.script(statements)
        while self._cursor.nextset():
            pass
        columns = self._cursor.description
        return ([], []) if columns is None else ([column.name for column in columns], self._cursor.fetchall())
