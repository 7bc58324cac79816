"""Adds and finds postings, wherever they lie. A posting says that a sketch has a hash.

Sketch ids only rise. The postings of those below a generation's ``flushed_serial`` are packed into *runs*, each for one
range of ids. The newer ones are *pending*, with a row each in ``lshdb.pending_postings``. To *flush* is to make runs
of those. A run never changes, so removing one of its sketches only notes the id, in ``lshdb.removed``.

Callers speak of hashes, and the index of *keys*, which are the same bits in another order (``banding.keys_of``).
"""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import NamedTuple

import numpy as np

from lshdb.index.generations import Generation, Lock
from lshdb.index.postings import runs
from lshdb.index.postings.deriving import EVERY_KEY, NO_SKETCHES, Derived, key_ranges
from lshdb.index.postings.packing import BANDS, FINGERPRINTS, KINDS, Postings, Run
from lshdb.postgres import bulk, wire
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Bools, Int64s, among, distinct, is_group_start, offsets_of, slices
from lshdb.sketch.banding import HASH_BITS, hashes_of, keys_of
from lshdb.sketch.joins.buckets import Buckets

SQL = Statements(__file__)
WORTH_A_RUN = 4096  # postings in one write
MOST_PENDING = 1 << 15
MOST_IN_ONE_FLUSH = 1 << 17  # More pending postings are flushed in steps, since writers wait for a flush.
_POSTINGS_IN_A_STEP = 1 << 15
_PAGES_AT_A_TIME = 256
_KEYS_AT_A_TIME = 1 << 17


# Adding


def add(lock: Lock, new: Derived) -> None:
    """Store the postings of sketches that have just been given their ids."""
    count = sum(map(new.size, KINDS))
    if count >= WORTH_A_RUN or lock.pending + count >= MOST_PENDING:
        flush(lock, new)
    elif count:
        _add_pending(lock, new)
        lock.pending += count
        if lock.pending == count:
            lock.save()  # A look-up skips the pending rows while the stored counter is zero, even in this transaction.


def _add_pending(lock: Lock, new: Derived) -> None:
    parts = []
    for kind in KINDS:
        postings = new.within(kind, *EVERY_KEY)
        parts.append(Postings(_pending_keys(lock.generation, kind, postings.keys), postings.sketches))
    # A sketch whose bands happen to share a hash has it once.
    keys, sketches = np.unique(np.stack(Postings.joined(parts)), axis=1)
    bulk.copy(lock.session, "pending_postings", key=keys, place=sketches, sketch=sketches)


def flush(lock: Lock, new: Derived = NO_SKETCHES) -> None:
    """Make a run of each kind from the pending postings and these new ones.

    The table of pending postings also has the rows by which small writes lock each other out. Those are deleted too.
    """
    base = lock.generation.blank + lock.flushed_serial - 1
    span = lock.next_serial - lock.flushed_serial
    for kind in KINDS:
        count, pieces = _with_pending(lock, kind, new) if lock.pending else (new.size(kind), new.pieces(kind))
        if not count:
            continue
        if kind != BANDS or lock.pending:
            pieces = map(Postings.in_order, pieces)
        runs.write(lock.session, lock.generation.id, Run.shaped(kind, base, span, count), pieces, is_live=True)
        lock.wrote_a_run = True
    lock.flushed_serial = lock.next_serial
    lock.pending = 0


class Step(NamedTuple):
    """The oldest pending sketches, and the postings that they have as long as they are stored."""

    first: int
    last: int
    keys: Int64s  # as ``lshdb.pending_postings`` has them
    sketches: Int64s


def next_step(session: Session, generation: Generation) -> Step | None:
    """Without the lock. None if so few sketches are pending that one flush will hold nobody up for long.

    It takes only sketches that the generation's own row has counted, since their transactions have all ended.
    """
    rows = session.rows(SQL.pending_range, id=generation.id)
    if not rows:
        return None
    first, last, pending = rows[0]
    if pending <= MOST_IN_ONE_FLUSH:
        return None
    ids, sizes = session.integers(
        SQL.oldest_pending,
        first=first,
        last=last,
        most=MOST_IN_ONE_FLUSH // generation.settings.bands,
        hashes=generation.settings.bands + 1,
        containment=generation.settings.containment,
    )
    if sizes.sum() < MOST_IN_ONE_FLUSH:
        return None
    ids = ids[: sizes.cumsum().searchsorted(_POSTINGS_IN_A_STEP) + 1]
    ((keys, sketches),) = session.rows(SQL.postings_of, generation=generation.id, ids=ids)
    return Step(first, int(ids[-1]), _integers(keys), _integers(sketches))


def flush_step(lock: Lock, step: Step) -> None:
    """Make runs of these sketches' postings. It does nothing if someone else has flushed since the step was planned."""
    generation = lock.generation
    if step.first != generation.blank + lock.flushed_serial:
        return
    order = step.keys.argsort()
    (row,) = lock.session.rows(SQL.take_step, keys=step.keys[order], sketches=step.sketches[order], **generation.span)
    taken = Postings(*map(_integers, row))
    for kind, own in ((BANDS, taken.keep(taken.keys >= 0)), (FINGERPRINTS, taken.keep(taken.keys < 0))):
        if len(own.keys):
            postings = Postings(_plain_keys(generation, kind, own.keys), own.sketches).in_order()
            shape = Run.shaped(kind, step.first - 1, step.last - step.first + 1, len(own.keys))
            runs.write(lock.session, generation.id, shape, [postings], is_live=True)
    lock.flushed_serial = step.last - generation.blank + 1
    lock.pending -= len(taken.keys)


def delete_spent_locks(session: Session, generation: Generation) -> None:
    """Without the lock, delete the rows by which small writes have taken turns, so that the last flush is short."""
    for page in range(0, session.value(SQL.pending_pages), _PAGES_AT_A_TIME):
        with session.transactions.writing():
            session.run(SQL.delete_spent_locks, page=page, pages=_PAGES_AT_A_TIME)
    # The count is not needed. Reading the index marks the entries of deleted rows as dead, and the flush skips those.
    for kind in KINDS:
        session.run(SQL.count_pending, **_pending_span(generation, kind))


def _with_pending(lock: Lock, kind: int, new: Derived) -> tuple[int, Iterable[Postings]]:
    """The number of pending and new postings, and those postings in pieces.

    Reading a piece deletes its pending rows.
    """

    def take(first: int, end: int) -> Postings:
        (row,) = lock.session.rows(SQL.take_pending, **_pending_span(lock.generation, kind, first, end))
        return Postings.joined([_as_postings(lock.generation, kind, row), new.within(kind, first, end)])

    # Small writes wait meanwhile, so the pending rows are counted first only if they may need several pieces.
    if len(key_ranges(lock.pending + new.size(kind))) > 1:
        count = lock.session.value(SQL.count_pending, **_pending_span(lock.generation, kind)) + new.size(kind)
        if len(key_ranges(count)) > 1:
            return count, starmap(take, key_ranges(count))
    postings = take(*EVERY_KEY)
    return len(postings.keys), [postings]


# Finding. In the buckets that these functions return, the keys are hashes and the nodes are sketch ids.


class Question(NamedTuple):
    """Which sketches, with an id from ``first`` to ``last``, have these keys?"""

    keys: Int64s  # sorted, so that the server walks each run once
    first: int
    last: int


def find(
    session: Session,
    generation: Generation,
    hashes: Int64s,
    kind: int = BANDS,
    first: int | None = None,
    last: int | None = None,
    most: int | None = None,
) -> Buckets:
    """The postings of distinct hashes, for the sketch ids from ``first`` to ``last``; at most ``most`` of them."""
    question = Question(np.sort(keys_of(hashes)), first or generation.blank, last or generation.last_id)
    return find_in_ranges(session, generation, [question], kind, most)


def find_in_ranges(
    session: Session, generation: Generation, questions: list[Question], kind: int = BANDS, most: int | None = None
) -> Buckets:
    """The answers to all the questions, in few statements. ``most`` limits the answer to each."""
    pieces = []
    for keys, first, last in questions:
        step = max(len(keys), 1) if most else _KEYS_AT_A_TIME
        pieces += [Question(keys[start : start + step], first, last) for start in range(0, len(keys), step)]

    rows = []
    for part in slices([len(piece.keys) for piece in pieces], _KEYS_AT_A_TIME):
        together = pieces[part]
        rows += session.rows(
            SQL.find,
            generation=generation.id,
            kind=kind,
            most=most,
            hashes=hashes_of(np.concatenate([piece.keys for piece in together])) | generation.tag,
            offsets=offsets_of([len(piece.keys) for piece in together]),
            firsts=np.array([piece.first for piece in together]),
            lasts=np.array([piece.last for piece in together]),
        )
    return Buckets(_integers(*(row[0] for row in rows)), _integers(*(row[1] for row in rows)))


def fingerprints(session: Session, generation: Generation, hashes: Int64s) -> Buckets:
    """As ``find``, for distinct fingerprints without the generation's tag.

    Boilerplate has thousands of postings for each fingerprint, so the server sends them packed as they are stored.
    """
    keys = np.sort(keys_of(hashes))
    rows = session.rows(SQL.fingerprints, generation=generation.id, keys=keys) if len(keys) else []
    if not rows:
        return Buckets(NOTHING, NOTHING)
    entries = wire.read_arrays([row[3] for row in rows], np.int64)
    key_numbers, bases, widths = np.array([row[:3] for row in rows], np.int64).repeat(entries.sizes, axis=0).T
    found = Buckets(hashes_of(keys)[key_numbers - 1], (entries.values & ((1 << widths) - 1)) + bases)
    return found.keep(~are_removed(session, generation, found.nodes))


def holders(
    session: Session, generation: Generation, shingles: Int64s, scope: int | None, most: int
) -> dict[int, Int64s]:
    """The sorted ids of the sketches that hold each of some distinct shingles, removed sketches among them.

    A shingle that more than ``most`` sketches hold is left out.
    """
    if not len(shingles):
        return {}
    found: dict[int, list[Int64s]] = {shingle: [NOTHING] for shingle in shingles.tolist()}
    rows = session.rows(SQL.holders, generation=generation.id, shingles=shingles, scope=scope, most=most)
    for shingle, base, width, entries in rows:
        if entries is None:
            found.pop(shingle, None)
        else:
            found[shingle].append((_integers(entries) & ((1 << width) - 1)) + base)
    return {shingle: np.sort(np.concatenate(parts)) for shingle, parts in found.items()}


def shared_bands(session: Session, generation: Generation) -> Callable[[Int64s], Int64s]:
    """A function that keeps, of some band keys, those that more than one sketch may have.

    A job that looks up the bands of every sketch does better to read the runs once than to ask for each key.
    """
    sources = runs.live(session, generation.id, BANDS)
    found = [all_pending(session, generation, BANDS).keys]
    if sources:
        for piece in runs.read(session, sources, min(run.shift for run in sources)):
            found.append(distinct(piece.keys[~is_group_start(piece.keys)]))
    # Without one snapshot, as on Citus or the caller's connection, a merge may have taken a run away meanwhile.
    if not set(sources) <= set(runs.live(session, generation.id, BANDS)):
        return lambda keys: keys
    shared = distinct(np.concatenate(found))
    return lambda keys: keys[among(keys, shared)]


def all_pending(session: Session, generation: Generation, kind: int) -> Postings:
    (row,) = session.rows(SQL.pending, **_pending_span(generation, kind))
    return _as_postings(generation, kind, row)


def hottest_buckets(session: Session, generation: Generation, most: int) -> list[int]:
    """The sizes of the largest buckets, among those that were the largest of some run or of the pending rows."""
    noted = [np.array(hashes, np.int64) for hashes in session.column(SQL.hottest, generation=generation.id)]
    pending = session.column(SQL.hottest_pending, most=most, **_pending_span(generation, BANDS))
    noted.append(hashes_of(np.array(pending, np.int64)))
    wanted = distinct(np.concatenate(noted) | generation.tag)
    return session.column(SQL.sizes, generation=generation.id, hashes=wanted, most=most, **generation.span)


# Removed sketches


def removed(session: Session, first: int, last: int) -> Int64s:
    """The sorted ids in a range whose sketches are gone, and whose postings are still in a run."""
    return np.sort(_integers(session.value(SQL.removed, first=first, last=last)))


def are_removed(session: Session, generation: Generation, sketches: Int64s) -> Bools:
    """For ids that were just read from a live run."""
    if not len(sketches):
        return np.zeros(0, bool)
    (gone,) = session.integers(SQL.removed_among, ids=distinct(sketches), **generation.span)
    return among(sketches, np.sort(gone))


def are_stored(session: Session, sketches: Int64s) -> Bools:
    """For ids that were read some time ago. A merge may since have forgotten that one of them was removed."""
    if not len(sketches):
        return np.zeros(0, bool)
    return among(sketches, np.sort(_integers(session.value(SQL.stored_among, ids=distinct(sketches)))))


# The rows of pending postings


def _pending_keys(generation: Generation, kind: int, keys: Int64s) -> Int64s:
    """As ``lshdb._pending_key`` stores them: under the generation's tag, and for fingerprints inverted."""
    tagged = keys | generation.tag
    return tagged if kind == BANDS else ~tagged


def _plain_keys(generation: Generation, kind: int, stored: Int64s) -> Int64s:
    """The reverse of ``_pending_keys``."""
    return (stored if kind == BANDS else ~stored) ^ generation.tag


def _as_postings(generation: Generation, kind: int, row: tuple[bytes | None, ...]) -> Postings:
    """From a row of two arrays: the stored keys, and the sketch ids."""
    return Postings(_plain_keys(generation, kind, _integers(row[0])), _integers(row[1]))


def _pending_span(generation: Generation, kind: int, first: int = 0, end: int = 1 << HASH_BITS) -> dict[str, int]:
    """A statement's parameters for the pending rows of a range of keys."""
    low, high = sorted(_pending_keys(generation, kind, np.array([first, end - 1])).tolist())
    return {"low": low, "high": high, **generation.span}


def _integers(*sent: bytes | None) -> Int64s:
    """The values of some ``bigint[]`` from ``array_send``, end to end."""
    return wire.read_arrays([array or b"" for array in sent], np.int64).values
