"""Checks that the signatures, the postings, the clusters and the counters are what the stored shingle sets give.

The clusters are right if two things hold. No two matching sketches lie in different clusters, which is tested by
linking every sketch again. And each cluster is held together by its stored links, each of which is a real match.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lshdb.index import clusters_of_two, generations, ownership, reading
from lshdb.index.checks.posting_check import PostingCheck
from lshdb.index.clusters import membership
from lshdb.index.clusters.linking import Linkable, Linker
from lshdb.index.generations import Generation
from lshdb.index.ownership import Clusters
from lshdb.index.postings import store
from lshdb.index.postings.deriving import Derived
from lshdb.index.postings.packing import BANDS, FINGERPRINTS
from lshdb.postgres import wire
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import Int64s, among, distinct
from lshdb.sketch.banding import in_scopes
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.minhash import signatures
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import digests, set_hashes

SQL = Statements(__file__)
WRONG_SETS = "wrong shingle sets"
_COUNTED_BY_SQL = {
    "stray sketches": SQL.stray_sketches,
    "repeated sketches": SQL.repeated_sketches,
    "repeated ids": SQL.repeated_ids,
    "misplaced documents": SQL.misplaced_documents,
    "stray cluster members": SQL.stray_members,
    "wrong ordinals of members": SQL.wrong_ordinals,
    "unclustered copies": SQL.unclustered_copies,
    "stray links": SQL.stray_links,
}


class _Recomputed(NamedTuple):
    """A block of stored sketches, with what their sets give afresh."""

    ids: Int64s
    sets: Sets
    buckets: Buckets
    postings: Derived
    wrong_signatures: int
    wrong_sets: int  # that differ from their stored digest


class IndexCheck:
    """Run it in one snapshot. ``damage`` counts what was found, by kind."""

    def __init__(self, session: Session, generation: Generation) -> None:
        self.damage: Counter[str] = Counter()
        self._session = session
        self._generation = generation
        self._settings = generation.settings
        self._clusters_seen = 0
        self._sketches_seen = 0

    def run(self) -> Counter[str]:
        postings = PostingCheck(self._session, self._generation)
        self._check_sketches(postings)
        self._check_postings(postings)
        for group in ownership.cluster_groups(self._session, self._generation):
            self._check_clusters(group)
        self._check_hot_buckets()
        with self._session.transactions.scanning():
            self._check_totals()
        return self.damage

    def _check_sketches(self, postings: PostingCheck) -> None:
        for block in self._recomputed():
            self._sketches_seen += len(block.ids)
            self.damage["wrong signatures"] += block.wrong_signatures
            self.damage[WRONG_SETS] += block.wrong_sets
            postings.expect(block.postings)
            labels = membership.labels(self._session, block.ids)
            linker = Linker(self._session, self._generation, Linkable(block.ids, labels, block.sets, block.buckets))
            linker.relink(postings.only_shared(distinct(block.buckets.keys)))
            self.damage["pairs in different clusters"] += len(linker.merges.links)

    def _check_postings(self, check: PostingCheck) -> None:
        counters = generations.counters(self._session, self._generation)
        self.damage["wrong counters"] += counters.pending < check.pending or counters.removed != len(check.removed)
        self.damage["garbled runs"] += check.garbled
        if check.is_balanced():
            return

        names = {BANDS: "bands", FINGERPRINTS: "fingerprints" if self._settings.passages else "shingle postings"}
        present = Counter[int]()
        for block in self._recomputed():
            for kind, name in names.items():
                found = sum(check.count_present(kind, piece) for piece in block.postings.pieces(kind))
                present[kind] += found
                self.damage[f"missing {name}"] += block.postings.size(kind) - found
        for kind, name in names.items():
            self.damage[f"stray {name}"] += check.stored[kind] - present[kind]

    def _recomputed(self) -> Iterator[_Recomputed]:
        banding = self._settings.banding
        for ids, sets in reading.all_sets(self._session, self._generation):
            rows = sorted(self._session.rows(SQL.sketches, ids=ids))
            stored_digests = [row[1] for row in rows]  # A sketch that SQL made has none.
            stored_signatures = wire.read_arrays([row[2] for row in rows]).as_bytes()
            fingerprints = wire.read_arrays([row[3] or b"" for row in rows], np.int64)

            computed = signatures(sets.shingles, banding.num_perm, sets.weights)
            buckets = Buckets.in_key_order(in_scopes(banding.hash_signatures(computed), sets.scopes))
            indexed_sets = sets if self._settings.containment else None
            both_signatures = zip(stored_signatures, computed, strict=True)
            both_digests = zip(stored_digests, digests(sets, fingerprints), strict=True)
            yield _Recomputed(
                ids,
                sets,
                buckets,
                Derived.of(ids, buckets, set_hashes(sets), fingerprints, indexed_sets),
                wrong_signatures=sum(stored != fresh.tobytes() for stored, fresh in both_signatures),
                wrong_sets=sum(stored not in (fresh, None) for stored, fresh in both_digests),
            )

    def _check_clusters(self, group: Clusters) -> None:
        session = self._session
        order = group.sketches.argsort()
        sketches = group.sketches[order]
        cluster_of = group.clusters[order]
        cluster_ids = distinct(cluster_of)

        stored = membership.components(session, cluster_ids)
        counted = membership.recount(session, cluster_ids)
        self._clusters_seen += len(stored)
        for cluster in cluster_ids.tolist():
            is_right = cluster in counted and stored.get(cluster) == counted[cluster] and counted[cluster].size >= 2
            self.damage["wrong cluster sizes or names"] += not is_right

        # A true link joins two sketches of one cluster that match and share a band.
        starts, ends = session.integers(SQL.links, ids=sketches)
        is_in_group = among(ends, sketches)
        first = sketches.searchsorted(starts[is_in_group])
        second = sketches.searchsorted(ends[is_in_group])
        is_in_cluster = cluster_of[first] == cluster_of[second]
        graph = Graph(reading.sets(session, sketches), self._settings.threshold, self._settings.banding)
        true_links = graph.sharing_a_band(graph.verify(first[is_in_cluster], second[is_in_cluster]))
        self.damage["false links"] += len(starts) - len(true_links.first)

        forest = Forest(np.arange(len(sketches)))
        forest.join(true_links)
        self.damage["clusters that do not hold together"] += len(distinct(forest.labels)) - len(cluster_ids)
        self._check_clusters_of_two(Clusters(sketches, cluster_of, group.owners.take(order)), true_links)

    def _check_clusters_of_two(self, group: Clusters, links: Edges) -> None:
        """The row of such a cluster also has its newer document and their similarity. Two copies have no link."""
        owners = group.owners
        similarity = dict(zip(group.clusters[links.first].tolist(), links.similarity.tolist(), strict=True))
        by_age = owners.ordinals.values.argsort()
        cluster_of_document = group.clusters[owners.ordinals.owners()]
        newest = dict(zip(cluster_of_document[by_age].tolist(), owners.ids[by_age].tolist(), strict=True))
        for cluster, (_, *stored) in clusters_of_two.among(self._session, distinct(group.clusters)).items():
            self.damage["wrong pairs"] += stored != [newest.get(cluster), similarity.get(cluster, 1)]

    def _check_hot_buckets(self) -> None:
        """All the sketches of such a bucket, but for its exceptions, must be in its representative's cluster."""
        session = self._session
        for band_hash, representative, exceptions in session.rows(SQL.hot_buckets, generation=self._generation.id):
            sketches = store.find(session, self._generation, np.array([band_hash])).nodes
            represented = sketches[~np.isin(sketches, exceptions)]
            clusters = distinct(membership.labels(session, represented))
            self.damage["wrong hot buckets"] += representative not in represented or len(clusters) > 1

    def _check_totals(self) -> None:
        session = self._session
        generation = self._generation
        self.damage["stray clusters"] += session.value(SQL.components, **generation.span) - self._clusters_seen
        counters = generations.counters(session, generation)
        last_sketch = session.value(SQL.last_sketch, **generation.span) or 0
        self.damage["wrong counters"] += (
            last_ordinal(session, generation) >= counters.next_ordinal
            or last_sketch >= generation.blank + counters.next_serial
            or counters.sketches != self._sketches_seen
        )


def damaged_rows(session: Session, generation: Generation) -> Counter[str]:
    """The kinds of damage that one statement can count."""
    damage = Counter[str]()
    with session.transactions.scanning():
        for kind, statement in _COUNTED_BY_SQL.items():
            damage[kind] = session.value(statement, generation=generation.id, **generation.span)
    return damage


def last_ordinal(session: Session, generation: Generation) -> int:
    return session.value(SQL.last_ordinal, **generation.span) or 0
