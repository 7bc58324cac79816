"""Lets two large loads into one collection take long turns.

If their batches alternated, each would find all that it had looked up ahead to be out of date. Two loads of half a
million documents then take 48 s, where one after the other takes 26.

A load that finds another's batch after its own last one stands back, until the other pauses or has had its turn. The
other finds nothing of the kind, and goes on. This is only a courtesy, and needs no lock that could be left behind.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from lshdb.index import generations
from lshdb.index.generations import Generation, Lock, State
from lshdb.postgres.session import Session

_BATCHES_OF_A_LARGE_LOAD = 4  # A smaller one never waits.
_DOCUMENTS_OF_A_LARGE_BATCH = 2000
_SECONDS_OF_A_TURN = 15


@contextmanager
def locked(session: Session, generation: Generation, own_batches: int, left_at: State | None) -> Iterator[Lock]:
    """The collection's lock, once it is this load's turn. ``left_at`` is the state that its last batch left."""
    may_stand_back = own_batches >= _BATCHES_OF_A_LARGE_LOAD and session.transactions.independent
    with generations.locked(session, generation.name) as lock:
        if not (may_stand_back and left_at and lock.next_ordinal - left_at.next_ordinal >= _DOCUMENTS_OF_A_LARGE_BATCH):
            yield lock
            return
    _stand_back(session, lock.generation, lock.next_ordinal)
    with generations.locked(session, generation.name) as lock:
        yield lock


def _stand_back(session: Session, generation: Generation, next_ordinal: int) -> None:
    for _ in range(_SECONDS_OF_A_TURN):
        session.script("SELECT pg_sleep(1)")  # The server sleeps, so that Ctrl-C can cancel it.
        before = next_ordinal
        next_ordinal = generations.counters(session, generation).next_ordinal
        if next_ordinal - before < _DOCUMENTS_OF_A_LARGE_BATCH:
            return
