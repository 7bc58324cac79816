"""Finds the duplicates among more rows than fit the memory, through temporary files.

Each row that takes part is a *node*. Its shingle set and its band hashes are written to the files as it is read. The
duplicates are then found in two passes, each of which holds only a bounded part:

1. The band hashes are read back, one range at a time. Nodes that share one and match are joined into clusters.
2. The clusters are read a few at a time. In each, the rows take turns in the order that the ``keep`` rule prefers, and
   one that matches an earlier kept row is dropped.

Only the clusters' labels stay in memory throughout, at four bytes for each node.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lshdb.records.keeping import Keep
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import (
    Array,
    Bools,
    Int32s,
    Int64s,
    Ragged,
    distinct,
    groups_of,
    is_group_start,
    offsets_of,
    slices,
)
from lshdb.sketch.banding import HASH_BITS, keys_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect
from lshdb.sketch.joins.duplicates import KEPT, first_kept_match
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import digests
from lshdb.spool import Scratch

# A *posting* is one 64-bit number: a band's key, above its node's place among the nodes that were added with it.
_PLACE_BITS = 15
_RANGE_BITS = 10  # The top of a key says to which of 1,024 ranges it belongs.
_POSTINGS_AT_A_TIME = 1 << 20
_SHINGLES_AT_A_TIME = 1 << 22
_COST_OF_A_NODE = 64  # in shingles, beside its own
_WINDOW_BITS = 20  # One read of a file stays within a window of 1 MiB,
_WIDEST_GAP = 8192  # and skips no more bytes than this.
# What is noted of each node. A start is a place in one of the files, in bytes.
_ENTRY = np.dtype(
    [
        ("row", "i8"),
        ("start", "i8"),  # of its shingles, which its confirming hashes follow
        ("scope", "i8"),
        ("value_start", "i8"),  # of its value for the key that the ``keep`` rule names
        ("weights_start", "i8"),
        ("shingles", "i4"),
        ("confirm", "i4"),
        ("size", "i4"),  # of its content
        ("value_size", "i4"),
        ("digest", "S16"),  # of its set
        ("was_kept", "?"),
    ]
)


class _Page(NamedTuple):
    """The nodes of one call of ``add``, whose postings are sorted together."""

    first_node: int
    start: int  # of its postings, in bytes
    range_offsets: Int32s  # where each range of keys begins among them


class SpillFiles:
    def __init__(self, settings: Settings, keep: Keep) -> None:
        self._settings = settings
        self._keep = keep
        self._entries = Scratch()
        self._sets = Scratch()
        self._weights = Scratch()
        self._values = Scratch()
        self._postings = Scratch()
        self._pages: list[_Page] = []
        self._nodes = 0
        self._shingles = 0

    def add(self, rows: Int64s, sets: Sets, sizes: Int64s, values: list[bytes], were_kept: Bools) -> None:
        """For rising rows that are not blank. A row that an earlier ``clean`` has kept ranks above all others."""
        entries = np.zeros(len(rows), _ENTRY)
        entries["row"] = rows
        entries["size"] = sizes
        entries["was_kept"] = were_kept
        entries["digest"] = digests(sets, None)
        entries["scope"] = 0 if sets.scopes is None else sets.scopes
        entries["shingles"] = sets.shingles.sizes
        entries["confirm"] = sets.confirm.sizes

        entries["start"] = self._sets.size + 4 * (sets.shingles.offsets + sets.confirm.offsets)[:-1]
        after_own_shingles = sets.shingles.offsets[1:].repeat(sets.confirm.sizes)
        self._sets.append(np.insert(sets.shingles.values, after_own_shingles, sets.confirm.values).tobytes())
        if sets.weights is not None:
            entries["weights_start"] = self._weights.size + 8 * sets.shingles.offsets[:-1]
            self._weights.append(sets.weights.tobytes())
        if self._keep.key:
            value_sizes = list(map(len, values))
            entries["value_size"] = value_sizes
            entries["value_start"] = self._values.size + offsets_of(value_sizes)[:-1]
            self._values.append(b"".join(values))
        self._entries.append(entries.tobytes())

        keys = keys_of(self._settings.banding.hash_sets(sets))  # shape (rows, bands)
        postings = ((keys << _PLACE_BITS) | np.arange(len(rows))[:, None]).ravel()
        postings.sort()
        range_sizes = np.bincount(postings >> (HASH_BITS + _PLACE_BITS - _RANGE_BITS), minlength=1 << _RANGE_BITS)
        self._pages.append(_Page(self._nodes, self._postings.size, offsets_of(range_sizes).astype(np.int32)))
        self._postings.append(postings.tobytes())
        self._nodes += len(rows)
        self._shingles += len(sets.shingles.values)

    def duplicates(self, progress: Callable[[float], None]) -> Iterator[Edges]:
        """Edges from each row to drop to the kept row that it matches, a few clusters at a time."""
        labels = self._clusters(progress)
        joined = (labels != np.arange(len(labels), dtype=labels.dtype)).nonzero()[0]
        clustered = distinct(np.append(joined, labels[joined]))
        clustered = clustered[labels[clustered].argsort(kind="stable")]
        for part in self._whole_groups(labels[clustered]):
            yield self._judge(np.sort(clustered[part]), labels)

    def _clusters(self, progress: Callable[[float], None]) -> Array:
        """The first pass. It returns each node's label, which is the lowest node of its cluster."""
        labels = np.arange(self._nodes, dtype=np.int32 if self._nodes < 2**31 else np.int64)
        if not self._nodes:
            return labels
        range_sizes = sum((np.diff(page.range_offsets) for page in self._pages), np.zeros(1 << _RANGE_BITS, np.int64))
        for ranges in slices(range_sizes, _POSTINGS_AT_A_TIME):
            buckets = self._shared_buckets(ranges)
            # A bucket whose nodes are all in one cluster already has nothing to add.
            starts, sizes = groups_of(buckets.keys)
            roots = _roots(labels, buckets.nodes)
            is_mixed = np.minimum.reduceat(roots, starts) < np.maximum.reduceat(roots, starts)
            buckets = buckets.keep(is_mixed.repeat(sizes))
            for part in self._whole_groups(buckets.keys):
                self._join(Buckets(buckets.keys[part], buckets.nodes[part]), labels)
            progress(ranges.stop / len(range_sizes))
        for start in range(0, len(labels), _POSTINGS_AT_A_TIME):
            _roots(labels, np.arange(start, min(start + _POSTINGS_AT_A_TIME, len(labels))))
        return labels

    def _shared_buckets(self, ranges: slice) -> Buckets:
        """The buckets of two or more nodes, in some consecutive ranges of keys."""
        pieces = []
        for page in self._pages:
            first, end = page.range_offsets[[ranges.start, ranges.stop]].tolist()
            pieces.append(self._postings.read(page.start + 8 * first, page.start + 8 * end))
        postings = np.frombuffer(b"".join(pieces), np.int64)
        first_nodes = np.repeat([page.first_node for page in self._pages], [len(piece) // 8 for piece in pieces])
        return Buckets(postings >> _PLACE_BITS, first_nodes + (postings & ((1 << _PLACE_BITS) - 1))).shared()

    def _join(self, buckets: Buckets, labels: Array) -> None:
        """Join, in ``labels``, the nodes that share one of these buckets and match."""
        nodes = distinct(buckets.nodes)
        places = nodes.searchsorted(buckets.nodes)
        roots = _roots(labels, nodes)
        forest = Forest.of_groups(roots)

        # Exact copies are joined unread, so that a set is in memory once however often it comes.
        entries = self._read_entries(nodes)
        firsts, set_of = _distinct_sets(entries)
        forest.join(Edges.unscored(firsts[set_of], np.arange(len(nodes))))
        is_first_copy = firsts[set_of[places]] == places
        among_sets = Forest.of_groups(forest.labels[firsts])
        connect(self._graph(entries[firsts]), Buckets(buckets.keys, set_of[places]).keep(is_first_copy), among_sets)
        forest.join(Edges.unscored(firsts, firsts[among_sets.labels]))

        lowest_root = roots.copy()
        np.minimum.at(lowest_root, forest.labels, roots)
        labels[roots] = lowest_root[forest.labels]
        labels[nodes] = lowest_root[forest.labels]

    def _whole_groups(self, groups: Array) -> Iterator[slice]:
        """Slices of sorted values that never part equal ones. Each is of about as many nodes as can be held."""
        starts, sizes = groups_of(groups)
        cost_of_a_node = self._shingles // max(self._nodes, 1) + _COST_OF_A_NODE
        for part in slices(sizes, _SHINGLES_AT_A_TIME // cost_of_a_node + 1):
            yield slice(starts[part.start], starts[part.stop - 1] + sizes[part.stop - 1])

    def _judge(self, nodes: Int64s, labels: Array) -> Edges:
        """The second pass, for the sorted nodes of some whole clusters."""
        entries = self._read_entries(nodes)
        ranking = self._keep.ranking(nodes, entries["size"], self._read_values(entries))
        ranking = ranking[(~entries["was_kept"][ranking]).argsort(kind="stable")]
        ranked = entries[ranking]
        clusters = labels[nodes[ranking]]

        # Each set is judged once, as its best row. Its other rows go the same way, or are dropped for that row.
        best, set_of = _distinct_sets(ranked)
        graph = self._graph(ranked[best])
        buckets = Buckets.of_bands(self._settings.banding.hash_sets(graph.sets), apart=clusters[best])
        original, similarity = first_kept_match(graph, buckets)
        is_kept = original == KEPT
        rows = ranked["row"]
        keepers = rows[np.where(is_kept, best, best[original])][set_of]
        return Edges(rows, keepers, np.where(is_kept, 1.0, similarity)[set_of]).keep(rows != keepers)

    def _read_entries(self, nodes: Int64s) -> Array:
        sizes = np.full(len(nodes), _ENTRY.itemsize)
        return np.frombuffer(_gather(self._entries, nodes * _ENTRY.itemsize, sizes), _ENTRY)

    def _read_values(self, entries: Array) -> list[str]:
        if not self._keep.key:
            return []
        spans = zip(entries["value_start"].tolist(), entries["value_size"].tolist(), strict=True)
        return [self._values.read(start, start + size).decode() for start, size in spans]

    def _graph(self, entries: Array) -> Graph:
        """Of these entries' sets, in their order. They are read in the order of the file."""
        order = entries["start"].argsort()
        entries = entries[order]
        shingle_counts = entries["shingles"].astype(np.int64)
        confirm_counts = entries["confirm"].astype(np.int64)
        values = np.frombuffer(_gather(self._sets, entries["start"], 4 * (shingle_counts + confirm_counts)), np.int32)
        is_confirm = np.tile([False, True], len(entries)).repeat(
            np.column_stack([shingle_counts, confirm_counts]).ravel()
        )
        sets = Sets(
            Ragged.from_sizes(values[~is_confirm], shingle_counts),
            Ragged.from_sizes(values[is_confirm], confirm_counts),
            entries["scope"] if self._settings.scope else None,
        )
        if self._settings.weighted:
            sets.weights = np.frombuffer(_gather(self._weights, entries["weights_start"], 8 * shingle_counts))
        return Graph(sets.take(order.argsort()), self._settings.threshold, self._settings.banding)


def _distinct_sets(entries: Array) -> tuple[Int64s, Int64s]:
    """The place of the first entry that has each set, rising; and for each entry, which of those it shares."""
    _, firsts, inverse = np.unique(entries["digest"], return_index=True, return_inverse=True)
    order = firsts.argsort()
    return firsts[order], order.argsort()[inverse]


def _gather(file: Scratch, starts: Int64s, sizes: Int64s) -> bytes:
    """Pieces of a file that are in rising order, end to end. Those that lie near each other are read together."""
    ends = starts + sizes
    begins_a_read = is_group_start(starts >> _WINDOW_BITS) | (starts - np.roll(ends, 1) > _WIDEST_GAP)
    spans = list(zip(starts.tolist(), ends.tolist(), strict=True))
    pieces = []
    for first, after_last in pairwise([*begins_a_read.nonzero()[0].tolist(), len(spans)]):
        together = spans[first:after_last]
        origin = together[0][0]
        block = file.read(origin, together[-1][1])
        pieces += [block[start - origin : end - origin] for start, end in together]
    return b"".join(pieces)


def _roots(labels: Array, nodes: Int64s) -> Array:
    """Each label leads to a lower node of the cluster. This follows them to the end, and shortens the way."""
    roots: Array = labels[nodes]
    while not np.array_equal(labels[roots], roots):
        roots = labels[roots]
    labels[nodes] = roots
    return roots
