"""Runs a second read beside the caller's, on a spare connection and in another thread, in the same snapshot.

On one connection the client and the server take turns, so a long read uses only one core. Without a spare connection,
the caller's own does the second read afterwards, with the same result.

The caller waits for this helper without the server knowing it, so the server could not detect a deadlock between them.
The helper must therefore never wait for the caller. It could in two ways: behind a pooler, for a connection; and in a
lock's queue, behind someone who waits for the caller. So it is not used behind a pooler, and gives up on a lock.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar, cast

from psycopg import errors

from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session

T = TypeVar("T")


@contextmanager
def beside(connections: Connections, session: Session, read: Callable[[Session], T]) -> Iterator[Callable[[], T]]:
    """Starts ``read`` in the snapshot that the session is reading, and gives the function that waits for its result."""
    with ExitStack() as stack:
        helper = _in_the_same_snapshot(connections, session, stack)
        if helper is None:
            yield lambda: read(session)
            return
        helper.topology.set_local({"lock_timeout": "1s"})
        submit = stack.enter_context(connections.background())
        started = submit(read, helper)

        def result() -> T:
            try:
                return cast(T, started.result())
            except errors.LockNotAvailable:
                return read(session)

        try:
            yield result
        except BaseException:
            helper.stop()  # Otherwise the error would wait for the thread's work.
            raise


def _in_the_same_snapshot(connections: Connections, session: Session, stack: ExitStack) -> Session | None:
    snapshot = session.topology.export_snapshot() if connections.has_spare and session.keeps_state else None
    spare = stack.enter_context(connections.spare()) if snapshot else None
    if spare is None:
        return None
    try:
        stack.enter_context(spare.transactions.reading(snapshot))
    except (errors.InvalidParameterValue, errors.UndefinedObject):  # A URL of several hosts has led it to another.
        return None
    return spare
