"""Which records of a batch are duplicates, for ``skip_duplicates``.

The answer is the one that judging them one at a time would give. A record can duplicate three kinds of document: one
that is stored and that the batch leaves alone; an earlier record of the batch that was kept; or the stored version of
a document that the batch updates, if that update comes later or was itself refused.
"""

from collections.abc import Callable, Iterator

import numpy as np

from lshdb.index import reading
from lshdb.index.generations import Generation, Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.search import candidates
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import Duplicate
from lshdb.sketch.arrays.ragged import Array, changes, distinct
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest
from lshdb.sketch.joins.duplicates import first_kept_match
from lshdb.sketch.joins.edges import banded_edges
from lshdb.sketch.joins.graph import Graph
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import BLANK

SQL = Statements(__file__)


def find_duplicates(lock: Lock, to_write: Changes, cache: LoadCache, conditions: str | None) -> dict[int, Duplicate]:
    """By row of the changed records. Only a document that passes the conditions counts as an original."""
    batch, replaced = to_write.changed, to_write.replaced
    if not len(batch):
        return {}
    settings, ids = lock.generation.settings, batch.column("id")
    sketches, row_of = batch.prepared(settings).sketches, {key: row for row, key in enumerate(ids)}
    stored = reading.sketches_of(lock.session, lock.generation, replaced) if replaced else {}
    names = reading.digests(lock.session, np.array(list(stored.values()), np.int64)) if replaced else {}
    # An update with the same shingle set, such as new metadata, adds no new match. It passes, as a blank text does.
    judged = sketches.of_document != BLANK
    for key in replaced:
        if judged[row_of[key]] and names.get(stored[key]) == sketches.digests[sketches.of_document[row_of[key]]]:
            judged[row_of[key]] = False
    leaving = {
        key: stored[key] for key in replaced if judged[row_of[key]] or sketches.of_document[row_of[key]] == BLANK
    }
    duplicates = _of_stored(lock, batch, judged, list(leaving), cache, conditions)
    counts = np.ones(len(batch), bool)
    if conditions:
        counts[:], still_count = _passing(lock, batch, list(leaving), conditions)
        leaving = {key: sketch for key, sketch in leaving.items() if key in still_count}
    rows = judged.nonzero()[0]
    sets, hashes = batch.sets(settings).take(rows), sketches.hashes[sketches.of_document[rows]]
    forest = Forest(np.arange(len(sketches.sets)))
    forest.join(sketches.links)
    node_of = {ids[row]: node for node, row in enumerate(rows.tolist())}
    old_matches = _stored_versions(lock, sets, hashes, rows, leaving, row_of)

    def refuse(node: int, decisions: Array) -> bool:
        """A stored version counts until its own record's turn, and after it if that record was not kept."""
        for key, similarity in old_matches.get(node, ()):
            own = node_of.get(key)
            if own != node and (
                row_of[key] > rows[node] or row_of[key] in duplicates or (own is not None and decisions[own] >= 0)
            ):
                duplicates[int(rows[node])] = Duplicate(ids[rows[node]], key, similarity)
                return True
        return not counts[rows[node]]

    buckets = Buckets.of_bands(hashes, apart=forest.labels[sketches.of_document[rows]])
    original, similarity = first_kept_match(
        Graph(sets, settings.threshold, settings.banding), buckets, refuse if old_matches or conditions else None
    )
    for node in (original >= 0).nonzero()[0].tolist():
        duplicates[int(rows[node])] = Duplicate(ids[rows[node]], ids[rows[original[node]]], float(similarity[node]))
    return duplicates


def _passing(lock: Lock, batch: Batch, replaced: list[str], conditions: str) -> tuple[list[bool], set[str]]:
    """Whether each record will pass once it is stored, and the ids among ``replaced`` whose stored version does."""
    ids, metadata = batch.column("id"), [entry.metadata.decode() for entry in batch.entries]
    shared = {"generation": lock.generation.id, "conditions": conditions}
    return (
        lock.session.column(SQL.will_pass, ids=ids, metadata=metadata, **shared),
        set(lock.session.column(SQL.passing, ids=replaced, **shared)),
    )


def _of_stored(
    lock: Lock, batch: Batch, wanted: Array, replaced: list[str], cache: LoadCache, conditions: str | None
) -> dict[int, Duplicate]:
    """The duplicates of stored documents that this batch leaves alone. Their rows are cleared in ``wanted``."""
    session, ids = lock.session, batch.column("id")

    def oldest(sketches: Array) -> dict[int, str]:
        return dict(session.rows(SQL.oldest, ids=sketches, replaced=replaced, conditions=conditions))

    found = first_originals(session, lock.generation, batch.sets(lock.generation.settings), wanted, oldest, cache)
    return {row: Duplicate(ids[row], key, similarity) for row, key, similarity in found}


def first_originals(
    session: Session,
    generation: Generation,
    sets: Sets,
    wanted: Array,
    original_of: Callable[[Array], dict[int, str]],
    cache: LoadCache,
) -> Iterator[tuple[int, str, float]]:
    """The wanted rows that match a stored document, which are cleared as they come; its id; and their similarity.

    ``original_of`` gives the id of the document that stands for a sketch, for those of some sketches that have one.
    """
    threshold = generation.settings.threshold
    for edges in candidates.by_bands(session, generation, sets, threshold, wanted, cache):
        edges = edges.keep(np.lexsort((edges.second, edges.first)))
        if not len(edges.first):
            continue
        originals = original_of(distinct(edges.second))
        edges = edges.keep(np.isin(edges.second, list(originals)) & wanted[edges.first])
        for row, sketch, similarity in zip(
            *(column.tolist() for column in edges.keep(changes(edges.first))), strict=True
        ):
            wanted[row] = False
            yield row, originals[sketch], similarity


def _stored_versions(
    lock: Lock, sets: Sets, hashes: Array, rows: Array, leaving: dict[str, int], row_of: dict[str, int]
) -> dict[int, list[tuple[str, float]]]:
    """For each of the sets, the ids in ``leaving`` whose stored version it matches.

    One whose own record comes later settles the matter, so the versions are tried last first, a few at a time.
    """
    old_matches: dict[int, list[tuple[str, float]]] = {}
    settings, keys, size, unsettled = lock.generation.settings, list(leaving)[::-1], 4, np.ones(len(sets), bool)
    while keys and len(nodes := unsettled.nonzero()[0]):
        block, keys, size = keys[:size], keys[size:], size * 4
        old = reading.sets(lock.session, np.array([leaving[key] for key in block], np.int64))
        graph = Graph(Sets.stack([sets.take(nodes), old]), settings.threshold, settings.banding, len(nodes))
        buckets = Buckets.of_bands(np.vstack([hashes[nodes], settings.banding.hash_sets(old)]))
        for edges in banded_edges(graph, buckets):
            for node, version, similarity in zip(
                nodes[edges.first].tolist(), edges.second.tolist(), edges.similarity.tolist(), strict=True
            ):
                if unsettled[node]:
                    key = block[version - len(nodes)]
                    old_matches.setdefault(node, []).append((key, similarity))
                    unsettled[node] = row_of[key] <= rows[node]
    return old_matches
