"""Turns matches between sketches into pairs of documents.

Copies of a text share one sketch. So one edge between two sketches stands for every pair of their documents, and the
documents of a single sketch are pairs with the similarity 1. A thousand copies make half a million pairs, which are
therefore spelled out a chunk at a time.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lshdb.index.ownership import Owners
from lshdb.results import Pair
from lshdb.sketch.arrays.ragged import Floats, Int64s, distinct, ranges, slices
from lshdb.sketch.joins.buckets import Buckets, Join
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.joins.matching import best_first

ROWS_AT_A_TIME = 1 << 15
as_pair = partial(tuple.__new__, Pair)  # It skips a call in Python, which takes a fifth of a long list's time.


class Matched(NamedTuple):
    """Edges from sketches of ``left`` to sketches of ``right``, by their rows there."""

    edges: Edges | None  # None stands for the pairs of copies inside each of the left sketches.
    left: Owners
    right: Owners

    @classmethod
    def copies(cls, owners: Owners) -> Matched:
        return cls(None, owners, owners)

    def reversed(self) -> Matched:
        edges = self.edges and Edges(self.edges.second, self.edges.first, self.edges.similarity)
        return Matched(edges, self.right, self.left)


def every_pair(matched: Iterable[Matched], is_across: bool) -> Iterator[Pair]:
    """The older document first; or for pairs across two collections, the left one."""
    for edges, left, right in matched:
        if edges is None:
            documents = np.arange(len(left.ids))
            later_copies = Join.within(Buckets(left.ordinals.owners(), documents))
            spans = _Spans(later_copies.probes, later_copies.starts, later_copies.counts, np.ones(len(documents)))
            yield from _spell_out(spans, left, left, reorder=False)
            continue
        copies = left.ordinals.sizes[edges.first]
        for part in slices(copies, ROWS_AT_A_TIME):
            others = edges.second[part].repeat(copies[part])
            spans = _Spans(
                documents=ranges(left.ordinals.offsets[edges.first[part]], copies[part]),
                starts=right.ordinals.offsets[others],
                counts=right.ordinals.sizes[others],
                similarity=edges.similarity[part].repeat(copies[part]),
            )
            yield from _spell_out(spans, left, right, reorder=not is_across)


class _Spans(NamedTuple):
    """Each left document is paired with the ``counts`` right documents from ``starts`` on."""

    documents: Int64s
    starts: Int64s
    counts: Int64s
    similarity: Floats


def _spell_out(spans: _Spans, left: Owners, right: Owners, reorder: bool) -> Iterator[Pair]:
    """``reorder`` puts the older document of each pair first."""
    for part in slices(spans.counts, ROWS_AT_A_TIME):
        counts = spans.counts[part]
        a = spans.documents[part].repeat(counts)
        b = ranges(spans.starts[part], counts)
        first_ids = left.ids[a]
        second_ids = right.ids[b]
        if reorder:
            is_newer = left.ordinals.values[a] > right.ordinals.values[b]
            first_ids, second_ids = np.where(is_newer, second_ids, first_ids), np.where(is_newer, first_ids, second_ids)
        similarities = spans.similarity[part].repeat(counts)
        yield from map(as_pair, zip(first_ids.tolist(), second_ids.tolist(), similarities.tolist(), strict=True))


def one_to_one(matched: Iterable[Matched], is_across: bool) -> Iterator[Pair]:
    """Each document in at most one pair. The best pair is taken first, and of equal ones the oldest.

    The matching is made between sketches, each of which can be taken as often as it has documents. Those take their
    turns oldest first, so the pairs of copies are never multiplied out.
    """
    unpaired = _Unpaired()
    parts = []
    for edges, left, right in matched:
        if edges is None:
            with_copies = (left.ordinals.sizes > 1).nonzero()[0]
            edges = Edges(with_copies, with_copies, np.ones(len(with_copies)))
        edges = edges.keep((left.ordinals.sizes[edges.first] > 0) & (right.ordinals.sizes[edges.second] > 0))
        a = unpaired.nodes(left, edges.first, side=0)
        b = unpaired.nodes(right, edges.second, side=int(is_across))
        if not is_across:
            a, b = np.minimum(a, b), np.maximum(a, b)
        parts.append(Edges(a, b, edges.similarity))

    edges = Edges.joined(parts)
    nodes = np.array(sorted(unpaired.documents), np.int64)
    copies = np.array([len(unpaired.documents[node]) for node in nodes.tolist()], np.int64)
    numbered = Edges(nodes.searchsorted(edges.first), nodes.searchsorted(edges.second), edges.similarity)
    taken, times = best_first(numbered, copies)
    chosen = edges.keep(taken.repeat(times))
    for first, second, similarity in zip(*(column.tolist() for column in chosen), strict=True):
        two = [unpaired.documents[first].popleft(), unpaired.documents[second].popleft()]
        (_, id_a), (_, id_b) = two if is_across else sorted(two)
        yield Pair(id_a, id_b, similarity)


class _Unpaired:
    """A sketch is a *node* here. Its number is twice the ordinal of its oldest document, plus its side: 0 or 1."""

    def __init__(self) -> None:
        self.documents: dict[int, deque[tuple[int, str]]] = {}  # by node: each one's ordinal and id, oldest first

    def nodes(self, owners: Owners, rows: Int64s, side: int) -> Int64s:
        """The nodes of these sketches. The documents of new ones are noted on the way."""
        ordinals = owners.ordinals
        for row in distinct(rows).tolist():
            own = slice(*ordinals.offsets[row : row + 2])
            node = 2 * int(ordinals.values[own.start]) + side
            if node not in self.documents:
                self.documents[node] = deque(zip(ordinals.values[own].tolist(), owners.ids[own], strict=True))
        oldest: Int64s = ordinals.values[ordinals.offsets[rows]]
        return 2 * oldest + side
