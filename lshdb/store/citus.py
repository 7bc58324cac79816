"""Spreading the tables over a Citus cluster. Nothing else in lshdb has a path of its own for it."""

from lshdb.errors import LshdbError
from lshdb.store.queries import Queries
from lshdb.store.session import Session

SQL = Queries("citus")
# A document lies beside its sketch and its membership, so the joins between them stay on one worker.
_DISTRIBUTION = {
    "sketches": "id",
    "records": "sketch",
    "members": "sketch",
    "links": "sketch",
    "bands": "hash",
    "fingerprints": "hash",
}


def is_distributed(session: Session, table: str = "lshdb.records") -> bool:
    return bool(session.has_citus and session.value(SQL.is_distributed, table=table))


def require(session: Session) -> None:
    if not session.has_citus:
        raise LshdbError(
            "This database has no Citus. On a Citus coordinator, run CREATE EXTENSION citus and add workers first."
        )
    if not session.value(SQL.workers):
        raise LshdbError("This coordinator has no workers. Add them first with SELECT citus_add_node('HOST', PORT).")
    if not session.value(SQL.may_recover):
        raise LshdbError("This role needs one more right: GRANT EXECUTE ON FUNCTION recover_prepared_transactions.")


def distribute(session: Session, shards: int | None) -> None:
    """One transaction. Run again, it changes nothing."""
    if is_distributed(session):
        return
    with session.writing(), session.scanning():
        session.script(SQL.prepare)
        for table, column in _DISTRIBUTION.items():
            first = table == "sketches"
            beside = "none" if first else "lshdb.sketches"
            session.run(
                SQL.distribute,
                table=f"lshdb.{table}",
                column=column,
                beside=beside,
                shards=shards if first else None,
            )
        for table in _DISTRIBUTION:
            session.run(SQL.drop_local_copy, table=f"lshdb.{table}")
        session.run(SQL.share_functions)
        session.script(SQL.recovery)


def table_bytes(session: Session) -> dict[str, int]:
    return {table: session.value(SQL.table_bytes, table=f"lshdb.{table}") for table in _DISTRIBUTION}


def node_bytes(session: Session) -> dict[str, int]:
    return dict(session.rows(SQL.node_bytes))
