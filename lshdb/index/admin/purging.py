"""Deletes what is no longer in use: the rows of dropped or rebuilt collections, and removed documents' postings."""

from lshdb.index import generations, reviews
from lshdb.index.postings import merging, runs
from lshdb.postgres import waiting
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements

SQL = Statements(__file__)


def purge(session: Session, name: str | None = None) -> None:
    """Delete the rows of retired generations. A drop or a rebuild only marks a generation so, which is quick.

    Each goes in one transaction. Whatever a crash leaves, the next call takes.
    """
    for generation in generations.find(session, name, "retired"):
        with session.transactions.writing():
            if not session.run(SQL.forget, id=generation.id):
                continue  # Another process has purged it.
            runs.delete(session, session.column(SQL.forget_runs, id=generation.id))
            for statement in SQL.purge.split(";"):
                session.run(statement, id=generation.id, **generation.span, **generation.hash_span)


def compact(session: Session) -> bool:
    """Merge each collection's postings into one run. Return False if another transaction was in the way.

    That leaves out the hashes of removed documents, from which a removed text could be guessed. Their verdicts go too.
    """
    _sweep_everything(session)  # A run that a killed merge has left waiting would keep this merge from starting.
    live = generations.find(session)
    flushed = [merging.flush_pending(session, generation, waiting.PATIENCE_SECONDS) for generation in live]
    merged = [merging.compact(session, generation, everything=True) for generation in live]
    _sweep_everything(session)
    forgotten = [reviews.forget_removed(session, generation) for generation in live]
    return all([*flushed, *merged, *forgotten])


def _sweep_everything(session: Session) -> None:
    session.topology.outlast_readers()
    merging.sweep(session, now=True)
