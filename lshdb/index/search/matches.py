"""Searches: one at a time through ``lshdb._matches``, or many at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from lshdb.errors import UsageError
from lshdb.index.generations import Generation
from lshdb.index.load_cache import LoadCache
from lshdb.index.reading import no_document, parse_metadata
from lshdb.index.search import candidates, nearest
from lshdb.postgres.executor import Values
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.postgres.wire import binary_array
from lshdb.records import filters
from lshdb.records.filters import Filter, Where
from lshdb.results import Match
from lshdb.settings import check_count, check_threshold
from lshdb.sketch.arrays.ragged import Array, among_first, distinct, equal_ranges, is_group_start, ranges, slices
from lshdb.sketch.banding import HASH_BITS, PROMISED_RECALL, Banding
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.minhash import signature
from lshdb.sketch.shingles import Sets
from lshdb.spelling import option

SQL = Statements(__file__)
_NO_CONFIRM = binary_array(np.empty(0, np.int32))
MEASURES = ("jaccard", "containment")
# Against the time in which a pass over a collection reads one document.
_COST_OF_A_QUERY, _COST_OF_A_SHINGLE = 200, 3
_SHINGLES_AT_A_TIME = 1 << 20


class Search(NamedTuple):
    """``threshold`` None is the collection's; 0, with a limit, asks for the nearest."""

    threshold: float | None
    limit: int | None
    conditions: Filter | None
    exact: bool
    by_containment: bool = False

    @classmethod
    def checked(
        cls, threshold: float | None, limit: int | None, where: Where, exact: bool, top: int | None, measure: str
    ) -> Search:
        if threshold is None and limit is None and where is None and top is None and not exact and measure == "jaccard":
            return _EVERY_MATCH
        if measure not in MEASURES:
            raise UsageError(f'There is no measure "{measure}". Choose {" or ".join(MEASURES)}.')
        threshold = None if threshold is None else check_threshold(threshold)
        limit = None if limit is None else check_count(option("limit"), limit, 0)
        if top is not None:
            top = check_count(option("top"), top, 1)
            threshold, limit = 0.0, top if limit is None else min(top, limit)
        return cls(threshold, limit, filters.parse(where), bool(exact), measure == "containment")

    def beyond_scope(self, keys: tuple[str, ...]) -> Search:
        """Without the conditions that the scope settles."""
        return self._replace(conditions=self.conditions.beyond_scope(keys)) if keys and self.conditions else self

    def plan(self, generation: Generation) -> list[tuple[float, bool]]:
        """The tries, each a threshold and whether the bands serve it. One that fills the limit is the last."""
        settings = generation.settings
        threshold = settings.threshold if self.threshold is None else self.threshold
        if self.exact or self.by_containment:
            return [(threshold, False)]
        if threshold >= settings.threshold:
            return [(threshold, True)]
        may_stop = self.limit is not None and settings.banding.probability(settings.threshold) >= PROMISED_RECALL
        return [*[(settings.threshold, True)] * may_stop, (threshold, False)]


_EVERY_MATCH = Search(None, None, None, False)


class _Request(NamedTuple):
    """What stays the same from one query to the next, ready to send."""

    banding: Banding | None  # None does without
    generation: str
    options: tuple[str | None, ...]


@lru_cache(64)
def _requests(generation: Generation, search: Search) -> list[_Request]:
    return [
        _Request(
            generation.settings.banding if has_bands else None,
            str(generation.id),
            tuple(
                None if value is None else str(value)
                for value in (threshold, search.limit, search.conditions, search.by_containment, generation.token)
            ),
        )
        for threshold, has_bands in search.plan(generation)
    ]


def one(
    session: Session,
    generation: Generation,
    query: tuple[Array, Array, Array | None],
    scope: int | None,
    search: Search,
) -> list[Match] | None:
    """For a set's shingles, second hashes and weights. None if the generation is no longer live."""
    shingles, confirm, weights = query
    values: Values = [
        binary_array(shingles),
        binary_array(confirm) if len(confirm) else _NO_CONFIRM,
        None if weights is None else binary_array(weights),
        None if scope is None else str(scope),
    ]
    for banding, number, options in _requests(generation, search):
        hashes = None
        if banding:
            top = generation.tag if scope is None else generation.tag | scope & (1 << HASH_BITS) - 1
            hashes = binary_array(banding.hash_signatures(signature(shingles, banding.num_perm, weights)) ^ top)
        if len(rows := session.call(SQL.matches, [number, hashes, *values, *options])) == search.limit:
            break
    return _matches(rows)


def by_id(session: Session, generation: Generation, key: str, search: Search) -> list[Match] | None:
    """None if the generation is no longer live."""
    for banding, number, options in _requests(generation, search):
        rows = session.call(SQL.matches_of, [number, key, str(banding.rows) if banding else None, *options])
        if rows and rows[0][1] is None and rows[0][0] == key:
            raise no_document(generation.name, key)
        if len(rows) == search.limit:
            break
    return _matches(rows)


def _matches(rows: list[tuple[Any, ...]]) -> list[Match] | None:
    if rows and rows[0][0] is None:
        return None
    return [Match(key, similarity, parse_metadata(metadata)) for key, similarity, metadata in rows]


def many(session: Session, generation: Generation, sets: Sets, search: Search) -> list[list[Match]]:
    first, *others = search.plan(generation)
    found = _try_many(session, generation, sets, search, *first)
    if others and (short := [row for row, matches in enumerate(found) if len(matches) != search.limit]):
        further = _try_many(session, generation, sets.take(np.array(short)), search, *others[0])
        for row, matches in zip(short, further, strict=True):
            found[row] = matches
    return found


def _try_many(
    session: Session, generation: Generation, sets: Sets, search: Search, threshold: float, has_bands: bool
) -> list[list[Match]]:
    cost = _COST_OF_A_QUERY * len(sets) + _COST_OF_A_SHINGLE * len(sets.shingles.values)
    if search.limit == 0:
        return [[] for _ in range(len(sets))]
    if not has_bands and generation.settings.containment and cost < generation.documents:
        return list(_one_by_one(session, generation, sets, search._replace(exact=True)))
    if has_bands or not (search.by_containment or search.limit):
        found = (_by_bands if has_bands else candidates.exactly)(session, generation, sets, threshold)
        # Without a filter every sketch yields a document, so the best few sketches of each query are enough.
        edges = _best(found, search.limit if search.conditions is None else None)
    else:
        how = threshold, search.by_containment, search.limit, search.conditions
        edges = nearest.by_counting(session, generation, sets, *how)
    return _ranked(session, edges, len(sets), search)


def _by_bands(session: Session, generation: Generation, sets: Sets, threshold: float) -> Iterator[Edges]:
    """Some at a time: in hot buckets, a join takes a hundred bytes for each of their shingles."""
    cache = LoadCache()
    for part in slices(sets.shingles.sizes, _SHINGLES_AT_A_TIME):
        some = sets.take(np.arange(part.start, part.stop))
        for edges in candidates.by_bands(session, generation, some, threshold, cache=cache):
            yield edges._replace(first=edges.first + part.start)


def _one_by_one(session: Session, generation: Generation, sets: Sets, search: Search) -> Iterator[list[Match]]:
    for row in range(len(sets)):
        own = sets.take(np.array([row]))
        scope = None if own.scopes is None else int(own.scopes[0])
        yield one(session, generation, (own.shingles.values, own.confirm.values, own.weights), scope, search) or []


def _ranked(session: Session, edges: Edges, queries: int, search: Search) -> list[list[Match]]:
    rows = session.rows(SQL.documents, ids=distinct(edges.second), most=search.limit, conditions=search.conditions)
    sketches, ordinals = (np.fromiter(map(itemgetter(at), rows), np.int64, len(rows)) for at in (0, 1))
    order = sketches.argsort()
    starts, counts = equal_ranges(sketches[order], edges.second)
    row, query, similarity = order[ranges(starts, counts)], edges.first.repeat(counts), edges.similarity.repeat(counts)
    ranking = np.lexsort((ordinals[row], -similarity, query))
    ranking = ranking[among_first(query[ranking], search.limit)]
    ranked = zip(map(rows.__getitem__, row[ranking].tolist()), similarity[ranking].tolist(), strict=True)
    matches = [Match(found[2], score, parse_metadata(found[3])) for found, score in ranked]
    bounds = query[ranking].searchsorted(np.arange(queries + 1)).tolist()
    return [matches[start:end] for start, end in pairwise(bounds)]


def _best(chunks: Iterable[Edges], limit: int | None) -> Edges:
    held = []
    for chunk in chunks:
        held.append(chunk)
        if limit is not None:
            edges = Edges.joined(held)
            edges = edges.keep(np.lexsort((edges.second, -edges.similarity, edges.first)))
            # A sketch that ties with the last may have the older document.
            tie = np.maximum.accumulate(
                np.where(is_group_start(edges.first) | is_group_start(edges.similarity), np.arange(len(edges.first)), 0)
            )
            held = [edges.keep(among_first(edges.first, limit)[tie])]
    return Edges.joined(held)
