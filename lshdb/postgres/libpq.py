"""The little for which lshdb goes below psycopg's cursors, to libpq and its socket.

That is to end a statement when the server no longer answers, to test an idle connection without a round trip, and to
keep libpq from buffering a whole COPY or a whole result. Every wait is made in Python, where Ctrl-C is heard.
"""

import os
import select
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

ANSWER_SECONDS = 1


class OwnConnection(psycopg.Connection[Any]):
    """A connection that lshdb has opened itself, and so may cut."""

    def abort(self) -> None:
        """Cancel the running statement and cut the connection, which wakes any thread that waits on it."""
        self._ask_to_cancel()
        self._cut()

    def cancel_safe(self, *, timeout: float = ANSWER_SECONDS) -> None:
        """On Ctrl-C psycopg calls this, and then waits for the server's answer. If none comes, the link is cut."""
        self._ask_to_cancel()
        if not _poll(self, select.POLLIN, milliseconds=1000 * ANSWER_SECONDS):
            self._cut()

    def _ask_to_cancel(self) -> None:
        """It asks twice, since the server loses a request that arrives just as a try for a lock runs out."""
        # Before libpq 17 a cancellation has no timeout, and would itself hang on a dead link.
        if psycopg.capabilities.has_cancel_safe():
            with suppress(psycopg.Error):
                for _ in range(2):
                    super().cancel_safe(timeout=ANSWER_SECONDS)

    def _cut(self) -> None:
        with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(self.fileno())) as link:
            link.shutdown(socket.SHUT_RDWR)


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
        is_first = loader.pgresult is None
        if is_first:
            yield tuple((result.fname(at) or b"").decode() for at in range(result.nfields))
        loader.set_pgresult(result, set_loaders=is_first)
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
