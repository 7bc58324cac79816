"""Runs, written and read a range of keys at a time."""

import secrets
from collections.abc import Iterable, Iterator

import numpy as np

from lshdb.index.postings import bloom
from lshdb.index.postings.bloom import Bloom
from lshdb.index.postings.packing import BANDS, FINGERPRINTS, SLOT_BITS, Postings, Run, ranges_of_keys
from lshdb.index.postings.run_cache import RunCache
from lshdb.postgres import bulk, wire
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Array, Ragged, runs_of
from lshdb.sketch.banding import HASH_BITS, hashes_of

SQL = Statements(__file__)
_SLOTS_AT_A_TIME = {BANDS: 256, FINGERPRINTS: 1024}
_HOTTEST = 32


def live(session: Session, generation: int, kind: int | None = None) -> list[Run]:
    """Oldest first."""
    return [run for run in map(Run._make, session.rows(SQL.live, generation=generation)) if kind in (None, run.kind)]


def write(
    session: Session,
    generation: int,
    shape: Run,
    pieces: Iterable[Postings],
    is_live: bool,
    cache: RunCache | None = None,
) -> int:
    """Store the postings, which come in order and in ranges that do not share a slot, and return the run's id."""
    run = shape._replace(id=session.value(SQL.next_id), token=secrets.randbits(63))
    count, hottest, heat = 0, NOTHING, NOTHING
    for piece in pieces if cache is None else cache.keeping(run, pieces):
        if len(piece.keys):
            for slots, entries in [run.pack(piece), *([bloom.rows(run, piece.keys)] if run.filter_words else [])]:
                bulk.copy_rows(session, "postings", wire.Rows(slot=slots, entries=entries))
            count += len(piece.keys)
            if run.kind == BANDS:
                hottest, heat = _hottest(piece.keys, hottest, heat)
    values = run._replace(postings=count)._asdict()
    session.run(
        SQL.insert, generation=generation, hottest=hashes_of(hottest), state="live" if is_live else "waiting", **values
    )
    return run.id


def read(session: Session, sources: list[Run], shift: int, cache: RunCache | None = None) -> Iterator[Postings]:
    """All their postings, in order, in ranges of keys that suit a run with this shift."""
    cached = {run: found for run in sources if cache and (found := cache.postings.get(run))}
    stored = [run for run in sources if run not in cached]
    for first, end in _ranges(sources[0].kind, shift):
        parts = [run.between(first, end) for run in cached.values()]
        if stored:
            rows = _rows(session, np.concatenate([run.slots(first, end) for run in stored]))
            for run in stored:
                part = run.unpack(*_of_run(run, *rows))
                parts.append(part if 1 << run.shift <= end - first else part.between(first, end))
        yield Postings.joined(parts).in_order(is_merge=True)


def read_filter(session: Session, run: Run, folds: int) -> Bloom:
    made = Bloom(run, folds)
    if run.filter_words:
        slots, step = bloom.row_slots(run), _SLOTS_AT_A_TIME[BANDS]
        for first in slots[::step]:
            made.add_rows(*_rows(session, np.arange(first, min(first + step, slots.stop))))
    else:
        for piece in read(session, [run], run.shift):
            made.add(piece.keys)
    return made


def inspect(session: Session, run: Run) -> Iterator[tuple[Postings, int]]:
    """Its postings, and how many of their rows a search would misread, or its stored filter would hide."""
    folds = (bloom.size(run) // bloom.MOST_WORDS).bit_length()
    stored_filter = read_filter(session, run, folds) if run.filter_words else None
    for first, end in _ranges(run.kind, run.shift):
        slots, entries = _rows(session, run.slots(first, end))
        postings = run.unpack(slots, entries)
        wrong = postings.keys << run.width != entries.values >> run.width << run.width
        wrong[1:] |= (entries.values[1:] <= entries.values[:-1]) & (np.diff(entries.owners()) == 0)
        if stored_filter:
            wrong |= ~stored_filter.passes(bloom.Probes.of(postings.keys))
        yield postings, len(set(entries.owners()[wrong].tolist())) + int((entries.sizes == 0).sum())


def delete(session: Session, ids: Iterable[int]) -> None:
    """The postings of runs whose own rows this transaction has deleted."""
    for run in ids:
        session.run(SQL.delete, first=run << SLOT_BITS, last=((run + 1) << SLOT_BITS) - 1)


def _ranges(kind: int, shift: int) -> list[tuple[int, int]]:
    return ranges_of_keys(min(_SLOTS_AT_A_TIME[kind] << shift, 1 << HASH_BITS))


def _rows(session: Session, slots: Array) -> tuple[Array, Ragged]:
    rows = session.rows(SQL.rows, slots=slots)
    return np.array([row[0] for row in rows], np.int64), wire.read_arrays([row[1] for row in rows], np.int64)


def _of_run(run: Run, slots: Array, entries: Ragged) -> tuple[Array, Ragged]:
    own = (slots >> SLOT_BITS == run.id).nonzero()[0]
    return slots[own], entries.take(own)


def _hottest(keys: Array, so_far: Array, heat: Array) -> tuple[Array, Array]:
    """The keys of the largest buckets, among these sorted ones and those so far, and their sizes."""
    repeated = keys[1:][keys[1:] == keys[:-1]]
    starts, sizes = runs_of(repeated if len(repeated) else keys[:_HOTTEST])
    candidates = np.append(so_far, (repeated if len(repeated) else keys)[starts])
    heat = np.append(heat, sizes + bool(len(repeated)))
    best = heat.argsort(kind="stable")[-_HOTTEST:]
    return candidates[best], heat[best]
