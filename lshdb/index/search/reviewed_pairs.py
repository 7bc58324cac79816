"""Pairs for people to review: without those that were judged different, and perhaps with their texts and verdicts."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from lshdb.index import reading, reviews
from lshdb.index.follow import rows, tables
from lshdb.index.generations import Generation
from lshdb.index.ownership import Owners
from lshdb.index.reviews import Apart
from lshdb.index.search.pair_rows import Matched
from lshdb.postgres.session import Session
from lshdb.results import Pair, PairWithText
from lshdb.sketch.arrays.ragged import equal_ranges, ranges, slices
from lshdb.sketch.joins.buckets import Buckets, Join
from lshdb.sketch.joins.graph import Edges

_PAIRS_AT_A_TIME = 4096


def pages(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    rest = iter(pairs)
    while page := list(islice(rest, _PAIRS_AT_A_TIME)):
        yield page


def without_different(session: Session, generation: Generation, matched: Iterable[Matched]) -> Iterator[Matched]:
    """The matches within one collection, less the pairs of documents that were judged different."""
    if not reviews.has_any(session, generation):
        yield from matched
        return
    known: list[tuple[Owners, Apart]] = []  # The same owners come with many chunks of edges.

    def apart(owners: Owners) -> Apart:
        for seen, parted in known:
            if seen is owners:
                return parted
        known[:] = [*known[-2:], (owners, Apart.read(session, generation, owners))]
        return known[-1][1]

    for chunk in matched:
        left = apart(chunk.left)
        right = apart(chunk.right)
        if not (left.different or right.different):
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


def with_text(session: Session, ours: Generation, theirs: Generation, pairs: Iterable[Pair]) -> Iterator[PairWithText]:
    """Each pair's first document is ours. Only pairs within one collection can have a verdict."""
    for page in pages(pairs):
        verdicts = reviews.of_pairs(session, ours, page) if theirs.id == ours.id else [None] * len(page)
        ids_a = [pair.id_a for pair in page]
        ids_b = [pair.id_b for pair in page]
        costs = np.add(_costs(session, ours, ids_a), _costs(session, theirs, ids_b))
        for part in slices(costs, reading.PAGE_BYTES):
            texts_a = _texts(session, ours, ids_a[part])
            texts_b = _texts(session, theirs, ids_b[part])
            for pair, verdict in zip(page[part], verdicts[part], strict=True):
                yield PairWithText(*pair, texts_a.get(pair.id_a), texts_b.get(pair.id_b), verdict)


def _costs(session: Session, generation: Generation, ids: list[str]) -> list[int]:
    by_id = {key: cost for key, _, cost in reading.costs(session, generation, list(set(ids)))}
    return [by_id.get(key, 0) for key in ids]


def _texts(session: Session, generation: Generation, ids: list[str]) -> dict[str, Any]:
    """A collection that follows a table usually stores no text, so that is read from the table."""
    settings = generation.settings
    ids = list(set(ids))
    if settings.unit == "byte":
        return {}
    if settings.store_text:
        return {record.id: record.content(settings) for record in reading.records(session, generation, ids)}
    with session.transactions.enclosed(), session.transactions.settings(tables.READING_SETTINGS):
        follow = tables.find(session, generation.follow)
        batches = rows.read(session, follow, ids, settings, rows.mention_skipped) if follow else ()
        return {entry.id: entry.content for batch in batches for entry in batch.entries}
