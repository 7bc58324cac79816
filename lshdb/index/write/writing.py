"""One batch's write, in one transaction under the collection's lock: screen the changes, store them, and link them.

Documents with the same shingle set share one sketch, and clusters are made of sketches. So a document that is
replaced by one with the same set touches no cluster, and a sketch is deleted only with its last document.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from lshdb.errors import LshdbError
from lshdb.index.clusters import joining, splitting
from lshdb.index.clusters.joining import Arrivals
from lshdb.index.clusters.splitting import Departure
from lshdb.index.generations import Generation, Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.postings import merging
from lshdb.index.write import rows, screening, sparing
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.index.write.rows import Deleted, NewRecords
from lshdb.postgres.session import Session
from lshdb.records.entries import Entry
from lshdb.records.filters import EVERY_DOCUMENT
from lshdb.results import Duplicate
from lshdb.sketch.arrays.ragged import NOTHING, Int64s, among, distinct
from lshdb.sketch.sketches import BLANK
from lshdb.spelling import command

_REMOVALS_AT_A_TIME = 16_384
_NO_SKETCH = -1


class Outcome(NamedTuple):
    entries: Sequence[Entry]  # all that were given
    added: int
    updated: list[str]
    unchanged: int
    duplicates: dict[int, Duplicate]  # the refused entries, by row


def write(lock: Lock, changes: Changes, cache: LoadCache, originals: str | None = None) -> Outcome:
    """``originals`` is a filter on metadata. If it is given, a record that duplicates a passing document is refused."""
    cache.begin_write(lock)
    batch = changes.changed
    replaced = changes.replaced
    duplicates = {}
    match_nothing = False
    if originals and len(batch):
        conditions = None if originals == EVERY_DOCUMENT else originals
        different = sparing.different(lock.session, lock.generation, batch)
        found = screening.find_duplicates(lock, changes, cache, conditions, different)
        duplicates = {changes.rows[row]: found[row] for row in sorted(found)}
        refused_ids = {duplicate.id for duplicate in found.values()}
        batch = batch.take([row for row in range(len(batch)) if row not in found])
        replaced = [key for key in replaced if key not in refused_ids]
        # New documents that were screened against every other, and that no verdict spared, are known to match none.
        match_nothing = conditions is None and not replaced and not different
    if len(batch):
        _store_and_link(lock, batch, replaced, cache, match_nothing)
        if batch.history is None:  # Otherwise a rebuild is copying them.
            sparing.lapse(lock.session, lock.generation, batch)
    return Outcome(changes.batch.entries, len(batch) - len(replaced), replaced, changes.unchanged, duplicates)


def remove(lock: Lock, ids: list[str]) -> int:
    """Return how many of them were stored."""
    deleted = rows.delete_records(lock, ids)
    rows.tell_rebuild(lock, list(deleted))
    departure = _after_deleting(lock, list(deleted.values()), still_used=NOTHING)
    departure.remnants.pass_keys(lock.session)
    return len(deleted)


def remove_in_batches(session: Session, name: str, ids: Iterable[str]) -> int:
    """Each batch is a transaction of its own, unless the caller holds one."""
    ids = iter(ids)
    removed = 0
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
    """Records that were read as text, say, cannot be stored in a collection of items."""
    if generation.settings.kind != expected.settings.kind:
        raise LshdbError(f'The collection "{generation.name}" was dropped and made again with another unit.')


def _store_and_link(lock: Lock, batch: Batch, replaced: list[str], cache: LoadCache, match_nothing: bool) -> None:
    """The order of the steps matters, because the clusters are counted from the documents that are stored then."""
    prepared = batch.prepared(lock.generation.settings)
    sketches = prepared.sketches
    ids = batch.column("id")

    def for_each_document(sketch_ids: Int64s) -> Int64s:
        return np.append(sketch_ids, lock.generation.blank)[sketches.of_document]  # BLANK is -1, which is the last.

    # First the old versions go. A document that keeps its sketch is put back at once, so its cluster never misses it.
    previous = rows.delete_records(lock, replaced)
    records = NewRecords(lock, batch, previous)
    stored_ids = rows.find_sketches(lock, sketches, cache)
    keeps_sketch = np.zeros(len(batch), bool)
    if previous:
        old_sketches = np.array([previous[key].sketch if key in previous else _NO_SKETCH for key in ids])
        keeps_sketch = old_sketches == for_each_document(stored_ids)
        records.insert(old_sketches, keeps_sketch)
        departing_rows = ((old_sketches != _NO_SKETCH) & ~keeps_sketch).nonzero()[0]
        departed = [previous[ids[row]] for row in departing_rows.tolist()]
        departure = _after_deleting(lock, departed, still_used=distinct(old_sketches[keeps_sketch]))
        stored_ids[among(stored_ids, departure.unused)] = rows.UNSTORED

    # Then the new sketches come, and are linked to their matches.
    inserted = rows.insert_sketches(lock, prepared, stored_ids, cache)
    linker = joining.link(lock, sketches, inserted, cache, match_nothing)

    # Last, the other documents are counted into their clusters. They must not be stored before, or they would count
    # twice.
    arriving = (~keeps_sketch & (sketches.of_document != BLANK)).nonzero()[0]
    arrivals = Arrivals(ids, arriving, sketches.of_document[arriving], records.ordinals[arriving])
    joining.join(lock, linker, inserted.is_new, arrivals)
    records.insert(for_each_document(inserted.ids), ~keeps_sketch)
    rows.tell_rebuild(lock, ids)

    if previous:
        moved_to = for_each_document(inserted.ids)[departing_rows[departure.was_clustered]]
        departure.remnants.with_edited(lock.session, moved_to, departure.keys).pass_keys(lock.session)


def _after_deleting(lock: Lock, deleted: list[Deleted], still_used: Int64s) -> Departure:
    """Delete the sketches that these documents leave unused, and mend the clusters."""
    sketches = np.array([document.sketch for document in deleted], np.int64)
    ordinals = np.array([document.ordinal for document in deleted], np.int64)
    maybe_unused = distinct(sketches[(sketches != lock.generation.blank) & ~among(sketches, still_used)])
    unused = rows.delete_unused_sketches(lock, maybe_unused)
    return splitting.depart(lock, sketches, ordinals, unused)
