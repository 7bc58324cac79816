"""Connected components of the similarity graph, without ever listing a hot bucket's pairs."""

from __future__ import annotations

import numpy as np

from lshdb.sketch.arrays.ragged import NOTHING, Array, distinct, groups_of, is_group_start
from lshdb.sketch.joins.buckets import Buckets, Join
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.joins.prefixes import prefixes, sifted

# Pairs verified between two looks at the labels, which let later ones be skipped.
_STEP = 1 << 13
_SHINGLES_A_PAIR = 2  # the prefix filter reads this many in the time that a pair takes to rule out


class Forest:
    """Union-find over arrays. ``labels[node]`` is a node of its component, the same for all of them."""

    def __init__(self, labels: Array) -> None:
        self.labels = labels
        self._links: list[Edges] = []

    @classmethod
    def of_groups(cls, groups: Array) -> Forest:
        """Nodes with the same value start as one component."""
        _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
        return cls(firsts[group])

    @property
    def links(self) -> Edges:
        """Those that joined two components."""
        return Edges.joined(self._links)

    def apart(self, first: Array, second: Array) -> tuple[Array, Array]:
        differ = self.labels[first] != self.labels[second]
        return first[differ], second[differ]

    def join(self, edges: Edges) -> None:
        """Each round hooks every component to its lowest neighbour, which cannot close a cycle."""
        while len((edges := edges.keep(self.labels[edges.first] != self.labels[edges.second])).first):
            ends = self.labels[edges.first], self.labels[edges.second]
            low, high = np.minimum(*ends), np.maximum(*ends)
            order = (high << 32 | low).argsort()
            hooks = order[is_group_start(high[order])]
            self._links.append(edges.keep(hooks))
            self.labels[high[hooks]] = low[hooks]
            while not np.array_equal(above := self.labels[self.labels], self.labels):
                self.labels = above


def connect(graph: Graph, buckets: Buckets, forest: Forest) -> None:
    """Join, in ``forest``, every two nodes that share one of these band buckets and verify."""
    buckets = buckets.shared()
    if not len(buckets.keys):
        return
    linker = _Linker(graph, forest)
    if graph.split is None:
        adjacent = ~is_group_start(buckets.keys)[1:]
        linker.attempt(buckets.nodes[:-1][adjacent], buckets.nodes[1:][adjacent])
        leads = np.ones(len(buckets.keys), bool)
    else:
        below = buckets.nodes < graph.split
        starts, sizes = groups_of(buckets.keys)
        leads = below == (np.add.reduceat(below, starts, dtype=np.int64) * 2 <= sizes).repeat(sizes)
    pivots = 1
    while len(buckets.keys):
        buckets, leads = linker.pivot(buckets, leads, pivots)
        if pivots == (4 if graph.split is None else 1) and len(buckets.keys):
            buckets, leads = linker.cheapest(buckets, leads)
        pivots *= 4


class _Linker:
    """Works through buckets in which every pair that needs a test has at least one *lead* entry."""

    def __init__(self, graph: Graph, forest: Forest) -> None:
        self.graph, self.forest, self.by_prefix = graph, forest, False

    def attempt(self, first: Array, second: Array) -> None:
        first, second = self.graph.plausible(*self.forest.apart(first, second))
        if len(first) > 64:
            # One edge joins two components, so first try just one pair for each two.
            labels = self.forest.labels
            _, sample = np.unique(labels[first] << 32 | labels[second], return_index=True)
            rest = np.ones(len(first), bool)
            rest[sample] = False
            self._verify(first[~rest], second[~rest])
            first, second = first[rest], second[rest]
        self._verify(first, second)

    def _verify(self, first: Array, second: Array) -> None:
        for start in range(0, len(first), _STEP):
            pairs = self.forest.apart(first[start : start + _STEP], second[start : start + _STEP])
            edges = self.graph.verify(*pairs)
            if self.by_prefix:
                edges = self.graph.sharing_a_band(edges)
            self.forest.join(edges)

    def pivot(self, buckets: Buckets, leads: Array, count: int) -> tuple[Buckets, Array]:
        """Test up to ``count`` leads of each bucket against its other components, and return what is left.

        Only the pivots leave: dropping the members that they matched would split real clusters.
        """
        grouped = is_group_start(buckets.keys).cumsum() << 32 | self.forest.labels[buckets.nodes]
        order = grouped.argsort()
        buckets, leads = buckets.keep(order), leads[order]
        starts, sizes = groups_of(buckets.keys)
        group_starts, group_sizes = groups_of(grouped[order])
        start, size = starts.repeat(sizes), sizes.repeat(sizes)
        group_start, group_size = group_starts.repeat(group_sizes), group_sizes.repeat(group_sizes)
        leads = leads & (group_size < size)
        # A majority pivots last: once the others have left it needs no test at all.
        minority = leads & (group_size * 2 <= size)
        eligible = np.where(np.logical_or.reduceat(minority, starts).repeat(sizes), minority, leads)
        seen = eligible.cumsum()
        chosen = eligible & (seen - (seen - eligible)[start] <= count)
        group_end = group_start + group_size
        join = Join(
            np.tile(buckets.nodes[chosen], 2),
            np.concatenate([start[chosen], group_end[chosen]]),
            np.concatenate([(group_start - start)[chosen], (start + size - group_end)[chosen]]),
            buckets.nodes,
        )
        for first, second in join.chunks():
            self.attempt(first, second)
        leads &= ~chosen
        left = np.logical_or.reduceat(leads, starts).repeat(sizes) & ~chosen
        return buckets.keep(left), leads[left]

    def cheapest(self, buckets: Buckets, leads: Array) -> tuple[Buckets, Array]:
        """Turn to the prefix filter if it proposes fewer pairs than these buckets. Return what is left to do."""
        nodes, cost = distinct(buckets.nodes), self._pairs(buckets, leads)
        if cost * _SHINGLES_A_PAIR <= self.graph.sizes[nodes].sum():
            return buckets, leads
        if self.graph.split is not None:
            if (join := sifted(self.graph, nodes)).size < cost:
                self.by_prefix = True
                for first, second in join.chunks():
                    self.attempt(first, second)
                return buckets.keep(NOTHING), leads[:0]
        else:
            rare, is_short = prefixes(self.graph, nodes)
            order = rare.keys.argsort()
            rare, is_short = rare.keep(order), is_short[order]
            if self._pairs(rare, is_short) < cost:
                self.by_prefix = True
                return rare, is_short
        return buckets, leads

    def _pairs(self, buckets: Buckets, leads: Array) -> int:
        """How many pairs of a lead and a node of another component the sorted buckets hold."""
        _, sizes = groups_of(buckets.keys)
        grouped = is_group_start(buckets.keys).cumsum() << 32 | self.forest.labels[buckets.nodes]
        _, group, group_sizes = np.unique(grouped, return_inverse=True, return_counts=True)
        return int((sizes.repeat(sizes) - group_sizes[group])[leads].sum())
