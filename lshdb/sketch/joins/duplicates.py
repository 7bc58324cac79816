"""Which nodes to keep: going through them in order, one is dropped only if it matches one already kept."""

import numpy as np

from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.joins.buckets import CHUNK, Buckets, Join
from lshdb.sketch.joins.graph import Graph

KEPT = -1


def first_kept_match(
    graph: Graph,
    buckets: Buckets,
    may_drop: Array | None = None,
    groups: Array | None = None,
    different: tuple[Array, Array] | None = None,
) -> tuple[Array, Array]:
    """For each node, the first kept node that it matches (or ``KEPT``), and their similarity.

    Nodes are decided a block at a time, and those that a block drops never have their own pairs listed,
    so a family of near-copies costs one pass. A node that the mask ``may_drop`` leaves out drops no other.
    Nor does a node drop a later one of its own group, if ``groups`` are given. A group's nodes must be consecutive.
    ``different`` has two columns, for further pairs that count as no match. Each is listed in both orders.
    """
    count = len(graph.sets)
    original, similarity = np.full(count, KEPT), np.zeros(count)
    buckets, start, effort = buckets.shared(), 0, 1
    while start < count:
        buckets = buckets.keep((buckets.nodes >= start) & (original[buckets.nodes] == KEPT))
        join = Join.within(buckets, groups)
        work = np.bincount(join.probes, join.counts, count).cumsum()
        stop = max(start + 1, int(work.searchsorted(effort * max(len(buckets.keys), CHUNK // 8), "right")))
        for first, second in join.keep(join.probes < stop).chunks():
            undecided = (original[first] == KEPT) & (original[second] == KEPT)
            if may_drop is not None:
                undecided &= may_drop[np.minimum(first, second)]
            edges = graph.verify(*graph.plausible(first[undecided], second[undecided]))
            if different is not None:
                edges = edges.without(different)
            for node, other, score in zip(*(column.tolist() for column in edges), strict=True):
                if original[node] == KEPT and original[other] == KEPT:
                    original[other], similarity[other] = node, score
        start, effort = stop, min(effort * 2, 16)
    return original, similarity
