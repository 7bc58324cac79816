"""Finds the stored sketches that some sketches must be clustered with.

One verified pair is enough to join two clusters, so a pair whose ends are in one cluster already is never compared.
In a hot bucket (see ``hot_buckets``) a sketch is compared with the representative and the exceptions first. The other
members are read only if it has not joined the representative's cluster by then.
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
from lshdb.sketch.arrays.ragged import Array, among, distinct, equal_ranges, groups_of, ranges
from lshdb.sketch.banding import hashes_of, keys_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect
from lshdb.sketch.joins.graph import Graph
from lshdb.sketch.shingles import Sets


class Linkable(NamedTuple):
    """Some sketches, with what linking needs to know of each."""

    ids: Array
    keys: Array  # each one's cluster, or its own id if it has none
    sets: Sets
    buckets: Buckets  # their bands, in key order


class Linker:
    """Collects the links of ``ours`` in ``merges``. Each way of linking returns the hot buckets that have changed."""

    def __init__(
        self, session: Session, generation: Generation, ours: Linkable, cache: LoadCache | None = None
    ) -> None:
        self.session, self.generation, self.ours, self.cache = session, generation, ours, cache or LoadCache()
        self.merges = Merges()
        self._summaries: dict[int, HotBucketSummary] = {}  # by hash, for the hot buckets that are being read

    @classmethod
    def of_stored(cls, session: Session, generation: Generation, ids: Array, sets: Sets) -> Linker:
        buckets = Buckets.in_key_order(generation.settings.banding.hash_sets(sets))
        return cls(session, generation, Linkable(ids, membership.keys(session, ids), sets, buckets))

    def link(self, bands: Array, last: int) -> dict[int, HotBucket]:
        """For new sketches: compare them with those up to the id ``last`` in the buckets of these sorted band keys."""
        found, known = hot_buckets.look_up(self.session, self.generation, bands, last, self.cache.postings)
        return self._link(found, known, _with_representatives(known), last)

    def relink(self, bands: Array) -> dict[int, HotBucket]:
        """For stored sketches after a split, which may have parted a hot bucket's members from its representative."""
        last = self.generation.span["last"]
        return self._link(
            *hot_buckets.look_up(self.session, self.generation, bands, last, self.cache.postings), {}, last
        )

    def count(self, bands: Array, last: int) -> dict[int, HotBucket]:
        """For new sketches that are known to match nothing: only count them into the hot buckets."""
        found, known = hot_buckets.look_up(self.session, self.generation, bands, last, self.cache.postings)
        represented = _with_representatives(known)
        representative_keys = self._begin(self._hot(found, known) - (known.keys() - represented.keys()), represented)
        self._visit(_with_named_members(found, represented), compare=False)
        return self._changed_hot_buckets(known, representative_keys)

    def _link(
        self, found: Buckets, known: dict[int, HotBucket], represented: dict[int, HotBucket], last: int
    ) -> dict[int, HotBucket]:
        representative_keys = self._begin(self._hot(found, known), represented)
        self._visit(_with_named_members(found, represented), compare=True)
        if known:
            span = hot_buckets.HOT_SIZE if len(represented) == len(known) else hot_buckets.SKETCHES_AT_A_TIME
            unsettled = partial(self._unsettled, known, representative_keys)
            for window in hot_buckets.scan(self.session, self.generation, unsettled, span, last):
                self._visit(window, compare=True)
        return self._changed_hot_buckets(known, representative_keys)

    def _begin(self, hot: set[int], represented: dict[int, HotBucket]) -> dict[int, int]:
        """Start a summary of each of these buckets, and return the cluster of each representative."""
        self._summaries = {
            key: HotBucketSummary(represented[key].representative if key in represented else None) for key in hot
        }
        representatives = np.array([hot_bucket.representative for hot_bucket in represented.values()], np.int64)
        return dict(zip(represented, membership.keys(self.session, representatives).tolist(), strict=True))

    def _unsettled(self, hashes: Iterable[int], representative_keys: dict[int, int]) -> Array:
        """The hot buckets that have no representative, or one that some of these sketches have not joined."""
        roots, root = self.merges.roots(self.ours.keys), self.merges.root
        unsettled = (
            key
            for key in hashes
            if key not in representative_keys or (roots[self._own(key)] != root(representative_keys[key])).any()
        )
        return np.array(sorted(unsettled), np.int64)

    def _changed_hot_buckets(
        self, known: dict[int, HotBucket], representative_keys: dict[int, int]
    ) -> dict[int, HotBucket]:
        if not self._summaries:
            return {}
        roots, root, now = self.merges.roots(self.ours.keys), self.merges.root, {}
        for key, summary in self._summaries.items():
            summary.count(self.ours.ids[self._own(key)], roots[self._own(key)])
            now[key] = summary.result(root, root(representative_keys[key]) if key in representative_keys else None)
        return {key: hot_bucket for key, hot_bucket in now.items() if hot_bucket != known.get(key)}

    def _own(self, band_hash: int) -> Array:
        """Which of these sketches lie in a bucket."""
        start, size = equal_ranges(self.ours.buckets.keys, keys_of(np.array(band_hash)))
        return self.ours.buckets.nodes[start : start + size]

    def _hot(self, found: Buckets, known: dict[int, HotBucket]) -> set[int]:
        """The buckets that were hot, or are with our sketches in them."""
        if len(found.keys) + len(self.ours.ids) <= hot_buckets.HOT_SIZE:
            return set(known)
        starts, sizes = groups_of(self.ours.buckets.keys)
        bands = self.ours.buckets.keys[starts]
        np.add.at(sizes, bands.searchsorted(keys_of(found.keys)), 1)
        return {*known, *(hashes_of(bands[sizes > hot_buckets.HOT_SIZE]) | self.generation.tag).tolist()}

    def _visit(self, found: Buckets, compare: bool) -> None:
        """Compare these stored members of our buckets with ours, and count them into the summaries."""
        hot = np.array(sorted(self._summaries), np.int64)
        for ids, entries in hot_buckets.by_sketch(found):
            keys = membership.keys(self.session, ids)
            if compare:
                self._connect(ids, keys, entries)
            entries = entries.keep(among(entries.keys, hot))
            if len(entries.keys):
                entries, roots = entries.by_key(), self.merges.roots(keys)
                for start, size in zip(*groups_of(entries.keys), strict=True):
                    nodes = entries.nodes[start : start + size]
                    self._summaries[int(entries.keys[start])].count(ids[nodes], roots[nodes])

    def _connect(self, ids: Array, keys: Array, theirs: Buckets) -> None:
        hashes = distinct(theirs.keys)
        starts, sizes = equal_ranges(self.ours.buckets.keys, keys_of(hashes))
        ours = Buckets(hashes.repeat(sizes), self.ours.buckets.nodes[ranges(starts, sizes)])
        # Sets are fetched only for the stored sketches that share a bucket with another cluster.
        own_roots, offsets = self.merges.roots(self.ours.keys[ours.nodes]), sizes.cumsum() - sizes
        bucket, roots = hashes.searchsorted(theirs.keys), self.merges.roots(keys)[theirs.nodes]
        lowest, highest = np.minimum.reduceat(own_roots, offsets), np.maximum.reduceat(own_roots, offsets)
        theirs = theirs.keep((lowest[bucket] != roots) | (highest[bucket] != roots))
        if not len(theirs.keys):
            return
        ours = ours.keep(among(ours.keys, distinct(theirs.keys)))
        own, other = distinct(ours.nodes), distinct(theirs.nodes)
        node_ids, node_keys = np.append(self.ours.ids[own], ids[other]), np.append(self.ours.keys[own], keys[other])
        sets = Sets.stack([self.ours.sets.take(own), self.cache.sets.get(self.session, ids[other])])
        nodes = np.append(own.searchsorted(ours.nodes), len(own) + other.searchsorted(theirs.nodes))
        settings, forest = self.generation.settings, Forest.of_groups(self.merges.roots(node_keys))
        graph = Graph(sets, settings.threshold, settings.banding, split=len(own))
        connect(graph, Buckets(np.append(ours.keys, theirs.keys), nodes), forest)
        self.merges.join(forest.links, node_ids, node_keys)


def _with_representatives(known: dict[int, HotBucket]) -> dict[int, HotBucket]:
    return {key: hot_bucket for key, hot_bucket in known.items() if hot_bucket.representative}


def _with_named_members(found: Buckets, represented: dict[int, HotBucket]) -> Buckets:
    named = [
        (key, sketch)
        for key, hot_bucket in represented.items()
        for sketch in (hot_bucket.representative, *hot_bucket.exceptions)
    ]
    return Buckets(*np.hstack([found, np.array(named, np.int64).reshape(-1, 2).T]))
