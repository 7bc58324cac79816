"""Claims keep two processes from running the same long job on one collection at once.

A claim is a row that is inserted and never committed. A second process that inserts the same row waits for the first
one's transaction. So a claim ends with its process, however that ends, and only a role that may write can make one.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from psycopg.errors import LockNotAvailable

from lshdb.postgres import waiting
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements

SQL = Statements(__file__)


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
