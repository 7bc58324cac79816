"""Finds the stored sketches that some sketches must be clustered with."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from lshdb.postgres.session import Session
from lshdb.sketch.buckets import Buckets
from lshdb.sketch.components import Forest, connect
from lshdb.sketch.graph import Graph
from lshdb.sketch.ragged import Array, among, distinct, equal_ranges, ranges, runs_of
from lshdb.sketch.shingles import Sets
from lshdb.store import clusters, crowds
from lshdb.store.clusters import Merges
from lshdb.store.crowds import Census, Crowd
from lshdb.store.generations import Generation
from lshdb.store.set_cache import SetCache


@dataclass
class Linker:
    """Links the sketches ``ids``, whose cluster keys are ``keys``, into ``merges``."""

    session: Session
    generation: Generation
    merges: Merges
    ids: Array
    keys: Array
    sets: Sets
    buckets: Buckets  # their tagged band hashes, sorted
    probes: Array  # the distinct ones among those that stored sketches may have
    last: int  # the highest id to meet
    cache: SetCache = field(default_factory=SetCache)
    trust_delegates: bool = True
    isolated: bool = False  # known to match nothing, so only counted into the crowds

    def link(self) -> dict[int, Crowd]:
        """Return the crowds that have changed."""
        found, before = crowds.look_up(self.session, self.generation, self.probes, self.last)
        vouched = {key: crowd for key, crowd in before.items() if crowd.delegate and self.trust_delegates}
        delegates = np.array([crowd.delegate for crowd in vouched.values()], np.int64)
        delegate_keys = dict(zip(vouched, clusters.keys(self.session, delegates).tolist(), strict=True))
        unscanned = before.keys() - vouched.keys() if self.isolated else set()
        self._censuses = {
            key: Census(vouched[key].delegate if key in vouched else None)
            for key in self._crowded(found, before) - unscanned
        }
        named = [(key, sketch) for key, crowd in vouched.items() for sketch in (crowd.delegate, *crowd.outsiders)]
        self._meet(Buckets(*np.hstack([found, np.array(named, np.int64).reshape(-1, 2).T])))
        if before and not self.isolated:
            span = crowds.CROWD if len(vouched) == len(before) else crowds.SKETCHES_AT_A_TIME
            for window in crowds.scan(
                self.session, self.generation, lambda: self._unsettled(before, delegate_keys), span, self.last
            ):
                self._meet(window)
        return {key: crowd for key, crowd in self._summaries(delegate_keys) if crowd != before.get(key)}

    def _unsettled(self, hashes: Iterable[int], delegate_keys: dict[int, int]) -> Array:
        """The crowds that have no delegate, or whose delegate some of these sketches have not joined."""
        roots, root = self.merges.roots(self.keys), self.merges.root
        unsettled = (
            key
            for key in hashes
            if key not in delegate_keys or (roots[self._own(key)] != root(delegate_keys[key])).any()
        )
        return np.array(sorted(unsettled), np.int64)

    def _summaries(self, delegate_keys: dict[int, int]) -> Iterator[tuple[int, Crowd]]:
        roots, root = self.merges.roots(self.keys) if self._censuses else self.keys, self.merges.root
        for key, census in self._censuses.items():
            census.count(self.ids[self._own(key)], roots[self._own(key)])
            yield key, census.result(root, root(delegate_keys[key]) if key in delegate_keys else None)

    def _own(self, key: int) -> Array:
        """Which of these sketches lie in a bucket."""
        return self.buckets.nodes[self.buckets.keys.searchsorted(key) : self.buckets.keys.searchsorted(key, "right")]

    def _crowded(self, found: Buckets, known: dict[int, Crowd]) -> set[int]:
        if len(found.keys) + len(self.ids) <= crowds.CROWD:
            return set(known)
        starts, sizes = runs_of(self.buckets.keys)
        hashes = self.buckets.keys[starts]
        np.add.at(sizes, hashes.searchsorted(found.keys), 1)
        return {*known, *hashes[sizes > crowds.CROWD].tolist()}

    def _meet(self, found: Buckets) -> None:
        crowded = np.array(sorted(self._censuses), np.int64)
        for ids, entries in crowds.by_sketch(found):
            keys = clusters.keys(self.session, ids)
            if not self.isolated:
                self._connect(ids, keys, entries)
            entries = entries.keep(among(entries.keys, crowded))
            if len(entries.keys):
                entries, roots = entries.by_key(), self.merges.roots(keys)
                for start, size in zip(*runs_of(entries.keys), strict=True):
                    nodes = entries.nodes[start : start + size]
                    self._censuses[int(entries.keys[start])].count(ids[nodes], roots[nodes])

    def _connect(self, ids: Array, keys: Array, theirs: Buckets) -> None:
        hashes = distinct(theirs.keys)
        starts, sizes = equal_ranges(self.buckets.keys, hashes)
        ours = self.buckets.keep(ranges(starts, sizes))
        # Sets are fetched only for the stored sketches that share a bucket with another cluster.
        own_roots, offsets = self.merges.roots(self.keys[ours.nodes]), sizes.cumsum() - sizes
        bucket, roots = hashes.searchsorted(theirs.keys), self.merges.roots(keys)[theirs.nodes]
        lowest, highest = np.minimum.reduceat(own_roots, offsets), np.maximum.reduceat(own_roots, offsets)
        theirs = theirs.keep((lowest[bucket] != roots) | (highest[bucket] != roots))
        if not len(theirs.keys):
            return
        ours = ours.keep(among(ours.keys, distinct(theirs.keys)))
        own, other = distinct(ours.nodes), distinct(theirs.nodes)
        node_ids, node_keys = np.append(self.ids[own], ids[other]), np.append(self.keys[own], keys[other])
        sets = Sets.stack([self.sets.take(own), self.cache.sets(self.session, ids[other])])
        nodes = np.append(own.searchsorted(ours.nodes), len(own) + other.searchsorted(theirs.nodes))
        settings, forest = self.generation.settings, Forest.of_groups(self.merges.roots(node_keys))
        graph = Graph(sets, settings.threshold, settings.banding, split=len(own))
        connect(graph, Buckets(np.append(ours.keys, theirs.keys), nodes), forest)
        self.merges.join(node_ids[forest.links], node_keys[forest.links])


def relinker(session: Session, generation: Generation, ids: Array, sets: Sets) -> Linker:
    """A linker for sketches that are stored already, when a crowd's delegate may no longer speak for it."""
    buckets = Buckets.of_bands(generation.settings.banding.hash_sets(sets.shingles) | generation.tag)
    keys = clusters.keys(session, ids)
    probes, last = distinct(buckets.keys), generation.span["last"]
    return Linker(session, generation, Merges(), ids, keys, sets, buckets.by_key(), probes, last, trust_delegates=False)
