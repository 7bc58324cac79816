"""Adding, removing and finding postings, wherever they lie.

Sketch ids only rise. Those below a generation's ``packed_serial`` are in runs, each of one range of ids, and the rest
are loose. Removing a packed sketch only notes its id, and the next merge of its run leaves it out. A look-up
skips the loose rows or those notes if their stored counter is zero, so the first of each is counted at once.
"""

import numpy as np

from lshdb.index.generations import Generation, Lock
from lshdb.index.postings import runs
from lshdb.index.postings.packing import BANDS, FINGERPRINTS, Postings, Run, digest_hashes, keys_of
from lshdb.postgres import bulk, wire
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Array, Ragged, distinct
from lshdb.sketch.joins.buckets import Buckets

SQL = Statements(__file__)
WORTH_A_RUN = 4096  # postings in one write
MOST_LOOSE = 1 << 15
_HASHES_AT_A_TIME = 1 << 17


def of_sketches(ids: Array, bands: Array, digests: list[bytes], fingerprints: Ragged | None) -> dict[int, Buckets]:
    """By kind, the untagged hashes of some sketches, each with its id. ``bands`` has a row for each."""
    hashes = np.column_stack([bands, digest_hashes(digests)])
    found = {BANDS: Buckets(hashes.ravel(), ids.repeat(hashes.shape[1]))}
    if fingerprints is not None and len(fingerprints.values):
        found[FINGERPRINTS] = Buckets(fingerprints.values, ids.repeat(fingerprints.sizes))
    return found


def add(lock: Lock, postings: dict[int, Buckets]) -> None:
    """For sketches that have just been given their ids."""
    count = sum(len(entries.keys) for entries in postings.values())
    if count < WORTH_A_RUN and lock.loose + count < MOST_LOOSE:
        if count:
            hashes, sketches = _as_loose(lock.generation, postings)
            bulk.copy(lock.session, "loose_postings", hash=hashes, sketch=sketches)
            lock.loose += count
            if lock.loose == count:
                lock.save()
        return
    generation, base = lock.generation, lock.generation.blank + lock.packed_serial - 1
    loose = _loose(lock.session, generation, SQL.take_loose) if lock.loose else {}
    for kind in sorted(postings.keys() | loose.keys()):
        parts = [Postings(keys_of(some[kind].keys), some[kind].nodes) for some in (loose, postings) if kind in some]
        whole = Postings.joined(parts)
        shape = Run.shaped(kind, base, lock.next_serial - lock.packed_serial, len(whole.keys))
        runs.write(lock.session, generation.id, shape, [whole], is_live=True)
    lock.packed_serial, lock.loose, lock.wrote_a_run = lock.next_serial, 0, True


def remove(lock: Lock, ids: Array, postings: dict[int, Buckets]) -> None:
    """Of the packed ones, the ids are enough."""
    first_loose = lock.generation.blank + lock.packed_serial
    if len(packed := ids[ids < first_loose]):
        bulk.copy(lock.session, "removed", sketch=np.sort(packed))
        lock.removed += len(packed)
        if lock.removed == len(packed):
            lock.save()
    if len(packed) < len(ids):
        loose = {kind: entries.keep(entries.nodes >= first_loose) for kind, entries in postings.items()}
        hashes, sketches = _as_loose(lock.generation, loose)
        lock.loose -= lock.session.run(SQL.delete_loose, hashes=hashes, sketches=sketches)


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
    # In the order of their keys, the probes walk each run once.
    hashes = keys_of(np.sort(keys_of(hashes))) | generation.tag
    span, step = generation.span, max(len(hashes), 1) if most else _HASHES_AT_A_TIME
    limits = {"first": first or span["first"], "last": last or span["last"], "most": most}
    rows = [
        session.rows(SQL.find, generation=generation.id, kind=kind, hashes=hashes[at : at + step], **limits)[0]
        for at in range(0, len(hashes), step)
    ]
    return Buckets(*(wire.read_arrays([row[at] or b"" for row in rows], 8).values for at in (0, 1)))


def all_loose(session: Session, generation: Generation) -> dict[int, Buckets]:
    return _loose(session, generation, SQL.all_loose)


def removed(session: Session, first: int, last: int) -> Array:
    """Sorted: the sketches that are gone, and whose postings are still in a run."""
    return np.sort(wire.read_arrays([session.value(SQL.removed, first=first, last=last) or b""], 8).values)


def hottest_buckets(session: Session, generation: Generation, most: int) -> list[int]:
    """The sizes of the largest buckets, among those that were the largest of some run or of the loose rows."""
    noted = [np.array(hashes, np.int64) for hashes in session.column(SQL.hottest, generation=generation.id)]
    noted.append(all_loose(session, generation).get(BANDS, Buckets(NOTHING, NOTHING)).keys)
    hashes, counts = np.unique(noted[-1], return_counts=True)
    noted[-1] = hashes[counts.argsort()[-most:]]
    wanted = distinct(np.concatenate(noted) | generation.tag)
    return session.column(SQL.sizes, generation=generation.id, hashes=wanted, most=most, **generation.span)


def _as_loose(generation: Generation, postings: dict[int, Buckets]) -> Buckets:
    """Sorted. A fingerprint's tagged hash is inverted, which sets it apart from the bands."""
    parts = [(entries.keys | generation.tag) ^ -kind for kind, entries in postings.items()]
    return Buckets(np.concatenate(parts), np.concatenate([entries.nodes for entries in postings.values()])).by_key()


def _loose(session: Session, generation: Generation, statement: str) -> dict[int, Buckets]:
    sent = session.rows(statement, **generation.span, **generation.hash_span)[0]
    hashes, sketches = (wire.read_arrays([column or b""], 8).values for column in sent)
    chosen = {BANDS: hashes >= 0, FINGERPRINTS: hashes < 0}
    return {kind: Buckets(hashes[own] ^ -kind, sketches[own]) for kind, own in chosen.items() if own.any()}
