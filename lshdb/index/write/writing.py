"""One write, in one transaction under the collection's lock: screen the changes, store them, and link them.

Documents with the same shingle set share one sketch, and clusters are made of sketches. So a document that is
replaced by one with the same set touches no cluster, and a sketch goes only with its last document.
"""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from lshdb.errors import LshdbError
from lshdb.index.clusters import joining, splitting
from lshdb.index.clusters.joining import Arrivals
from lshdb.index.generations import Generation, Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.postings import merging
from lshdb.index.write import record_rows, screening, sketch_rows
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.index.write.record_rows import Deleted, NewRecords
from lshdb.postgres.session import Session
from lshdb.records.filters import EVERY_DOCUMENT
from lshdb.results import Duplicate
from lshdb.sketch.arrays.ragged import NOTHING, Array, among, distinct
from lshdb.sketch.sketches import BLANK
from lshdb.spelling import command

_REMOVALS_AT_A_TIME = 16_384


class Outcome(NamedTuple):
    batch: Batch
    added: int
    updated: list[str]
    unchanged: int
    duplicates: dict[int, Duplicate]  # by row


def write(lock: Lock, changes: Changes, cache: LoadCache, originals: str | None = None) -> Outcome:
    """With ``originals``, a filter or ``EVERY_DOCUMENT``, a record that matches one which passes is refused."""
    batch, replaced, duplicates = changes.changed, changes.replaced, {}
    cache.expect_epoch(lock.epoch)
    if originals:
        found = screening.find_duplicates(lock, changes, cache, None if originals == EVERY_DOCUMENT else originals)
        duplicates = {changes.rows[row]: found[row] for row in sorted(found)}
        refused = {duplicate.id for duplicate in found.values()}
        batch = batch.take([row for row in range(len(batch)) if row not in found])
        replaced = [key for key in replaced if key not in refused]
    if len(batch):
        _store_and_link(lock, batch, replaced, cache, match_nothing=originals == EVERY_DOCUMENT and not replaced)
    return Outcome(changes.batch, len(batch) - len(replaced), replaced, changes.unchanged, duplicates)


def remove(lock: Lock, ids: list[str]) -> int:
    """Return how many there were."""
    deleted = record_rows.delete(lock, ids)
    record_rows.tell_rebuild(lock, list(deleted))
    _release(lock, list(deleted.values()), NOTHING)
    return len(deleted)


def remove_in_batches(session: Session, name: str, ids: Iterable[str]) -> int:
    """Each in a transaction of its own, unless the caller holds one."""
    ids, removed = iter(ids), 0
    while batch := list(islice(ids, _REMOVALS_AT_A_TIME)):
        with merging.locked(session, name) as lock:
            refuse_if_followed(lock.generation)
            removed += remove(lock, batch)
    return removed


def refuse_if_followed(generation: Generation) -> None:
    if generation.follow is not None:
        raise LshdbError(
            f'The collection "{generation.name}" follows a table. Change the table, or run {command("unfollow")}.'
        )


def refuse_other_kind(generation: Generation, expected: Generation) -> None:
    if generation.settings.kind != expected.settings.kind:
        raise LshdbError(f'The collection "{generation.name}" was dropped and made again with another unit.')


def _store_and_link(lock: Lock, batch: Batch, replaced: list[str], cache: LoadCache, match_nothing: bool) -> None:
    prepared, names = batch.prepared(lock.generation.settings), batch.column("id")
    sketches, previous = prepared.sketches, record_rows.delete(lock, replaced)
    records, known = NewRecords(lock, batch, previous), sketch_rows.find(lock, sketches, cache)
    keeps_sketch = np.zeros(len(batch), bool)
    if previous:
        before = np.array([previous[key].sketch if key in previous else -1 for key in names])
        keeps_sketch = before == _for_each_document(lock, known, sketches.of_document)
        # A cluster that loses a document is recounted from the stored ones, so these go back first.
        records.insert(before, keeps_sketch)
        departed = [previous[names[row]] for row in ((before >= 0) & ~keeps_sketch).nonzero()[0].tolist()]
        known[among(known, _release(lock, departed, distinct(before[keeps_sketch])))] = sketch_rows.UNSTORED
    inserted = sketch_rows.insert(lock, prepared, known, cache)
    rows = (~keeps_sketch & (sketches.of_document != BLANK)).nonzero()[0]
    arrivals = Arrivals(names, rows, sketches.of_document[rows], records.ordinals[rows])
    # Linking counts the documents that a sketch had before, so the new ones go in last.
    joining.join(lock, joining.link(lock, sketches, inserted, cache, match_nothing), inserted.is_new, arrivals)
    records.insert(_for_each_document(lock, inserted.ids, sketches.of_document), ~keeps_sketch)
    record_rows.tell_rebuild(lock, names)


def _for_each_document(lock: Lock, sketch_ids: Array, of_document: Array) -> Array:
    result: Array = np.append(sketch_ids, lock.generation.blank)[of_document]  # BLANK is -1, the last
    return result


def _release(lock: Lock, deleted: list[Deleted], still_used: Array) -> Array:
    """After documents were deleted: drop the sketches that they leave unused, mend the clusters, and return those."""
    sketches, ordinals = np.array([row[:2] for row in deleted], np.int64).reshape(-1, 2).T
    suspects = distinct(sketches[(sketches != lock.generation.blank) & ~among(sketches, still_used)])
    unused = sketch_rows.delete_unused(lock, suspects)
    splitting.depart(lock, sketches, ordinals, unused)
    return unused
