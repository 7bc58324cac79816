"""``add --skip-duplicates``: the records of a batch are judged as if they came one at a time."""

import numpy as np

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
from lshdb.store.queries import Queries
from lshdb.store.writing import Writer

SQL = Queries("screening")


def find_duplicates(writer: Writer, batch: Batch, replaced: list[str]) -> dict[int, Duplicate]:
    """By row. ``replaced`` are the ids that have a stored version."""
    if not len(batch):
        return {}
    duplicates = _of_stored(writer, batch, replaced)
    settings, ids = writer.generation.settings, batch.column("id")
    sketches = batch.prepared(settings).sketches
    rows = np.array(
        [row for row in (sketches.of_document != BLANK).nonzero()[0].tolist() if row not in duplicates],
        np.int64,
    )
    sets, hashes = batch.sets(settings).take(rows), sketches.hashes[sketches.of_document[rows]]
    forest = Forest(np.arange(len(sketches.sets)))
    forest.join(*sketches.links.T)
    node_of = {ids[row]: node for node, row in enumerate(rows.tolist())}
    rivals = _stored_versions(writer, sets, hashes, replaced)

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

    row_of = {key: row for row, key in enumerate(ids)} if rivals else {}
    buckets = Buckets.of_bands(hashes, apart=forest.labels[sketches.of_document[rows]])
    original, similarity = first_kept_match(
        Graph(sets, settings.threshold, settings.banding), buckets, refuse if rivals else None
    )
    for node in (original >= 0).nonzero()[0].tolist():
        duplicates[int(rows[node])] = Duplicate(ids[rows[node]], ids[rows[original[node]]], float(similarity[node]))
    return duplicates


def _of_stored(writer: Writer, batch: Batch, replaced: list[str]) -> dict[int, Duplicate]:
    """The duplicates of stored documents that this batch leaves alone."""
    session, generation = writer.session, writer.generation
    ids, wanted, duplicates = batch.column("id"), np.ones(len(batch), bool), {}
    sets, threshold = batch.sets(generation.settings), generation.settings.threshold
    for edges in matching.by_bands(session, generation, sets, threshold, wanted, writer.novelty):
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
    writer: Writer, sets: Sets, hashes: Array, replaced: list[str]
) -> dict[int, list[tuple[str, float]]]:
    """For each of the sets, the ids in ``replaced`` whose stored version it matches."""
    rivals: dict[int, list[tuple[str, float]]] = {}
    if replaced and len(sets):
        settings = writer.generation.settings
        stored = list(reading.sketches_of(writer.session, writer.generation, replaced).items())
        old = reading.sets(writer.session, np.array([row[1] for row in stored], np.int64))
        graph = Graph(Sets.stack([sets, old]), settings.threshold, settings.banding, len(sets))
        buckets = Buckets.of_bands(np.vstack([hashes, settings.banding.hash_sets(old.shingles)]))
        for edges in banded_edges(graph, buckets):
            for node, version, similarity in zip(*(column.tolist() for column in edges), strict=True):
                rivals.setdefault(node, []).append((stored[version - len(sets)][0], similarity))
    return rivals
