"""The prefix filter: two similar sets must share one of their rarest shingles.

It replaces bands where they fail, in buckets crowded by a shared template, and in exact joins.
Xiao, Wang, Lin and Yu, "Efficient similarity joins for near duplicate detection" (2008).
"""

import numpy as np

from lshdb.sketch.arrays.ragged import Array, Ragged, ranges
from lshdb.sketch.joins.buckets import Buckets, Join
from lshdb.sketch.joins.graph import Graph

_ROUNDING = 1e-6  # errs on the side of more candidates
_SIZE_BITS = 30


def prefixes(graph: Graph, nodes: Array) -> tuple[Buckets, Array]:
    """Buckets of the nodes' rarest shingles, and for each entry whether it lies in the short prefix.

    A pair at the threshold shares a bucket in which the smaller set's entry is marked short.
    """
    rare, place, repeated = _rarest(graph, nodes)
    sizes, threshold = graph.sizes[rare.nodes], graph.threshold
    is_short = place <= sizes - np.ceil(sizes * (2 * threshold / (1 + threshold)) - _ROUNDING)
    return rare.keep(repeated), is_short[repeated]


def sifted(graph: Graph, nodes: Array) -> Join:
    """For a graph with a split: the nodes below it, with those above that have one of their rarest shingles.

    The upper sets are only passed through a sieve, never sorted, since they may be many and come again and again.
    """
    ours, theirs = np.split(nodes, [nodes.searchsorted(graph.split or 0)])
    rare, place, _ = _rarest(graph, ours)
    sieve = np.zeros(1 << min(24, len(rare.keys).bit_length() + 6), bool)
    sieve[rare.keys & (len(sieve) - 1)] = True
    rows = _scoped_shingles(graph, theirs)
    hits = rows.keep(sieve.take(rows.values & (len(sieve) - 1)))
    owners = theirs.repeat(hits.sizes)
    keys = hits.values.view(np.uint32).astype(np.int64) << _SIZE_BITS | graph.sizes[owners]
    order = keys.argsort()
    # If this is the first shingle that they share, the overlap has a ceiling, and so has their set's size.
    sizes, threshold = graph.sizes[rare.nodes], graph.threshold
    largest = np.minimum((sizes - place) * ((1 + threshold) / threshold) - sizes + _ROUNDING, 2**_SIZE_BITS - 1)
    by_key = rare.keys.argsort()
    keys, wanted = keys[order], rare.keys[by_key] << _SIZE_BITS
    starts, ends = keys.searchsorted(wanted), keys.searchsorted(wanted + largest[by_key].astype(np.int64), "right")
    return Join(rare.nodes[by_key], starts, ends - starts, owners[order])


def _scoped_shingles(graph: Graph, nodes: Array) -> Ragged:
    """Changed so that scopes have none in common, and no longer in order."""
    rows, scopes = graph.sets.shingles.take(nodes), graph.sets.scopes
    return (
        rows
        if scopes is None
        else Ragged(rows.values ^ scopes[nodes].astype(np.int32).repeat(rows.sizes), rows.offsets)
    )


def _rarest(graph: Graph, nodes: Array) -> tuple[Buckets, Array, Array]:
    """Enough of each set's rarest shingles that any match has one; their places; and whether others have them."""
    rows = _scoped_shingles(graph, nodes)
    sizes = rows.sizes
    # Any order that all sets share is correct, so approximate counts do.
    slots = 1 << min(22, len(rows.values).bit_length() + 1)
    slot = rows.values & (slots - 1)
    counts = np.bincount(slot, minlength=slots)
    rarity = np.ceil(np.log2(np.arange(1, 4097)) * 8).astype(np.uint8).take(counts - 1, mode="clip")
    keys = (np.arange(len(nodes)) << 8).repeat(sizes)
    keys |= rarity[slot]
    keys <<= 32
    keys |= rows.values.view(np.uint32)
    keys.sort()
    lengths = np.minimum(sizes, sizes - np.ceil(sizes * graph.threshold - _ROUNDING).astype(np.int64) + 1)
    keys = keys[ranges(rows.offsets[:-1], lengths)]
    return (
        Buckets(keys & 0xFFFFFFFF, nodes.repeat(lengths)),
        ranges(np.zeros_like(lengths), lengths),
        (keys >> 32) & 0xFF > 0,
    )
