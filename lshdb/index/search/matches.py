"""Searches: the stored documents that match a query, best first and then oldest first.

One query is answered by the server, in one statement (``lshdb._matches``). For many queries the candidates are fetched
together and verified here, which is several times quicker.

The bands find only the matches from the collection's threshold up. A search for less, or by containment, must do
without them, which is far slower. So one with a limit tries the bands first, and stops there if they fill the limit.
"""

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
from lshdb.sketch.arrays.ragged import (
    Floats,
    Int32s,
    among_first,
    distinct,
    equal_ranges,
    is_group_start,
    ranges,
    slices,
)
from lshdb.sketch.banding import HASH_BITS, PROMISED_RECALL, Banding
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.minhash import signature
from lshdb.sketch.shingles import Sets
from lshdb.spelling import option

SQL = Statements(__file__)
MEASURES = ("jaccard", "containment")
_NO_CONFIRM = binary_array(np.empty(0, np.int32))
_SHINGLES_AT_A_TIME = 1 << 20  # In hot buckets, a join takes a hundred bytes for each of the queries' shingles.
# What it costs to look a query up in an index of shingles, against reading one document in a pass over all of them.
_COST_OF_A_QUERY = 200
_COST_OF_A_SHINGLE = 3


class Attempt(NamedTuple):
    threshold: float
    uses_bands: bool


class Search(NamedTuple):
    """What a user asks for, apart from the query."""

    threshold: float | None  # None is the collection's. 0, with a limit, asks for the nearest.
    limit: int | None
    conditions: Filter | None
    exact: bool  # whether to do without the bands in any case
    by_containment: bool = False

    @classmethod
    def checked(
        cls, threshold: float | None, limit: int | None, where: Where, exact: bool, top: int | None, measure: str
    ) -> Search:
        if threshold is None and limit is None and where is None and top is None and not exact and measure == "jaccard":
            return _EVERY_MATCH
        if measure not in MEASURES:
            raise UsageError(f'There is no measure "{measure}". Choose {" or ".join(MEASURES)}.')
        if threshold is not None:
            threshold = check_threshold(threshold)
        if limit is not None:
            limit = check_count(option("limit"), limit, 0)
        if top is not None:
            top = check_count(option("top"), top, 1)
            threshold = 0.0
            limit = top if limit is None else min(top, limit)
        return cls(threshold, limit, filters.parse(where), bool(exact), measure == "containment")

    def beyond_scope(self, keys: tuple[str, ...]) -> Search:
        """Without the conditions on the scope's keys, which the query's own hashes already enforce."""
        return self._replace(conditions=self.conditions.beyond_scope(keys)) if keys and self.conditions else self

    def plan(self, generation: Generation) -> list[Attempt]:
        """One attempt, or two. The second is made only if the first has not filled the limit."""
        settings = generation.settings
        threshold = settings.threshold if self.threshold is None else self.threshold
        without_bands = Attempt(threshold, uses_bands=False)
        if self.exact or self.by_containment:
            return [without_bands]
        if threshold >= settings.threshold:
            return [Attempt(threshold, uses_bands=True)]
        bands_are_reliable = settings.banding.probability(settings.threshold) >= PROMISED_RECALL
        if self.limit is not None and bands_are_reliable:
            return [Attempt(settings.threshold, uses_bands=True), without_bands]
        return [without_bands]


_EVERY_MATCH = Search(None, None, None, False)


# One query


class _Encoded(NamedTuple):
    """The parameters of an attempt that stay the same from one query to the next, ready to send."""

    banding: Banding | None  # None does without the bands.
    generation: str
    options: tuple[str | None, ...]


@lru_cache(64)
def _encoded_plan(generation: Generation, search: Search) -> list[_Encoded]:
    plan = []
    for threshold, uses_bands in search.plan(generation):
        options = (threshold, search.limit, search.conditions, search.by_containment, generation.token)
        as_text = tuple(None if value is None else str(value) for value in options)
        plan.append(_Encoded(generation.settings.banding if uses_bands else None, str(generation.id), as_text))
    return plan


def one(
    session: Session,
    generation: Generation,
    query: tuple[Int32s, Int32s, Floats | None],
    scope: int | None,
    search: Search,
) -> list[Match] | None:
    """The query is a set's shingles, its confirming hashes and its weights.

    None if the generation is no longer live.
    """
    shingles, confirm, weights = query
    values: Values = [
        binary_array(shingles),
        binary_array(confirm) if len(confirm) else _NO_CONFIRM,
        None if weights is None else binary_array(weights),
        None if scope is None else str(scope),
    ]
    for banding, generation_id, options in _encoded_plan(generation, search):
        hashes = None
        if banding:
            # The stored hashes have the generation's tag above them, and the scope's hash mixed in.
            mixed_in = generation.tag if scope is None else generation.tag | (scope & ((1 << HASH_BITS) - 1))
            hashes = binary_array(banding.hash_signatures(signature(shingles, banding.num_perm, weights)) ^ mixed_in)
        rows = session.call(SQL.matches, [generation_id, hashes, *values, *options])
        if len(rows) == search.limit:
            break
    return _as_matches(rows)


def by_id(session: Session, generation: Generation, key: str, search: Search) -> list[Match] | None:
    """The query is a stored document. None if the generation is no longer live."""
    for banding, generation_id, options in _encoded_plan(generation, search):
        rows = session.call(SQL.matches_of, [generation_id, key, str(banding.rows) if banding else None, *options])
        if rows and rows[0][:2] == (key, None):  # This is the server's way to say so.
            raise no_document(generation.name, key)
        if len(rows) == search.limit:
            break
    return _as_matches(rows)


def _as_matches(rows: list[tuple[Any, ...]]) -> list[Match] | None:
    if rows and rows[0][0] is None:  # The server answers with a row of NULLs if the generation is not live.
        return None
    return [Match(key, similarity, parse_metadata(metadata)) for key, similarity, metadata in rows]


# Many queries


def many(session: Session, generation: Generation, sets: Sets, search: Search) -> list[list[Match]]:
    """The matches of each row of ``sets``."""
    first, *later = search.plan(generation)
    found = _attempt_many(session, generation, sets, search, first)
    for attempt in later:
        unfilled = [row for row, matches in enumerate(found) if len(matches) != search.limit]
        if unfilled:
            further = _attempt_many(session, generation, sets.take(np.array(unfilled)), search, attempt)
            for row, matches in zip(unfilled, further, strict=True):
                found[row] = matches
    return found


def _attempt_many(
    session: Session, generation: Generation, sets: Sets, search: Search, attempt: Attempt
) -> list[list[Match]]:
    if search.limit == 0:
        return [[] for _ in range(len(sets))]
    # Without a filter every sketch yields a document, so the best few sketches of each query are enough.
    most_sketches = search.limit if search.conditions is None else None
    cost_one_by_one = _COST_OF_A_QUERY * len(sets) + _COST_OF_A_SHINGLE * len(sets.shingles.values)

    if attempt.uses_bands:
        edges = _best(_by_bands(session, generation, sets, attempt.threshold), most_sketches)
    elif generation.settings.containment and cost_one_by_one < generation.documents:
        # The collection has an index of shingles, and these queries are too few to be worth a pass over it.
        return list(_one_by_one(session, generation, sets, search._replace(exact=True)))
    elif search.by_containment or search.limit:
        edges = nearest.by_counting(
            session, generation, sets, attempt.threshold, search.by_containment, search.limit, search.conditions
        )
    else:
        edges = Edges.joined(candidates.exactly(session, generation, sets, attempt.threshold))
    return _ranked_documents(session, edges, len(sets), search)


def _by_bands(session: Session, generation: Generation, sets: Sets, threshold: float) -> Iterator[Edges]:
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


def _best(chunks: Iterable[Edges], limit: int | None) -> Edges:
    """Each query's ``limit`` best edges, and those that tie with the last, since they may have the older document."""
    if limit is None:
        return Edges.joined(chunks)
    best = Edges.joined([])
    for chunk in chunks:
        edges = Edges.joined([best, chunk])
        edges = edges.keep(np.lexsort((edges.second, -edges.similarity, edges.first)))
        begins_a_tie = is_group_start(edges.first) | is_group_start(edges.similarity)
        first_of_tie = np.maximum.accumulate(np.where(begins_a_tie, np.arange(len(edges.first)), 0))
        best = edges.keep(among_first(edges.first, limit)[first_of_tie])
    return best


def _ranked_documents(session: Session, edges: Edges, queries: int, search: Search) -> list[list[Match]]:
    """Turn edges from queries to sketches into each query's list of the documents that pass."""
    rows = session.rows(SQL.documents, ids=distinct(edges.second), most=search.limit, conditions=search.conditions)
    sketches = np.fromiter(map(itemgetter(0), rows), np.int64, len(rows))
    ordinals = np.fromiter(map(itemgetter(1), rows), np.int64, len(rows))

    # Repeat each edge for each document of its sketch. These three have a value for each such match.
    by_sketch = sketches.argsort()
    starts, counts = equal_ranges(sketches[by_sketch], edges.second)
    document = by_sketch[ranges(starts, counts)]
    query = edges.first.repeat(counts)
    similarity = edges.similarity.repeat(counts)

    ranking = np.lexsort((ordinals[document], -similarity, query))
    ranking = ranking[among_first(query[ranking], search.limit)]
    ranked = zip(map(rows.__getitem__, document[ranking].tolist()), similarity[ranking].tolist(), strict=True)
    matches = [Match(key, score, parse_metadata(metadata)) for (_, _, key, metadata), score in ranked]
    bounds = query[ranking].searchsorted(np.arange(queries + 1)).tolist()
    return [matches[start:end] for start, end in pairwise(bounds)]
