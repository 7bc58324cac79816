"""Every edge of a graph, each once, in chunks of bounded size."""

from collections.abc import Iterable, Iterator

import numpy as np

from lshdb.sketch.arrays.ragged import Array, distinct
from lshdb.sketch.banding import Banding
from lshdb.sketch.joins.buckets import CHUNK, Buckets, Join
from lshdb.sketch.joins.counting import Inverted, Overlaps
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.joins.prefixes import prefixes, sifted
from lshdb.sketch.shingles import Sets

_LOW = 0.15  # below this threshold, nearly all of a set is its prefix
_SHINGLES_FOR_A_PAIR = 64  # with more, the sets are so few and long that ranking their shingles does not pay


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


def exact_edges(sets: Sets, threshold: float, banding: Banding) -> Iterator[Edges]:
    """Every pair at the threshold, whatever the bands say."""
    graph = Graph(sets, threshold, banding)
    if join := _selective_join(graph):
        yield from _prefix_edges(graph, join)
    else:
        for edges in Overlaps(Inverted(sets)).reaching(np.full(len(sets), threshold)):
            yield edges.keep(edges.first < edges.second)


def exact_edges_to(
    sets: Sets, blocks: Iterable[tuple[Array, Sets]], threshold: float, banding: Banding
) -> Iterator[Edges]:
    """The same from rows of ``sets`` to blocks of others, each of which comes with their names."""
    inverted = None
    for names, others in blocks:
        graph = None if inverted else Graph(Sets.stack([sets, others]), threshold, banding, len(sets))
        if graph and (join := _selective_join(graph)):
            for edges in _prefix_edges(graph, join):
                yield edges._replace(second=names[edges.second - len(sets)])
        else:
            inverted = inverted or Inverted(sets)
            for edges in Overlaps(inverted, others).reaching(np.full(len(sets), threshold)):
                yield edges._replace(second=names[edges.second])


def _selective_join(graph: Graph) -> Join | None:
    """The prefix filter's candidates, unless it is quicker to count every overlap."""
    shingles, ours = len(graph.sets.shingles.values), graph.split or len(graph.sets)
    if graph.threshold < _LOW or ours * (len(graph.sets) - (graph.split or 0)) * _SHINGLES_FOR_A_PAIR <= shingles:
        return None
    return _prefix_join(graph, np.arange(len(graph.sets)))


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
