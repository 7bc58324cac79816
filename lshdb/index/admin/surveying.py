"""How the similarities of a collection's pairs are spread, in time that follows its clusters' sizes."""

import numpy as np

from lshdb.index import deduplicating, reading
from lshdb.index.admin import statistics
from lshdb.index.clusters import membership
from lshdb.index.generations import Generation
from lshdb.index.reading import Clusters
from lshdb.index.search import candidates
from lshdb.postgres.session import Session
from lshdb.results import Document, Family, Pair, Relative, Survey
from lshdb.sketch.arrays.ragged import groups_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.edges import banded_edges
from lshdb.sketch.joins.graph import Graph
from lshdb.sketch.joins.jaccard import jaccard

_BINS = 10
_MEMBERS_NAMED, _MEMBERS_SHOWN = 12, 200
_BYTES_OF_A_FAMILY = 2 << 20
_SAMPLE, _BELOW = 2000, 0.9  # sketches whose near misses are looked for, down to this share of the threshold
_SKETCHES_A_CLUSTER = 1000


def survey(session: Session, generation: Generation, examples: int) -> Survey:
    def documents(*ids: str) -> list[Document]:
        return [record.document(generation.settings) for record in reading.records(session, generation, list(ids))]

    def shown(pairs: list[Pair]) -> list[tuple[float, list[Document]]]:
        return [(pair.similarity, documents(pair.id_a, pair.id_b)) for pair in pairs]

    histogram, identical, sampled, closest, weakest = _similarities(session, generation, examples)
    families = [_family(session, generation, key) for key in statistics.largest_clusters(session, generation, examples)]
    largest = [
        (size, [member.document.id for member in members[:_MEMBERS_NAMED]], [members[0].document, members[0].match])
        for size, _, members in families
    ]
    sizes, near_misses = statistics.cluster_sizes(session, generation), _near_misses(session, generation, examples)
    return Survey(
        histogram, identical, sampled, sizes, shown(closest), largest, shown(weakest), shown(near_misses), families
    )


def _family(session: Session, generation: Generation, cluster: int) -> Family:
    family = Clusters.of(session, *session.integers(deduplicating.SQL.members, ids=np.array([cluster])))
    owners, dropped = family.owners, {row.id: row[1:] for row in deduplicating.within(session, generation, family)}
    partners = {original: (key, score) for key, (original, score) in reversed(dropped.items())} | dropped
    oldest = owners.ordinals.values.argsort()[:_MEMBERS_SHOWN]
    oldest = oldest[: max(2, int(owners.sizes[oldest].cumsum().searchsorted(_BYTES_OF_A_FAMILY)))]
    # A kept member that nothing is dropped for still matches someone.
    alone = [at for at in oldest.tolist() if owners.ids[at] not in partners]
    sets, node = reading.sets(session, family.sketches[: None if alone else 0]), owners.ordinals.owners()
    for at in alone:
        scores = jaccard(sets, np.full(len(sets), node[at]), np.arange(len(sets)))
        scores[node[at]] = 0
        partners[owners.ids[at]] = owners.ids[owners.ordinals.offsets[scores.argmax()]], float(scores.max())
    ids = owners.ids[oldest].tolist()
    records = reading.records(session, generation, list({*ids, *(partners[key][0] for key in ids)}))
    stored = {record.id: record.document(generation.settings) for record in records}
    members = [Relative(stored[key], key not in dropped, stored[partners[key][0]], partners[key][1]) for key in ids]
    return Family(len(owners.ids), len(dropped), members)


def _near_misses(session: Session, generation: Generation, most: int) -> list[Pair]:
    """Among those that the bands propose for a sample. No document is in two."""
    threshold, ids = generation.settings.threshold, statistics.sample(session, generation, _SAMPLE)[0]
    ids = ids[membership.keys(session, ids) == ids]  # a large cluster's members would each be compared with all of it
    found: list[tuple[float, int, int]] = []
    for edges in (
        candidates.by_bands(session, generation, reading.sets(session, ids), _BELOW * threshold) if len(ids) else ()
    ):
        edges = edges.keep(edges.similarity < threshold)
        found += zip(edges.similarity.tolist(), ids[edges.first].tolist(), edges.second.tolist(), strict=True)
        found = sorted(found, reverse=True)[: 100 * most]
    pairs, seen = list[Pair](), set[int]()
    for similarity, *two in found:
        if len(pairs) < most and seen.isdisjoint(two):
            seen.update(two)
            owners = reading.owners(session, np.sort(two))
            pairs.append(Pair(owners.ids[0], owners.ids[owners.ordinals.offsets[1]], similarity))
    return pairs


def _similarities(
    session: Session, generation: Generation, closest: int
) -> tuple[list[tuple[float, int]], int, bool, list[Pair], list[Pair]]:
    settings, generator = generation.settings, np.random.default_rng(0)
    edges_of_bins = np.linspace(settings.threshold, 1, _BINS + 1)
    counts, identical, sampled = np.zeros(_BINS), 0, False
    best: dict[int, dict[int, Pair]] = {1: {}, -1: {}}  # by cluster, the highest and the lowest
    for sketches, clusters, owners in reading.cluster_groups(session, generation):
        copies = owners.ordinals.sizes
        identical += int((copies * (copies - 1) // 2).sum())
        _, sizes = groups_of(clusters)
        chance = np.minimum(1, _SKETCHES_A_CLUSTER / sizes.repeat(sizes))
        nodes = (generator.random(len(sketches)) < chance).nonzero()[0]
        sampled |= len(nodes) < len(sketches)
        sets, weights = reading.sets(session, sketches[nodes]), (copies / chance)[nodes]
        buckets = Buckets.of_bands(settings.banding.hash_sets(sets), apart=clusters[nodes])
        for edges in banded_edges(Graph(sets, settings.threshold, settings.banding), buckets):
            pairs, same = weights[edges.first] * weights[edges.second], edges.similarity == 1
            identical += round(pairs[same].sum())
            edges, pairs = edges.keep(~same), pairs[~same]
            counts += np.bincount((edges_of_bins[1:] - 1e-12).searchsorted(edges.similarity), pairs, _BINS)[:_BINS]
            for sign, so_far in best.items():
                edges = edges.keep(np.argsort(-sign * edges.similarity, kind="stable"))
                tops = edges.keep(np.sort(np.unique(clusters[nodes[edges.first]], return_index=True)[1])[:closest])
                for first, second, similarity in zip(
                    nodes[tops.first], nodes[tops.second], tops.similarity.tolist(), strict=True
                ):
                    if (key := int(clusters[first])) not in so_far or sign * so_far[key].similarity < sign * similarity:
                        id_a, id_b = owners.ids[owners.ordinals.offsets[[first, second]]]
                        so_far[key] = Pair(id_a, id_b, similarity)
                best[sign] = dict(sorted(so_far.items(), key=lambda item: -sign * item[1].similarity)[:closest])
    histogram = list(zip(edges_of_bins.tolist(), map(round, counts), strict=False)) if settings.threshold < 1 else []
    return histogram, identical, sampled, list(best[1].values()), list(best[-1].values())
