"""Finds the stored sketches that some sketches, called *ours*, must be clustered with.

The candidates are the sketches that share a band's bucket with one of ours. One verified pair is enough to join two
clusters, so a pair whose ends are in one cluster already is never compared. A sketch's *label* names its cluster as
stored, and the label's *root* names it after the joins that have been found so far (see ``membership``).

A *hot* bucket is too large to read each time (see ``hot_buckets``). There our sketches are first compared with the
representative of its dominant cluster, and with the exceptions, which are its sketches of other clusters. The remaining
members are read only if one of ours has not joined the representative's cluster by then. Whatever is read of a hot
bucket is also counted into a summary, from which its new representative and exceptions are chosen.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from lshdb.index import hot_buckets
from lshdb.index.clusters import membership
from lshdb.index.clusters.membership import Merges
from lshdb.index.generations import Generation
from lshdb.index.hot_buckets import HotBucket, HotBucketSummary
from lshdb.index.load_cache import LoadCache
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import Int64s, among, distinct, equal_ranges, groups_of, ranges
from lshdb.sketch.banding import hashes_of, keys_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect
from lshdb.sketch.joins.graph import Graph
from lshdb.sketch.shingles import Sets

ByHash = dict[int, HotBucket]


class Linkable(NamedTuple):
    """Some sketches, with what linking needs to know of each."""

    ids: Int64s
    labels: Int64s
    sets: Sets
    buckets: Buckets  # their bands, in key order. A node is a place in ``ids``.


class Linker:
    """Collects the links of ``ours`` in ``merges``.

    ``link``, ``relink`` and ``count`` each take the sorted keys of some of our bands, and return the hot buckets that
    have changed. The caller stores both.
    """

    def __init__(
        self, session: Session, generation: Generation, ours: Linkable, cache: LoadCache | None = None
    ) -> None:
        self.ours = ours
        self.merges = Merges()
        self._session = session
        self._generation = generation
        self._cache = cache or LoadCache()
        # Both are by the hash of a hot bucket.
        self._summaries: dict[int, HotBucketSummary] = {}
        self._representative_labels: dict[int, int] = {}

    @classmethod
    def of_stored(cls, session: Session, generation: Generation, ids: Int64s, sets: Sets) -> Linker:
        buckets = Buckets.in_key_order(generation.settings.banding.hash_sets(sets))
        return cls(session, generation, Linkable(ids, membership.labels(session, ids), sets, buckets))

    def link(self, band_keys: Int64s, last: int) -> ByHash:
        """For new sketches: compare them with the stored ones up to the id ``last``."""
        ordinary, hot = self._look_up(band_keys, last)
        return self._link(ordinary, hot, _with_representatives(hot), last)

    def relink(self, band_keys: Int64s) -> ByHash:
        """For stored sketches, after a cluster has split.

        No representative is trusted, since it may have been parted.
        """
        last = self._generation.last_id
        ordinary, hot = self._look_up(band_keys, last)
        return self._link(ordinary, hot, {}, last)

    def count(self, band_keys: Int64s, last: int) -> ByHash:
        """For new sketches that are known to match nothing: only count them into the hot buckets."""
        ordinary, hot = self._look_up(band_keys, last)
        represented = _with_representatives(hot)
        # A hot bucket without a representative lists no exceptions, so it has nothing to keep up to date.
        self._begin_summaries(self._turning_hot(ordinary, hot) | represented.keys(), represented)
        self._visit(_with_named_members(ordinary, represented), compare=False)
        return self._changed(hot)

    def _look_up(self, band_keys: Int64s, last: int) -> tuple[Buckets, ByHash]:
        return hot_buckets.look_up(self._session, self._generation, band_keys, last, self._cache.postings)

    def _link(self, ordinary: Buckets, hot: ByHash, represented: ByHash, last: int) -> ByHash:
        self._begin_summaries(self._turning_hot(ordinary, hot) | hot.keys(), represented)
        self._visit(_with_named_members(ordinary, represented), compare=True)
        if hot:
            # If every bucket has a representative, its first few members are likely to settle it.
            width = hot_buckets.HOT_SIZE if len(represented) == len(hot) else hot_buckets.SKETCHES_AT_A_TIME
            for window in hot_buckets.scan(self._session, self._generation, partial(self._unsettled, hot), width, last):
                self._visit(window, compare=True)
        return self._changed(hot)

    def _turning_hot(self, ordinary: Buckets, hot: ByHash) -> set[int]:
        """The hashes of the ordinary buckets that are hot with our sketches in them."""
        if len(ordinary.keys) + len(self.ours.ids) <= hot_buckets.HOT_SIZE:
            return set()
        starts, sizes = groups_of(self.ours.buckets.keys)
        band_keys = self.ours.buckets.keys[starts]
        np.add.at(sizes, band_keys.searchsorted(keys_of(ordinary.keys)), 1)
        hashes = hashes_of(band_keys[sizes > hot_buckets.HOT_SIZE]) | self._generation.tag
        return set(hashes.tolist()) - hot.keys()

    def _begin_summaries(self, hashes: set[int], represented: ByHash) -> None:
        representatives = {band_hash: bucket.representative for band_hash, bucket in represented.items()}
        labels = membership.labels(self._session, np.array(list(representatives.values()), np.int64))
        self._representative_labels = dict(zip(representatives, labels.tolist(), strict=True))
        self._summaries = {band_hash: HotBucketSummary() for band_hash in hashes}

    def _representative_root(self, band_hash: int) -> int | None:
        label = self._representative_labels.get(band_hash)
        return None if label is None else self.merges.root(label)

    def _unsettled(self, hashes: Iterable[int]) -> Int64s:
        """The hot buckets that have no representative, or one that some of our sketches there have not joined."""
        our_roots = self.merges.roots(self.ours.labels)
        unsettled = []
        for band_hash in sorted(hashes):
            root = self._representative_root(band_hash)
            if root is None or (our_roots[self._ours_in(band_hash)] != root).any():
                unsettled.append(band_hash)
        return np.array(unsettled, np.int64)

    def _changed(self, before: ByHash) -> ByHash:
        """Count our own sketches into the summaries, and return the hot buckets that then differ."""
        if not self._summaries:
            return {}
        our_roots = self.merges.roots(self.ours.labels)
        changed = {}
        for band_hash, summary in self._summaries.items():
            places = self._ours_in(band_hash)
            summary.count(self.ours.ids[places], our_roots[places])
            now = summary.result(self.merges.root, self._representative_root(band_hash))
            if now != before.get(band_hash):
                changed[band_hash] = now
        return changed

    def _ours_in(self, band_hash: int) -> Int64s:
        """The places of our sketches that lie in a bucket."""
        start, size = equal_ranges(self.ours.buckets.keys, keys_of(np.array(band_hash)))
        return self.ours.buckets.nodes[start : start + size]

    def _visit(self, stored: Buckets, compare: bool) -> None:
        """Compare these stored members of our buckets with ours, and count those of hot buckets into the summaries."""
        summarised = np.array(sorted(self._summaries), np.int64)
        for ids, buckets in hot_buckets.by_sketch(stored):
            labels = membership.labels(self._session, ids)
            if compare:
                self._compare(ids, labels, buckets)
            in_hot = buckets.keep(among(buckets.keys, summarised)).by_key()
            if len(in_hot.keys):
                roots = self.merges.roots(labels)
                for start, size in zip(*groups_of(in_hot.keys), strict=True):
                    places = in_hot.nodes[start : start + size]
                    self._summaries[int(in_hot.keys[start])].count(ids[places], roots[places])

    def _compare(self, their_ids: Int64s, their_labels: Int64s, theirs: Buckets) -> None:
        """Join what matches. The keys of ``theirs`` are hashes, and its nodes are places in their ids and labels."""
        hashes = distinct(theirs.keys)
        starts, sizes = equal_ranges(self.ours.buckets.keys, keys_of(hashes))
        ours = Buckets(hashes.repeat(sizes), self.ours.buckets.nodes[ranges(starts, sizes)])

        # Fetching a set is dear. A stored sketch needs none if all of ours in its bucket are in its cluster already,
        # which is when the lowest and the highest of their roots are both its own.
        our_roots = self.merges.roots(self.ours.labels[ours.nodes])
        bucket_starts = sizes.cumsum() - sizes
        lowest = np.minimum.reduceat(our_roots, bucket_starts)
        highest = np.maximum.reduceat(our_roots, bucket_starts)
        bucket = hashes.searchsorted(theirs.keys)
        their_roots = self.merges.roots(their_labels)[theirs.nodes]
        theirs = theirs.keep((lowest[bucket] != their_roots) | (highest[bucket] != their_roots))
        if not len(theirs.keys):
            return
        ours = ours.keep(among(ours.keys, distinct(theirs.keys)))

        # Make one small graph of those that are left. Our sketches are its first nodes, and theirs follow.
        own = distinct(ours.nodes)
        other = distinct(theirs.nodes)
        ids = np.append(self.ours.ids[own], their_ids[other])
        labels = np.append(self.ours.labels[own], their_labels[other])
        sets = Sets.stack([self.ours.sets.take(own), self._cache.sets.get(self._session, their_ids[other])])
        nodes = np.append(own.searchsorted(ours.nodes), len(own) + other.searchsorted(theirs.nodes))
        settings = self._generation.settings
        graph = Graph(sets, settings.threshold, settings.banding, split=len(own))
        forest = Forest.of_groups(self.merges.roots(labels))
        connect(graph, Buckets(np.append(ours.keys, theirs.keys), nodes), forest)
        self.merges.join(forest.links, ids, labels)


def _with_representatives(hot: ByHash) -> ByHash:
    return {band_hash: bucket for band_hash, bucket in hot.items() if bucket.representative}


def _with_named_members(ordinary: Buckets, represented: ByHash) -> Buckets:
    """The members of the ordinary buckets, and the representatives and exceptions of the hot ones."""
    hashes = []
    sketches = []
    for band_hash, bucket in represented.items():
        named = [bucket.representative, *bucket.exceptions]
        hashes += [band_hash] * len(named)
        sketches += named
    return Buckets(
        np.append(ordinary.keys, np.array(hashes, np.int64)), np.append(ordinary.nodes, np.array(sketches, np.int64))
    )
