"""How the similarities of a collection's pairs are spread, in time that follows its clusters' sizes."""

import numpy as np

from lshdb.index import reading
from lshdb.index.admin import statistics
from lshdb.index.generations import Generation
from lshdb.postgres.session import Session
from lshdb.results import Document, Pair, Survey
from lshdb.sketch.arrays.ragged import runs_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.edges import banded_edges
from lshdb.sketch.joins.graph import Graph

_BINS = 10
_MEMBERS = 12
_SKETCHES_A_CLUSTER = 1000


def survey(session: Session, generation: Generation, examples: int) -> Survey:
    def documents(*ids: str) -> list[Document]:
        return [record.document(generation.settings) for record in reading.records(session, generation, list(ids))]

    histogram, identical, sampled, closest = _similarities(session, generation, examples)
    return Survey(
        histogram,
        identical,
        sampled,
        statistics.cluster_sizes(session, generation),
        [(pair.similarity, documents(pair.id_a, pair.id_b)) for pair in closest],
        [
            (size, ids, documents(ids[0], ids[-1]))
            for size, ids in statistics.largest_clusters(session, generation, examples, _MEMBERS)
        ],
    )


def _similarities(
    session: Session, generation: Generation, closest: int
) -> tuple[list[tuple[float, int]], int, bool, list[Pair]]:
    settings, generator = generation.settings, np.random.default_rng(0)
    edges_of_bins = np.linspace(settings.threshold, 1, _BINS + 1)
    counts, identical, sampled = np.zeros(_BINS), 0, False
    best: dict[int, Pair] = {}
    for sketches, clusters in reading.cluster_groups(session, generation):
        owners = reading.owners(session, sketches)
        copies = owners.ordinals.sizes
        identical += int((copies * (copies - 1) // 2).sum())
        _, sizes = runs_of(clusters)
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
            edges = edges.keep(np.argsort(-edges.similarity, kind="stable"))
            tops = edges.keep(np.sort(np.unique(clusters[nodes[edges.first]], return_index=True)[1])[:closest])
            for first, second, similarity in zip(
                nodes[tops.first], nodes[tops.second], tops.similarity.tolist(), strict=True
            ):
                cluster = int(clusters[first])
                if cluster not in best or best[cluster].similarity < similarity:
                    best[cluster] = Pair(
                        *(owners.ids[owners.ordinals.offsets[node]] for node in (first, second)), similarity
                    )  # type: ignore[call-arg]
            best = dict(sorted(best.items(), key=lambda item: -item[1].similarity)[:closest])
    histogram = list(zip(edges_of_bins.tolist(), map(round, counts), strict=False)) if settings.threshold < 1 else []
    return histogram, identical, sampled, list(best.values())
