"""Every edge of a graph, each once, in chunks of bounded size."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lshdb.sketch.graph import Buckets, Edges, Graph
from lshdb.sketch.prefixes import prefixes
from lshdb.sketch.ragged import Array, distinct, ranges, runs_of, slices

CHUNK = 1 << 18  # candidate pairs held at a time


class Join(NamedTuple):
    """Pairs of ``probes[i]`` with each of ``targets[starts[i]:starts[i] + counts[i]]``."""

    probes: Array
    starts: Array
    counts: Array
    targets: Array

    @classmethod
    def within(cls, buckets: Buckets) -> Join:
        """Each entry of sorted buckets with the later entries of its bucket."""
        starts, sizes = runs_of(buckets.keys)
        following = np.arange(1, len(buckets.keys) + 1)
        return cls(buckets.nodes, following, (starts + sizes).repeat(sizes) - following, buckets.nodes)

    @classmethod
    def between(cls, probes: Buckets, targets: Buckets) -> Join:
        targets, probes = targets.by_key(), probes.by_key()
        starts = targets.keys.searchsorted(probes.keys)
        return cls(probes.nodes, starts, targets.keys.searchsorted(probes.keys, "right") - starts, targets.nodes)

    def keep(self, which: Array) -> Join:
        return Join(self.probes[which], self.starts[which], self.counts[which], self.targets)

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def chunks(self) -> Iterator[tuple[Array, Array]]:
        """By rising probe. One probe's pairs never straddle two chunks, so repeats can be dropped in each."""
        used = self.counts.nonzero()[0]
        if not len(used):
            return
        join = self.keep(used[self.probes[used].argsort()])
        firsts, entries = runs_of(join.probes)
        for part in slices(np.add.reduceat(join.counts, firsts), CHUNK):
            at = slice(firsts[part.start], firsts[part.stop - 1] + entries[part.stop - 1])
            yield (
                join.probes[at].repeat(join.counts[at]),
                join.targets[ranges(join.starts[at], join.counts[at])],
            )


def banded_edges(graph: Graph, buckets: Buckets) -> Iterator[Edges]:
    """The pairs that share one of these band buckets and verify."""
    if graph.split is None:
        join = Join.within(buckets.shared())
    else:
        below = buckets.nodes < graph.split
        join = Join.between(buckets.keep(below), buckets.keep(~below))
    if join.size > CHUNK and join.size > 4 * len(graph.sets.shingles.values):
        by_prefix = _prefix_join(graph, distinct(buckets.nodes))
        if by_prefix.size < join.size / 2:
            yield from map(graph.sharing_a_band, _prefix_edges(graph, by_prefix))
            return
    for first, second in join.chunks():
        yield graph.verify(*graph.plausible(first, second))


def exact_edges(graph: Graph) -> Iterator[Edges]:
    """Every pair at the threshold, whatever the bands say."""
    return _prefix_edges(graph, _prefix_join(graph, np.arange(len(graph.sets))))


def _prefix_join(graph: Graph, nodes: Array) -> Join:
    probes, is_short = prefixes(graph, nodes)
    targets = probes.keep(is_short)
    if graph.split is not None:
        probes = Buckets(probes.keys * 2 + (probes.nodes < graph.split), probes.nodes)
        targets = Buckets(targets.keys * 2 + (targets.nodes >= graph.split), targets.nodes)
    return Join.between(probes, targets)


def _prefix_edges(graph: Graph, join: Join) -> Iterator[Edges]:
    rank = graph.sizes << 32 | np.arange(len(graph.sizes))
    for larger, smaller in join.chunks():
        ordered = rank[smaller] < rank[larger]
        yield graph.verify(*graph.plausible(larger[ordered], smaller[ordered]))
