"""Writes and reads whole runs. A run has the postings of one range of sketch ids, as ``packing`` lays them out.

A run may be far larger than the memory, so it is always handled in *pieces*, each of one range of keys.
"""

import secrets
from collections.abc import Iterable, Iterator

import numpy as np

from lshdb.index.postings import bloom
from lshdb.index.postings.bloom import Bloom
from lshdb.index.postings.packing import BANDS, FINGERPRINTS, SLOT_BITS, Postings, Run, ranges_of_keys
from lshdb.postgres import bulk, wire
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Int64s, Ragged, groups_of
from lshdb.sketch.banding import HASH_BITS, hashes_of

SQL = Statements(__file__)
_SLOTS_AT_A_TIME = {BANDS: 256, FINGERPRINTS: 1024}
_LARGEST_BUCKETS_NOTED = 32


def live(session: Session, generation: int, kind: int | None = None) -> list[Run]:
    """The runs that look-ups read, oldest first."""
    found = map(Run._make, session.rows(SQL.live, generation=generation))
    return [run for run in found if kind in (None, run.kind)]


def write(session: Session, generation: int, shape: Run, pieces: Iterable[Postings], is_live: bool) -> int:
    """Store a run and return its id. The pieces come in order, and no two of them share a slot.

    A run that is not live is *waiting*: a merge has made it, and will swap it for its sources.
    """
    run = shape._replace(id=session.value(SQL.next_id), token=secrets.randbits(63))
    count = 0
    largest = _LargestBuckets()
    for piece in pieces:
        if not len(piece.keys):
            continue
        _insert_rows(session, *run.pack(piece), first_part=count)
        if run.filter_words:
            _insert_rows(session, *bloom.rows(run, piece.keys), first_part=count)
        if run.kind == BANDS:
            largest.add(piece.keys)
        count += len(piece.keys)
    state = "live" if is_live else "waiting"
    columns = run._replace(postings=count)._asdict()
    session.run(SQL.insert, generation=generation, hottest=hashes_of(largest.keys), state=state, **columns)
    return run.id


def read(session: Session, sources: list[Run], shift: int) -> Iterator[Postings]:
    """All the postings of runs of one kind, in order. The pieces suit a new run that has this ``shift``."""
    for first, end in _piece_ranges(sources[0].kind, shift):
        slots, entries = _fetch_rows(session, np.concatenate([run.slots(first, end) for run in sources]))
        parts = []
        for run in sources:
            own_rows = (slots >> SLOT_BITS == run.id).nonzero()[0]
            part = run.unpack(slots[own_rows], entries.take(own_rows))
            has_wider_slots = (1 << run.shift) > end - first
            parts.append(part.between(first, end) if has_wider_slots else part)
        yield Postings.joined(parts).in_order(is_merge=True)


def read_bloom(session: Session, run: Run, folds: int) -> Bloom:
    """Its Bloom filter: the stored one, or else one made from its postings."""
    made = Bloom(run, folds)
    if run.filter_words:
        slots = bloom.row_slots(run)
        step = _SLOTS_AT_A_TIME[BANDS]
        for first in slots[::step]:
            made.add_rows(*_fetch_rows(session, np.arange(first, min(first + step, slots.stop))))
    else:
        for piece in read(session, [run], run.shift):
            made.add(piece.keys)
    return made


def inspect(session: Session, run: Run) -> Iterator[tuple[Postings, int]]:
    """For ``check``: each piece of a run, with the number of its rows that are damaged."""
    folds = (bloom.size(run) // bloom.MOST_WORDS).bit_length()
    stored_bloom = read_bloom(session, run, folds) if run.filter_words else None
    for first, end in _piece_ranges(run.kind, run.shift):
        slots, entries = _fetch_rows(session, run.slots(first, end))
        postings = run.unpack(slots, entries)
        rows = entries.owners()
        # An entry is wrong if it lies in another key's slot, is out of order, or is hidden by the Bloom filter.
        is_wrong = (postings.keys << run.width) != ((entries.values >> run.width) << run.width)
        is_wrong[1:] |= (entries.values[1:] <= entries.values[:-1]) & (rows[1:] == rows[:-1])
        if stored_bloom:
            is_wrong |= ~stored_bloom.passes(bloom.Probes.of(postings.keys))
        empty_rows = int((entries.sizes == 0).sum())
        yield postings, len(set(rows[is_wrong].tolist())) + empty_rows


def delete(session: Session, ids: Iterable[int]) -> None:
    """The postings of runs whose rows in ``lshdb.runs`` this transaction has deleted."""
    for run in ids:
        session.run(SQL.delete, first=run << SLOT_BITS, last=((run + 1) << SLOT_BITS) - 1)


def _piece_ranges(kind: int, shift: int) -> list[tuple[int, int]]:
    return ranges_of_keys(min(_SLOTS_AT_A_TIME[kind] << shift, 1 << HASH_BITS))


def _insert_rows(session: Session, slots: Int64s, entries: Ragged, first_part: int) -> None:
    """The slots are sorted. One may have several rows, even from several pieces, and each needs a part of its own."""
    parts = first_part + np.arange(len(slots)) - slots.searchsorted(slots)
    bulk.copy_rows(session, "postings", wire.Rows(slot=slots, entries=entries, part=parts))


def _fetch_rows(session: Session, slots: Int64s) -> tuple[Int64s, Ragged]:
    rows = session.rows(SQL.rows, slots=slots)
    return np.array([row[0] for row in rows], np.int64), wire.read_arrays([row[1] for row in rows], np.int64)


class _LargestBuckets:
    """The keys that most sketches of a run share. They are stored with it, so that ``stats`` need not read it all."""

    def __init__(self) -> None:
        self.keys: Int64s = NOTHING
        self._sizes: Int64s = NOTHING

    def add(self, sorted_keys: Int64s) -> None:
        repeats = sorted_keys[1:][sorted_keys[1:] == sorted_keys[:-1]]
        if len(repeats):
            starts, extra = groups_of(repeats)
            keys, sizes = repeats[starts], extra + 1
        else:
            keys = sorted_keys[:_LARGEST_BUCKETS_NOTED]
            sizes = np.ones(len(keys), np.int64)
        keys = np.append(self.keys, keys)
        sizes = np.append(self._sizes, sizes)
        largest = sizes.argsort(kind="stable")[-_LARGEST_BUCKETS_NOTED:]
        self.keys = keys[largest]
        self._sizes = sizes[largest]
