"""Finds the stored sketches that some sketches must be clustered with.

One verified pair is enough to join two clusters, so a pair whose ends are in one cluster already is never compared.
In a crowded bucket (see ``crowds``) a sketch is compared with the delegate and the outsiders first. Only if it has
not joined the delegate's cluster by then are the other members read.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from lshdb.index import crowds
from lshdb.index.clusters import membership
from lshdb.index.clusters.membership import Merges
from lshdb.index.crowds import Crowd, CrowdSummary
from lshdb.index.generations import Generation
from lshdb.index.load_cache import LoadCache
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import Array, among, distinct, equal_ranges, ranges, runs_of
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
    """Collects the links of ``ours`` in ``merges``. Each way of linking returns the crowds that have changed."""

    def __init__(
        self, session: Session, generation: Generation, ours: Linkable, cache: LoadCache | None = None
    ) -> None:
        self.session, self.generation, self.ours, self.cache = session, generation, ours, cache or LoadCache()
        self.merges = Merges()
        self._summaries: dict[int, CrowdSummary] = {}  # by hash, for the crowded buckets that are being read

    @classmethod
    def of_stored(cls, session: Session, generation: Generation, ids: Array, sets: Sets) -> Linker:
        buckets = Buckets.in_key_order(generation.settings.banding.hash_sets(sets))
        return cls(session, generation, Linkable(ids, membership.keys(session, ids), sets, buckets))

    def link(self, bands: Array, last: int) -> dict[int, Crowd]:
        """For new sketches: compare them with those up to the id ``last`` in the buckets of these sorted band keys."""
        found, known = crowds.look_up(self.session, self.generation, bands, last, self.cache.runs)
        return self._link(found, known, _with_delegates(known), last)

    def relink(self, bands: Array) -> dict[int, Crowd]:
        """For stored sketches after a split, when a crowd's members may no longer be in its delegate's cluster."""
        last = self.generation.span["last"]
        return self._link(*crowds.look_up(self.session, self.generation, bands, last, self.cache.runs), {}, last)

    def count(self, bands: Array, last: int) -> dict[int, Crowd]:
        """For new sketches that are known to match nothing: only count them into the crowds."""
        found, known = crowds.look_up(self.session, self.generation, bands, last, self.cache.runs)
        delegated = _with_delegates(known)
        delegate_keys = self._begin(self._crowded(found, known) - (known.keys() - delegated.keys()), delegated)
        self._visit(_with_named_members(found, delegated), compare=False)
        return self._changed_crowds(known, delegate_keys)

    def _link(
        self, found: Buckets, known: dict[int, Crowd], delegated: dict[int, Crowd], last: int
    ) -> dict[int, Crowd]:
        delegate_keys = self._begin(self._crowded(found, known), delegated)
        self._visit(_with_named_members(found, delegated), compare=True)
        if known:
            span = crowds.CROWD if len(delegated) == len(known) else crowds.SKETCHES_AT_A_TIME
            unsettled = partial(self._unsettled, known, delegate_keys)
            for window in crowds.scan(self.session, self.generation, unsettled, span, last):
                self._visit(window, compare=True)
        return self._changed_crowds(known, delegate_keys)

    def _begin(self, crowded: set[int], delegated: dict[int, Crowd]) -> dict[int, int]:
        """Start a summary of each of these buckets, and return the cluster of each delegate."""
        self._summaries = {key: CrowdSummary(delegated[key].delegate if key in delegated else None) for key in crowded}
        delegates = np.array([crowd.delegate for crowd in delegated.values()], np.int64)
        return dict(zip(delegated, membership.keys(self.session, delegates).tolist(), strict=True))

    def _unsettled(self, hashes: Iterable[int], delegate_keys: dict[int, int]) -> Array:
        """The crowds that have no delegate, or whose delegate some of these sketches have not joined."""
        roots, root = self.merges.roots(self.ours.keys), self.merges.root
        unsettled = (
            key
            for key in hashes
            if key not in delegate_keys or (roots[self._own(key)] != root(delegate_keys[key])).any()
        )
        return np.array(sorted(unsettled), np.int64)

    def _changed_crowds(self, known: dict[int, Crowd], delegate_keys: dict[int, int]) -> dict[int, Crowd]:
        if not self._summaries:
            return {}
        roots, root, now = self.merges.roots(self.ours.keys), self.merges.root, {}
        for key, summary in self._summaries.items():
            summary.count(self.ours.ids[self._own(key)], roots[self._own(key)])
            now[key] = summary.result(root, root(delegate_keys[key]) if key in delegate_keys else None)
        return {key: crowd for key, crowd in now.items() if crowd != known.get(key)}

    def _own(self, band_hash: int) -> Array:
        """Which of these sketches lie in a bucket."""
        start, size = equal_ranges(self.ours.buckets.keys, keys_of(np.array(band_hash)))
        return self.ours.buckets.nodes[start : start + size]

    def _crowded(self, found: Buckets, known: dict[int, Crowd]) -> set[int]:
        """The buckets that were crowded, or are with our sketches in them."""
        if len(found.keys) + len(self.ours.ids) <= crowds.CROWD:
            return set(known)
        starts, sizes = runs_of(self.ours.buckets.keys)
        bands = self.ours.buckets.keys[starts]
        np.add.at(sizes, bands.searchsorted(keys_of(found.keys)), 1)
        return {*known, *(hashes_of(bands[sizes > crowds.CROWD]) | self.generation.tag).tolist()}

    def _visit(self, found: Buckets, compare: bool) -> None:
        """Compare these stored members of our buckets with ours, and count them into the summaries."""
        crowded = np.array(sorted(self._summaries), np.int64)
        for ids, entries in crowds.by_sketch(found):
            keys = membership.keys(self.session, ids)
            if compare:
                self._connect(ids, keys, entries)
            entries = entries.keep(among(entries.keys, crowded))
            if len(entries.keys):
                entries, roots = entries.by_key(), self.merges.roots(keys)
                for start, size in zip(*runs_of(entries.keys), strict=True):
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


def _with_delegates(known: dict[int, Crowd]) -> dict[int, Crowd]:
    return {key: crowd for key, crowd in known.items() if crowd.delegate}


def _with_named_members(found: Buckets, delegated: dict[int, Crowd]) -> Buckets:
    named = [(key, sketch) for key, crowd in delegated.items() for sketch in (crowd.delegate, *crowd.outsiders)]
    return Buckets(*np.hstack([found, np.array(named, np.int64).reshape(-1, 2).T]))
