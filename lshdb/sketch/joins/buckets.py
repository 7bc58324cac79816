"""Buckets of nodes, and the candidate pairs that they give."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.hashing import mix
from lshdb.sketch.arrays.ragged import Array, equal_ranges, groups_of, is_group_start, ranges, slices, sorted_as_one
from lshdb.sketch.banding import keys_of

CHUNK = 1 << 18  # candidate pairs held at a time
_WORTH_JOINING = 2048  # entries; fewer are sorted before their columns would be joined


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

    @classmethod
    def in_key_order(cls, hashes: Array) -> Buckets:
        """The same under the hashes' keys, sorted. It is the order of the index, so one sort serves all of a write."""
        return cls.of_bands(keys_of(hashes)).by_key()

    def keep(self, which: Array) -> Buckets:
        return Buckets(self.keys[which], self.nodes[which])

    def by_key(self) -> Buckets:
        if (self.keys[1:] >= self.keys[:-1]).all():
            return self
        ordered = sorted_as_one(self.keys, self.nodes) if len(self.keys) >= _WORTH_JOINING else None
        return Buckets(*ordered) if ordered else self.keep(self.keys.argsort())

    def shared(self) -> Buckets:
        """The buckets of two or more, sorted by key and then by node."""
        ordered = self.by_key()
        _, sizes = groups_of(ordered.keys)
        ordered, sizes = ordered.keep((sizes > 1).repeat(sizes)), sizes[sizes > 1]
        ranked = (np.arange(len(sizes)) << 32).repeat(sizes) | ordered.nodes
        ranked.sort()
        return Buckets(ordered.keys, ranked & 0xFFFFFFFF)


class Join(NamedTuple):
    """Pairs of ``probes[i]`` with each of ``targets[starts[i]:starts[i] + counts[i]]``."""

    probes: Array
    starts: Array
    counts: Array
    targets: Array

    @classmethod
    def within(cls, buckets: Buckets, groups: Array | None = None) -> Join:
        """Each entry of sorted buckets with the later entries of its bucket, but for those of its own node's group."""
        starts, sizes = groups_of(buckets.keys)
        following = np.arange(1, len(buckets.keys) + 1)
        if groups is not None:
            firsts, counts = groups_of((is_group_start(buckets.keys) | is_group_start(groups[buckets.nodes])).cumsum())
            following = (firsts + counts).repeat(counts)
        return cls(buckets.nodes, following, (starts + sizes).repeat(sizes) - following, buckets.nodes)

    @classmethod
    def between(cls, probes: Buckets, targets: Buckets) -> Join:
        targets, probes = targets.by_key(), probes.by_key()
        return cls(probes.nodes, *equal_ranges(targets.keys, probes.keys), targets.nodes)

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
        firsts, entries = groups_of(join.probes)
        for part in slices(np.add.reduceat(join.counts, firsts), CHUNK):
            at = slice(firsts[part.start], firsts[part.stop - 1] + entries[part.stop - 1])
            yield (
                join.probes[at].repeat(join.counts[at]),
                join.targets[ranges(join.starts[at], join.counts[at])],
            )
