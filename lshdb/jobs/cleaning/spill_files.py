"""The shingle sets and band hashes of a data set's rows, in temporary files, and the duplicates among them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lshdb.records.keeping import Keep
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Array, Ragged, distinct, groups_of, is_group_start, offsets_of, slices
from lshdb.sketch.banding import HASH_BITS, keys_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect
from lshdb.sketch.joins.duplicates import KEPT, first_kept_match
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import digests
from lshdb.spool import Scratch

_PAGE_BITS = 15  # of a node's place in its page, which lies below its key in a posting
_PART_BITS = 10  # the top of a key
_POSTINGS_AT_A_TIME = 1 << 20
_SHINGLES_AT_A_TIME = 1 << 22
_WINDOW_BITS, _WIDEST_GAP = 20, 8192  # of one read, in bytes
_ENTRY = np.dtype(
    [(name, "i8") for name in ("row", "start", "scope", "value_start", "weights_start")]
    + [(name, "i4") for name in ("shingles", "confirm", "size", "value_size")]
    + [("digest", "S16"), ("was_kept", "?")]
)


class _Page(NamedTuple):
    first_node: int
    start: int  # of its postings, in bytes
    parts: Array  # where each part begins among them


class SpillFiles:
    """A *node* is a row that takes part in the judging, numbered in the order of the rows."""

    def __init__(self, settings: Settings, keep: Keep) -> None:
        self._settings, self._keep = settings, keep
        self._entries, self._sets, self._values, self._postings = Scratch(), Scratch(), Scratch(), Scratch()
        self._weights = Scratch()
        self._pages: list[_Page] = []
        self._nodes = self._shingles = 0

    def add(self, rows: Array, sets: Sets, sizes: Array, values: list[bytes], were_kept: Array) -> None:
        """Rows that are not blank, rising. ``values`` are those of the key to keep by.

        A row that an earlier run has kept ranks above all others.
        """
        entries = np.zeros(len(rows), _ENTRY)
        entries["digest"], entries["was_kept"] = digests(sets, None), were_kept
        entries["row"], entries["size"], entries["scope"] = rows, sizes, 0 if sets.scopes is None else sets.scopes
        entries["shingles"], entries["confirm"] = sets.shingles.sizes, sets.confirm.sizes
        entries["start"] = self._sets.size + 4 * (sets.shingles.offsets + sets.confirm.offsets)[:-1]
        ends = sets.shingles.offsets[1:].repeat(sets.confirm.sizes)
        if sets.weights is not None:
            self._weights.append(sets.weights.tobytes())
        entries["weights_start"] = 8 * (self._shingles + sets.shingles.offsets[:-1])
        self._sets.append(np.insert(sets.shingles.values, ends, sets.confirm.values).tobytes())
        if self._keep.key:
            entries["value_size"] = list(map(len, values))
            entries["value_start"] = self._values.size + offsets_of(entries["value_size"].astype(np.int64))[:-1]
            self._values.append(b"".join(values))
        self._entries.append(entries.tobytes())
        postings = (
            keys_of(self._settings.banding.hash_sets(sets)) << _PAGE_BITS | np.arange(len(rows))[:, None]
        ).ravel()
        postings.sort()
        parts = np.bincount(postings >> (HASH_BITS + _PAGE_BITS - _PART_BITS), minlength=1 << _PART_BITS)
        self._pages.append(_Page(self._nodes, self._postings.size, offsets_of(parts).astype(np.int32)))
        self._postings.append(postings.tobytes())
        self._nodes, self._shingles = self._nodes + len(rows), self._shingles + len(sets.shingles.values)

    def duplicates(self, progress: Callable[[float], None]) -> Iterator[Edges]:
        """From each row to drop to the kept row that it matches, a few clusters at a time."""
        labels = self._clusters(progress)
        nodes = (labels != np.arange(len(labels), dtype=labels.dtype)).nonzero()[0]
        nodes = distinct(np.append(nodes, labels[nodes]))
        nodes = nodes[labels[nodes].argsort(kind="stable")]
        for part in self._whole_groups(labels[nodes]):
            yield self._judge(np.sort(nodes[part]), labels)

    def _clusters(self, progress: Callable[[float], None]) -> Array:
        """For each node, the lowest of its cluster."""
        labels = np.arange(self._nodes, dtype=np.int32 if self._nodes < 2**31 else np.int64)
        totals = sum((np.diff(page.parts) for page in self._pages), np.zeros(1 << _PART_BITS, np.int64))
        for parts in slices(totals, _POSTINGS_AT_A_TIME) if self._nodes else ():
            buckets = self._shared_buckets(parts)
            starts, sizes = groups_of(buckets.keys)
            roots = _roots(labels, buckets.nodes)
            buckets = buckets.keep(
                (np.minimum.reduceat(roots, starts) < np.maximum.reduceat(roots, starts)).repeat(sizes)
            )
            for part in self._whole_groups(buckets.keys):
                nodes = distinct(buckets.nodes[part])
                roots = _roots(labels, nodes)
                forest = self._connected(
                    nodes, roots, Buckets(buckets.keys[part], nodes.searchsorted(buckets.nodes[part]))
                )
                lowest = roots.copy()
                np.minimum.at(lowest, forest.labels, roots)
                labels[roots] = labels[nodes] = lowest[forest.labels]
            progress(parts.stop / len(totals))
        for start in range(0, len(labels), _POSTINGS_AT_A_TIME):
            _roots(labels, np.arange(start, min(start + _POSTINGS_AT_A_TIME, len(labels))))
        return labels

    def _connected(self, nodes: Array, roots: Array, buckets: Buckets) -> Forest:
        """The nodes that have one root, or that match, in one tree. The buckets hold places among ``nodes``."""
        entries, forest = self._read_entries(nodes), Forest.of_groups(roots)
        firsts, set_of = _distinct_sets(entries)
        # Copies are joined unread, so that a set is in memory once however often it comes.
        forest.join(Edges.unscored(firsts[set_of], np.arange(len(nodes))))
        of_sets = Forest.of_groups(forest.labels[firsts])
        is_first = firsts[set_of[buckets.nodes]] == buckets.nodes
        connect(self._graph(entries[firsts]), Buckets(buckets.keys, set_of[buckets.nodes]).keep(is_first), of_sets)
        forest.join(Edges.unscored(firsts, firsts[of_sets.labels]))
        return forest

    def _shared_buckets(self, parts: slice) -> Buckets:
        spans = [page.start + 8 * page.parts[[parts.start, parts.stop]].astype(np.int64) for page in self._pages]
        postings = np.frombuffer(b"".join(self._postings.read(*span.tolist()) for span in spans), np.int64)
        firsts = np.repeat([page.first_node for page in self._pages], np.diff(spans).ravel() // 8)
        return Buckets(postings >> _PAGE_BITS, firsts + (postings & (1 << _PAGE_BITS) - 1)).shared()

    def _whole_groups(self, groups: Array) -> Iterator[slice]:
        """Slices of sorted values that cut no run, each of about as many nodes as can be held."""
        starts, sizes = groups_of(groups)
        for part in slices(sizes, _SHINGLES_AT_A_TIME // (self._shingles // max(self._nodes, 1) + 64) + 1):
            yield slice(starts[part.start], starts[part.stop - 1] + sizes[part.stop - 1])

    def _judge(self, nodes: Array, labels: Array) -> Edges:
        entries = self._read_entries(nodes)
        values = []
        if self._keep.key:
            spans = zip(entries["value_start"].tolist(), entries["value_size"].tolist(), strict=True)
            values = [self._values.read(start, start + size).decode() for start, size in spans]
        ranking = self._keep.ranking(nodes, entries["size"], values)
        ranking = ranking[(~entries["was_kept"][ranking]).argsort(kind="stable")]
        # Each set is judged once, as its best row. Its other rows go the same way, or are dropped for that row.
        ranked, clusters = entries[ranking], labels[nodes[ranking]]
        best, set_of = _distinct_sets(ranked)
        graph = self._graph(ranked[best])
        buckets = Buckets.of_bands(self._settings.banding.hash_sets(graph.sets), apart=clusters[best])
        original, similarity = first_kept_match(graph, buckets)
        is_kept, rows = original == KEPT, ranked["row"]
        others = rows[np.where(is_kept, best, best[original])][set_of]
        return Edges(rows, others, np.where(is_kept, 1.0, similarity)[set_of]).keep(rows != others)

    def _read_entries(self, nodes: Array) -> Array:
        return np.frombuffer(
            _gather(self._entries, nodes * _ENTRY.itemsize, np.full(len(nodes), _ENTRY.itemsize)), _ENTRY
        )

    def _graph(self, entries: Array) -> Graph:
        order = entries["start"].argsort()
        entries = entries[order]
        sizes = np.column_stack([entries["shingles"], entries["confirm"]]).astype(np.int64)
        values = np.frombuffer(_gather(self._sets, entries["start"], 4 * sizes.sum(axis=1)), np.int32)
        confirms = np.tile([False, True], len(entries)).repeat(sizes.ravel())
        shingles, confirm = (
            Ragged.from_sizes(values[~confirms], sizes[:, 0]),
            Ragged.from_sizes(values[confirms], sizes[:, 1]),
        )
        sets = Sets(shingles, confirm, entries["scope"] if self._settings.scope else None)
        if self._settings.weighted:
            sets.weights = np.frombuffer(_gather(self._weights, entries["weights_start"], 8 * sizes[:, 0]))
        return Graph(sets.take(order.argsort()), self._settings.threshold, self._settings.banding)


def _distinct_sets(entries: Array) -> tuple[Array, Array]:
    """The place of the first entry that has each set, rising; and for each entry, which of those it shares."""
    _, firsts, inverse = np.unique(entries["digest"], return_index=True, return_inverse=True)
    order = firsts.argsort()
    return firsts[order], order.argsort()[inverse]


def _gather(scratch: Scratch, starts: Array, sizes: Array) -> bytes:
    """Pieces in rising order, end to end. Near ones are read together."""
    ends, pieces = starts + sizes, list[bytes]()
    firsts = (is_group_start(starts >> _WINDOW_BITS) | (starts - np.roll(ends, 1) > _WIDEST_GAP)).nonzero()[0].tolist()
    begins, stops = starts.tolist(), ends.tolist()
    for first, end in pairwise([*firsts, len(starts)]):
        block = scratch.read(origin := begins[first], stops[end - 1])
        pieces += [block[begins[at] - origin : stops[at] - origin] for at in range(first, end)]
    return b"".join(pieces)


def _roots(labels: Array, nodes: Array) -> Array:
    """Each label leads to a lower node of the cluster. This shortens the way for next time."""
    roots: Array = labels[nodes]
    while not np.array_equal(above := labels[roots], roots):
        roots = above
    labels[nodes] = roots
    return roots
