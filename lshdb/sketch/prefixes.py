"""The prefix filter: two similar sets must share one of their rarest shingles.

It replaces bands where they fail, in buckets crowded by a shared template, and in exact joins.
Xiao, Wang, Lin and Yu, "Efficient similarity joins for near duplicate detection" (2008).
"""

import numpy as np

from lshdb.sketch.graph import Buckets, Graph
from lshdb.sketch.ragged import Array, ranges


def prefixes(graph: Graph, nodes: Array) -> tuple[Buckets, Array]:
    """Buckets of the nodes' rarest shingles, and for each entry whether it lies in the short prefix.

    A pair at the threshold shares a bucket in which the smaller set's entry is marked short.
    """
    rows = graph.sets.shingles.take(nodes)
    sizes, threshold = rows.sizes, graph.threshold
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
    long = np.minimum(sizes, sizes - np.ceil(sizes * threshold - 1e-9).astype(np.int64) + 1)
    short = sizes - np.ceil(sizes * (2 * threshold / (1 + threshold)) - 1e-9).astype(np.int64) + 1
    keys = keys[ranges(rows.offsets[:-1], long)]
    is_short = ranges(np.zeros_like(long), long) < short.repeat(long)
    repeated = (keys >> 32) & 0xFF > 0
    return Buckets(keys & 0xFFFFFFFF, nodes.repeat(long)).keep(repeated), is_short[repeated]
