"""Keeps a generation's runs few, since a search reads one array of every run for each of its hashes.

Each large write leaves a new run of postings. To *compact* is to merge the newest runs into one, without the sketches
that have been removed. That takes three transactions, and holds the collection's lock only in the second:

1. Write the new run, in a state that no look-up reads.
2. Swap it for its sources.
3. Sweep the sources away.

Whatever a kill leaves unused, a later sweep deletes. README.md, beside this file, says why each step is safe.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from psycopg import errors

from lshdb.errors import NotFoundError
from lshdb.index import generations
from lshdb.index.generations import Generation, Lock
from lshdb.index.postings import runs, store
from lshdb.index.postings.packing import BANDS, Postings, Run
from lshdb.postgres import waiting
from lshdb.postgres.connecting import second_core
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.schema import grants
from lshdb.sketch.arrays.ragged import NOTHING, Int64s, among

SQL = Statements(__file__)
MOST_RUNS = 4
_MORE_RUNS_IN_A_LOAD = 8  # With them, a load of a million documents rewrites each posting 1.3 times before its end.
_RATIO_AT_REST = 4
_RATIO_DAMPING = 3.5
# Everything is merged once this many sketches have been removed, if they are also one in eight.
FEWEST_REMOVED = 1024
_ONE_REMOVED_IN = 8
_FORGOTTEN_AT_A_TIME = 1 << 15  # removed sketches, while writers wait
_WORTH_VACUUMING = 1 << 20  # deleted postings
_WORTH_TWO_CONNECTIONS = 1 << 19  # postings
_SECONDS_TO_FLUSH_LATER = 0.3  # for which a flush that nobody waits for asks for the collection's lock


@contextmanager
def locked(session: Session, target: str | Generation, more_to_come: bool = False) -> Iterator[Lock]:
    """``generations.locked``, and after the commit whatever merge the write has made due."""
    with generations.locked(session, target) as lock:
        yield lock
    if may_be_due(lock):
        compact(session, lock.generation, more_to_come)


def may_be_due(lock: Lock) -> bool:
    return lock.wrote_a_run or _are_many_removed(lock.removed, lock.sketches)


def _are_many_removed(removed: int, sketches: int) -> bool:
    return removed >= max(FEWEST_REMOVED, sketches // _ONE_REMOVED_IN)


def flush_later(connections: Connections, generation: Generation) -> None:
    """After a small write: flush and compact beside the caller, who is not kept waiting."""

    def task(session: Session) -> bool:
        return flush_pending(session, generation, _SECONDS_TO_FLUSH_LATER) and compact(session, generation)

    connections.later(task)


def flush_a_long_backlog(session: Session, generation: Generation) -> None:
    """Before a load, whose first batch would otherwise flush it all at once while every other writer waits."""
    if session.transactions.independent and generations.counters(session, generation).pending > store.MOST_IN_ONE_FLUSH:
        flush_pending(session, generation, waiting.PATIENCE_SECONDS)


def flush_pending(session: Session, generation: Generation, seconds: float) -> bool:
    """Put the postings that small writes have left into runs. False if others held the collection for that long."""
    try:
        if not _flush_at_once(session, generation, seconds, store.MOST_IN_ONE_FLUSH):
            _flush_in_steps(session, generation, seconds)
            _flush_at_once(session, generation, seconds, math.inf)
    except errors.LockNotAvailable:
        return False
    except NotFoundError:  # The collection has been dropped or rebuilt.
        pass
    return True


def _flush_at_once(session: Session, generation: Generation, seconds: float, most: float) -> bool:
    """Return False if there may be more than ``most`` rows, and nothing was flushed."""
    with _locked_within(session, generation, seconds) as lock:
        if 0 < lock.pending <= most:
            store.flush(lock)
        return not lock.pending


def _flush_in_steps(session: Session, generation: Generation, seconds: float) -> None:
    """For a collection that SQL alone has written for long. Writers go on between the steps."""
    while step := store.next_step(session, generation):
        with _locked_within(session, generation, seconds) as lock:
            store.flush_step(lock, step)
        compact(session, generation, more_to_come=True)
    store.delete_spent_locks(session, generation)


@contextmanager
def _locked_within(session: Session, generation: Generation, seconds: float) -> Iterator[Lock]:
    with (
        session.transactions.writing(),
        session.transactions.settings({"lock_timeout": f"{seconds:g}s"}),
        generations.locked(session, generation) as lock,
    ):
        yield lock


class _Merged(NamedTuple):
    sources: list[Run]
    new_ids: list[int]  # of the waiting runs: one for each kind
    left_out: Int64s  # the removed sketches


def compact(
    session: Session,
    generation: Generation,
    more_to_come: bool = False,
    written: int = 0,
    everything: bool = False,
    spare: Connections | None = None,
) -> bool:
    """Merge the newest runs if that is due. Return False if another merge or a writer was in the way.

    A load passes ``more_to_come`` while it goes on, and at its end the number of documents that it has ``written``.
    Its last merge has the machine to itself, and reads on a ``spare`` connection to use a second core.
    """
    with session.transactions.writing():
        claimed, has_all = _claim(session, generation)
        counters = generations.counters(session, generation)
        if everything or (has_all and _are_many_removed(counters.removed, counters.sketches)):
            sources = claimed
        else:
            sources = _due(claimed, more_to_come, written * (generation.settings.bands + 1))
        merged = _merge(session, generation, sources, spare) if sources else None
        forgettable = NOTHING
        if has_all and claimed and counters.removed:  # Small writes may have deleted the oldest runs already.
            forgettable = store.removed(session, generation.blank, claimed[0].base)
    is_swapped = merged is not None and _swap(session, generation, merged)
    if merged and is_swapped:
        forgettable = np.append(forgettable, merged.left_out[_FORGOTTEN_AT_A_TIME:])
    _forget(session, generation, forgettable)
    if merged is None:
        return has_all
    sweep(session)
    return has_all and is_swapped


def _claim(session: Session, generation: Generation) -> tuple[list[Run], bool]:
    """Lock the runs that are newer than any that another merge has. Return them, and whether they are all the runs."""
    if session.value(SQL.awaits_swap, generation=generation.id):
        return [], False
    live = runs.live(session, generation.id)
    ours = set(session.column(SQL.claim, ids=_ids(live)))
    newest_taken = max((run.base for run in live if run.id not in ours), default=-1)
    return [run for run in live if run.base > newest_taken], newest_taken < 0


def _due(claimed: list[Run], more_to_come: bool, postings_written: int) -> list[Run]:
    """The runs of both kinds that one flush has made share their base, and count as one here."""
    bases = sorted({run.base for run in claimed})
    sizes = [sum(run.postings for run in claimed if run.base == base) for base in bases]
    count = newest_to_merge(sizes, more_to_come, postings_written)
    return [run for run in claimed if count and run.base >= bases[-count]]


def newest_to_merge(sizes: list[int], more_to_come: bool, written: int = 0) -> int:
    """How many of the newest runs should become one; 0 if none. ``sizes`` are their postings, oldest first.

    The oldest run that is too small is merged with all the newer ones. There are three ways to be too small:

    - When no load goes on, a run must be over four times as large as all the newer ones together.
    - When a load ends, a run must be over four times as large as what that load has ``written``.
    - When the runs are too many, each must be larger than the newer ones by a ratio that suits its place. With k
      places for n batches, the rewriting is least if each run is about n ** (1 / k) times as large as the next.
    """
    most_runs = MOST_RUNS + (_MORE_RUNS_IN_A_LOAD if more_to_come else 0)
    for place, size in enumerate(sizes[:-1]):
        ratio: float = 0 if more_to_come else _RATIO_AT_REST
        if len(sizes) > most_runs:
            places_left = most_runs - place
            if places_left <= 1:
                return len(sizes) - place
            batches = size / max(sizes[-1], 1)
            ratio = max(ratio, batches ** (1 / places_left) / _RATIO_DAMPING)
        if size <= ratio * sum(sizes[place + 1 :]) or size <= _RATIO_AT_REST * written:
            return len(sizes) - place
    return 0


def _merge(session: Session, generation: Generation, sources: list[Run], spare: Connections | None) -> _Merged | None:
    """The first step. None if there is nothing to gain."""
    base = sources[0].base
    last = max(run.last for run in sources)
    removed = store.removed(session, base + 1, last)
    if sources[-1].base == base and not len(removed):
        return None
    band_postings = sum(run.postings for run in sources if run.kind == BANDS)
    share_staying = 1 - len(removed) * (generation.settings.bands + 1) / max(band_postings, 1)

    new_ids = []
    for kind in sorted({run.kind for run in sources}):
        of_kind = [run for run in sources if run.kind == kind]
        expected = int(share_staying * sum(run.postings for run in of_kind))
        shape = Run.shaped(kind, base, last - base, expected)
        read = partial(_remaining_postings, sources=of_kind, shift=shape.shift, removed=removed)
        is_large = shape.postings >= _WORTH_TWO_CONNECTIONS
        with (
            second_core.one_ahead(spare, session, read) if spare and is_large else nullcontext(read(session)) as pieces
        ):
            new_ids.append(runs.write(session, generation.id, shape, pieces, is_live=False))
    return _Merged(sources, new_ids, removed)


def _remaining_postings(session: Session, sources: list[Run], shift: int, removed: Int64s) -> Iterator[Postings]:
    for piece in runs.read(session, sources, shift):
        yield piece.keep(~among(piece.sketches, removed)) if len(removed) else piece


def _swap(session: Session, generation: Generation, merged: _Merged) -> bool:
    """The second step. It takes the collection's lock, so that no writer sees the runs change between two statements.

    The new runs are given up if the lock does not come in time, or if any run is no longer as the merge left it.
    """
    source_ids = _ids(merged.sources)
    new_ids = np.array(merged.new_ids, np.int64)
    expected = dict.fromkeys(source_ids.tolist(), "live") | dict.fromkeys(merged.new_ids, "waiting")
    with (
        suppress(NotFoundError, errors.LockNotAvailable),
        _locked_within(session, generation, waiting.PATIENCE_SECONDS) as lock,
    ):
        if dict(session.rows(SQL.states, ids=np.append(source_ids, new_ids))) == expected:
            session.run(SQL.bring_into_use, ids=new_ids)
            session.run(SQL.retire, ids=source_ids, seconds=session.topology.seconds_for_readers)
            if len(merged.left_out):
                lock.removed -= session.run(SQL.forget_removed, ids=merged.left_out[:_FORGOTTEN_AT_A_TIME])
            return True
    with session.transactions.writing():
        session.run(SQL.retire, ids=new_ids, seconds=0)
    return False


def _forget(session: Session, generation: Generation, removed: Int64s) -> None:
    """Delete the notes of removed sketches that are in no run any more. A later merge takes any that are left."""
    with suppress(NotFoundError, errors.LockNotAvailable):
        for start in range(0, len(removed), _FORGOTTEN_AT_A_TIME):
            with _locked_within(session, generation, waiting.PATIENCE_SECONDS) as lock:
                lock.removed -= session.run(SQL.forget_removed, ids=removed[start : start + _FORGOTTEN_AT_A_TIME])


def sweep(session: Session, now: bool = False) -> None:
    """The third step: delete the runs that are out of use, of every collection. ``now`` waits for none to expire."""
    with session.transactions.writing():
        session.run(SQL.keep_vacuum_out)
        postings_by_run = dict(session.rows(SQL.take_expired, now=now))
        runs.delete(session, postings_by_run)
    # Merges leave dead rows faster than autovacuum comes round, and the next merge could use their space.
    may_vacuum = session.idle and session.transactions.independent
    if sum(postings_by_run.values()) >= _WORTH_VACUUMING and may_vacuum and grants.is_owner(session):
        with suppress(errors.QueryCanceled):  # by the server's timeout
            session.script(SQL.vacuum)


def _ids(some: list[Run]) -> Int64s:
    return np.array([run.id for run in some], np.int64)
