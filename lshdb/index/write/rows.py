"""Inserts and deletes the rows of a batch, under the collection's lock, and keeps the lock's counters right.

``lshdb.records`` has a row for each document. An update deletes that row and inserts another. ``lshdb.sketches`` has
a row for each distinct shingle set, which all the documents with that set share.
"""

from typing import NamedTuple

import numpy as np

from lshdb.index import reading
from lshdb.index.clusters.joining import Inserted
from lshdb.index.generations import Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.postings import probing, store
from lshdb.index.postings.deriving import EVERY_KEY
from lshdb.index.postings.packing import BANDS
from lshdb.index.postings.probing import KnownPostings
from lshdb.index.write.batches import Batch, History, Prepared
from lshdb.postgres import bulk, wire
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Bools, Int64s, distinct
from lshdb.sketch.banding import keys_of
from lshdb.sketch.sketches import Sketches

SQL = Statements(__file__)
UNSTORED = 0  # in place of a sketch's id


# Documents


class Deleted(NamedTuple):
    """What is still needed of a deleted document."""

    sketch: int
    ordinal: int
    added_at: bytes


def delete_records(lock: Lock, ids: list[str]) -> dict[str, Deleted]:
    """Return those that were stored, by id."""
    rows = lock.session.rows(SQL.delete_records, generation=lock.generation.id, ids=ids) if ids else []
    lock.documents -= len(rows)
    return {row[0]: Deleted(*row[1:]) for row in rows}


class NewRecords:
    """A batch's rows, ready to insert. A document that replaces a ``previous`` version keeps that version's age."""

    def __init__(self, lock: Lock, batch: Batch, previous: dict[str, Deleted]) -> None:
        history = batch.history or _new_history(lock, batch, previous)
        self.ordinals = history.ordinal
        self._lock = lock
        self._rows = batch.prepared(lock.generation.settings).record_rows
        self._rows.fill(generation=np.full(len(batch), lock.generation.id, np.int32))
        self._rows.fill(**{name: column for name, column in history._asdict().items() if column is not None})

    def insert(self, sketch_ids: Int64s, chosen: Bools) -> None:
        """Both have a value for each document of the batch."""
        self._rows.fill(sketch=sketch_ids)
        bulk.copy_rows(self._lock.session, "records", self._rows, chosen)
        self._lock.documents += int(chosen.sum())


def _new_history(lock: Lock, batch: Batch, previous: dict[str, Deleted]) -> History:
    now = wire.read_times([lock.now]).repeat(len(batch))
    ordinals = lock.new_ordinals(len(batch))
    added_at = now.copy()
    if previous:
        by_row = {row: previous[key] for row, key in enumerate(batch.column("id")) if key in previous}
        ordinals[list(by_row)] = [version.ordinal for version in by_row.values()]
        added_at[list(by_row)] = wire.read_times([version.added_at for version in by_row.values()])
    return History(ordinals, added_at, updated_at=now)


def tell_rebuild(lock: Lock, ids: list[str]) -> None:
    """If the collection is being rebuilt, these documents must be copied again."""
    if lock.generation.successor and ids:
        lock.session.run(SQL.tell_rebuild, generation=lock.generation.successor, ids=ids)


# Sketches


def find_sketches(lock: Lock, sketches: Sketches, cache: LoadCache) -> Int64s:
    """The id under which each is stored already, or ``UNSTORED``. Its set's hash proposes, and its digest decides."""
    keys = distinct(keys_of(sketches.set_hashes))
    newest = lock.generation.blank + lock.next_serial - 1
    alike = probing.find(lock.session, lock.generation, keys, newest, cache.postings).nodes
    if not len(alike):
        return np.full(len(sketches.digests), UNSTORED)
    by_digest = {digest: sketch for sketch, digest in reading.digests(lock.session, alike).items()}
    return np.array([by_digest.get(digest, UNSTORED) for digest in sketches.digests], np.int64)


def insert_sketches(lock: Lock, prepared: Prepared, stored_ids: Int64s, cache: LoadCache) -> Inserted:
    """Store the sketches that are ``UNSTORED``, with their postings."""
    is_new = stored_ids == UNSTORED
    new_ids = lock.new_sketch_ids(int(is_new.sum()))
    ids = stored_ids.copy()
    ids[is_new] = new_ids
    prepared.sketch_rows.fill(id=ids)
    bulk.copy_rows(lock.session, "sketches", prepared.sketch_rows, is_new)
    lock.sketches += len(new_ids)

    buckets = prepared.sketches.buckets
    postings = prepared.postings._replace(ids=ids)
    if not is_new.all():
        buckets = buckets.keep(is_new[buckets.nodes])
        postings = postings.keep(is_new)
    store.add(lock, postings)
    if len(new_ids):
        written = postings.within(BANDS, *EVERY_KEY)
        cache.postings.note_written(KnownPostings(int(new_ids[0]), int(new_ids[-1]), written))
    return Inserted(ids, is_new, buckets)


def delete_unused_sketches(lock: Lock, ids: Int64s) -> Int64s:
    """Delete those of these sketches that no document uses, and return their sorted ids."""
    if not len(ids):
        return NOTHING
    ((sent_ids, in_runs),) = lock.session.rows(
        SQL.delete_unused_sketches,
        generation=lock.generation.id,
        rows=lock.generation.settings.rows,
        flushed_serial=lock.flushed_serial,
        ids=ids,
    )
    deleted = wire.read_arrays([sent_ids], np.int64).values
    lock.sketches -= len(deleted)
    lock.removed += in_runs
    return deleted
