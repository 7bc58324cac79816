"""Everything that lshdb does differently on a Citus cluster than on one server.

Citus spreads the large tables over worker nodes. A transaction then commits on the coordinator first and on the workers
afterwards, and no snapshot spans them. So a reader may see half of a commit, and a node that stops may leave one half
done. The rest of lshdb calls these methods wherever that matters. On one server most of them do nothing.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from functools import cache
from typing import ClassVar

from psycopg import sql

from lshdb.errors import LshdbError
from lshdb.postgres.executor import Executor
from lshdb.postgres.statements import Statements

SQL = Statements(__file__)
_PROPAGATE = "citus.propagate_set_commands"


def detect(executor: Executor) -> SingleServer:
    return Citus(executor) if executor.value(SQL.has_citus) else SingleServer(executor)


class SingleServer:
    settings: ClassVar[dict[str, str]] = {}  # for each of lshdb's transactions
    has_snapshots = True  # whether a transaction sees all tables as they were at one moment
    seconds_for_readers = 0  # Without snapshots, rows that go out of use must stay for so long, for running searches.

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def set_local(self, values: Mapping[str, str], after: str = "") -> None:
        """Change settings until the transaction ends. The statement ``after`` goes first, in the same round trip."""
        self._executor.script(after + ";".join(map(_set_local, values.items())))

    def recover(self) -> None:
        """Before a write: finish any commit that a stopped node left half done."""

    def await_commits(self, table: str) -> None:
        """Wait for the workers' half of the commits of all transactions that have written to ``table``."""

    def export_snapshot(self) -> str | None:
        """The name under which another connection can read what this transaction sees, if it can."""
        return str(self._executor.value("SELECT pg_export_snapshot()"))

    def outlast_readers(self) -> None:
        time.sleep(self.seconds_for_readers)

    def is_distributed(self, table: str) -> bool:
        return False

    def check_distributable(self) -> None:
        raise LshdbError(
            "This database has no Citus. On a Citus coordinator, run CREATE EXTENSION citus and add workers first."
        )

    def table_bytes(self, tables: Iterable[str]) -> dict[str, int]:
        """The size of each of these tables of lshdb's schema, with its indexes."""
        return dict(self._executor.rows(SQL.table_bytes, tables=list(tables)))

    def node_bytes(self) -> dict[str, int]:
        """How much of lshdb's schema each worker holds."""
        return {}


class Citus(SingleServer):
    # Without it, Citus makes the writers of different collections wait for each other.
    settings: ClassVar[dict[str, str]] = {"citus.all_modifications_commutative": "on"}
    has_snapshots = False
    seconds_for_readers = 2

    def set_local(self, values: Mapping[str, str], after: str = "") -> None:
        # Citus passes a setting on to its workers by sending them the whole message that it came in. So each goes
        # alone.
        self._executor.script(after + _set_local((_PROPAGATE, "local")))
        for setting in values.items():
            self._executor.script(_set_local(setting))
        self._executor.script(f"SET LOCAL {_PROPAGATE} TO DEFAULT")

    def recover(self) -> None:
        if self._executor.idle:
            self._executor.script(SQL.recover)

    def await_commits(self, table: str) -> None:
        while self._executor.value(SQL.is_committing, table=table):
            pass

    def export_snapshot(self) -> None:
        return None

    def is_distributed(self, table: str) -> bool:
        return bool(self._executor.value(SQL.is_distributed, table=table))

    def check_distributable(self) -> None:
        if not self._executor.value(SQL.workers):
            raise LshdbError(
                "This coordinator has no workers. Add them first with SELECT citus_add_node('HOST', PORT)."
            )
        if not self._executor.value(SQL.may_recover):
            raise LshdbError("This role needs one more right: GRANT EXECUTE ON FUNCTION recover_prepared_transactions.")

    def table_bytes(self, tables: Iterable[str]) -> dict[str, int]:
        return dict(self._executor.rows(SQL.citus_table_bytes, tables=list(tables)))

    def node_bytes(self) -> dict[str, int]:
        return dict(self._executor.rows(SQL.node_bytes))


@cache
def _set_local(setting: tuple[str, str]) -> str:
    return f"SET LOCAL {setting[0]} = {sql.quote(setting[1])}"
