"""The best stored sketches for many sets at once, without bands: the batch counterpart of ``lshdb._nearest``.

The bands cannot find a pair far below the collection's threshold, or by containment. So this reads every stored set
once, and counts the shingles that it shares with each query. Of two equal scores, the older document is the better.
"""

from collections.abc import Iterator

import numpy as np

from lshdb.index import reading
from lshdb.index.generations import SERIAL_BITS, Generation
from lshdb.index.search.candidates import EXACT_BLOCK_BYTES
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.filters import Filter
from lshdb.sketch.arrays.ragged import NOTHING, Int64s, among, among_first, distinct
from lshdb.sketch.joins.counting import Inverted, Overlaps
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.shingles import Sets

SQL = Statements(__file__)


def by_counting(
    session: Session,
    generation: Generation,
    sets: Sets,
    threshold: float,
    by_containment: bool,
    most: int | None,
    conditions: Filter | None,
) -> Edges:
    """Edges from each row of ``sets`` to the ``most`` best sketches that have a document which passes."""
    queries = Inverted(sets)
    floors = np.full(len(sets), threshold)  # for each query, the score that a sketch must reach to be of interest
    found = [Edges.joined([])]
    found_ordinals = [NOTHING]
    for ids, stored, ordinals in _passing(session, generation, conditions):
        for edges in Overlaps(queries, stored, by_containment).reaching(floors, most):
            edges = edges.keep(_best(edges, ordinals[edges.second], most))
            found.append(edges._replace(second=ids[edges.second]))
            found_ordinals.append(ordinals[edges.second])
        if most is not None:
            # Keep only the best so far. A query that has its fill raises its floor to the last of them.
            edges = Edges.joined(found)
            edge_ordinals = np.concatenate(found_ordinals)
            best = _best(edges, edge_ordinals, most)
            edges = edges.keep(best)
            found = [edges]
            found_ordinals = [edge_ordinals[best]]
            is_last = ~among_first(edges.first, most - 1)
            floors[edges.first[is_last]] = edges.similarity[is_last]

    edges = Edges.joined(found)
    if threshold or most is None:
        return edges
    return Edges.joined([edges, *_fillers(session, generation, sets, edges, most, conditions)])


def _passing(
    session: Session, generation: Generation, conditions: Filter | None
) -> Iterator[tuple[Int64s, Sets, Int64s]]:
    """Blocks of the sketches that have a document which passes: their ids, their sets, and the oldest such ordinal."""
    for ids, stored in reading.all_sets(session, generation, EXACT_BLOCK_BYTES):
        passing, ordinals = session.integers(SQL.oldest, first=int(ids[0]), last=int(ids[-1]), conditions=conditions)
        rows = among(ids, passing).nonzero()[0]
        yield ids[rows], stored.take(rows), ordinals[passing.searchsorted(ids[rows])]


def _best(edges: Edges, ordinals: Int64s, most: int | None) -> Int64s:
    """The places of each query's best edges, by query and then from the best down."""
    order = np.lexsort((ordinals, -edges.similarity, edges.first))
    return order[among_first(edges.first[order], most)]


def _fillers(
    session: Session, generation: Generation, sets: Sets, found: Edges, most: int, conditions: Filter | None
) -> Iterator[Edges]:
    """A query for the nearest gets its fill, even if few sketches share a shingle with it.

    These are the oldest other sketches of its scope, with the score 0. There may be more than it lacks.
    """

    def as_numbers(edges: Edges) -> Int64s:
        numbers: Int64s = (edges.first << SERIAL_BITS) | (edges.second - generation.blank)
        return numbers

    lacks_some = np.bincount(found.first, minlength=len(sets)) < most
    rows = (lacks_some & (sets.shingles.sizes > 0)).nonzero()[0]
    scopes = np.zeros(len(rows), np.int64) if sets.scopes is None else sets.scopes[rows]
    already_found = np.sort(as_numbers(found))
    for scope in distinct(scopes).tolist():
        (oldest,) = session.integers(
            SQL.first,
            generation=generation.id,
            scope=None if sets.scopes is None else scope,
            most=most,
            conditions=conditions,
        )
        in_scope = rows[scopes == scope]
        edges = Edges.unscored(in_scope.repeat(len(oldest)), np.tile(oldest, len(in_scope)))
        yield edges.keep(~among(as_numbers(edges), already_found))
