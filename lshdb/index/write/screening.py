"""Which records of a batch are duplicates, for ``skip_duplicates``.

The answer is the one that judging them one at a time would give. A new record can duplicate three kinds of document:
one that is stored and that the batch leaves alone; one that the batch edits, as it stands at that record's turn; or an
earlier new record that was kept. ``edits`` has the rules for the edits themselves, which are judged first.

A document that a record duplicates is its *original*. If the user has given ``conditions`` on the metadata, only a
document that passes them counts as one. Nor does one that a person has judged different from the record.
"""

from collections.abc import Callable, Iterator

import numpy as np

from lshdb.index.generations import Generation, Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.search import candidates
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.index.write.edits import Edits, Found
from lshdb.index.write.sparing import Different
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import Duplicate
from lshdb.sketch.arrays.ragged import Bools, Int64s, distinct
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest
from lshdb.sketch.joins.duplicates import KEPT, first_kept_match
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import BLANK

SQL = Statements(__file__)
_NO_ORIGINAL = (None, 0)


def find_duplicates(
    lock: Lock, changes: Changes, cache: LoadCache, conditions: str | None, different: Different
) -> dict[int, Duplicate]:
    """By row of ``changes.changed``."""
    batch = changes.changed
    edits = Edits(lock, batch, changes.replaced, different)
    has_shingles = batch.prepared(lock.generation.settings).sketches.of_document != BLANK
    will_pass = _will_pass(lock, batch, conditions)

    found = list(_of_stored(lock, batch, has_shingles & ~edits.keeps_its_set, edits, cache, conditions, different))
    is_undecided = has_shingles & ~edits.is_edit
    is_undecided[[duplicate.row for duplicate in found]] = False
    if edits.ids:
        passing = lock.session.column(SQL.passing, ids=edits.ids, generation=lock.generation.id, conditions=conditions)
        found += edits.judge({duplicate.row for duplicate in found}, set(passing), will_pass)
        found += edits.originals_for(is_undecided)
    found += _of_each_other(lock, batch, is_undecided.nonzero()[0], will_pass, different)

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
    lock: Lock,
    batch: Batch,
    wanted: Bools,
    edits: Edits,
    cache: LoadCache,
    conditions: str | None,
    different: Different,
) -> Iterator[Found]:
    """The duplicates of stored documents that this batch leaves alone."""
    ids = batch.column("id")

    def oldest(sketches: Int64s, left_out: list[str]) -> dict[int, tuple[str, int]]:
        """The id and the ordinal of each sketch's oldest document that can be an original, if it has one."""
        rows = lock.session.rows(SQL.oldest, ids=sketches, left_out=left_out, conditions=conditions)
        return {sketch: (key, ordinal) for sketch, key, ordinal in rows}

    def originals_of(edges: Edges) -> list[str | None]:
        by_sketch = oldest(distinct(edges.second), edits.ids)
        documents = []
        for row, sketch in zip(edges.first.tolist(), edges.second.tolist(), strict=True):
            document = by_sketch.get(sketch, _NO_ORIGINAL)
            if document[0] in different.get(ids[row], ()):
                document = oldest(np.array([sketch]), [*edits.ids, *different[ids[row]]]).get(sketch, _NO_ORIGINAL)
            documents.append(document)
        if not edits.ids:
            return [key for key, _ in documents]
        may_refuse = edits.stored_may_refuse(edges, np.array([ordinal for _, ordinal in documents]), cache)
        return [key if counts else None for (key, _), counts in zip(documents, may_refuse.tolist(), strict=True)]

    sets = batch.sets(lock.generation.settings)
    return first_originals(lock.session, lock.generation, sets, wanted, originals_of, cache)


def first_originals(
    session: Session,
    generation: Generation,
    sets: Sets,
    wanted: Bools,
    originals_of: Callable[[Edges], list[str | None]],
    cache: LoadCache,
) -> Iterator[Found]:
    """The wanted rows of ``sets`` that match a stored document. They are cleared in ``wanted`` as they come.

    ``originals_of`` is given matches from rows to sketches. For each it returns the id of the sketch's document that
    would be that row's original, or None if there is none.
    """
    threshold = generation.settings.threshold
    for edges in candidates.by_bands(session, generation, sets, threshold, wanted, cache):
        edges = edges.keep(wanted[edges.first])
        if not len(edges.first):
            continue
        edges = edges.keep(np.lexsort((edges.second, edges.first)))  # Each row's oldest sketch comes first.
        for row, original, similarity in zip(
            edges.first.tolist(), originals_of(edges), edges.similarity.tolist(), strict=True
        ):
            if original is not None and wanted[row]:
                wanted[row] = False
                yield Found(row, original, similarity)


def _of_each_other(lock: Lock, batch: Batch, rows: Int64s, will_pass: Bools, different: Different) -> Iterator[Found]:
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
        different=_different_nodes(batch, rows, different) if different else None,
    )
    for node in (original != KEPT).nonzero()[0].tolist():
        yield Found(int(rows[node]), batch.entries[rows[original[node]]].id, float(similarity[node]))


def _different_nodes(batch: Batch, rows: Int64s, different: Different) -> tuple[Int64s, Int64s]:
    """Two columns of places in ``rows``. Both records are new, so a verdict must hold for both."""
    node_of = {batch.entries[row].id: node for node, row in enumerate(rows.tolist())}
    pairs = [
        (node_of[key], node_of[other])
        for key in different.keys() & node_of.keys()
        for other in different[key]
        if other in node_of and key in different.get(other, ())
    ]
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    return first, second
