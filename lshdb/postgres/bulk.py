"""Many rows at once: in by binary COPY, and out through a cursor on the server."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from secrets import token_hex
from typing import Any

import psycopg
from psycopg import capabilities, sql

from lshdb.postgres import adapters, libpq, wire
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import Array, Bools
from lshdb.spool import Spool

_ROWS_AT_A_TIME = 1 << 20
_ROWS_IN_A_CHUNK = 4096


def copy(session: Session, table: str, /, **columns: Array | list[bytes]) -> None:
    """Insert columns of equal length into a table of lshdb's schema."""
    for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_A_TIME):
        part = {name: column[start : start + _ROWS_AT_A_TIME] for name, column in columns.items()}
        copy_rows(session, table, wire.Rows(**part))


def copy_rows(session: Session, table: str, rows: wire.Rows, chosen: Bools | None = None) -> None:
    """Insert encoded rows: all, or those that the mask ``chosen`` marks."""
    if chosen is not None and not chosen.any():
        return
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(
        sql.Identifier("lshdb", table), sql.SQL(", ").join(map(sql.Identifier, rows.names))
    )
    with session.cursor().copy(statement) as stream:
        for piece in rows.stream(chosen):
            libpq.flush(session.connection)  # or libpq would buffer all that the server has not yet read
            stream.write(piece)


def all_rows(session: Session, statement: str, /, **parameters: Any) -> Iterable[tuple[Any, ...]]:
    """They wait in a temporary file, since PostgreSQL gives no parallel workers to a query behind a cursor."""
    if not session.transactions.independent:  # cutting a stream short would abort the caller's transaction
        return chain.from_iterable(pages(session, statement, **parameters))
    return _spooled(session, statement, _ROWS_IN_A_CHUNK, parameters)


def _spooled(session: Session, statement: str, size: int, parameters: dict[str, Any]) -> Spool[tuple[Any, ...]]:
    session.check_process()
    rows = Spool[tuple[Any, ...]](size)
    values = {name: adapters.parameter(value) for name, value in parameters.items()}
    with session.turns, session.cursor() as cursor:
        adapters.register(cursor.adapters)
        chunk = min(size, _ROWS_IN_A_CHUNK) if capabilities.has_stream_chunked() else 1
        stream: Any = cursor.stream(statement, values, binary=True, size=chunk)
        with closing(stream):  # which ends the query, if the file cannot be written
            while page := list(islice(stream, size)):
                rows.extend(page)
    return rows


def pages(
    session: Session, statement: str, size: int = 20_000, /, **parameters: Any
) -> Iterator[list[tuple[Any, ...]]]:
    """A query's rows, ``size`` at a time. Other statements may run between two pages."""
    # In a caller's transaction, the caller may commit between two pages. The cursor must then outlive that commit.
    must_hold = not (session.transactions.independent or session.transactions.is_writing)
    if must_hold and not session.keeps_state:  # the pooler would hand the cursor on to another client
        yield from _spooled(session, statement, size, parameters).pages()
        return
    name = f"lshdb_{token_hex(8)}"
    hold = "WITH HOLD" if must_hold else ""
    times_released = session.times_released
    session.run(f"DECLARE {name} NO SCROLL CURSOR {hold} FOR {statement}", **parameters)
    try:
        while page := session.rows(f"FETCH {size} FROM {name}"):
            yield page
            if len(page) < size:
                break
    finally:
        # An abandoned generator may end after its session has passed to another user. The cursor is gone by then.
        if session.times_released == times_released and not session.inherited:
            _close(session, name)


def _close(session: Session, cursor: str) -> None:
    """A rollback may have closed it already, and an error here would abort the next transaction."""
    with suppress(psycopg.Error):
        if session.value("SELECT true FROM pg_cursors WHERE name = %(name)s", name=cursor):
            session.script(f"CLOSE {cursor}")
