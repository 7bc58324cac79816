"""Pairs for people to review: without those that were judged different."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from lshdb.index import reviews
from lshdb.index.generations import Generation
from lshdb.index.ownership import Owners
from lshdb.index.reviews import Apart, Different
from lshdb.index.search.pair_rows import Matched
from lshdb.postgres.session import Session
from lshdb.results import Pair
from lshdb.sketch.arrays.ragged import equal_ranges, ranges
from lshdb.sketch.joins.buckets import Buckets, Join
from lshdb.sketch.joins.graph import Edges

_PAIRS_AT_A_TIME = 4096


def pages(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    rest = iter(pairs)
    while page := list(islice(rest, _PAIRS_AT_A_TIME)):
        yield page


def without_different(different: Different, matched: Iterable[Matched]) -> Iterator[Matched]:
    """The matches within one collection, less the pairs of documents that were judged different."""
    if not different:
        yield from matched
        return
    known: list[tuple[Owners, Apart]] = []  # The same owners come with many chunks of edges.

    def apart(owners: Owners) -> Apart:
        for seen, parted in known:
            if seen is owners:
                return parted
        known[:] = [*known[-2:], (owners, Apart.of(owners, different))]
        return known[-1][1]

    for chunk in matched:
        left = apart(chunk.left)
        right = apart(chunk.right)
        if not (left.row_of or right.row_of):
            yield chunk
            continue
        if chunk.edges is None:
            yield Matched.copies(left.owners)
        parted_edges = _among_copies(left) if chunk.edges is None else _between_parts(chunk.edges, left, right)
        for edges in parted_edges:
            yield Matched(edges.without(left.different_rows(right)), left.owners, right.owners)


def _among_copies(apart: Apart) -> Iterator[Edges]:
    """The edges between the rows that were one."""
    for first, second in Join.within(Buckets(apart.sketch_rows, np.arange(len(apart.sketch_rows)))).chunks():
        yield Edges(first, second, np.ones(len(first)))


def _between_parts(edges: Edges, left: Apart, right: Apart) -> Iterator[Edges]:
    """Each edge again, from every part of its first row to every part of its second."""
    starts, counts = equal_ranges(left.sketch_rows, edges.first)
    edges = Edges(ranges(starts, counts), edges.second.repeat(counts), edges.similarity.repeat(counts))
    right_rows = np.arange(len(right.sketch_rows))
    join = Join(np.arange(len(edges.first)), *equal_ranges(right.sketch_rows, edges.second), right_rows)
    for places, second in join.chunks():
        yield edges.keep(places)._replace(second=second)


def unreviewed(session: Session, generation: Generation, pairs: Iterable[Pair]) -> Iterator[Pair]:
    for page in pages(pairs):
        verdicts = reviews.of_pairs(session, generation, page)
        yield from (pair for pair, verdict in zip(page, verdicts, strict=True) if verdict is None)
