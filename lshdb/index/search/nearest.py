"""The best stored sketches for many sets at once, without bands: the batch counterpart of ``lshdb._nearest``."""

from collections.abc import Iterator

import numpy as np

from lshdb.index import reading
from lshdb.index.generations import SERIAL_BITS, Generation
from lshdb.index.search.candidates import EXACT_BLOCK_BYTES
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.filters import Filter
from lshdb.sketch.arrays.ragged import NOTHING, Array, among, among_first, distinct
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
    """From rows of ``sets`` to the sketches of their ``most`` best documents that pass, in one pass over all."""
    ours, floors = Inverted(sets), np.full(len(sets), threshold)
    found, found_ages = [Edges.joined([])], [NOTHING]
    for ids, stored, ages in _passing(session, generation, conditions):
        for edges in Overlaps(ours, stored, by_containment).reaching(floors, most):
            best = _best(edges, ages[edges.second], most)
            found.append(edges._replace(second=ids[edges.second]).keep(best))
            found_ages.append(ages[edges.second[best]])
        if most is not None:
            best = _best(edges := Edges.joined(found), ages := np.concatenate(found_ages), most)
            found, found_ages = [edges := edges.keep(best)], [ages[best]]
            last = ~among_first(edges.first, most - 1)
            floors[edges.first[last]] = edges.similarity[last]
    edges = Edges.joined(found)
    if threshold or most is None:
        return edges
    return Edges.joined([edges, *_fillers(session, generation, sets, edges, most, conditions)])


def _passing(
    session: Session, generation: Generation, conditions: Filter | None
) -> Iterator[tuple[Array, Sets, Array]]:
    """Blocks of the sketches that have a document which passes: ids, sets, and the ordinal of the oldest such."""
    for ids, stored in reading.all_sets(session, generation, EXACT_BLOCK_BYTES):
        sketches, ages = session.integers(SQL.oldest, first=int(ids[0]), last=int(ids[-1]), conditions=conditions)
        rows = among(ids, sketches).nonzero()[0]
        yield ids[rows], stored.take(rows), ages[sketches.searchsorted(ids[rows])]


def _best(edges: Edges, ages: Array, most: int | None) -> Array:
    order = np.lexsort((ages, -edges.similarity, edges.first))
    return order[among_first(edges.first[order], most)]


def _fillers(
    session: Session, generation: Generation, sets: Sets, found: Edges, most: int, conditions: Filter | None
) -> Iterator[Edges]:
    """For the sets that share a shingle with too few sketches: the first others of their scope, at 0."""
    short = ((np.bincount(found.first, minlength=len(sets)) < most) & (sets.shingles.sizes > 0)).nonzero()[0]
    scopes = np.zeros(len(short), np.int64) if sets.scopes is None else sets.scopes[short]
    taken = np.sort(found.first << SERIAL_BITS | found.second - generation.blank)
    for scope in distinct(scopes).tolist():
        given = {"scope": None if sets.scopes is None else scope, "most": most, "conditions": conditions}
        ids, rows = session.integers(SQL.first, generation=generation.id, **given)[0], short[scopes == scope]
        edges = Edges(rows.repeat(len(ids)), np.tile(ids, len(rows)), np.zeros(len(ids) * len(rows)))
        yield edges.keep(~among(edges.first << SERIAL_BITS | edges.second - generation.blank, taken))
