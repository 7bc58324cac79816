"""Spreading the tables over a Citus cluster."""

from lshdb.postgres import topologies, waiting
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements

SQL = Statements(__file__)


def distribute(session: Session, shards: int | None) -> None:
    """One transaction. Run again, it changes nothing."""

    def attempt() -> None:
        with session.transactions.writing(), session.transactions.scanning():
            with session.transactions.settings(waiting.BRIEF_TRY):
                session.script(SQL.in_sequence)
                session.script(SQL.lock)
            session.run(SQL.begin, shards=shards)
            session.script(reapplying_script())

    if not session.topology.is_distributed("lshdb.sketches"):
        waiting.in_brief_tries(attempt, "lshdb's tables")


def reapplying_script() -> str:
    return SQL.reapply.format(is_committing=topologies.SQL.is_committing % {"table": "'lshdb.generations'"})
