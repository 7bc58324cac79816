"""Keeps a generation's runs few, since a search pays for each.

A merge takes three transactions, and holds the collection's lock only in the second: it writes the new run, swaps it
for its sources, and deletes those. Whatever a kill leaves unused, a later merge or ``vacuum`` deletes.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
from psycopg import errors

from lshdb.errors import NotFoundError
from lshdb.index import generations
from lshdb.index.generations import Generation, Lock
from lshdb.index.postings import runs, store
from lshdb.index.postings.packing import BANDS, Postings, Run
from lshdb.index.postings.run_cache import RunCache
from lshdb.postgres import waiting
from lshdb.postgres.connecting import second_core
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.schema import grants
from lshdb.sketch.arrays.ragged import Array, among

SQL = Statements(__file__)
MOST_RUNS = 4
_MORE_IN_A_LOAD = 4  # runs, which halve what its merges rewrite
_RATIO_AT_REST = 4  # when a write ends, each run is more than this many times as large as it, and as all newer ones
FEWEST_REMOVED = 1024
_SHARE_REMOVED = 8  # once one sketch in this many is gone, everything is merged
_WORTH_VACUUMING = 1 << 20  # deleted postings
_WORTH_TWO_CONNECTIONS = 1 << 19  # postings


@contextmanager
def locked(
    session: Session, target: str | Generation, more_to_come: bool = False, cache: RunCache | None = None
) -> Iterator[Lock]:
    """``generations.locked``, and after the commit whatever merge the write has made due."""
    with generations.locked(session, target) as lock:
        yield lock
    if may_be_due(lock):
        compact(session, lock.generation, more_to_come, cache=cache)


def flush_pending(session: Session, generation: Generation, seconds: float) -> bool:
    """Put what small writes have left into runs. False if other writers held the collection for that long."""
    try:
        with _locked_within(session, generation, seconds) as lock:
            if lock.pending:
                store.flush(lock)
    except errors.LockNotAvailable:
        return False
    except NotFoundError:
        pass
    return True


@contextmanager
def _locked_within(session: Session, generation: Generation, seconds: float) -> Iterator[Lock]:
    with (
        session.transactions.writing(),
        session.transactions.settings({"lock_timeout": f"{seconds:g}s"}),
        generations.locked(session, generation) as lock,
    ):
        yield lock


def may_be_due(lock: Lock) -> bool:
    return lock.wrote_a_run or _are_many(lock.removed, lock.sketches)


def _are_many(removed: int, sketches: int) -> bool:
    return removed >= max(FEWEST_REMOVED, sketches // _SHARE_REMOVED)


def compact(
    session: Session,
    generation: Generation,
    more_to_come: bool = False,
    written: int = 0,
    everything: bool = False,
    cache: RunCache | None = None,
    spare: Connections | None = None,
) -> bool:
    """Merge the newest runs if that is due. False if others were in the way.

    ``written`` counts a load's sketches. A large merge reads on a ``spare`` connection, and so uses two cores.
    """
    with session.transactions.writing():
        found, is_all = _claim(session, generation)
        bases = sorted({run.base for run in found})
        sizes = [sum(run.postings for run in found if run.base == base) for base in bases]
        counters = generations.counters(session, generation)
        everything |= is_all and _are_many(counters.removed, counters.sketches)
        written *= generation.settings.bands + 1
        if not (count := len(sizes) if everything else newest_to_merge(sizes, more_to_come, written)):
            return is_all
        sources = [run for run in found if run.base >= bases[-count]]
        base, last = sources[0].base, max(run.base + run.span for run in sources)
        gone = store.removed(session, base + 1, last)
        if count == 1 and not len(gone):
            return is_all
        staying = 1 - len(gone) * (generation.settings.bands + 1) / max(_postings(sources, BANDS), 1)
        shapes = [
            Run.shaped(kind, base, last - base, int(_postings(sources, kind) * staying))
            for kind in sorted({run.kind for run in sources})
        ]
        merged = [_merge(session, generation, sources, shape, gone, cache, spare) for shape in shapes]
    swapped = _swap(session, generation, _ids(sources), np.array(merged), gone)
    sweep(session)
    return is_all and swapped


def newest_to_merge(sizes: list[int], more_to_come: bool, written: int = 0) -> int:
    """How many of the newest runs should become one; 0 if none.

    With k places for runs and n batches, the least rewriting is about n to the power 1/k times for each posting. So
    a run is merged once the newer ones come within that ratio of it, for the places that are left from it on.
    """
    most = MOST_RUNS + _MORE_IN_A_LOAD * more_to_come
    for at, size in enumerate(sizes[:-1]):
        ratio: float = 0 if more_to_come else _RATIO_AT_REST
        if len(sizes) > most:
            places = most - at
            ratio = max(ratio, (size / max(sizes[-1], 1)) ** (1 / places) / 3.5 if places > 1 else size)
        if size <= max(ratio * sum(sizes[at + 1 :]), _RATIO_AT_REST * written):
            return len(sizes) - at
    return 0


def sweep(session: Session, now: bool = False) -> None:
    """Delete the runs that are out of use, of every collection. ``now`` does not wait for them to expire."""
    with session.transactions.writing():
        session.run(SQL.keep_vacuum_out)
        rows = session.rows(SQL.take_expired, now=now)
        runs.delete(session, [row[0] for row in rows])
    # Merges leave dead rows faster than autovacuum comes round, and the next merge could use their space.
    is_free = session.idle and session.transactions.independent
    if sum(row[1] for row in rows) >= _WORTH_VACUUMING and is_free and grants.is_owner(session):
        with suppress(errors.QueryCanceled):  # by the server's timeout
            session.script(SQL.vacuum)


def _merge(
    session: Session,
    generation: Generation,
    sources: list[Run],
    shape: Run,
    gone: Array,
    cache: RunCache | None,
    spare: Connections | None,
) -> int:
    def read(reader: Session) -> Iterator[Postings]:
        for piece in runs.read(reader, [run for run in sources if run.kind == shape.kind], shape.shift, cache):
            yield piece.keep(~among(piece.sketches, gone)) if len(gone) else piece

    is_large = shape.postings >= _WORTH_TWO_CONNECTIONS
    with second_core.one_ahead(spare, session, read) if spare and is_large else nullcontext(read(session)) as pieces:
        return runs.write(session, generation.id, shape, pieces, is_live=False, cache=cache)


def _claim(session: Session, generation: Generation) -> tuple[list[Run], bool]:
    """The runs that are newer than any that another merge has, and whether that is all of them."""
    if session.value(SQL.awaits_swap, generation=generation.id):
        return [], False
    found = runs.live(session, generation.id)
    ours = set(session.column(SQL.claim, ids=_ids(found)))
    taken = max((run.base for run in found if run.id not in ours), default=-1)
    return [run for run in found if run.base > taken], taken < 0


def _swap(session: Session, generation: Generation, sources: Array, merged: Array, gone: Array) -> bool:
    """Under the lock, so that no writer's statements see two states. It is given up if anything has changed."""
    with (
        suppress(NotFoundError, errors.LockNotAvailable),
        _locked_within(session, generation, waiting.PATIENCE_SECONDS) as lock,
    ):
        wanted = dict.fromkeys(sources.tolist(), "live") | dict.fromkeys(merged.tolist(), "waiting")
        if dict(session.rows(SQL.states, ids=np.append(sources, merged))) == wanted:
            session.run(SQL.bring_into_use, ids=merged)
            session.run(SQL.retire, ids=sources, seconds=session.topology.seconds_for_readers)
            lock.removed -= session.run(SQL.forget_removed, ids=gone) if len(gone) else 0
            return True
    with session.transactions.writing():
        session.run(SQL.retire, ids=merged, seconds=0)
    return False


def _postings(some: list[Run], kind: int) -> int:
    return sum(run.postings for run in some if run.kind == kind)


def _ids(some: list[Run]) -> Array:
    return np.array([run.id for run in some], np.int64)
