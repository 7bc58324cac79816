"""Searches: one at a time through ``lshdb.matches``, or many at once."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from lshdb.index.generations import Generation
from lshdb.index.reading import no_document, parse_metadata
from lshdb.index.search import candidates
from lshdb.postgres.libpq import Prepared
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.postgres.wire import integer_array
from lshdb.records import filters
from lshdb.records.filters import Filter, Where
from lshdb.results import Match
from lshdb.settings import check_count, check_threshold
from lshdb.sketch.arrays.ragged import NOTHING, Array, changes, distinct, equal_ranges, ranges, runs_of
from lshdb.sketch.banding import HASH_BITS, Banding
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.minhash import signature
from lshdb.sketch.shingles import Sets
from lshdb.spelling import option

SQL = Statements(__file__)
_MATCHES = Prepared(b"lshdb_matches", SQL.matches.encode(), [0, 1, 1, 1, 0, 0, 0, 0])
_MATCHES_OF = Prepared(b"lshdb_matches_of", SQL.matches_of.encode(), [0] * 6)
_NO_CONFIRM = integer_array(np.empty(0, np.int32))


class Search(NamedTuple):
    """``threshold`` None is the collection's; 0, with a limit, asks for the nearest."""

    threshold: float | None
    limit: int | None
    conditions: Filter | None
    exact: bool

    @classmethod
    def checked(
        cls,
        threshold: float | None,
        limit: int | None,
        where: Where,
        exact: bool,
        top: int | None,
    ) -> Search:
        if threshold is None and limit is None and where is None and top is None and not exact:
            return _EVERY_MATCH
        threshold = None if threshold is None else check_threshold(threshold)
        limit = None if limit is None else check_count(option("limit"), limit, 0)
        if top is not None:
            top = check_count(option("top"), top, 1)
            threshold, limit, exact = 0.0, top if limit is None else min(top, limit), True
        return cls(threshold, limit, filters.parse(where), bool(exact))

    def beyond_scope(self, keys: tuple[str, ...]) -> Search:
        """Without the conditions that the scope settles."""
        return self._replace(conditions=self.conditions.beyond_scope(keys)) if keys and self.conditions else self

    def plan(self, generation: Generation) -> tuple[float, bool]:
        """The threshold, and whether to scan: the bands promise nothing below their own."""
        tuned = generation.settings.threshold
        threshold = tuned if self.threshold is None else self.threshold
        return threshold, self.exact or threshold < tuned


_EVERY_MATCH = Search(None, None, None, False)


class _Request(NamedTuple):
    """What stays the same from one query to the next, ready to send."""

    banding: Banding | None  # None scans
    generation: bytes
    options: tuple[bytes | None, ...]


@lru_cache(64)
def _request(generation: Generation, search: Search) -> _Request:
    threshold, scan = search.plan(generation)
    options = (threshold, search.limit, search.conditions)
    return _Request(
        None if scan else generation.settings.banding,
        b"%d" % generation.id,
        tuple(None if value is None else str(value).encode() for value in options),
    )


def one(
    session: Session, generation: Generation, shingles: Array, confirm: Array, scope: int | None, search: Search
) -> list[Match] | None:
    """None if the generation is no longer live."""
    (banding, number, options), hashes = _request(generation, search), None
    if banding:
        top = generation.tag if scope is None else generation.tag | scope & (1 << HASH_BITS) - 1
        hashes = integer_array(banding.hash_signatures(signature(shingles, banding.num_perm)) ^ top)
    values = [
        number,
        hashes,
        integer_array(shingles),
        integer_array(confirm) if len(confirm) else _NO_CONFIRM,
        None if scope is None else b"%d" % scope,
        *options,
    ]
    return _matches(session.call(_MATCHES, values))


def by_id(session: Session, generation: Generation, key: str, search: Search) -> list[Match] | None:
    """None if the generation is no longer live."""
    banding, number, options = _request(generation, search)
    values = [number, key.encode(), b"%d" % banding.rows if banding else None, *options]
    rows = session.call(_MATCHES_OF, values)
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
        scopes = [None] * len(sets) if sets.scopes is None else sets.scopes.tolist()
        return [
            one(session, generation, sets.shingles[row], sets.confirm[row], scope, search) or []
            for row, scope in enumerate(scopes)
        ]
    found = (candidates.exactly if scan else candidates.by_bands)(session, generation, sets, threshold)
    # Without a filter every sketch yields a document, so the best few sketches of each query are enough.
    edges = _best(found, search.limit if search.conditions is None else None)
    rows = session.rows(SQL.documents, ids=distinct(edges.second), most=search.limit, conditions=search.conditions)
    sketches, ordinals = (np.fromiter(map(itemgetter(at), rows), np.int64, len(rows)) for at in (0, 1))
    order = sketches.argsort()
    starts, counts = equal_ranges(sketches[order], edges.second)
    row, query, similarity = order[ranges(starts, counts)], edges.first.repeat(counts), edges.similarity.repeat(counts)
    ranking = np.lexsort((ordinals[row], -similarity, query))
    ranking = ranking[_among_first(query[ranking], search.limit)]
    ranked = zip(map(rows.__getitem__, row[ranking].tolist()), similarity[ranking].tolist(), strict=True)
    matches = [Match(found[2], score, parse_metadata(found[3])) for found, score in ranked]
    bounds = query[ranking].searchsorted(np.arange(len(sets) + 1)).tolist()
    return [matches[start:end] for start, end in pairwise(bounds)]


def _among_first(groups: Array, limit: int | None) -> Array:
    """True for the first ``limit`` of each run."""
    starts, sizes = runs_of(groups)
    first: Array = np.arange(len(groups)) - starts.repeat(sizes) < (len(groups) if limit is None else limit)
    return first


def _best(chunks: Iterable[Edges], limit: int | None) -> Edges:
    held = [Edges(NOTHING, NOTHING, np.empty(0))]
    for chunk in chunks:
        held.append(chunk)
        if limit is not None:
            edges = _joined(held)
            edges = edges.keep(np.lexsort((edges.second, -edges.similarity, edges.first)))
            # A sketch that ties with the last may have the older document.
            tie = np.maximum.accumulate(
                np.where(changes(edges.first) | changes(edges.similarity), np.arange(len(edges.first)), 0)
            )
            held = [edges.keep(_among_first(edges.first, limit)[tie])]
    return _joined(held)


def _joined(chunks: list[Edges]) -> Edges:
    columns: list[Array] = [np.concatenate(column) for column in zip(*chunks, strict=True)]
    return Edges(*columns)
