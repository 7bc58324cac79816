"""lshdb's own kind of connection, whose statement can be ended even if the server no longer answers."""

import os
import select
import socket
from contextlib import suppress
from typing import Any

import psycopg

ANSWER_SECONDS = 1


class OwnConnection(psycopg.Connection[Any]):
    def abort(self) -> None:
        """Cancel the running statement and cut the connection, which wakes any thread that waits on it."""
        self._ask_to_cancel()
        self._cut()

    def cancel_safe(self, *, timeout: float = ANSWER_SECONDS) -> None:
        """On Ctrl-C psycopg calls this, and then waits for the server's answer. If none comes, the link is cut."""
        self._ask_to_cancel()
        answer = select.poll()
        answer.register(self.fileno(), select.POLLIN)
        if not answer.poll(1000 * ANSWER_SECONDS):
            self._cut()

    def _ask_to_cancel(self) -> None:
        # Before libpq 17 a cancellation has no timeout, and would itself hang on a dead link.
        if psycopg.capabilities.has_cancel_safe():
            with suppress(psycopg.Error):
                super().cancel_safe(timeout=ANSWER_SECONDS)

    def _cut(self) -> None:
        with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(self.fileno())) as link:
            link.shutdown(socket.SHUT_RDWR)
