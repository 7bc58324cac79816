"""The rows of ``lshdb.sketches``, one for each distinct shingle set, with their postings."""

import numpy as np

from lshdb.index import reading
from lshdb.index.clusters.joining import Inserted
from lshdb.index.generations import Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.postings import probing, store
from lshdb.index.write.batches import Prepared
from lshdb.postgres import bulk, wire
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Array, distinct
from lshdb.sketch.banding import keys_of
from lshdb.sketch.sketches import Sketches

SQL = Statements(__file__)
UNSTORED = 0


def find(lock: Lock, sketches: Sketches, cache: LoadCache) -> Array:
    """The id under which each is stored already, or ``UNSTORED``."""
    hashes, last = sketches.set_hashes, lock.generation.blank + lock.next_serial - 1
    alike = probing.find(lock.session, lock.generation, distinct(keys_of(hashes)), last, cache.runs).nodes
    if not len(alike):
        return np.full(len(hashes), UNSTORED)
    found = {digest: sketch for sketch, digest in reading.digests(lock.session, alike).items()}
    return np.array([found.get(digest, UNSTORED) for digest in sketches.digests], np.int64)


def insert(lock: Lock, prepared: Prepared, known: Array, cache: LoadCache) -> Inserted:
    """Store the sketches whose id in ``known`` is ``UNSTORED``."""
    sketches, ids, is_new = prepared.sketches, known.copy(), known == UNSTORED
    ids[is_new] = lock.new_ids(int(is_new.sum()))
    lock.sketches += int(is_new.sum())
    prepared.sketch_rows.fill(id=ids)
    bulk.copy_rows(lock.session, "sketches", prepared.sketch_rows, is_new)
    buckets, postings = sketches.buckets, prepared.postings._replace(ids=ids)
    if not is_new.all():
        buckets, postings = buckets.keep(is_new[buckets.nodes]), postings.keep(is_new)
    store.add(lock, postings, cache.runs)
    return Inserted(ids, is_new, buckets)


def delete_unused(lock: Lock, ids: Array) -> Array:
    """Delete those that no document uses, and return their ids, sorted."""
    if not len(ids):
        return NOTHING
    generation = lock.generation
    gone, flushed = lock.session.rows(
        SQL.drop, generation=generation.id, rows=generation.settings.rows, flushed_serial=lock.flushed_serial, ids=ids
    )[0]
    deleted = wire.read_arrays([gone], np.int64).values
    lock.sketches, lock.removed = lock.sketches - len(deleted), lock.removed + flushed
    return deleted
