"""Reading on a spare connection in another thread, since on one connection the client and the server take turns.

Without a spare connection, the caller's own does the same work in turn.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import NamedTuple, TypeVar, cast

from psycopg import errors

from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.threads import Submit

T = TypeVar("T")


class _Helper(NamedTuple):
    session: Session
    submit: Submit


@contextmanager
def beside(connections: Connections, session: Session, read: Callable[[Session], T]) -> Iterator[Callable[[], T]]:
    """Starts ``read`` in the snapshot that the session is reading, and gives the function that waits for its result."""
    snapshot = session.topology.export_snapshot() if connections.has_spare else None
    with _helper(connections, session, snapshot) if snapshot else nullcontext() as helper:
        started = helper.submit(read, helper.session) if helper else None

        def result() -> T:
            with suppress(errors.LockNotAvailable):
                if started:
                    return cast(T, started.result())
            return read(session)

        yield result


@contextmanager
def _helper(connections: Connections, session: Session, snapshot: str | None) -> Iterator[_Helper | None]:
    """The session waits for the helper, unknown to the server, so the helper must never wait for the session.

    It could behind a pooler, for a connection; or in a lock's queue, behind someone who waits for the session.
    """
    with ExitStack() as stack:
        spare = stack.enter_context(connections.spare()) if session.keeps_state else None
        try:
            if spare:
                stack.enter_context(spare.transactions.reading(snapshot))
        except (errors.InvalidParameterValue, errors.UndefinedObject):  # a URL of several hosts led it elsewhere
            spare = None
        if spare is None:
            yield None
            return
        spare.topology.set_local({"lock_timeout": "1s"})
        submit = stack.enter_context(connections.background())
        try:
            yield _Helper(spare, submit)
        except BaseException:
            spare.stop()  # or the error would wait for the thread's work
            raise
