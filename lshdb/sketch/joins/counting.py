"""Scores by counting: for each shingle of a set, every other set that has it gets a point.

This gives every overlap that is not zero without comparing any two sets. It serves where no filter can rule pairs out:
at low thresholds, for containment, and for nearest neighbours.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from lshdb.sketch.arrays.ragged import Array, Ragged, equal_ranges, groups_of, offsets_of, ranges, slices
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.joins.jaccard import ratio, scores
from lshdb.sketch.joins.prefixes import scoped_shingles
from lshdb.sketch.shingles import Sets

_MOST_SIEVE_BITS = 25
_HITS = 1 << 17  # counted at a time
_CELLS_FOR_A_HIT = 4  # with fewer, a table of all pairs is quicker than sorting the hits


class Inverted:
    """Some sets, with their shingles in one order. ``places`` tells where each lay among the sets' values.

    Most of the shingles that ``others`` do not have are left out.
    """

    def __init__(self, sets: Sets, others: Inverted | None = None) -> None:
        self.sets, self.totals, values = sets, sets.totals(), scoped_shingles(sets).values
        keys = np.arange(len(values)) if others is None else others.may_have(values).nonzero()[0]
        keys.view(np.int32)[1::2] = values if others is None else values[keys]
        keys.sort()
        self.places, self.values = (np.ascontiguousarray(keys.view(np.int32)[half::2]) for half in (0, 1))

    def may_have(self, values: Array) -> Array:
        found: Array = self._sieve.take(values >> 33 - len(self._sieve).bit_length())
        return found

    @cached_property
    def _sieve(self) -> Array:
        sieve = np.zeros(1 << min(len(self.values).bit_length() + 4, _MOST_SIEVE_BITS), bool)
        sieve[self.values >> 33 - len(sieve).bit_length()] = True
        return sieve


class Overlaps:
    """Those of our sets with theirs, or without any, with each other. ``hits`` has the work for each of ours."""

    def __init__(self, ours: Inverted, others: Sets | None = None, by_containment: bool = False) -> None:
        theirs = ours if others is None else Inverted(others, ours)
        self._ours, self._theirs, self._by_containment = ours, theirs, by_containment
        starts, counts = groups_of(theirs.values)
        if others is None:  # a shingle that one set alone has counts for no pair
            starts, counts = starts[counts > 1], counts[counts > 1]
        own_starts, own_counts = (
            (starts, counts) if others is None else equal_ranges(ours.values, theirs.values[starts])
        )
        # Back in the order of our sets, so that weights add up in the order in which a comparison would add them.
        keys = np.arange(len(starts)).repeat(own_counts)
        keys.view(np.int32)[1::2] = ours.places[ranges(own_starts, own_counts)]
        keys.sort()
        self._places = Ragged(keys >> 32, keys.searchsorted(ours.sets.shingles.offsets << 32))
        self._starts, self._counts = starts[keys & 0xFFFFFFFF], counts[keys & 0xFFFFFFFF]
        self._owners = np.arange(len(theirs.sets), dtype=np.int32).repeat(theirs.sets.shingles.sizes)[theirs.places]
        self.hits = np.diff(offsets_of(self._counts)[self._places.offsets])

    def reaching(self, floors: Array, most: int | None = None) -> Iterator[Edges]:
        """By rising set of ours, the pairs whose score is above 0 and at least that set's floor.

        With ``most``, only so many of each set's best, and any that tie with the last.
        """
        for rows in self.pieces():
            edges = self.unconfirmed(rows, floors[rows])
            while True:
                best = np.arange(len(edges.first)) if most is None else _best(edges, most)
                found = self.confirmed(edges.keep(best))
                if most is None or np.array_equal(found.similarity, edges.similarity[best]):
                    break
                edges.similarity[best] = found.similarity
            yield found.keep((found.similarity >= floors[found.first]) & (found.similarity > 0))

    def pieces(self) -> Iterator[slice]:
        """Our sets, as many at a time as can be counted at once."""
        return slices(self.hits + 1, _HITS)

    def unconfirmed(self, rows: slice, floors: Array) -> Edges:
        """For some of our sets, by the shingles alone: a collision of hashes may have raised a score."""
        width, span = len(self._theirs.sets), self._places.offsets[rows.start : rows.stop + 1]
        counts, cells = self._counts[span[0] : span[-1]], (len(span) - 1) * width
        hits = ranges(self._starts[span[0] : span[-1]], counts)
        pairs = (np.arange(len(span) - 1) * width).repeat(self.hits[rows])
        pairs += self._owners[hits]
        lesser = None
        if self._ours.sets.weights is not None and self._theirs.sets.weights is not None:
            own = self._ours.sets.weights[self._places.values[span[0] : span[-1]]]
            lesser = np.minimum(own.repeat(counts), self._theirs.sets.weights[self._theirs.places[hits]])
        # No score is higher than the share of our set that is held.
        least = np.maximum(floors * self._ours.totals[rows] * (1 - 1e-9), np.finfo(float).smallest_subnormal)
        if 0 < cells <= _CELLS_FOR_A_HIT * len(hits):
            table = np.bincount(pairs, lesser, cells).reshape(-1, width)
            first, second = (table >= least[:, None]).nonzero()
            shared = table[first, second]
        else:
            pairs, shared = _added_up(pairs, lesser)
            first, second = np.divmod(pairs, max(width, 1))
            first, second, shared = (column[shared >= least[first]] for column in (first, second, shared))
        found = ratio(shared, self._ours.totals[rows][first], self._theirs.totals[second], self._by_containment)
        return Edges(first + rows.start, second, found).keep((found >= floors[first]).nonzero()[0])

    def confirmed(self, edges: Edges) -> Edges:
        ours, theirs = self._ours.sets, self._theirs.sets
        if len(ours.confirm.values) and len(theirs.confirm.values):
            small = (ours.confirm.sizes[edges.first] * theirs.confirm.sizes[edges.second]).nonzero()[0]
            both = Sets.stack([ours.take(edges.first[small]), theirs.take(edges.second[small])])
            at = np.arange(len(small))
            edges.similarity[small] = scores(both, at, at + len(small), self._by_containment)
        if ours.scopes is not None and theirs.scopes is not None:
            edges.similarity[ours.scopes[edges.first] != theirs.scopes[edges.second]] = 0
        return edges


def _added_up(pairs: Array, weights: Array | None) -> tuple[Array, Array]:
    """The distinct pairs, and how often each came or its weights' sum."""
    if weights is not None:
        distinct, inverse = np.unique(pairs, return_inverse=True)
        return distinct, np.bincount(inverse, weights)
    ordered = pairs.astype(np.int32) if pairs.max(initial=0) < 2**31 else pairs  # it sorts twice as fast
    ordered.sort()
    starts, sizes = groups_of(ordered)
    return ordered[starts].astype(np.int64), sizes


def _best(edges: Edges, most: int) -> Array:
    """The places of each first end's best edges, with any that tie. The edges come by rising first end."""
    starts, sizes = groups_of(edges.first)
    least = np.zeros(len(starts))
    for at in (sizes > most).nonzero()[0].tolist():
        least[at] = np.partition(edges.similarity[starts[at] : starts[at] + sizes[at]], -most)[-most]
    return (edges.similarity >= least.repeat(sizes)).nonzero()[0]
