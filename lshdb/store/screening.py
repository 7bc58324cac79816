"""``add --skip-duplicates``: the records of a batch are judged as if they came one at a time."""

import numpy as np

from lshdb.postgres.statements import Statements
from lshdb.results import Duplicate
from lshdb.sketch.buckets import Buckets
from lshdb.sketch.components import Forest
from lshdb.sketch.duplicates import KEPT, first_kept_match
from lshdb.sketch.graph import Graph
from lshdb.sketch.joins import banded_edges
from lshdb.sketch.ragged import Array, changes, distinct
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import BLANK
from lshdb.store import matching, reading
from lshdb.store.batches import Batch
from lshdb.store.writing import Writer

SQL = Statements(__file__)


def find_duplicates(writer: Writer, batch: Batch, replaced: list[str]) -> dict[int, Duplicate]:
    """By row. ``replaced`` are the ids that have a stored version."""
    if not len(batch):
        return {}
    settings, ids = writer.generation.settings, batch.column("id")
    sketches, row_of = batch.prepared(settings).sketches, {key: row for row, key in enumerate(ids)}
    stored = reading.sketches_of(writer.session, writer.generation, replaced) if replaced else {}
    names = reading.digests(writer.session, np.array(list(stored.values()), np.int64)) if replaced else {}
    # An update that keeps its set becomes nothing that it was not, so it passes, like an unchanged document.
    judged = sketches.of_document != BLANK
    for key in replaced:
        if judged[row_of[key]] and names.get(stored[key]) == sketches.digests[sketches.of_document[row_of[key]]]:
            judged[row_of[key]] = False
    leaving = {
        key: stored[key] for key in replaced if judged[row_of[key]] or sketches.of_document[row_of[key]] == BLANK
    }
    duplicates = _of_stored(writer, batch, judged, list(leaving))
    rows = judged.nonzero()[0]
    sets, hashes = batch.sets(settings).take(rows), sketches.hashes[sketches.of_document[rows]]
    forest = Forest(np.arange(len(sketches.sets)))
    forest.join(*sketches.links.T)
    node_of = {ids[row]: node for node, row in enumerate(rows.tolist())}
    rivals = _stored_versions(writer, sets, hashes, rows, leaving, row_of)

    def refuse(node: int, decisions: Array) -> bool:
        """A stored version counts until its own record's turn, and after it if that record was not kept."""
        for key, similarity in rivals.get(node, ()):
            own = node_of.get(key)
            if own != node and (
                row_of[key] > rows[node] or row_of[key] in duplicates or (own is not None and decisions[own] != KEPT)
            ):
                duplicates[int(rows[node])] = Duplicate(ids[rows[node]], key, similarity)
                return True
        return False

    buckets = Buckets.of_bands(hashes, apart=forest.labels[sketches.of_document[rows]])
    original, similarity = first_kept_match(
        Graph(sets, settings.threshold, settings.banding), buckets, refuse if rivals else None
    )
    for node in (original >= 0).nonzero()[0].tolist():
        duplicates[int(rows[node])] = Duplicate(ids[rows[node]], ids[rows[original[node]]], float(similarity[node]))
    return duplicates


def _of_stored(writer: Writer, batch: Batch, wanted: Array, replaced: list[str]) -> dict[int, Duplicate]:
    """The duplicates of stored documents that this batch leaves alone. Their rows are cleared in ``wanted``."""
    session, generation = writer.session, writer.generation
    ids, duplicates = batch.column("id"), {}
    sets, threshold = batch.sets(generation.settings), generation.settings.threshold
    for edges in matching.by_bands(session, generation, sets, threshold, wanted, writer.memory):
        edges = edges.keep(np.lexsort((edges.second, edges.first)))
        if not len(edges.first):
            continue
        oldest = dict(session.rows(SQL.oldest, ids=distinct(edges.second), replaced=replaced))
        edges = edges.keep(np.isin(edges.second, list(oldest)) & wanted[edges.first])
        for row, sketch, similarity in zip(
            *(column.tolist() for column in edges.keep(changes(edges.first))), strict=True
        ):
            duplicates[row] = Duplicate(ids[row], oldest[sketch], similarity)
            wanted[row] = False
    return duplicates


def _stored_versions(
    writer: Writer, sets: Sets, hashes: Array, rows: Array, leaving: dict[str, int], row_of: dict[str, int]
) -> dict[int, list[tuple[str, float]]]:
    """For each of the sets, the ids in ``leaving`` whose stored version it matches.

    One whose own record comes later settles the matter, so the versions are tried last first, a few at a time.
    """
    rivals: dict[int, list[tuple[str, float]]] = {}
    settings, keys, size, unsettled = writer.generation.settings, list(leaving)[::-1], 4, np.ones(len(sets), bool)
    while keys and len(nodes := unsettled.nonzero()[0]):
        block, keys, size = keys[:size], keys[size:], size * 4
        old = reading.sets(writer.session, np.array([leaving[key] for key in block], np.int64))
        graph = Graph(Sets.stack([sets.take(nodes), old]), settings.threshold, settings.banding, len(nodes))
        buckets = Buckets.of_bands(np.vstack([hashes[nodes], settings.banding.hash_sets(old.shingles)]))
        for edges in banded_edges(graph, buckets):
            for node, version, similarity in zip(
                nodes[edges.first].tolist(), edges.second.tolist(), edges.similarity.tolist(), strict=True
            ):
                if unsettled[node]:
                    key = block[version - len(nodes)]
                    rivals.setdefault(node, []).append((key, similarity))
                    unsettled[node] = row_of[key] <= rows[node]
    return rivals
