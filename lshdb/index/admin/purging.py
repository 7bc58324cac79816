"""Deleting what is no longer in use."""

from lshdb.index import generations
from lshdb.index.postings import merging, runs
from lshdb.postgres import waiting
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements

SQL = Statements(__file__)


def purge(session: Session, name: str | None = None) -> None:
    """Delete the rows of retired generations. Whatever a crash leaves, the next call takes."""
    for generation in generations.find(session, name, "retired"):
        with session.transactions.writing():
            if session.run(SQL.forget, id=generation.id):
                runs.delete(session, session.column(SQL.forget_runs, id=generation.id))
                for statement in SQL.purge.split(";"):
                    session.run(statement, id=generation.id, **generation.span, **generation.hash_span)


def compact(session: Session) -> bool:
    """Make one run of each collection's, without removed documents' postings, by which a text could be guessed.

    Return whether no other transaction was in the way.
    """
    session.topology.outlast_readers()
    merging.sweep(session, now=True)
    live = generations.find(session)
    done = [merging.flush_pending(session, generation, waiting.PATIENCE_SECONDS) for generation in live]
    done += [merging.compact(session, generation, everything=True) for generation in live]
    session.topology.outlast_readers()
    merging.sweep(session, now=True)
    return all(done)
