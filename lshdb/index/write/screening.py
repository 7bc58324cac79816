"""Which records of a batch are duplicates, for ``skip_duplicates``.

The answer is the one that judging them one at a time would give. A new record can duplicate three kinds of document:
one that is stored and that the batch leaves alone; one that the batch edits, as it stands at that record's turn; or an
earlier new record that was kept. ``edits`` has the rules for the edits themselves, which are judged first.
"""

from collections.abc import Callable, Iterator

import numpy as np

from lshdb.index.generations import Generation, Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.search import candidates
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.index.write.edits import Edits
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import Duplicate
from lshdb.sketch.arrays.ragged import Array, changes, distinct
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest
from lshdb.sketch.joins.duplicates import first_kept_match
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import BLANK

SQL = Statements(__file__)
# A record's row, the id of the document that it duplicates, and their similarity.
Found = tuple[int, str, float]


def find_duplicates(lock: Lock, to_write: Changes, cache: LoadCache, conditions: str | None) -> dict[int, Duplicate]:
    """By row of the changed records. Only a document that passes the conditions counts as an original."""
    batch = to_write.changed
    if not len(batch):
        return {}
    edits = Edits(lock, batch, to_write.replaced)
    is_filled = batch.prepared(lock.generation.settings).sketches.of_document != BLANK
    found = list(_of_stored(lock, batch, is_filled & ~edits.keeps_its_set, edits, cache, conditions))
    is_new = is_filled & ~edits.is_edit
    is_new[[row for row, _, _ in found]] = False
    will_pass = _will_pass(lock, batch, conditions)
    if edits.ids:
        passing = lock.session.column(SQL.passing, ids=edits.ids, generation=lock.generation.id, conditions=conditions)
        found += edits.judge({row for row, _, _ in found}, set(passing), will_pass)
        found += edits.originals_for(is_new)
    found += _of_each_other(lock, batch, is_new.nonzero()[0], will_pass)
    ids = batch.column("id")
    return {row: Duplicate(ids[row], original, similarity) for row, original, similarity in found}


def _will_pass(lock: Lock, batch: Batch, conditions: str | None) -> Array:
    """For each record, whether it will pass the conditions once it is stored."""
    if not conditions:
        return np.ones(len(batch), bool)
    ids, metadata = batch.column("id"), [entry.metadata.decode() for entry in batch.entries]
    answers = lock.session.column(
        SQL.will_pass, ids=ids, metadata=metadata, generation=lock.generation.id, conditions=conditions
    )
    return np.array(answers, bool)


def _of_stored(
    lock: Lock, batch: Batch, wanted: Array, edits: Edits, cache: LoadCache, conditions: str | None
) -> Iterator[Found]:
    """The duplicates of stored documents that this batch leaves alone."""
    ordinals: dict[int, int] = {}  # of each sketch's oldest document

    def oldest(sketches: Array) -> dict[int, str]:
        rows = lock.session.rows(SQL.oldest, ids=sketches, replaced=edits.ids, conditions=conditions)
        ordinals.clear()
        ordinals.update((sketch, ordinal) for sketch, _, ordinal in rows)
        return {sketch: key for sketch, key, _ in rows}

    def may_refuse(edges: Edges) -> Array:
        return edits.stored_may_refuse(edges, ordinals, cache)

    sets = batch.sets(lock.generation.settings)
    return first_originals(
        lock.session, lock.generation, sets, wanted, oldest, cache, may_refuse if edits.ids else None
    )


def first_originals(
    session: Session,
    generation: Generation,
    sets: Sets,
    wanted: Array,
    original_of: Callable[[Array], dict[int, str]],
    cache: LoadCache,
    counts: Callable[[Edges], Array] | None = None,
) -> Iterator[Found]:
    """The wanted rows that match a stored document. They are cleared in ``wanted`` as they come.

    ``original_of`` gives the id of the document that stands for a sketch, for those of some sketches that have one.
    ``counts`` says which of some matches between rows and sketches count.
    """
    threshold = generation.settings.threshold
    for edges in candidates.by_bands(session, generation, sets, threshold, wanted, cache):
        edges = edges.keep(np.lexsort((edges.second, edges.first)))
        if not len(edges.first):
            continue
        originals = original_of(distinct(edges.second))
        edges = edges.keep(np.isin(edges.second, list(originals)) & wanted[edges.first])
        if counts:
            edges = edges.keep(counts(edges))
        for row, sketch, similarity in zip(
            *(column.tolist() for column in edges.keep(changes(edges.first))), strict=True
        ):
            wanted[row] = False
            yield row, originals[sketch], similarity


def _of_each_other(lock: Lock, batch: Batch, rows: Array, will_pass: Array) -> Iterator[Found]:
    """The duplicates among some new records. One that will not pass the conditions is kept, but refuses no other."""
    settings, ids = lock.generation.settings, batch.column("id")
    sketches = batch.prepared(settings).sketches
    forest = Forest(np.arange(len(sketches.sets)))
    forest.join(sketches.links)
    own_sketches = sketches.of_document[rows]
    original, similarity = first_kept_match(
        Graph(batch.sets(settings).take(rows), settings.threshold, settings.banding),
        Buckets.of_bands(sketches.hashes[own_sketches], apart=forest.labels[own_sketches]),
        may_drop=will_pass[rows],
    )
    for node in (original >= 0).nonzero()[0].tolist():
        yield int(rows[node]), ids[rows[original[node]]], float(similarity[node])
