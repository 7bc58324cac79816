"""The prefix filter: two similar sets must share one of their rarest shingles.

It replaces bands where they fail, in buckets that a shared template makes hot, and in exact joins.
Xiao, Wang, Lin and Yu, "Efficient similarity joins for near duplicate detection" (2008).
"""

import numpy as np

from lshdb.sketch.arrays.ragged import Array, Ragged, distinct, ranges
from lshdb.sketch.joins.buckets import Buckets, Join
from lshdb.sketch.joins.graph import Graph
from lshdb.sketch.shingles import Sets

_ROUNDING = 1e-6  # errs on the side of more candidates
_SIZE_BITS = 30


def prefixes(graph: Graph, nodes: Array) -> tuple[Buckets, Array]:
    """Buckets of the nodes' rarest shingles, and for each entry whether it lies in the short prefix.

    A pair at the threshold shares a bucket in which the smaller set's entry is marked short.
    """
    rare, rest, repeated = _rarest(graph, nodes)
    is_short = rest >= 2 * graph.threshold / (1 + graph.threshold) - _ROUNDING
    return rare.keep(repeated), is_short[repeated]


def sifted(graph: Graph, nodes: Array) -> Join:
    """For a graph with a split: the nodes below it, with those above that have one of their rarest shingles.

    The upper sets are only passed through a sieve, never sorted, since they may be many and come again and again.
    """
    ours, theirs = np.split(nodes, [nodes.searchsorted(graph.split or 0)])
    rare, rest, _ = _rarest(graph, ours)
    sieve = np.zeros(1 << min(24, len(rare.keys).bit_length() + 6), bool)
    sieve[rare.keys & (len(sieve) - 1)] = True
    rows = scoped_shingles(graph.sets.take(theirs))
    hits = rows.keep(sieve.take(rows.values & (len(sieve) - 1)))
    owners = theirs.repeat(hits.sizes)
    levels = distinct(graph.totals[theirs])
    level = levels.searchsorted(graph.totals[theirs]).repeat(hits.sizes)
    keys = hits.values.view(np.uint32).astype(np.int64) << _SIZE_BITS | level
    order = keys.argsort()
    # If this is the first shingle that they share, the overlap has a ceiling, and so has their set's size.
    with np.errstate(over="ignore"):
        largest = graph.totals[rare.nodes] * (rest * ((1 + graph.threshold) / graph.threshold) - 1 + _ROUNDING)
    by_key = rare.keys.argsort()
    keys, wanted = keys[order], rare.keys[by_key] << _SIZE_BITS
    starts, ends = keys.searchsorted(wanted), keys.searchsorted(wanted + levels.searchsorted(largest[by_key], "right"))
    return Join(rare.nodes[by_key], starts, ends - starts, owners[order])


def scoped_shingles(sets: Sets) -> Ragged:
    """Changed so that scopes have none in common, and no longer in order."""
    rows, scopes = sets.shingles, sets.scopes
    return rows if scopes is None else Ragged(rows.values ^ scopes.astype(np.int32).repeat(rows.sizes), rows.offsets)


def _rarest(graph: Graph, nodes: Array) -> tuple[Buckets, Array, Array]:
    """Enough of each set's rarest shingles that any match has one.

    With each come the share of its set that it and the commoner ones make up, and whether another set has it.
    """
    sets = graph.sets.take(nodes)
    rows = scoped_shingles(sets)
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
    if sets.weights is None:
        keys.sort()
        lengths = np.minimum(sizes, (sizes * (1 - graph.threshold + _ROUNDING)).astype(np.int64) + 1)
        keys = keys[ranges(rows.offsets[:-1], lengths)]
        rest = 1 - ranges(np.zeros_like(lengths), lengths) / sizes.repeat(lengths)
    else:
        order = keys.argsort()
        before = np.append(0, (sets.weights[order] / graph.totals[nodes].repeat(sizes)).cumsum())
        rest = 1 + before[rows.offsets[:-1]].repeat(sizes) - before[:-1]
        keys, rest = (column[rest >= graph.threshold - _ROUNDING] for column in (keys[order], rest))
    return Buckets(keys & 0xFFFFFFFF, nodes[keys >> 40]), rest, (keys >> 32) & 0xFF > 0
