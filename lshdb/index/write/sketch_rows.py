"""The rows of ``lshdb.sketches``, one for each distinct shingle set, with their bands and fingerprints."""

import numpy as np

from lshdb.index import crowds
from lshdb.index.clusters.joining import Inserted
from lshdb.index.generations import Lock
from lshdb.index.reading import PAGE_BYTES
from lshdb.index.write.batches import Prepared
from lshdb.index.write.cache import LoadCache
from lshdb.postgres import bulk, wire
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Array, changes, distinct, slices
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.sketches import Sketches

SQL = Statements(__file__)
UNSTORED = 0


def find(lock: Lock, sketches: Sketches, cache: LoadCache) -> Array:
    """The id under which each is stored already, or ``UNSTORED``."""
    keys = np.frombuffer(b"".join(sketches.digests), np.int64)[::2].copy()
    may_exist = [sketches.digests[row] for row in cache.written.check_and_add(keys).nonzero()[0].tolist()]
    if not may_exist:
        return np.full(len(keys), UNSTORED)
    found = dict(lock.session.rows(SQL.find, digests=wire.uuids(may_exist), generation=lock.generation.id))
    return np.array([found.get(digest, UNSTORED) for digest in sketches.digests], np.int64)


def insert(lock: Lock, prepared: Prepared, known: Array, cache: LoadCache) -> Inserted:
    """Store the sketches whose id in ``known`` is ``UNSTORED``."""
    session, tag, sketches = lock.session, lock.generation.tag, prepared.sketches
    ids, is_new = known.copy(), known == UNSTORED
    ids[is_new] = lock.new_ids(int(is_new.sum()))
    buckets = sketches.buckets if is_new.all() else sketches.buckets.keep(is_new[sketches.buckets.nodes])
    buckets = Buckets(buckets.keys | tag, buckets.nodes)
    # The server's longest job goes first, while the reading thread has the most use for the interpreter.
    # Its rows are sorted, and walk the index once instead of jumping about in it.
    bulk.copy(session, "bands", hash=buckets.keys, sketch=ids[buckets.nodes])
    hashes = buckets.keys[changes(buckets.keys)]
    shared = hashes[cache.written.check_and_add(hashes)]
    prepared.sketch_rows.fill(id=ids)
    bulk.copy_rows(session, "sketches", prepared.sketch_rows, is_new)
    if sketches.fingerprints is not None:
        prints = Buckets(sketches.fingerprints.values, sketches.fingerprints.owners())
        prints = (prints if is_new.all() else prints.keep(is_new[prints.nodes])).by_key()
        bulk.copy(session, "fingerprints", hash=prints.keys | tag, sketch=ids[prints.nodes])
    return Inserted(ids, is_new, buckets, shared)


def delete_unused(lock: Lock, ids: Array) -> Array:
    """Delete those that no document uses, and return their ids, sorted."""
    groups = [ids] if len(ids) else []
    if groups and lock.generation.settings.passages:  # their fingerprints come back, and may be many
        ids, sizes = lock.session.integers(SQL.fingerprint_bytes, ids=ids)
        groups = [ids[part] for part in slices(sizes, PAGE_BYTES)]
    return distinct(np.concatenate([NOTHING, *(_delete_unused(lock, group) for group in groups)]))


def _delete_unused(lock: Lock, ids: Array) -> Array:
    rows, generation = lock.session.rows(SQL.delete_unused, ids=ids), lock.generation
    deleted, banding = np.array([row[0] for row in rows], np.int64), generation.settings.banding
    if rows:
        hashes = banding.hash_signatures(wire.read_arrays([row[1] for row in rows]).values) | generation.tag
        _delete_hashes(lock, SQL.delete_bands, hashes.ravel(), deleted.repeat(banding.bands))
        prints = wire.read_arrays([row[2] or b"" for row in rows], 8)
        _delete_hashes(lock, SQL.delete_fingerprints, prints.values | generation.tag, deleted.repeat(prints.sizes))
        crowds.depart(lock.session, generation, distinct(hashes), np.sort(deleted))
    return deleted


def _delete_hashes(lock: Lock, statement: str, hashes: Array, sketches: Array) -> None:
    if len(hashes):
        order = hashes.argsort()
        lock.session.run(statement, hashes=hashes[order], sketches=sketches[order])
