"""Which records of a batch are duplicates, for ``skip_duplicates``.

The answer is the one that judging them one at a time would give. A new record can duplicate three kinds of document:
one that is stored and that the batch leaves alone; one that the batch edits, as it stands at that record's turn; or an
earlier new record that was kept. ``edits`` has the rules for the edits themselves, which are judged first.

A document that a record duplicates is its *original*. If the user has given ``conditions`` on the metadata, only a
document that passes them counts as one.
"""

from collections.abc import Callable, Iterator

import numpy as np

from lshdb.index.generations import Generation, Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.search import candidates
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.index.write.edits import Edits, Found
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import Duplicate
from lshdb.sketch.arrays.ragged import Bools, Int64s, distinct, is_group_start
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest
from lshdb.sketch.joins.duplicates import KEPT, first_kept_match
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import BLANK

SQL = Statements(__file__)


def find_duplicates(lock: Lock, changes: Changes, cache: LoadCache, conditions: str | None) -> dict[int, Duplicate]:
    """By row of ``changes.changed``."""
    batch = changes.changed
    if not len(batch):
        return {}
    edits = Edits(lock, batch, changes.replaced)
    has_shingles = batch.prepared(lock.generation.settings).sketches.of_document != BLANK
    will_pass = _will_pass(lock, batch, conditions)

    found = list(_of_stored(lock, batch, has_shingles & ~edits.keeps_its_set, edits, cache, conditions))
    is_undecided = has_shingles & ~edits.is_edit
    is_undecided[[duplicate.row for duplicate in found]] = False
    if edits.ids:
        passing = lock.session.column(SQL.passing, ids=edits.ids, generation=lock.generation.id, conditions=conditions)
        found += edits.judge({duplicate.row for duplicate in found}, set(passing), will_pass)
        found += edits.originals_for(is_undecided)
    found += _of_each_other(lock, batch, is_undecided.nonzero()[0], will_pass)

    ids = batch.column("id")
    return {row: Duplicate(ids[row], original, similarity) for row, original, similarity in found}


def _will_pass(lock: Lock, batch: Batch, conditions: str | None) -> Bools:
    """For each record, whether it will pass the conditions once it is stored."""
    if not conditions:
        return np.ones(len(batch), bool)
    answers = lock.session.column(
        SQL.will_pass,
        ids=batch.column("id"),
        metadata=[entry.metadata.decode() for entry in batch.entries],
        generation=lock.generation.id,
        conditions=conditions,
    )
    return np.array(answers, bool)


def _of_stored(
    lock: Lock, batch: Batch, wanted: Bools, edits: Edits, cache: LoadCache, conditions: str | None
) -> Iterator[Found]:
    """The duplicates of stored documents that this batch leaves alone."""
    ordinals: dict[int, int] = {}  # of the documents that ``oldest`` found last, by sketch

    def oldest(sketches: Int64s) -> dict[int, str]:
        rows = lock.session.rows(SQL.oldest, ids=sketches, replaced=edits.ids, conditions=conditions)
        ordinals.clear()
        ordinals.update((sketch, ordinal) for sketch, _, ordinal in rows)
        return {sketch: key for sketch, key, _ in rows}

    def may_refuse(edges: Edges) -> Bools:
        return edits.stored_may_refuse(edges, ordinals, cache)

    sets = batch.sets(lock.generation.settings)
    counts = may_refuse if edits.ids else None
    return first_originals(lock.session, lock.generation, sets, wanted, oldest, cache, counts)


def first_originals(
    session: Session,
    generation: Generation,
    sets: Sets,
    wanted: Bools,
    original_of: Callable[[Int64s], dict[int, str]],
    cache: LoadCache,
    counts: Callable[[Edges], Bools] | None = None,
) -> Iterator[Found]:
    """The wanted rows of ``sets`` that match a stored document. They are cleared in ``wanted`` as they come.

    ``original_of`` is given some sketch ids. For those that have a document which can be an original, it returns that
    document's id. ``counts`` may then say which of the matches, from a row to a sketch, count.
    """
    threshold = generation.settings.threshold
    for edges in candidates.by_bands(session, generation, sets, threshold, wanted, cache):
        if not len(edges.first):
            continue
        edges = edges.keep(np.lexsort((edges.second, edges.first)))
        originals = original_of(distinct(edges.second))
        edges = edges.keep(np.isin(edges.second, list(originals)) & wanted[edges.first])
        if counts:
            edges = edges.keep(counts(edges))
        oldest_matches = edges.keep(is_group_start(edges.first))
        for row, sketch, similarity in zip(*(column.tolist() for column in oldest_matches), strict=True):
            wanted[row] = False
            yield Found(row, originals[sketch], similarity)


def _of_each_other(lock: Lock, batch: Batch, rows: Int64s, will_pass: Bools) -> Iterator[Found]:
    """The duplicates among some new records. One that will not pass the conditions refuses no other."""
    settings = lock.generation.settings
    sketches = batch.prepared(settings).sketches
    own_sketches = sketches.of_document[rows]
    # The batch's clusters are known already, and only records of one cluster need be compared.
    clusters = Forest(np.arange(len(sketches.sets)))
    clusters.join(sketches.links)
    original, similarity = first_kept_match(
        Graph(batch.sets(settings).take(rows), settings.threshold, settings.banding),
        Buckets.of_bands(sketches.hashes[own_sketches], apart=clusters.labels[own_sketches]),
        may_drop=will_pass[rows],
    )
    for node in (original != KEPT).nonzero()[0].tolist():
        yield Found(int(rows[node]), batch.entries[rows[original[node]]].id, float(similarity[node]))
