"""Many rows at once: in by binary COPY, and out through a cursor on the server."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, count, islice
from typing import Any

import psycopg
from psycopg import capabilities, sql
from psycopg.rows import tuple_row

from lshdb.postgres import wire
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import Array
from lshdb.spool import Spool

_ROWS_AT_A_TIME = 1 << 20
_ROWS_IN_A_CHUNK = 4096
_cursor_numbers = count()


def copy(session: Session, table: str, /, **columns: Array | list[bytes]) -> None:
    """Insert columns of equal length into a table of lshdb's schema."""
    for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_A_TIME):
        part = {name: column[start : start + _ROWS_AT_A_TIME] for name, column in columns.items()}
        copy_rows(session, table, wire.Rows(**part))


def copy_rows(session: Session, table: str, rows: wire.Rows, chosen: Array | None = None) -> None:
    """Insert encoded rows: all, or those that the mask ``chosen`` marks."""
    if chosen is not None and not chosen.any():
        return
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(
        sql.Identifier("lshdb", table), sql.SQL(", ").join(map(sql.Identifier, rows.names))
    )
    with psycopg.Cursor(session.connection).copy(statement) as stream:
        for piece in rows.stream(chosen):
            session.libpq.flush()  # or libpq would buffer all that the server has not yet read
            stream.write(piece)


def all_rows(session: Session, statement: str, /, **parameters: Any) -> Iterable[tuple[Any, ...]]:
    """They wait in a temporary file, since a query behind a cursor cannot run in several processes."""
    if not session.transactions.independent:  # cutting a stream short would abort the caller's transaction
        return chain.from_iterable(pages(session, statement, **parameters))
    session.check_process()
    rows, size = Spool[tuple[Any, ...]](_ROWS_IN_A_CHUNK), _ROWS_IN_A_CHUNK
    with session.turns, psycopg.Cursor(session.connection, row_factory=tuple_row) as cursor:
        stream: Any = cursor.stream(
            statement, parameters, binary=True, size=size if capabilities.has_stream_chunked() else 1
        )
        with closing(stream):  # which ends the query, if the file cannot be written
            while page := list(islice(stream, size)):
                rows.extend(page)
    return rows


def pages(
    session: Session, statement: str, size: int = 20_000, /, **parameters: Any
) -> Iterator[list[tuple[Any, ...]]]:
    """A query's rows, ``size`` at a time. Other statements may run between two pages."""
    name = f"lshdb_{next(_cursor_numbers)}"
    # In a caller's transaction, the caller may commit between two pages.
    hold = "" if session.transactions.independent else "WITH HOLD"
    session.run(f"DECLARE {name} NO SCROLL CURSOR {hold} FOR {statement}", **parameters)
    try:
        while page := session.rows(f"FETCH {size} FROM {name}"):
            yield page
            if len(page) < size:
                break
    finally:
        # A rollback has closed it already, and an error here would abort the next transaction.
        with suppress(psycopg.Error):
            if not session.inherited and session.value("SELECT true FROM pg_cursors WHERE name = %(name)s", name=name):
                session.script(f"CLOSE {name}")
