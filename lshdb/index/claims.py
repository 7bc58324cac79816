"""Claims keep two processes from running the same long job on one collection at once.

A claim is a row that is inserted and never committed. A second process that inserts the same row waits for the first
one's transaction. So a claim ends with its process, however that ends, and only a role that may write can make one.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Timer

from psycopg.errors import LockNotAvailable, OperationalError

from lshdb.errors import DatabaseError
from lshdb.postgres import waiting
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.threads import try_to_start

SQL = Statements(__file__)


@contextmanager
def long_job(connections: Connections, collection: str, job: str, when_taken: Callable[[], None]) -> Iterator[Session]:
    """Hold the claim on a session of its own, which is given. The job's commits need a second one."""
    with connections.place_for_a_long_job(), connections.session() as holder, ExitStack() as claimed:
        try:
            # Connecting runs a statement, so it must come before the claim takes a pooler's last connection.
            second = connections.acquire()
        except DatabaseError as error:
            raise DatabaseError(f"{job} needs two connections at once. {error}") from error
        try:
            is_pooled = second.transactions.independent and not second.keeps_state
            claimed.enter_context(claim(holder, collection, job, when_taken))
            if is_pooled:
                _confirm_served(second, job)
        finally:
            connections.release(second)
        yield holder


def _confirm_served(session: Session, job: str) -> None:
    """A pooler that has no connection left lets its clients wait, perhaps without end."""
    timer = Timer(waiting.PATIENCE_SECONDS, session.stop)
    try_to_start(timer)
    try:
        session.value("SELECT 1")
    except OperationalError as error:
        raise DatabaseError(
            f"{job} needs two connections at once, and the pooler gave no second one. Give the pooler a larger pool, "
            "or connect to the server itself."
        ) from error
    finally:
        timer.cancel()


@contextmanager
def claim(holder: Session, collection: str, job: str, when_taken: Callable[[], None]) -> Iterator[None]:
    """Hold the claim in a transaction of ``holder`` for the length of a block.

    If another process has it, ``when_taken`` is called. Unless that raises, this waits until the claim is free.
    """
    with ExitStack() as transaction:
        try:
            with ExitStack() as attempt:
                attempt.enter_context(holder.transactions.writing())
                with holder.transactions.settings(waiting.BRIEF_TRY):
                    holder.run(SQL.claim, collection=collection, job=job)
                transaction.push(attempt.pop_all())
        except LockNotAvailable:
            when_taken()
            transaction.enter_context(holder.transactions.writing())
            holder.run(SQL.claim, collection=collection, job=job)
        yield
        holder.run(SQL.end_claim, collection=collection, job=job)
