"""One-to-one matching: the best pair is taken first, and each document is in at most one."""

import numpy as np

from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.joins.graph import Edges


def best_first(edges: Edges, copies: Array) -> tuple[Array, Array]:
    """The places of the edges that are taken, best first, and how many pairs each gives. Ties go to the lower nodes.

    A node stands for ``copies`` documents, which an edge to itself pairs with each other.
    """
    order = np.lexsort((edges.second, edges.first, -edges.similarity))
    free, taken, counts = copies.tolist(), [], []
    for start in range(0, len(order), 1 << 16):
        part = order[start : start + (1 << 16)]
        for at, a, b in zip(part.tolist(), edges.first[part].tolist(), edges.second[part].tolist(), strict=True):
            if free[a] and (count := free[a] // 2 if a == b else min(free[a], free[b])):
                free[a] -= count
                free[b] -= count
                taken.append(at)
                counts.append(count)
    return np.array(taken, np.int64), np.array(counts, np.int64)
