"""One connection in use: statements, COPY, cursors and transactions."""

from __future__ import annotations

import select
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, cached_property
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import psycopg
from psycopg import abc, sql
from psycopg.adapt import Transformer
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.rows import tuple_row

from lshdb.dates import keep_out_of_range_as_text
from lshdb.sketch.ragged import Array
from lshdb.store import wire

# lshdb's statements are index look-ups with large arrays. A table that is still loading has no statistics,
# and the planner would scan all of it for every batch.
_NO_SCANS = dict.fromkeys(["enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin"], "off")
_PLANNING = _NO_SCANS | {"jit": "off", "max_parallel_workers_per_gather": "0"}
# Without it, Citus makes the writers of different collections wait for each other.
_COMMUTATIVE = {"citus.all_modifications_commutative": "on"}
_PROPAGATE = "citus.propagate_set_commands"
_cursor_numbers = count()
# Looked up once: reaching into an Enum takes as long as a call.
_BINARY, _TUPLES_OK, _IDLE = Format.BINARY, ExecStatus.TUPLES_OK, TransactionStatus.IDLE


class Call(NamedTuple):
    """A statement whose values come encoded: as text, or in binary where ``formats`` has a 1."""

    name: bytes
    text: bytes
    formats: tuple[int, ...]


class Session:
    """``guard`` is given for a lent connection, whose threads must take turns."""

    def __init__(self, connection: psycopg.Connection[Any], guard: AbstractContextManager[Any] | None = None) -> None:
        self.connection, self.lent = connection, guard is not None
        self.direct = self.may_prepare = False  # direct: no pooler stands in between
        self._guard = guard or nullcontext()
        self._cursor = psycopg.Cursor(connection, row_factory=tuple_row)
        self._writing = False
        self._loaders: dict[bytes, abc.Transformer] = {}  # one for each prepared statement
        wire.register(self._cursor.adapters)

    @property
    def idle(self) -> bool:
        return self.connection.pgconn.transaction_status == _IDLE

    def hung_up(self) -> bool:
        """An idle connection has something to read only if the server has hung up."""
        return bool(self._poller.poll(0))

    @cached_property
    def _poller(self) -> select.poll:
        poller = select.poll()
        poller.register(self.connection.pgconn.socket, select.POLLIN)
        return poller

    def run(self, statement: Any, **parameters: Any) -> int:
        """Execute, and return the number of rows affected."""
        with self._guard:
            values = {name: wire.parameter(value) for name, value in parameters.items()}
            return self._cursor.execute(statement, values, prepare=False, binary=True).rowcount

    def script(self, statements: Any) -> None:
        with self._guard:
            self._cursor.execute(statements, prepare=False)

    def rows(self, statement: Any, **parameters: Any) -> list[tuple[Any, ...]]:
        self.run(statement, **parameters)
        return self._cursor.fetchall()

    def column(self, statement: Any, **parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(statement, **parameters)]

    def value(self, statement: Any, **parameters: Any) -> Any:
        rows = self.rows(statement, **parameters)
        return rows[0][0] if rows else None

    def integers(self, statement: Any, **parameters: Any) -> Array:
        """Shape (columns, rows), so that it unpacks into columns."""
        rows = self.rows(statement, **parameters)
        width = self._cursor.pgresult.nfields if self._cursor.pgresult else 0
        return np.fromiter(chain.from_iterable(rows), np.int64, len(rows) * width).reshape(-1, width).T

    def verbatim(self, statements: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The column names and rows of the last of a user's statements."""
        keep_out_of_range_as_text(self._cursor.adapters)
        self.script(statements)
        while self._cursor.nextset():
            pass
        columns = self._cursor.description
        return ([], []) if columns is None else ([column.name for column in columns], self._cursor.fetchall())

    def call(self, statement: Call, values: list[bytes | None], brief: bool) -> list[tuple[Any, ...]]:
        """For statements that run very often. A ``brief`` one is prepared and sent through libpq directly.

        That saves a fifth of a search's time, but cannot be interrupted.
        """
        connection = self.connection.pgconn
        if brief and self.may_prepare:
            if (loader := self._loaders.get(statement.name)) is None:
                connection.prepare(statement.name, statement.text)
                loader = self._loaders[statement.name] = Transformer(self.connection)
            result = connection.exec_prepared(statement.name, values, statement.formats, _BINARY)  # type: ignore[arg-type]
            if result.status == _TUPLES_OK:
                loader.set_pgresult(result, set_loaders=loader.pgresult is None)
                return loader.load_rows(0, result.ntuples, tuple)
        # After a failure too: this way raises the right error.
        with self._guard:
            cursor = psycopg.RawCursor(self.connection, row_factory=tuple_row)
            wire.register(cursor.adapters)
            typed = [
                None if value is None else wire.Untyped(value) if binary else value.decode()
                for value, binary in zip(values, statement.formats, strict=True)
            ]
            return cursor.execute(statement.text, typed, prepare=False, binary=True).fetchall()

    def copy(self, table: str, /, **columns: wire.Column) -> None:
        if len(next(iter(columns.values()))):
            self.copy_rows(table, wire.Rows(**columns))

    def copy_rows(self, table: str, rows: wire.Rows, chosen: Array | None = None) -> None:
        if chosen is not None and not chosen.any():
            return
        statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(
            sql.Identifier("lshdb", table), sql.SQL(", ").join(map(sql.Identifier, rows.names))
        )
        with self._cursor.copy(statement) as copy:
            for piece in rows.stream(chosen):
                copy.write(piece)

    def stream(self, statement: str, size: int = 20_000, /, **parameters: Any) -> Iterator[list[tuple[Any, ...]]]:
        """Pages of rows from a cursor on the server. Other statements may run between pages."""
        name = f"lshdb_{next(_cursor_numbers)}"
        # The owner of a lent connection may commit between two pages.
        hold = "WITH HOLD" if self.lent else ""
        self.run(f"DECLARE {name} NO SCROLL CURSOR {hold} FOR {statement}", **parameters)
        try:
            while page := self.rows(f"FETCH {size} FROM {name}"):
                yield page
                if len(page) < size:
                    break
        finally:
            # A rollback has closed it already, and an error here would abort the next transaction.
            with suppress(psycopg.Error):
                if self.value("SELECT true FROM pg_cursors WHERE name = %(name)s", name=name):
                    self.script(f"CLOSE {name}")

    def reading(self) -> AbstractContextManager[None]:
        """One snapshot for several statements. A lent connection keeps its owner's isolation level."""
        if self.lent or not self.idle:
            return nullcontext()
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All or nothing. Inside the transaction of a lent connection this is a savepoint, never a commit."""
        if self._writing:
            yield
            return
        with self._guard:
            own = self.connection.autocommit and self.idle
            with self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED") if own else self._savepoint():
                self._writing = True
                try:
                    yield
                finally:
                    self._writing = False

    @contextmanager
    def scanning(self) -> Iterator[None]:
        """Inside ``reading`` or ``writing``: let the planner choose freely, for statements on whole tables."""
        with self.settings(dict.fromkeys(_NO_SCANS, "on")) if self._writing or not self.lent else nullcontext():
            yield

    @contextmanager
    def settings(self, values: Mapping[str, str]) -> Iterator[None]:
        """Inside a transaction. After an error it is the rollback that restores them."""
        before = dict(self.rows("SELECT name, current_setting(name) FROM unnest(%(names)s) AS name", names=[*values]))
        self._set(values)
        yield
        self._set(before)

    @cached_property
    def has_citus(self) -> bool:
        return bool(self.value("SELECT true FROM pg_extension WHERE extname = 'citus'"))

    def _set(self, values: Mapping[str, str], first: str = "") -> None:
        if not self.has_citus:
            self.script(first + ";".join(map(_set_local, values.items())))
            return
        # Citus passes a setting on to its workers by sending them the whole message that it came in.
        self.script(first + _set_local((_PROPAGATE, "local")))
        for setting in values.items():
            self.script(_set_local(setting))
        self.script(f"SET LOCAL {_PROPAGATE} TO DEFAULT")

    @property
    def _planning(self) -> dict[str, str]:
        return _PLANNING | _COMMUTATIVE if self.has_citus else _PLANNING

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self._undone_by("ROLLBACK"):
            self._set(self._planning, f"{begin};")
            yield
        self.script("COMMIT")

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        self.script("SAVEPOINT lshdb")
        with self._undone_by("ROLLBACK TO lshdb; RELEASE lshdb"), self.settings(self._planning):
            yield
        self.script("RELEASE lshdb")

    @contextmanager
    def _undone_by(self, rollback: str) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(psycopg.Error):
                self.script(rollback)
            raise


@cache
def _set_local(setting: tuple[str, str]) -> str:
    return f"SET LOCAL {setting[0]} = {sql.quote(setting[1])}"
