"""Finds the stored sketches that some sketches must be clustered with."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lshdb.sketch.components import Forest, connect
from lshdb.sketch.graph import Buckets, Graph
from lshdb.sketch.ragged import Array, among, changes, distinct, ranges, runs_of
from lshdb.sketch.shingles import Sets
from lshdb.store import clusters, crowds, reading
from lshdb.store.clusters import Merges
from lshdb.store.crowds import Census, Crowd
from lshdb.store.generations import Generation
from lshdb.store.novelty import Novelty
from lshdb.store.session import Session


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

    def link(
        self, novelty: Novelty | None = None, below: int | None = None, trust_delegates: bool = True
    ) -> dict[int, Crowd]:
        """Meet the stored sketches, or those with ids ``below`` a bound. Return the crowds that have changed."""
        last = self.generation.span["last"] if below is None else below - 1
        hashes = self._hashes if novelty is None else self._hashes[novelty.may_exist(self._hashes)]
        found, before = crowds.look_up(self.session, self.generation, hashes, last)
        known = before if trust_delegates else dict.fromkeys(before, Crowd(None, []))
        self._censuses = {
            key: Census(known[key].delegate if key in known else None) for key in self._crowded(found, known)
        }
        named = [
            (key, sketch)
            for key, crowd in known.items()
            if crowd.delegate
            for sketch in (crowd.delegate, *crowd.outsiders)
        ]
        self._meet(Buckets(*np.hstack([found, np.array(named, np.int64).reshape(-1, 2).T])))
        delegates = np.array([crowd.delegate for crowd in known.values() if crowd.delegate], np.int64)
        key_of = dict(zip(delegates.tolist(), clusters.keys(self.session, delegates).tolist(), strict=True))
        delegate_keys = {key: key_of[crowd.delegate] for key, crowd in known.items() if crowd.delegate}

        def unsettled() -> Array:
            roots = self.merges.roots(self.keys)
            return np.array(
                [
                    key
                    for key in sorted(known)
                    if key not in delegate_keys or (roots[self._own(key)] != self.merges.root(delegate_keys[key])).any()
                ],
                np.int64,
            )

        if known:
            span = crowds.CROWD if len(delegate_keys) == len(known) else crowds.SKETCHES_AT_A_TIME
            for window in crowds.scan(self.session, self.generation, unsettled, span, last):
                self._meet(window)
        after, roots = {}, self.merges.roots(self.keys) if self._censuses else self.keys
        for key, census in self._censuses.items():
            census.count(self.ids[self._own(key)], roots[self._own(key)])
            after[key] = census.result(
                self.merges.root, self.merges.root(delegate_keys[key]) if key in delegate_keys else None
            )
        return {key: crowd for key, crowd in after.items() if crowd != before.get(key)}

    @cached_property
    def _hashes(self) -> Array:
        hashes: Array = self.buckets.keys[changes(self.buckets.keys)]
        return hashes

    def _own(self, key: int) -> Array:
        """Which of these sketches lie in a bucket."""
        return self.buckets.nodes[self.buckets.keys.searchsorted(key) : self.buckets.keys.searchsorted(key, "right")]

    def _crowded(self, found: Buckets, known: dict[int, Crowd]) -> set[int]:
        if len(found.keys) + len(self.ids) <= crowds.CROWD:
            return set(known)
        _, sizes = runs_of(self.buckets.keys)
        np.add.at(sizes, self._hashes.searchsorted(found.keys), 1)
        return {*known, *self._hashes[sizes > crowds.CROWD].tolist()}

    def _meet(self, found: Buckets) -> None:
        crowded = np.array(sorted(self._censuses), np.int64)
        for ids, entries in crowds.by_sketch(found):
            keys = clusters.keys(self.session, ids)
            self._connect(ids, keys, entries)
            entries = entries.keep(among(entries.keys, crowded))
            if len(entries.keys):
                entries, roots = entries.by_key(), self.merges.roots(keys)
                for start, size in zip(*runs_of(entries.keys), strict=True):
                    nodes = entries.nodes[start : start + size]
                    self._censuses[int(entries.keys[start])].count(ids[nodes], roots[nodes])

    def _connect(self, ids: Array, keys: Array, theirs: Buckets) -> None:
        hashes = distinct(theirs.keys)
        starts = self.buckets.keys.searchsorted(hashes)
        sizes = self.buckets.keys.searchsorted(hashes, "right") - starts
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
        sets = Sets.stack([self.sets.take(own), reading.sets(self.session, ids[other])])
        nodes = np.append(own.searchsorted(ours.nodes), len(own) + other.searchsorted(theirs.nodes))
        settings, forest = self.generation.settings, Forest.of_groups(self.merges.roots(node_keys))
        graph = Graph(sets, settings.threshold, settings.banding, split=len(own))
        connect(graph, Buckets(np.append(ours.keys, theirs.keys), nodes), forest)
        self.merges.join(node_ids[forest.links], node_keys[forest.links])


def relinker(session: Session, generation: Generation, ids: Array, sets: Sets) -> Linker:
    """A linker for sketches that are stored already."""
    buckets = Buckets.of_bands(generation.settings.banding.hash_sets(sets.shingles) | generation.tag)
    keys = clusters.keys(session, ids)
    return Linker(session, generation, Merges(), ids, keys, sets, buckets.by_key())
