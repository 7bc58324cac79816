"""Searches: one at a time through ``lshdb.matches``, or many at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lshdb.results import Match
from lshdb.settings import check_count, check_threshold
from lshdb.sketch.graph import Edges
from lshdb.sketch.ragged import NOTHING, Array, distinct, runs_of
from lshdb.sketch.shingles import Sets
from lshdb.store import matching
from lshdb.store.generations import Generation
from lshdb.store.queries import Queries
from lshdb.store.reading import conditions_for, no_document, parse_metadata
from lshdb.store.session import Session
from lshdb.store.wire import Bigints, Integers, integer_array

SQL = Queries("searching")
_NO_CONFIRM = Integers(integer_array(np.empty(0, np.int32)))


class Search(NamedTuple):
    """``threshold`` None is the collection's; 0, with a limit, asks for the nearest."""

    threshold: float | None
    limit: int | None
    conditions: str | None
    exact: bool

    @classmethod
    def checked(
        cls,
        threshold: float | None,
        limit: int | None,
        where: Mapping[str, Any] | None,
        exact: bool,
        top: int | None,
    ) -> Search:
        threshold = None if threshold is None else check_threshold(threshold)
        limit = None if limit is None else check_count("--limit", limit, 0)
        if top is not None:
            top = check_count("--top", top, 1)
            threshold, limit, exact = threshold or 0.0, top if limit is None else min(top, limit), True
        return cls(threshold, limit, conditions_for(where), exact)

    def plan(self, generation: Generation) -> tuple[float, bool]:
        """The threshold, and whether to scan: the bands promise nothing below their own."""
        tuned = generation.settings.threshold
        threshold = tuned if self.threshold is None else self.threshold
        return threshold, self.exact or threshold < tuned


def one(session: Session, generation: Generation, sets: Sets, search: Search) -> list[Match] | None:
    """None if the generation is no longer live."""
    threshold, scan = search.plan(generation)
    hashes = (
        None if scan else Bigints(integer_array(generation.settings.banding.hash_sets(sets.shingles) | generation.tag))
    )
    shingles, confirm = sets.shingles.values, sets.confirm.values
    arrays = (
        hashes,
        Integers(integer_array(shingles)),
        Integers(integer_array(confirm)) if len(confirm) else _NO_CONFIRM,
    )
    return _matches(session.hot_rows(SQL.matches, (generation.id, *arrays, threshold, search.limit, search.conditions)))


def by_id(session: Session, generation: Generation, key: str, search: Search) -> list[Match] | None:
    """None if the generation is no longer live."""
    threshold, scan = search.plan(generation)
    width = None if scan else generation.settings.rows
    rows = session.hot_rows(SQL.matches_of, (generation.id, key, width, threshold, search.limit, search.conditions))
    if rows and rows[0][1] is None and rows[0][0] == key:
        raise no_document(generation.name, key)
    return _matches(rows)


def _matches(rows: list[tuple[Any, ...]]) -> list[Match] | None:
    if rows and rows[0][0] is None:
        return None
    return [Match(key, similarity, parse_metadata(metadata)) for key, similarity, metadata in rows]


def many(session: Session, generation: Generation, sets: Sets, search: Search) -> list[list[Match]]:
    threshold, scan = search.plan(generation)
    if not threshold:
        return [one(session, generation, sets.take(np.array([row])), search) or [] for row in range(len(sets))]
    found = (matching.exactly if scan else matching.by_bands)(session, generation, sets, threshold)
    # Without a filter every sketch yields a document, so the best few sketches of each query are enough.
    edges = _best(found, search.limit if search.conditions is None else None)
    documents: dict[int, list[tuple[int, str, str]]] = {}
    for row in session.rows(SQL.documents, ids=distinct(edges.second), most=search.limit, conditions=search.conditions):
        documents.setdefault(row[0], []).append(row[1:])
    ranked: list[list[tuple[float, tuple[int, str, str]]]] = [[] for _ in range(len(sets))]
    for query, sketch, similarity in zip(*(column.tolist() for column in edges), strict=True):
        ranked[query] += [(-similarity, document) for document in documents.get(sketch, ())]
    return [
        [Match(key, -score, parse_metadata(metadata)) for score, (_, key, metadata) in sorted(hits)[: search.limit]]
        for hits in ranked
    ]


def _best(chunks: Iterable[Edges], limit: int | None) -> Edges:
    held = [Edges(NOTHING, NOTHING, np.empty(0))]
    for chunk in chunks:
        held.append(chunk)
        if limit is not None:
            edges = _joined(held)
            edges = edges.keep(np.lexsort((edges.second, -edges.similarity, edges.first)))
            starts, sizes = runs_of(edges.first)
            held = [edges.keep(np.arange(len(edges.first)) - starts.repeat(sizes) < limit)]
    return _joined(held)


def _joined(chunks: list[Edges]) -> Edges:
    columns: list[Array] = [np.concatenate(column) for column in zip(*chunks, strict=True)]
    return Edges(*columns)
