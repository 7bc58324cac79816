"""The similarity graph: sets are its nodes, and two that share a band and verify have an edge."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lshdb.sketch.banding import Banding
from lshdb.sketch.hashing import mix
from lshdb.sketch.jaccard import bitmaps, jaccard, may_match
from lshdb.sketch.ragged import Array, distinct, runs_of
from lshdb.sketch.shingles import Sets

# Below this many pairs, computing bitmaps costs more than it saves.
_FEW_PAIRS = 32


class Edges(NamedTuple):
    first: Array
    second: Array
    similarity: Array

    def keep(self, which: Array) -> Edges:
        return Edges(self.first[which], self.second[which], self.similarity[which])


class Buckets(NamedTuple):
    """Node ``nodes[i]`` lies in the bucket ``keys[i]``."""

    keys: Array
    nodes: Array

    @classmethod
    def of_bands(cls, hashes: Array, apart: Array | None = None) -> Buckets:
        """From band hashes of shape (nodes, bands). Nodes that differ in ``apart`` never share a bucket."""
        if apart is not None:
            hashes = hashes ^ mix(apart.astype(np.uint64)).view(np.int64)[:, None]
        return cls(hashes.ravel(), np.arange(len(hashes)).repeat(hashes.shape[1]))

    def keep(self, which: Array) -> Buckets:
        return Buckets(self.keys[which], self.nodes[which])

    def by_key(self) -> Buckets:
        return self if (self.keys[1:] >= self.keys[:-1]).all() else self.keep(self.keys.argsort())

    def shared(self) -> Buckets:
        """The buckets of two or more, sorted by key and then by node."""
        ordered = self.by_key()
        _, sizes = runs_of(ordered.keys)
        ordered, sizes = ordered.keep((sizes > 1).repeat(sizes)), sizes[sizes > 1]
        ranked = (np.arange(len(sizes)) << 32).repeat(sizes) | ordered.nodes
        ranked.sort()
        return Buckets(ordered.keys, ranked & 0xFFFFFFFF)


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
    def _bitmaps(self) -> Array:
        return bitmaps(self.sets.shingles)

    def plausible(self, first: Array, second: Array) -> tuple[Array, Array]:
        """The distinct pairs that cheap tests cannot rule out, sorted, with the lower node first."""
        if self.split is not None:
            across = (first < self.split) != (second < self.split)
            first, second = first[across], second[across]
        keys = distinct(np.minimum(first, second) << 32 | np.maximum(first, second))
        if len(keys) > _FEW_PAIRS:
            keys = keys[may_match(self._bitmaps, self.sizes, keys >> 32, keys & 0xFFFFFFFF, self.threshold)]
        return keys >> 32, keys & 0xFFFFFFFF

    def verify(self, first: Array, second: Array) -> Edges:
        similarity = jaccard(self.sets, first, second)
        return Edges(first, second, similarity).keep(similarity >= self.threshold)

    def sharing_a_band(self, edges: Edges) -> Edges:
        """For pairs that the bands did not propose: without this test, results would depend on the route."""
        nodes = distinct(np.concatenate([edges.first, edges.second]))
        hashes = self.banding.hash_sets(self.sets.shingles.take(nodes))
        agree = hashes[nodes.searchsorted(edges.first)] == hashes[nodes.searchsorted(edges.second)]
        return edges.keep(agree.any(axis=1))
