"""One connection in use: its statements, its transactions, and what kind of server it leads to."""

from contextlib import AbstractContextManager
from typing import Any

import psycopg

from lshdb.postgres.executor import Executor
from lshdb.postgres.topologies import SingleServer
from lshdb.postgres.transactions import Transactions


class Session(Executor):
    """``transactions`` is the class that decides whether lshdb commits by itself, or joins the caller's transaction.

    ``turns`` is for a connection that threads or tasks share. It is held around each statement, so that they take
    turns.
    """

    def __init__(
        self,
        connection: psycopg.Connection[Any],
        transactions: type[Transactions],
        turns: AbstractContextManager[Any] | None = None,
    ) -> None:
        super().__init__(connection, turns)
        self.transactions = transactions(self)

    @property
    def topology(self) -> SingleServer:
        return self.transactions.topology
