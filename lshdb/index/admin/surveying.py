"""``survey``: how a collection's pairs and clusters are spread, with examples. The HTML report draws it.

A cluster of 100,000 documents has billions of pairs. So large clusters are sampled, and their counts scaled up.
"""

import numpy as np

from lshdb.index import deduplicating, ownership, reading, reviews
from lshdb.index.admin import statistics
from lshdb.index.clusters import membership
from lshdb.index.generations import Generation
from lshdb.index.ownership import Clusters
from lshdb.index.search import candidates
from lshdb.postgres.session import Session
from lshdb.results import Document, Family, Pair, Relative, Survey
from lshdb.sketch.arrays.ragged import Floats, groups_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.edges import banded_edges
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.joins.jaccard import jaccard

_BINS = 10
_SKETCHES_A_CLUSTER = 1000  # A larger cluster is sampled.
_MEMBERS_NAMED = 12
_MEMBERS_SHOWN = 200
_BYTES_SHOWN = 2 << 20  # of one cluster's members
_NEAR_MISS_SAMPLE = 2000  # sketches
_NEAR_MISS_SHARE = 0.9  # of the threshold, down to which a pair is a near miss


def survey(session: Session, generation: Generation, examples: int) -> Survey:
    def with_documents(pairs: list[Pair]) -> list[tuple[float, list[Document]]]:
        return [(pair.similarity, _documents(session, generation, [pair.id_a, pair.id_b])) for pair in pairs]

    spread = _Spread(session, generation, examples)
    for group in ownership.cluster_groups(session, generation):
        spread.count(group)
    cluster_ids = statistics.largest_clusters(session, generation, examples)
    different = reviews.different(session, generation)
    families = [_family(session, generation, cluster, different) for cluster in cluster_ids]
    largest = [
        (size, [member.document.id for member in members[:_MEMBERS_NAMED]], [members[0].document, members[0].match])
        for size, _, members in families
    ]
    return Survey(
        histogram=spread.histogram(),
        identical=spread.identical,
        sampled=spread.is_sampled,
        cluster_sizes=statistics.cluster_sizes(session, generation),
        closest=with_documents(spread.closest.pairs()),
        largest=largest,
        weakest=with_documents(spread.weakest.pairs()),
        near_misses=with_documents(_near_misses(session, generation, examples)),
        families=families,
    )


def _documents(session: Session, generation: Generation, ids: list[str]) -> list[Document]:
    return [record.document(generation.settings) for record in reading.records(session, generation, ids)]


class _Extremes:
    """The pairs with the highest similarity, or with ``sign`` -1 the lowest. No two are from one cluster."""

    def __init__(self, most: int, sign: int) -> None:
        self._most = most
        self._sign = sign
        self._by_cluster: dict[int, Pair] = {}

    def offer(self, edges: Edges, group: Clusters) -> None:
        """The edges' ends are rows of the group."""
        edges = edges.keep(np.argsort(-self._sign * edges.similarity, kind="stable"))
        _, best_of_clusters = np.unique(group.clusters[edges.first], return_index=True)
        edges = edges.keep(np.sort(best_of_clusters)[: self._most])
        for first, second, similarity in zip(*(column.tolist() for column in edges), strict=True):
            cluster = int(group.clusters[first])
            pair = Pair(group.owners.oldest_id(first), group.owners.oldest_id(second), similarity)
            self._by_cluster[cluster] = min(self._by_cluster.get(cluster, pair), pair, key=self._rank)
        ranked = sorted(self._by_cluster.items(), key=lambda item: self._rank(item[1]))
        self._by_cluster = dict(ranked[: self._most])

    def pairs(self) -> list[Pair]:
        return list(self._by_cluster.values())

    def _rank(self, pair: Pair) -> float:
        return -self._sign * pair.similarity


class _Spread:
    """Counts the pairs of documents by their similarity, as the clusters go by."""

    def __init__(self, session: Session, generation: Generation, examples: int) -> None:
        self.identical = 0
        self.is_sampled = False
        self.closest = _Extremes(examples, sign=1)
        self.weakest = _Extremes(examples, sign=-1)
        self._session = session
        self._settings = generation.settings
        self._random = np.random.default_rng(0)
        self._bin_edges = np.linspace(self._settings.threshold, 1, _BINS + 1)
        self._counts: Floats = np.zeros(_BINS)

    def count(self, group: Clusters) -> None:
        copies = group.owners.ordinals.sizes  # for each sketch
        self.identical += int((copies * (copies - 1) // 2).sum())

        _, sizes = groups_of(group.clusters)
        chance = np.minimum(1, _SKETCHES_A_CLUSTER / sizes.repeat(sizes))
        sample = (self._random.random(len(chance)) < chance).nonzero()[0]
        self.is_sampled |= len(sample) < len(chance)
        weights = copies / chance  # how many documents each sampled sketch stands for

        settings = self._settings
        sets = reading.sets(self._session, group.sketches[sample])
        buckets = Buckets.of_bands(settings.banding.hash_sets(sets), apart=group.clusters[sample])
        for found in banded_edges(Graph(sets, settings.threshold, settings.banding), buckets):
            edges = Edges(sample[found.first], sample[found.second], found.similarity)
            pairs = weights[edges.first] * weights[edges.second]
            is_identical = edges.similarity == 1  # Two sketches may differ in their order of words alone.
            self.identical += round(pairs[is_identical].sum())
            edges = edges.keep(~is_identical)
            bins = (self._bin_edges[1:] - 1e-12).searchsorted(edges.similarity)
            self._counts += np.bincount(bins, pairs[~is_identical], _BINS)[:_BINS]
            self.closest.offer(edges, group)
            self.weakest.offer(edges, group)

    def histogram(self) -> list[tuple[float, int]]:
        if self._settings.threshold >= 1:
            return []
        return list(zip(self._bin_edges[:-1].tolist(), map(round, self._counts), strict=True))


def _family(session: Session, generation: Generation, cluster: int, different: reviews.Different) -> Family:
    """A cluster's oldest members, each beside a document that it matches."""
    group = Clusters.read(session, np.array([cluster]))
    owners = group.owners
    shown = owners.ordinals.values.argsort()[:_MEMBERS_SHOWN]
    shown = shown[: max(2, int(owners.sizes[shown].cumsum().searchsorted(_BYTES_SHOWN)))]

    # A member that ``dedup`` would drop is shown beside its keeper, and a keeper beside its first duplicate.
    duplicates = deduplicating.within(session, generation, group, different)
    dropped_ids = {duplicate.id for duplicate in duplicates}
    match_of: dict[str, tuple[str, float]] = {}
    for key, keeper, similarity in duplicates:
        match_of[key] = (keeper, similarity)
        match_of.setdefault(keeper, (key, similarity))

    # Any other member is shown beside the one that it is most like.
    unmatched = [place for place in shown.tolist() if owners.ids[place] not in match_of]
    if unmatched:
        sets = reading.sets(session, group.sketches)
        sketch_rows = owners.ordinals.owners()
        for place in unmatched:
            scores = jaccard(sets, np.full(len(sets), sketch_rows[place]), np.arange(len(sets)))[sketch_rows]
            scores[place] = 0
            match_of[owners.ids[place]] = (owners.ids[scores.argmax()], float(scores.max()))

    ids = owners.ids[shown].tolist()
    needed = list({*ids, *(match_of[key][0] for key in ids)})
    stored = {document.id: document for document in _documents(session, generation, needed)}
    members = []
    for key in ids:
        match, similarity = match_of[key]
        members.append(Relative(stored[key], key not in dropped_ids, stored[match], similarity))
    return Family(len(owners.ids), len(duplicates), members)


def _near_misses(session: Session, generation: Generation, most: int) -> list[Pair]:
    """The best pairs just below the threshold, among those that the bands propose for a sample. No sketch is in two."""
    threshold = generation.settings.threshold
    ids, _ = statistics.sample(session, generation, _NEAR_MISS_SAMPLE)
    # Only sketches outside any cluster are asked for. A large cluster's members would each be compared with all of it.
    ids = ids[membership.labels(session, ids) == ids]
    if not len(ids):
        return []

    best: list[tuple[float, int, int]] = []
    for edges in candidates.by_bands(session, generation, reading.sets(session, ids), _NEAR_MISS_SHARE * threshold):
        misses = edges.keep(edges.similarity < threshold)
        best += zip(misses.similarity.tolist(), ids[misses.first].tolist(), misses.second.tolist(), strict=True)
        best = sorted(best, reverse=True)[: 100 * most]

    pairs: list[Pair] = []
    used: set[int] = set()
    for similarity, *two in best:
        if len(pairs) < most and used.isdisjoint(two):
            used.update(two)
            owners = ownership.owners_of(session, np.sort(two))
            pairs.append(Pair(owners.oldest_id(0), owners.oldest_id(1), similarity))
    return pairs
