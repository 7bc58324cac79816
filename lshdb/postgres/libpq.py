"""The two jobs for which lshdb goes below psycopg's cursors, to libpq: hot statements, and rows of any size."""

from __future__ import annotations

import select
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import psycopg
from psycopg import abc
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult

from lshdb.postgres import interrupts


class Prepared(NamedTuple):
    """A statement whose values come encoded: as text, or in binary where ``formats`` has a 1."""

    name: bytes
    text: bytes
    formats: list[int]  # psycopg 3.2 takes no tuple


class Libpq:
    """It waits in Python, where Ctrl-C is heard. ``before_waiting`` is given poll's events, and may wait for them."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection, self._pgconn = connection, connection.pgconn
        self._loaders: dict[bytes, abc.Transformer] = {}  # by the name of each statement that has been prepared
        self.before_waiting: Callable[[int], None] | None = None
        self._readable = select.poll()
        self._readable.register(self._pgconn.socket, select.POLLIN)

    def hung_up(self) -> bool:
        """An idle connection has something to read only if the server has hung up."""
        return bool(self._readable.poll(0))

    def execute(self, statement: Prepared, values: list[bytes | None]) -> list[tuple[Any, ...]]:
        if (loader := self._loaders.get(statement.name)) is None:
            self._pgconn.send_prepare(statement.name, statement.text)
            self._sole_result()
            loader = self._loaders[statement.name] = Transformer(self._connection)
        self._pgconn.send_query_prepared(statement.name, values, statement.formats, Format.BINARY)
        result = self._sole_result()
        loader.set_pgresult(result, set_loaders=loader.pgresult is None)
        return loader.load_rows(0, result.ntuples, tuple)

    def one_at_a_time(self, query: bytes) -> Iterator[tuple[Any, ...]]:
        """The column names, and then each row as it arrives. A cursor's page would hold many rows, however long."""
        self._pgconn.send_query_params(query, None)
        self._pgconn.set_single_row_mode()
        loader = Transformer(self._connection)
        while (result := self._next_result()) is not None:
            self._check(result)
            if first := loader.pgresult is None:
                yield tuple((result.fname(at) or b"").decode() for at in range(result.nfields))
            loader.set_pgresult(result, set_loaders=first)
            yield from loader.load_rows(0, result.ntuples, tuple)

    def flush(self) -> None:
        """Wait until all that was written has been sent."""
        while self._pgconn.flush():
            if self.before_waiting:
                self.before_waiting(select.POLLIN | select.POLLOUT)
            either = select.poll()
            either.register(self._pgconn.socket, select.POLLIN | select.POLLOUT)
            either.poll()
            self._pgconn.consume_input()

    def _sole_result(self) -> PGresult:
        result = self._next_result()
        assert result is not None
        if result.status == ExecStatus.FATAL_ERROR:
            try:
                self._next_result()
            finally:  # if the server has also hung up, its reason is the better error
                self._check(result)
        self._next_result()
        return result

    def _next_result(self) -> PGresult | None:
        pgconn = self._pgconn
        try:
            self.flush()
            while pgconn.is_busy():
                if self.before_waiting:
                    self.before_waiting(select.POLLIN)
                self._readable.poll()
                pgconn.consume_input()
        except KeyboardInterrupt:
            interrupts.abort(self._connection)
            raise
        return pgconn.get_result()

    @staticmethod
    def _check(result: PGresult) -> None:
        if result.status == ExecStatus.FATAL_ERROR:
            raise error_from_result(result)
