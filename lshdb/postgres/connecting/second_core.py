"""Runs a read beside the caller's own work, on a spare connection and in another thread.

On one connection the client and the server take turns, so a long read uses only one core. Without a spare connection,
the caller's own does the read, with the same result.

The caller waits for this helper without the server knowing it, so the server could not detect a deadlock between them.
The helper must therefore never wait for the caller. It could in two ways: behind a pooler, for a connection; and in a
lock's queue, behind someone who waits for the caller. So it is not used behind a pooler, and gives up on a lock.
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
            if started:
                with suppress(errors.LockNotAvailable):
                    return cast(T, started.result())
            return read(session)

        yield result


@contextmanager
def one_ahead(
    connections: Connections, session: Session, read: Callable[[Session], Iterator[T]]
) -> Iterator[Iterator[T]]:
    """Gives the items of ``read``, each of which is made while the one before is in use.

    The helper has a snapshot of its own here, so it must read rows that are committed and no longer change.
    """

    def items_of(helper: _Helper) -> Iterator[T]:
        items = read(helper.session)
        coming = helper.submit(next, items, None)
        if isinstance(coming.exception(), errors.LockNotAvailable):  # Only the first item has to take the locks.
            yield from read(session)
            return
        while (item := coming.result()) is not None:
            coming = helper.submit(next, items, None)
            yield item

    with _helper(connections, session, snapshot=None) as helper:
        yield items_of(helper) if helper else read(session)


@contextmanager
def _helper(connections: Connections, session: Session, snapshot: str | None) -> Iterator[_Helper | None]:
    with ExitStack() as stack:
        spare = (
            stack.enter_context(connections.spare()) if session.keeps_state else None
        )  # It is False behind a pooler.
        try:
            if spare:
                stack.enter_context(spare.transactions.reading(snapshot))
        except (errors.InvalidParameterValue, errors.UndefinedObject):
            spare = None  # It does not know the snapshot, since a URL of several hosts has led it to another server.
        if spare is None:
            yield None
            return
        spare.topology.set_local({"lock_timeout": "1s"})
        submit = stack.enter_context(connections.background())
        try:
            yield _Helper(spare, submit)
        except BaseException:
            spare.stop()  # Otherwise the error would wait for the thread's work.
            raise
