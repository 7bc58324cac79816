"""Whether the signatures, postings, clusters and counters are what the stored sets give."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from lshdb.index import clusters_of_two, generations, reading
from lshdb.index.checks.posting_check import PostingCheck
from lshdb.index.clusters import membership
from lshdb.index.clusters.linking import Linkable, Linker
from lshdb.index.generations import Generation
from lshdb.index.postings import store
from lshdb.index.postings.deriving import Derived
from lshdb.index.postings.packing import BANDS, FINGERPRINTS, KINDS
from lshdb.postgres import wire
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import Array, among, distinct
from lshdb.sketch.banding import in_scopes
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.minhash import signatures
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import digests, set_hashes

SQL = Statements(__file__)
_COUNTED = {
    "stray sketches": "stray_sketches",
    "repeated sketches": "repeated_sketches",
    "repeated ids": "repeated_ids",
    "misplaced documents": "misplaced_documents",
    "stray cluster members": "stray_members",
    "unclustered copies": "unclustered_copies",
    "stray links": "stray_links",
}
GARBLED = "wrong shingle sets"


class IndexCheck:
    """Run it in one snapshot. ``damage`` counts what was found, by kind."""

    def __init__(self, session: Session, generation: Generation) -> None:
        self._session, self._generation, self._settings = session, generation, generation.settings
        self._components_seen, self._sketches_seen = 0, 0
        self._kinds = {BANDS: "bands", FINGERPRINTS: "fingerprints" if self._settings.passages else "shingle postings"}
        self.damage: Counter[str] = Counter()

    def run(self) -> Counter[str]:
        self._sketches(check := PostingCheck(self._session, self._generation))
        self._postings(check)
        self._clusters()
        self._hot_buckets()
        with self._session.transactions.scanning():
            self._totals()
        return self.damage

    def _totals(self) -> None:
        session, generation = self._session, self._generation
        stored = session.value(SQL.components, **generation.span)
        self.damage["stray clusters"] += stored - self._components_seen
        serial, ordinal, sketches = generations.counters(session, generation)[:3]
        last_sketch = session.value(SQL.last_sketch, **generation.span) or 0
        self.damage["wrong counters"] += (
            last_ordinal(session, generation) >= ordinal
            or last_sketch >= generation.blank + serial
            or sketches != self._sketches_seen
        )

    def _postings(self, check: PostingCheck) -> None:
        counters, present = generations.counters(self._session, self._generation), Counter[int]()
        self.damage["wrong counters"] += counters.pending < check.pending or counters.removed != len(check.gone)
        self.damage["garbled runs"] += check.garbled
        if check.is_balanced():
            return
        for *_, postings in self._as_they_should_be():
            for kind in KINDS:
                present[kind] += (found := sum(check.count_present(kind, piece) for piece in postings.pieces(kind)))
                self.damage[f"missing {self._kinds[kind]}"] += postings.size(kind) - found
        for kind, name in self._kinds.items():
            self.damage[f"stray {name}"] += check.stored[kind] - present[kind]

    def _sketches(self, check: PostingCheck) -> None:
        session = self._session
        for ids, sets, buckets, damage, postings in self._as_they_should_be():
            self.damage.update(damage)
            self._sketches_seen += len(ids)
            check.expect(postings)
            linker = Linker(session, self._generation, Linkable(ids, membership.keys(session, ids), sets, buckets))
            linker.relink(check.shared(distinct(buckets.keys)))
            self.damage["pairs in different clusters"] += len(linker.merges.links)

    def _as_they_should_be(self) -> Iterator[tuple[Array, Sets, Buckets, dict[str, int], Derived]]:
        """For each block of sketches: ids, sets, bands, the damage in their own rows, and their postings."""
        banding = self._settings.banding
        for ids, sets in reading.all_sets(self._session, self._generation):
            rows = sorted(self._session.rows(SQL.sketches, ids=ids))
            stored = wire.read_arrays([row[2] for row in rows]).as_bytes()
            prints = wire.read_arrays([row[3] or b"" for row in rows], np.int64)
            signature = signatures(sets.shingles, banding.num_perm, sets.weights)
            damage = {
                "wrong signatures": sum(a.tobytes() != b for a, b in zip(signature, stored, strict=True)),
                GARBLED: sum(row[1] not in (name, None) for row, name in zip(rows, digests(sets, prints), strict=True)),
            }
            buckets = Buckets.in_key_order(in_scopes(banding.hash_signatures(signature), sets.scopes))
            indexed = sets if self._settings.containment else None
            yield ids, sets, buckets, damage, Derived.of(ids, buckets, set_hashes(sets), prints, indexed)

    def _clusters(self) -> None:
        session, settings = self._session, self._settings
        for sketches, cluster, owners in reading.cluster_groups(session, self._generation):
            order = sketches.argsort()
            sketches, cluster, ids = sketches[order], cluster[order], distinct(cluster)
            stored, counted = membership.components(session, ids), membership.count(session, ids)
            self._components_seen += len(stored)
            self.damage["wrong cluster sizes or names"] += sum(
                key not in counted or stored.get(key) != counted[key] or counted[key].size < 2 for key in ids.tolist()
            )
            links = session.integers(SQL.links, ids=sketches)
            first, second = sketches.searchsorted(links[:, among(links[1], sketches)])
            inside = cluster[first] == cluster[second]
            sets = reading.sets(session, sketches)
            graph = Graph(sets, settings.threshold, settings.banding)
            edges = graph.sharing_a_band(graph.verify(first[inside], second[inside]))
            self.damage["false links"] += links.shape[1] - len(edges.first)
            forest = Forest(np.arange(len(sketches)))
            forest.join(edges)
            self.damage["clusters that do not hold together"] += len(distinct(forest.labels)) - len(ids)
            self._clusters_of_two(cluster, owners.take(order), edges)

    def _clusters_of_two(self, cluster: Array, owners: reading.Owners, links: Edges) -> None:
        """``cluster`` and ``owners`` have a row for each sketch, which the verified links join."""
        similarity = dict(zip(cluster[links.first].tolist(), links.similarity.tolist(), strict=True))
        order = owners.ordinals.values.argsort()
        newest = dict(zip(cluster[owners.ordinals.owners()[order]].tolist(), owners.ids[order].tolist(), strict=True))
        self.damage["wrong pairs"] += sum(
            (partner, stored) != (newest.get(key), similarity.get(key, 1))
            for key, (_, partner, stored) in clusters_of_two.among(self._session, distinct(cluster)).items()
        )

    def _hot_buckets(self) -> None:
        session, generation = self._session, self._generation
        for key, representative, exceptions in session.rows(SQL.hot_buckets, generation=generation.id):
            sketches = store.find(session, generation, np.array([key])).nodes
            insiders = sketches[~np.isin(sketches, exceptions)]
            self.damage["wrong hot buckets"] += (
                representative not in insiders or len(distinct(membership.keys(session, insiders))) > 1
            )


def damaged_rows(session: Session, generation: Generation) -> Counter[str]:
    """The kinds of damage that one statement can count."""
    given = {"generation": generation.id, **generation.span}
    with session.transactions.scanning():
        return Counter({kind: session.value(getattr(SQL, name), **given) for kind, name in _COUNTED.items()})


def last_ordinal(session: Session, generation: Generation) -> int:
    return session.value(SQL.last_ordinal, **generation.span) or 0
