"""Adding and finding postings, wherever they lie.

Sketch ids only rise. Those below a generation's ``flushed_serial`` are in runs, each of one range of ids, and the rest
are pending. Removing a flushed sketch only notes its id, and the next merge of its run leaves it out. A look-up
skips the pending rows if their stored counter is zero, so the first is counted at once.
"""

from collections.abc import Callable, Iterable
from itertools import starmap

import numpy as np

from lshdb.index.generations import Generation, Lock
from lshdb.index.postings import runs
from lshdb.index.postings.deriving import EVERY_KEY, NO_SKETCHES, Derived, key_ranges
from lshdb.index.postings.packing import BANDS, KINDS, Postings, Run
from lshdb.index.postings.run_cache import RunCache
from lshdb.postgres import bulk, wire
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Array, among, changes, distinct, offsets_of, slices
from lshdb.sketch.banding import HASH_BITS, hashes_of, keys_of
from lshdb.sketch.joins.buckets import Buckets

SQL = Statements(__file__)
WORTH_A_RUN = 4096  # postings in one write
MOST_PENDING = 1 << 15
_HASHES_AT_A_TIME = 1 << 17


def add(lock: Lock, new: Derived, cache: RunCache | None = None) -> None:
    """For sketches that have just been given their ids."""
    count = sum(map(new.size, KINDS))
    if count >= WORTH_A_RUN or lock.pending + count >= MOST_PENDING:
        flush(lock, new, cache)
    elif count:
        parts = {kind: new.within(kind, *EVERY_KEY) for kind in KINDS}
        stored = [Postings((keys | lock.generation.tag) ^ -kind, ids) for kind, (keys, ids) in parts.items()]
        # A sketch whose bands happen to share a hash has it once.
        keys, sketches = np.unique(np.stack(Postings.joined(stored)), axis=1)
        bulk.copy(lock.session, "pending_postings", key=keys, place=sketches, sketch=sketches)
        lock.pending += count
        if lock.pending == count:
            lock.save()


def flush(lock: Lock, new: Derived = NO_SKETCHES, cache: RunCache | None = None) -> None:
    """Make a run of each kind from the pending postings and these new ones. The rows of small writes' locks go too."""
    session, generation = lock.session, lock.generation
    base, span = generation.blank + lock.flushed_serial - 1, lock.next_serial - lock.flushed_serial
    for kind in KINDS:
        count, pieces = _with_pending(lock, kind, new) if lock.pending else (new.size(kind), new.pieces(kind))
        if count:
            pieces = pieces if kind == BANDS and not lock.pending else map(Postings.in_order, pieces)
            runs.write(session, generation.id, Run.shaped(kind, base, span, count), pieces, is_live=True, cache=cache)
            lock.wrote_a_run = True
    lock.flushed_serial, lock.pending = lock.next_serial, 0


def _with_pending(lock: Lock, kind: int, new: Derived) -> tuple[int, Iterable[Postings]]:
    """How many there are, and they in ranges of keys, each of which deletes its pending rows as it is read."""

    def take(first: int, end: int) -> Postings:
        sent = lock.session.rows(SQL.take_pending, **_pending_span(lock.generation, kind, first, end))[0]
        return Postings.joined([_as_postings(lock.generation, kind, sent), new.within(kind, first, end)])

    # Small writes wait meanwhile, so the pending rows are counted first only if they may be many.
    if len(key_ranges(lock.pending + new.size(kind))) > 1:
        count = _count_pending(lock.session, lock.generation, kind) + new.size(kind)
        if len(ranges := key_ranges(count)) > 1:
            return count, starmap(take, ranges)
    postings = take(*EVERY_KEY)
    return len(postings.keys), [postings]


def find(
    session: Session,
    generation: Generation,
    hashes: Array,
    kind: int = BANDS,
    first: int | None = None,
    last: int | None = None,
    most: int | None = None,
) -> Buckets:
    """The postings of distinct hashes, for the sketch ids from ``first`` to ``last``; at most ``most`` of them."""
    span = generation.span
    asked = np.sort(keys_of(hashes)), first or span["first"], last or span["last"]
    return find_in_ranges(session, generation, [asked], kind, most)


def find_in_ranges(
    session: Session,
    generation: Generation,
    asked: list[tuple[Array, int, int]],
    kind: int = BANDS,
    most: int | None = None,
) -> Buckets:
    """For keys that are each asked with a first and a last sketch id. They are sorted, so that a run is walked once."""
    step = max([1, *(len(keys) for keys, _, _ in asked)]) if most else _HASHES_AT_A_TIME
    pieces = [(keys[at : at + step], first, last) for keys, first, last in asked for at in range(0, len(keys), step)]
    rows = []
    for part in slices([len(piece[0]) for piece in pieces], _HASHES_AT_A_TIME):
        keys, firsts, lasts = zip(*pieces[part], strict=True)
        offsets, hashes = offsets_of(list(map(len, keys))), hashes_of(np.concatenate(keys)) | generation.tag
        given = {"hashes": hashes, "offsets": offsets, "firsts": np.array(firsts), "lasts": np.array(lasts)}
        rows += session.rows(SQL.find, generation=generation.id, kind=kind, most=most, **given)
    return Buckets(*(wire.read_arrays([row[at] or b"" for row in rows], np.int64).values for at in (0, 1)))


def fingerprints(session: Session, generation: Generation, hashes: Array) -> Buckets:
    """``find`` for distinct, untagged fingerprints. Boilerplate has thousands of postings, so they come packed."""
    keys = np.sort(keys_of(hashes))
    if not (rows := session.rows(SQL.fingerprints, generation=generation.id, keys=keys) if len(keys) else []):
        return Buckets(NOTHING, NOTHING)
    entries = wire.read_arrays([row[3] for row in rows], np.int64)
    places, bases, widths = np.array([row[:3] for row in rows], np.int64).repeat(entries.sizes, axis=0).T
    found = Buckets(hashes_of(keys)[places - 1], (entries.values & (1 << widths) - 1) + bases)
    return found.keep(~are_removed(session, generation, found.nodes))


def holders(
    session: Session, generation: Generation, shingles: Array, scope: int | None, most: int
) -> dict[int, Array]:
    """For each of the distinct shingles that at most ``most`` sketches have, their sorted ids."""
    found: dict[int, list[Array]] = {shingle: [NOTHING] for shingle in shingles.tolist()}
    given = {"generation": generation.id, "shingles": shingles, "scope": scope, "most": most}
    for shingle, base, width, sent in session.rows(SQL.holders, **given) if len(shingles) else ():
        if sent is None:
            found.pop(shingle, None)
        else:
            found[shingle].append((wire.read_arrays([sent], np.int64).values & (1 << width) - 1) + base)
    return {shingle: np.sort(np.concatenate(parts)) for shingle, parts in found.items()}


def shared_bands(session: Session, generation: Generation) -> Callable[[Array], Array]:
    """Gives those of some bands' keys that more than one sketch may have. Reading the runs beats asking for each."""
    found, sources = [all_pending(session, generation, BANDS).keys], runs.live(session, generation.id, BANDS)
    for piece in runs.read(session, sources, min(run.shift for run in sources)) if sources else ():
        found.append(distinct(piece.keys[~changes(piece.keys)]))
    # Without one snapshot, as on Citus or the caller's connection, a merge may have taken a run away meanwhile.
    if not set(sources) <= set(runs.live(session, generation.id, BANDS)):
        return lambda keys: keys
    shared = distinct(np.concatenate(found))
    return lambda keys: keys[among(keys, shared)]


def all_pending(session: Session, generation: Generation, kind: int) -> Postings:
    return _as_postings(generation, kind, session.rows(SQL.pending, **_pending_span(generation, kind))[0])


def _as_postings(generation: Generation, kind: int, sent: tuple[bytes | None, ...]) -> Postings:
    keys, sketches = (wire.read_arrays([column or b""], np.int64).values for column in sent)
    return Postings(keys ^ -kind ^ generation.tag, sketches)


def _count_pending(session: Session, generation: Generation, kind: int) -> int:
    return int(session.value(SQL.count_pending, **_pending_span(generation, kind)))


def are_removed(session: Session, generation: Generation, sketches: Array) -> Array:
    gone = (
        session.integers(SQL.removed_among, ids=distinct(sketches), **generation.span)[0] if len(sketches) else NOTHING
    )
    return among(sketches, np.sort(gone))


def removed(session: Session, first: int, last: int) -> Array:
    """Sorted: the sketches that are gone, and whose postings are still in a run."""
    return np.sort(wire.read_arrays([session.value(SQL.removed, first=first, last=last) or b""], np.int64).values)


def hottest_buckets(session: Session, generation: Generation, most: int) -> list[int]:
    """The sizes of the largest buckets, among those that were the largest of some run or of the pending rows."""
    noted = [np.array(hashes, np.int64) for hashes in session.column(SQL.hottest, generation=generation.id)]
    pending = session.column(SQL.hottest_pending, most=most, **_pending_span(generation, BANDS))
    noted.append(hashes_of(np.array(pending, np.int64)))
    wanted = distinct(np.concatenate(noted) | generation.tag)
    return session.column(SQL.sizes, generation=generation.id, hashes=wanted, most=most, **generation.span)


def _pending_span(generation: Generation, kind: int, first: int = 0, end: int = 1 << HASH_BITS) -> dict[str, int]:
    """Parameters for the pending rows of a range of keys, as ``lshdb._pending_key`` stores them."""
    low, high = sorted((generation.tag | key) ^ -kind for key in (first, end - 1))
    return {"low": low, "high": high, **generation.span}
