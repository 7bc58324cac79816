"""The similarity graph: sets are its nodes, and two that share a band and verify have an edge."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.ragged import NOTHING, Array, distinct
from lshdb.sketch.banding import Banding
from lshdb.sketch.joins.jaccard import bitmaps, jaccard, lanes, may_match, may_match_weighted
from lshdb.sketch.shingles import Sets

# Below this many pairs, computing bitmaps costs more than it saves.
_FEW_PAIRS = 32


class Edges(NamedTuple):
    first: Array
    second: Array
    similarity: Array

    @classmethod
    def joined(cls, parts: Iterable[Edges]) -> Edges:
        return cls(*map(np.concatenate, zip((NOTHING, NOTHING, np.empty(0)), *parts, strict=True)))

    @classmethod
    def unscored(cls, first: Array, second: Array) -> Edges:
        return cls(first, second, np.zeros(len(first)))

    def keep(self, which: Array) -> Edges:
        return Edges(self.first[which], self.second[which], self.similarity[which])

    def without(self, pairs: tuple[Array, Array]) -> Edges:
        """Less the edges from a node in the first of two columns to the one beside it."""
        first, second = pairs
        return self.keep(~np.isin(self.first << 32 | self.second, first << 32 | second))


@dataclass
class Graph:
    """With ``split``, only pairs of a node below it and a node from it upwards count."""

    sets: Sets
    threshold: float
    banding: Banding
    split: int | None = None

    @cached_property
    def sizes(self) -> Array:
        return self.sets.shingles.sizes

    @cached_property
    def totals(self) -> Array:
        return self.sets.totals()

    @cached_property
    def _summaries(self) -> Array:
        return bitmaps(self.sets.shingles, self.threshold) if self.sets.weights is None else lanes(self.sets)

    def plausible(self, first: Array, second: Array) -> tuple[Array, Array]:
        """The distinct pairs that cheap tests cannot rule out, sorted, with the lower node first."""
        if self.split is not None:
            across = (first < self.split) != (second < self.split)
            first, second = first[across], second[across]
        keys = distinct(np.minimum(first, second) << 32 | np.maximum(first, second))
        if len(keys) > _FEW_PAIRS:
            test = may_match if self.sets.weights is None else may_match_weighted
            keys = keys[test(self._summaries, self.totals, keys >> 32, keys & 0xFFFFFFFF, self.threshold)]
        return keys >> 32, keys & 0xFFFFFFFF

    def verify(self, first: Array, second: Array) -> Edges:
        similarity = jaccard(self.sets, first, second)
        return Edges(first, second, similarity).keep(similarity >= self.threshold)

    def sharing_a_band(self, edges: Edges) -> Edges:
        """For pairs that the bands did not propose: without this test, results would depend on the route."""
        nodes = distinct(np.concatenate([edges.first, edges.second]))
        hashes = self.banding.hash_sets(self.sets.take(nodes))
        agree = hashes[nodes.searchsorted(edges.first)] == hashes[nodes.searchsorted(edges.second)]
        return edges.keep(agree.any(axis=1))
