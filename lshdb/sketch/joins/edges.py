"""Every edge of a graph, each once, in chunks of bounded size."""

from collections.abc import Iterator

import numpy as np

from lshdb.sketch.arrays.ragged import Array, distinct
from lshdb.sketch.joins.buckets import CHUNK, Buckets, Join
from lshdb.sketch.joins.counting import Inverted, Overlaps
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.joins.prefixes import prefixes, sifted

_LOW = 0.4  # a threshold at which most of a set is its prefix
_HITS_FOR_A_CANDIDATE = 4  # that can be counted in the time it takes to rule one out


def banded_edges(graph: Graph, buckets: Buckets) -> Iterator[Edges]:
    """The pairs that share one of these band buckets and verify."""
    if graph.split is None:
        join = Join.within(buckets.shared())
    else:
        below = buckets.nodes < graph.split
        join = Join.between(buckets.keep(below), buckets.keep(~below))
    if join.size > CHUNK and join.size > len(graph.sets.shingles.values) / 2:
        by_prefix = _prefix_join(graph, distinct(buckets.nodes))
        if by_prefix.size < join.size / 2:
            yield from map(graph.sharing_a_band, _prefix_edges(graph, by_prefix))
            return
    for first, second in join.chunks():
        yield graph.verify(*graph.plausible(first, second))


def exact_edges(graph: Graph) -> Iterator[Edges]:
    """Every pair at the threshold, whatever the bands say."""
    split, rows = graph.split or 0, np.arange(len(graph.sets))
    if graph.threshold > _LOW and (join := _prefix_join(graph, rows)).size <= len(graph.sets.shingles.values):
        yield from _prefix_edges(graph, join)
        return
    theirs = Inverted(graph.sets.take(rows[split:]))
    overlaps = Overlaps(Inverted(graph.sets.take(rows[:split])) if split else theirs, theirs)
    if graph.threshold > _LOW and join.size * _HITS_FOR_A_CANDIDATE <= overlaps.hits.sum():
        yield from _prefix_edges(graph, join)
        return
    for edges in overlaps.reaching(np.full(len(overlaps.hits), graph.threshold)):
        yield edges._replace(second=edges.second + split) if split else edges.keep(edges.first < edges.second)


def _prefix_join(graph: Graph, nodes: Array) -> Join:
    if graph.split is not None:
        return sifted(graph, nodes)
    probes, is_short = prefixes(graph, nodes)
    return Join.between(probes, probes.keep(is_short))


def _prefix_edges(graph: Graph, join: Join) -> Iterator[Edges]:
    rank = graph.totals.argsort(kind="stable").argsort()
    for first, second in join.chunks():
        if graph.split is None:  # each pair from its larger set only
            ordered = rank[second] < rank[first]
            first, second = first[ordered], second[ordered]
        yield graph.verify(*graph.plausible(first, second))
