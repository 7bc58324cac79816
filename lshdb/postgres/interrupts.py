"""Ending a statement after Ctrl-C, even if the server no longer answers."""

import os
import select
import socket
from contextlib import suppress
from typing import Any

import psycopg

_ANSWER_SECONDS = 1


def abort(connection: psycopg.Connection[Any]) -> None:
    """Cancel the running statement and cut the connection, which wakes any thread that waits on it."""
    cancel(connection)
    _cut(connection)


def end_promptly(connection: psycopg.Connection[Any]) -> None:
    """On Ctrl-C psycopg calls ``cancel_safe`` and then waits for the server's answer. Bound that wait."""

    def cancel_or_cut(*, timeout: float = 0) -> None:
        cancel(connection)
        answer = select.poll()
        answer.register(connection.fileno(), select.POLLIN)
        if not answer.poll(1000 * _ANSWER_SECONDS):
            _cut(connection)

    connection.cancel_safe = cancel_or_cut  # type: ignore[method-assign]


def cancel(connection: psycopg.Connection[Any]) -> None:
    # Before libpq 17 a cancellation has no timeout, and would itself hang on a dead link.
    if psycopg.capabilities.has_cancel_safe():
        with suppress(psycopg.Error):
            psycopg.Connection.cancel_safe(connection, timeout=_ANSWER_SECONDS)


def _cut(connection: psycopg.Connection[Any]) -> None:
    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as link:
        link.shutdown(socket.SHUT_RDWR)
