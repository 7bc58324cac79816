"""The little for which lshdb goes below psycopg's cursors, to libpq. It waits in Python, where Ctrl-C is heard."""

import select
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from lshdb.postgres.interrupts import OwnConnection


def has_input(connection: psycopg.Connection[Any]) -> bool:
    """An idle connection has something to read if the server has hung up, or has sent a notification."""
    return _poll(connection, select.POLLIN, milliseconds=0)


def flush(connection: psycopg.Connection[Any]) -> None:
    """Wait until all that was written has been sent."""
    while connection.pgconn.flush():
        _poll(connection, select.POLLIN | select.POLLOUT)
        connection.pgconn.consume_input()


def one_at_a_time(connection: OwnConnection, query: bytes) -> Iterator[tuple[Any, ...]]:
    """The column names, and then each row as it arrives. A cursor's page would hold many rows, however long."""
    connection.pgconn.send_query_params(query, None)
    connection.pgconn.set_single_row_mode()
    loader = Transformer(connection)
    while (result := _next_result(connection)) is not None:
        if result.status == ExecStatus.FATAL_ERROR:
            raise error_from_result(result)
        if first := loader.pgresult is None:
            yield tuple((result.fname(at) or b"").decode() for at in range(result.nfields))
        loader.set_pgresult(result, set_loaders=first)
        yield from loader.load_rows(0, result.ntuples, tuple)


def _next_result(connection: OwnConnection) -> PGresult | None:
    try:
        flush(connection)
        while connection.pgconn.is_busy():
            _poll(connection, select.POLLIN)
            connection.pgconn.consume_input()
    except KeyboardInterrupt:
        connection.abort()
        raise
    return connection.pgconn.get_result()


def _poll(connection: psycopg.Connection[Any], events: int, milliseconds: int | None = None) -> bool:
    poll = select.poll()
    poll.register(connection.pgconn.socket, events)
    return bool(poll.poll(milliseconds))
