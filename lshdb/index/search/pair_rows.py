"""Edges between sketches, spelled out as pairs of their documents."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lshdb.index.reading import Owners
from lshdb.results import Pair
from lshdb.sketch.arrays.ragged import Array, distinct, ranges, slices
from lshdb.sketch.joins.buckets import Buckets, Join
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.joins.matching import best_first

ROWS_AT_A_TIME = 1 << 15
as_pair = partial(tuple.__new__, Pair)  # skips a call in Python, which is a quarter of a long list's time


class Found(NamedTuple):
    """Edges from rows of ``left`` to rows of ``right``. None stands for the pairs inside each of the left sketches."""

    edges: Edges | None
    left: Owners
    right: Owners

    def reversed(self) -> "Found":
        edges = self.edges and Edges(self.edges.second, self.edges.first, self.edges.similarity)
        return Found(edges, self.right, self.left)


def every_pair(found: Iterable[Found], is_across: bool) -> Iterator[Pair]:
    """The older document first; or across two collections, the left one."""
    for edges, left, right in found:
        if edges is None:
            documents = np.arange(len(left.ids))
            join = Join.within(Buckets(left.ordinals.owners(), documents))
            yield from _pairs(join.probes, join.starts, join.counts, np.ones(len(documents)), left, left, False)
            continue
        copies = left.ordinals.sizes[edges.first]
        for part in slices(copies, ROWS_AT_A_TIME):
            documents = ranges(left.ordinals.offsets[edges.first[part]], copies[part])
            second, similarity = (column[part].repeat(copies[part]) for column in edges[1:])
            starts, counts = right.ordinals.offsets[second], right.ordinals.sizes[second]
            yield from _pairs(documents, starts, counts, similarity, left, right, not is_across)


def one_to_one(found: Iterable[Found], is_across: bool) -> Iterator[Pair]:
    """The best first, then the oldest. Copies of one set take their turns oldest first, and are never multiplied."""
    waiting: dict[int, deque[tuple[int, str]]] = {}  # by node, the ordinal and id of each of its documents
    parts = []

    def nodes(owners: Owners, rows: Array, side: int) -> Array:
        """A sketch is known by its side and the ordinal of its oldest document."""
        for row in distinct(rows).tolist():
            own = slice(*owners.ordinals.offsets[row : row + 2])
            if (node := 2 * int(owners.ordinals.values[own.start]) + side) not in waiting:
                waiting[node] = deque(zip(owners.ordinals.values[own].tolist(), owners.ids[own], strict=True))
        named: Array = 2 * owners.ordinals.values[owners.ordinals.offsets[rows]] + side
        return named

    for edges, left, right in found:
        if edges is None:
            edges = Edges(rows := (left.ordinals.sizes > 1).nonzero()[0], rows, np.ones(len(rows)))
        edges = edges.keep(left.ordinals.sizes[edges.first] * right.ordinals.sizes[edges.second] > 0)
        a, b = nodes(left, edges.first, 0), nodes(right, edges.second, is_across)
        a, b = (a, b) if is_across else (np.minimum(a, b), np.maximum(a, b))
        parts.append(Edges(a, b, edges.similarity))
    known, edges = np.array(sorted(waiting), np.int64), Edges.joined(parts)
    copies = np.array([len(waiting[node]) for node in known.tolist()], np.int64)
    taken, counts = best_first(
        Edges(known.searchsorted(edges.first), known.searchsorted(edges.second), edges.similarity), copies
    )
    for first, second, similarity in zip(
        *(column.tolist() for column in edges.keep(taken.repeat(counts))), strict=True
    ):
        two = [waiting[first].popleft(), waiting[second].popleft()]
        (_, id_a), (_, id_b) = two if is_across else sorted(two)
        yield Pair(id_a, id_b, similarity)


def _pairs(
    documents: Array,
    starts: Array,
    counts: Array,
    similarity: Array,
    left: Owners,
    right: Owners,
    oldest_first: bool,
) -> Iterator[Pair]:
    """Each of the left documents with a range of right ones."""
    for part in slices(counts, ROWS_AT_A_TIME):
        a, b = documents[part].repeat(counts[part]), ranges(starts[part], counts[part])
        id_a, id_b = left.ids[a], right.ids[b]
        if oldest_first:
            swap = left.ordinals.values[a] > right.ordinals.values[b]
            id_a, id_b = np.where(swap, id_b, id_a), np.where(swap, id_a, id_b)
        yield from map(
            as_pair,
            zip(id_a.tolist(), id_b.tolist(), similarity[part].repeat(counts[part]).tolist(), strict=True),
        )
